"""Reads a file of predictions, and gives each row of a set its predicted label and probabilities."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from raydebias.data.labels import FEVER_LABELS, NLI_LABELS, canonical, label_among, label_key, renamed
from raydebias.data.pairs import Pairs
from raydebias.data.read.any_file import read_table
from raydebias.data.read.file_table import FileTable
from raydebias.data.read.header import REST, ColumnRoles, Names, key
from raydebias.data.read.layout import USUAL_NAMES, Layout
from raydebias.data.task import EvalSet
from raydebias.errors import RaydebiasError, require
from raydebias.io.files import unprotected
from raydebias.outside.alignment import plain_id, rows_by_key
from raydebias.record.imported import LEAST_PROBABILITY

_SUM_TOLERANCE = 0.02  # files round their probabilities
_GOLD_NAMES = ("gold_label", "label")  # HANS's own script wants predictions under the first
_PREDICTION_NAMES: Names = (
    "prediction",
    ("predicted_label", "prediction_label", "pred_label", "predicted", "predictions", "pred", "preds", "y_pred"),
)
_PROBABILITY_COLUMN = re.compile(r"p ?\((?P<output>.+)\)|(?:p|prob)[ _-](?P<label>.+)")
_PROBABILITY = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class PredictionOptions:
    """The user's names for a file's columns. Any other column is found by its usual names."""

    layout: Layout = field(default_factory=Layout)
    prediction: str | None = None
    id_column: str | None = None


@dataclass(frozen=True)
class Predictions:
    answers: np.ndarray  # [the set's rows, labels]: 1 on the predicted label
    logits: np.ndarray | None
    notes: list[str]


def _negated(label: str, labels: Iterable[str]) -> str | None:
    """The X of a label non-X, if `labels` has it."""
    plain = label_key(label)
    return label_among(plain.removeprefix("non "), labels) if plain.startswith("non ") else None


class _Copies(NamedTuple):
    """Rows of the set that share one text or id, and the file's rows for them."""

    set_rows: list[int]
    file_rows: list[int]


