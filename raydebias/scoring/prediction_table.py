"""A model's predictions as a table, in the form that `import` reads."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from raydebias.data.pairs import Pairs
from raydebias.data.read.header import key
from raydebias.io.files import to_csv, to_json, to_json_lines
from raydebias.spec.per_model import folder_name


@dataclass(frozen=True)
class PredictionTable:
    header: list[str]
    rows: list[list[Any]]

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.header, row, strict=True)) for row in self.rows]

    def csv(self, separator: str = ",") -> str:
        return to_csv([self.header, *self.rows], separator)

    def text_for(self, file: Path) -> str:
        """Returns the table in the format that the file's suffix names."""
        suffix = file.suffix.lower()
        if suffix == ".json":
            return to_json(self.records())
        if suffix in (".jsonl", ".ndjson"):
            return to_json_lines(self.records())
        return self.csv("\t" if suffix == ".tsv" else ",")


def prediction_table(
    pairs: Pairs, labels: Sequence[str], logits: np.ndarray, kept_columns: Iterable[str] = ()
) -> PredictionTable:
    """The `kept_columns` of the input come last. A row whose logits are NaN has empty cells for its prediction."""
    texts = pairs.text_columns()
    ids = pairs.extra.get("id") or [str(row + 1) for row in range(len(pairs))]
    header = ["id", *texts, "prediction", *(f"p({label})" for label in labels)]
    kept = {
        name: pairs.extra[name] for name in kept_columns if name in pairs.extra and key(name) not in map(key, header)
    }
    rows = []
    for row, probabilities in enumerate(softmax(logits.astype(float), axis=1)):
        prediction: list[Any] = [None] * (1 + len(labels))
        if not np.isnan(probabilities).any():
            prediction = [labels[probabilities.argmax()], *probabilities.round(6).tolist()]
        text_cells = [cells[row] for cells in texts.values()]
        kept_cells = [cells[row] for cells in kept.values()]
        rows.append([ids[row], *text_cells, *prediction, *kept_cells])
    return PredictionTable([*header, *kept], rows)


def complete_rows(pairs: Pairs) -> list[int]:
    """Returns the numbers of the rows in which no sentence is missing or empty."""
    return [row for row, texts in enumerate(zip(*pairs.text_columns().values(), strict=True)) if all(texts)]


def predict_rows(model: str, model_labels: Sequence[str], pairs: Pairs, kept_columns: Iterable[str]) -> PredictionTable:
    """The table has every row in the order read, but only the complete rows have a prediction."""
    from raydebias.train.trained import load_trained

    trained = load_trained(model, list(model_labels))
    rows = complete_rows(pairs)
    complete = pairs.take(rows)
    logits = np.full((len(pairs), len(trained.labels)), np.nan)
    logits[rows] = trained.logits(complete.premise, complete.hypothesis)
    return prediction_table(pairs, trained.labels, logits, kept_columns)


def file_names(set_names: Iterable[str]) -> dict[str, str]:
    """Names a file for each set's predictions. The names differ even where the file system ignores letter case."""
    names: dict[str, str] = {}
    for set_name in set_names:
        stem = folder_name(set_name).lstrip("-.") or "set"
        taken = set(map(str.casefold, names.values()))
        choices = itertools.chain([f"{stem}.csv"], (f"{stem}-{number}.csv" for number in itertools.count(2)))
        names[set_name] = next(choice for choice in choices if choice.casefold() not in taken)
    return names