@dataclass(frozen=True)
class PredictionFile:
    path: Path
    table: FileTable
    options: PredictionOptions

    @staticmethod
    def read(path: Path, pairs: Pairs, options: PredictionOptions) -> "PredictionFile":
        named = options.layout.named()
        gold = [name for name in _GOLD_NAMES if key(name) != key(named.get("label", ""))]
        required = {"prediction": (options.prediction,) if options.prediction else (*_PREDICTION_NAMES, *gold)}
        usual: dict[str, Names] = {**USUAL_NAMES, "text": ("text",), "label": _GOLD_NAMES}
        optional: dict[str, Names] = {"id": ("pairID", "id"), "seed": ("seed",)}
        for role in (*pairs.text_columns(), "label"):
            optional[role] = (named[role], *usual[role]) if role in named else usual[role]
        if options.id_column:
            required["id"] = (options.id_column,)
        roles = ColumnRoles(required, optional, rest=True)
        return PredictionFile(path, read_table(path, roles, options.layout.quoting), options)

    @property
    def seed(self) -> set[str]:
        """The values in the file's seed column, which tell two runs with the same predictions apart."""
        return set(self.table.columns.get("seed", ()))

    def _label(self, cell: str) -> str:
        label = unprotected(cell.strip())
        return renamed(label, self.options.layout.label_names) or canonical(label)

    @cached_property
    def _probability_columns(self) -> dict[str, re.Match[str]]:
        """The roles of the columns that are headed p(LABEL), p_LABEL or the like, each with its parsed heading."""
        headings = {role: canonical(name) for role, name in self.table.headings.items() if role.startswith(REST)}
        return {role: match for role, name in headings.items() if (match := _PROBABILITY_COLUMN.fullmatch(name))}

    def further_labels(self, labels: Sequence[str]) -> list[str]:
        """The labels that the file's model has beyond `labels`.

        The model's labels are those of the columns p(LABEL), or else NLI's or FEVER's.
        """
        headings = self._probability_columns.values()
        outputs = [self._label(heading["output"]) for heading in headings if heading["output"]]
        used = set(map(self._label, set(self.table.columns["prediction"])))
        used |= {self._label(heading["output"] or heading["label"]) for heading in headings}
        fine_labels = [label for label in labels if not _negated(label, [*labels, *NLI_LABELS])]
        for model_labels in (outputs, NLI_LABELS, FEVER_LABELS):
            if model_labels and all(label_among(label, model_labels) for label in fine_labels):
                return [label for label in model_labels if label_among(label, used) and not label_among(label, labels)]
        return []

    def _meanings(self, scored: EvalSet, labels: Sequence[str]) -> dict[str, tuple[str, ...]]:
        """Each label that the file may use, and those of `labels` that it stands for."""
        meanings = {label: (label,) for label in labels} | scored.classes
        catch_all = next((label for label in labels if _negated(label, labels)), None)
        if catch_all:
            further = [label for label in self.further_labels(labels) if not label_among(label, meanings)]
            meanings |= dict.fromkeys(further, (catch_all,))
        return meanings

    def on(self, scored: EvalSet, whole: Pairs, labels: Sequence[str], by_id: bool = False) -> Predictions:
        """The predictions for a set. `whole` is the stored set that it was cut from, whose rows the file may have."""
        table = self.table
        meanings = self._meanings(scored, labels)
        keys, file_rows_of = rows_by_key(table, scored.pairs, whole, by_id or bool(self.options.id_column))
        used_rows = sorted(row for row_key in set(keys) for row in file_rows_of[row_key])
        predicted = self._predicted(used_rows, meanings, labels)
        file_probabilities = self._probabilities(used_rows, meanings, labels)
        set_rows_of = defaultdict(list)
        for row, row_key in enumerate(keys):
            set_rows_of[row_key].append(row)
        answers = np.zeros((len(keys), len(labels)), np.uint8)
        probabilities = np.zeros((len(keys), len(labels)))
        for row_key, rows in set_rows_of.items():
            for set_rows, file_rows in self._told_apart(scored, _Copies(rows, file_rows_of[row_key]), predicted):
                outputs = sorted(predicted[row] for row in file_rows)
                answers[set_rows, outputs[: len(set_rows)]] = 1
                if file_probabilities is not None:
                    probabilities[set_rows] = file_probabilities[file_rows].mean(axis=0)
        self._require_not_gold(scored, [labels[output] for output in answers.argmax(axis=1)])
        notes = table.tally.notes(self.path.name)
        spare_rows = len(table.lines) - len(keys)
        if spare_rows:
            notes.append(
                f"{spare_rows:,} rows of {table.source} are unlabelled in the set, or outside this part of it, and are "
                "left out."
            )
        if file_probabilities is None:
            return Predictions(answers, None, notes)
        return Predictions(answers, np.log(np.maximum(probabilities, LEAST_PROBABILITY)).astype(np.float32), notes)

    def _told_apart(self, scored: EvalSet, copies: _Copies, predicted: Mapping[int, int]) -> list[_Copies]:
        """Divides the rows that share one text, and refuses them if a score would still depend on which is which."""
        if len(copies.file_rows) == 1:
            return [copies]
        pairs = scored.pairs
        parts = self._divided(pairs, copies)
        for set_rows, file_rows in parts:
            kinds_of_row = {(pairs.label[row], *(pairs.extra[column][row] for column in scored.by)) for row in set_rows}
            predictions_differ = len({predicted[row] for row in file_rows}) > 1
            if predictions_differ and (len(kinds_of_row) > 1 or len(file_rows) > len(set_rows)):
                lines = [self.table.lines[row] for row in file_rows]
                raise RaydebiasError(
                    f"{self.table.source}, {self.table.tally.listed(lines)}: "
                    "these rows have the same text and different predictions, and nothing says which row of the set "
                    "each is for. Give the set and this file a column of ids, and name it with --id."
                )
        return parts

    def _divided(self, pairs: Pairs, copies: _Copies) -> list[_Copies]:
        """The copies divided by their ids or else by their gold labels, if the set and the file both have those."""
        columns = self.table.columns
        ways_to_divide = []
        if "id" in pairs.extra and "id" in columns:
            set_ids = [plain_id(pairs.extra["id"][row]) for row in copies.set_rows]
            file_ids = [plain_id(columns["id"][row]) for row in copies.file_rows]
            ways_to_divide.append((set_ids, file_ids))
        if self.table.headings.get("label") not in (None, self.table.headings["prediction"]):
            set_labels = [label_key(pairs.label[row]) for row in copies.set_rows]
            file_labels = [label_key(self._label(columns["label"][row])) for row in copies.file_rows]
            ways_to_divide.append((set_labels, file_labels))
        for set_values, file_values in ways_to_divide:
            if len(set(set_values)) > 1 and Counter(set_values) <= Counter(file_values):
                by_value: dict[str, _Copies] = defaultdict(lambda: _Copies([], []))
                for row, value in zip(copies.set_rows, set_values, strict=True):
                    by_value[value].set_rows.append(row)
                for row, value in zip(copies.file_rows, file_values, strict=True):
                    by_value[value].file_rows.append(row)
                return [part for part in by_value.values() if part.set_rows]
        return [copies]

    def _predicted(
        self, rows: list[int], meanings: Mapping[str, Sequence[str]], labels: Sequence[str]
    ) -> dict[int, int]:
        """For each of these rows of the file, the place of its prediction in `labels`."""
        table = self.table
        cells = table.columns["prediction"]
        label_of = {cell: label_among(self._label(cell), meanings) for cell in {cells[row] for row in rows}}
        unknown_rows = [row for row in rows if label_of[cells[row]] is None]
        if unknown_rows:
            cell = cells[unknown_rows[0]].strip()[:60]
            advice = f'Say which it means, as in --label-names "{cell}={labels[0]}", or name' if cell else "Name"
            raise RaydebiasError(
                f"{table.where(unknown_rows[0])}: {cell!r} in {table.headings['prediction']!r} is not one of "
                f"{', '.join(meanings)}, and {len(unknown_rows):,} rows are like that. {advice} another column with "
                "--prediction."
            )
        output_of = {cell: labels.index(meanings[label][0]) for cell, label in label_of.items() if label}
        return {row: output_of[cells[row]] for row in rows}

    def _require_not_gold(self, scored: EvalSet, predicted: Sequence[str]) -> None:
        """Refuses a column headed `label` that is always right, if another column could hold the predictions."""
        table = self.table
        heading = table.headings["prediction"]
        others = [name for name in table.header if name.strip() and name not in (heading, table.headings.get("id"))]
        if others and not self.options.prediction and key(heading) in map(key, _GOLD_NAMES):
            answers_and_gold = zip(predicted, scored.pairs.label, strict=True)
            require(
                any(answer not in scored.classes[gold] for answer, gold in answers_and_gold),
                f"{self.path}: {heading!r} equals the gold labels in every row. Name the column of predictions with "
                f"--prediction. The others are {', '.join(map(repr, others[:20]))}.",
            )

    def _outputs_by_column(self, meanings: Mapping[str, Sequence[str]], labels: Sequence[str]) -> dict[str, list[int]]:
        """For each column of probabilities, the places in `labels` of those that it covers."""
        outputs_of = {}
        coarse_roles = []
        for role, heading in self._probability_columns.items():
            written = heading["output"] or heading["label"]
            label = label_among(self._label(written), meanings)
            if label:
                outputs_of[role] = [labels.index(member) for member in meanings[label]]
                if _negated(written, labels):
                    coarse_roles.append(role)
        for role in coarse_roles:  # beside its parts, a total says nothing more
            if any(other != role and set(outputs) <= set(outputs_of[role]) for other, outputs in outputs_of.items()):
                del outputs_of[role]
        return outputs_of

    def _probabilities(
        self, rows: list[int], meanings: Mapping[str, Sequence[str]], labels: Sequence[str]
    ) -> np.ndarray | None:
        """An array of [the file's rows, labels], in which only `rows` are read, or None if the file has no such column.

        A coarse label shares its probability among those that it covers. Labels without a column share the rest.
        """
        outputs_of = self._outputs_by_column(meanings, labels)
        if not outputs_of:
            return None
        probabilities = np.zeros((len(self.table.lines), len(labels)))
        lacks_column = np.ones(len(labels), bool)
        for role, outputs in outputs_of.items():
            values = np.array([self._probability(role, row) for row in rows])
            probabilities[np.ix_(rows, outputs)] += values[:, None] / len(outputs)
            lacks_column[outputs] = False
        remainder = 1 - probabilities.sum(axis=1)
        is_over = remainder[rows] < -_SUM_TOLERANCE
        is_under = (remainder[rows] > _SUM_TOLERANCE) & ~lacks_column.any()
        is_wrong = is_over | is_under
        if is_wrong.any():
            raise RaydebiasError(f"{self.table.where(rows[is_wrong.argmax()])}: the probabilities do not add up to 1.")
        probabilities[:, lacks_column] = remainder[:, None] / max(1, lacks_column.sum())
        return probabilities

    def _probability(self, role: str, row: int) -> float:
        cell = self.table.columns[role][row]
        number = cell.strip().replace(",", ".")
        if not _PROBABILITY.fullmatch(number) or float(number) > 1:
            raise RaydebiasError(
                f"{self.table.where(row)}: {cell[:40]!r} in {self.table.headings[role]!r} is not a probability."
            )
        return float(number)


def labels_for(pairs: Pairs, files: Sequence[PredictionFile]) -> tuple[str, ...]:
    """The labels to use where no study gives them: the set's, and any others that the files' models have."""
    labels = pairs.label_set()
    if not any(_negated(label, labels) for label in labels):
        for file in files:
            labels += tuple(file.further_labels(labels))
    return labels
