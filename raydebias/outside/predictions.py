"""The one reader of a file of predictions. It gives each row of a set its predicted label and probabilities."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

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

_SUM_TOLERANCE = 0.02  # files round them
_GOLD_NAMES = ("gold_label", "label")  # HANS's own script wants predictions under the first
_PREDICTION_NAMES: Names = (
    "prediction",
    ("predicted_label", "prediction_label", "pred_label", "predicted", "predictions", "pred", "preds", "y_pred"),
)
_PROBABILITY_COLUMN = re.compile(r"p ?\((?P<output>.+)\)|(?:p|prob)[ _-](?P<label>.+)")
_PROBABILITY = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class PredictionOptions:
    """A column that is not named, or that the file lacks and the set has, is found by its usual names."""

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
        return set(self.table.columns.get("seed", ()))

    def _label(self, cell: str) -> str:
        label = unprotected(cell.strip())
        return renamed(label, self.options.layout.label_names) or canonical(label)

    @cached_property
    def _probability_columns(self) -> dict[str, re.Match[str]]:
        others = {role: canonical(name) for role, name in self.table.headings.items() if role.startswith(REST)}
        return {role: found for role, name in others.items() if (found := _PROBABILITY_COLUMN.fullmatch(name))}

    def further_labels(self, labels: Sequence[str]) -> list[str]:
        """Those that its model has beyond `labels`, as shown by its columns p(LABEL), or by NLI's or FEVER's names."""
        outputs = [self._label(found["output"]) for found in self._probability_columns.values() if found["output"]]
        used = {*map(self._label, set(self.table.columns["prediction"]))}
        used |= {self._label(found["output"] or found["label"]) for found in self._probability_columns.values()}
        own = [label for label in labels if not _negated(label, [*labels, *NLI_LABELS])]
        for model in (outputs, NLI_LABELS, FEVER_LABELS):
            if model and all(label_among(label, model) for label in own):
                return [label for label in model if label_among(label, used) and not label_among(label, labels)]
        return []

    def _meanings(self, scored: EvalSet, labels: Sequence[str]) -> dict[str, tuple[str, ...]]:
        """Each label that the file may use, and those of `labels` that it stands for."""
        meanings = {label: (label,) for label in labels} | scored.classes
        if rest := next((label for label in labels if _negated(label, labels)), None):
            meanings |= {label: (rest,) for label in self.further_labels(labels) if not label_among(label, meanings)}
        return meanings

    def on(self, scored: EvalSet, whole: Pairs, labels: Sequence[str], by_id: bool = False) -> Predictions:
        """`whole` is the stored set that `scored` was cut from. Its other rows may be in the file too."""
        table, meanings = self.table, self._meanings(scored, labels)
        keys, places = rows_by_key(table, scored.pairs, whole, by_id or bool(self.options.id_column))
        used = sorted(row for own in set(keys) for row in places[own])
        predicted = self._predicted(used, meanings, labels)
        chances = self._chances(used, meanings, labels)
        alike = defaultdict(list)
        for row, own in enumerate(keys):
            alike[own].append(row)
        answers, logits = np.zeros((len(keys), len(labels)), np.uint8), np.zeros((len(keys), len(labels)))
        for own, rows in alike.items():
            for set_rows, file_rows in self._told_apart(scored, rows, places[own], predicted):
                answers[set_rows, sorted(predicted[row] for row in file_rows)[: len(set_rows)]] = 1
                if chances is not None:
                    logits[set_rows] = chances[file_rows].mean(axis=0)
        self._require_not_gold(scored, [labels[output] for output in answers.argmax(axis=1)])
        notes = table.tally.notes(self.path.name)
        if spare := len(table.lines) - len(keys):
            notes.append(
                f"{spare:,} rows of {table.source} are unlabelled in the set, or outside this part of it, and are "
                "left out."
            )
        logits = np.log(np.maximum(logits, LEAST_PROBABILITY)).astype(np.float32)
        return Predictions(answers, None if chances is None else logits, notes)

    def _told_apart(
        self, scored: EvalSet, set_rows: list[int], file_rows: list[int], predicted: Mapping[int, int]
    ) -> list[tuple[list[int], list[int]]]:
        """Divides the rows that share one text, until it makes no difference to a score which is which."""
        if len(file_rows) == 1:
            return [(set_rows, file_rows)]
        pairs, columns, parts = scored.pairs, self.table.columns, [(set_rows, file_rows)]
        marks = []
        if "id" in pairs.extra and "id" in columns:
            marks.append(
                ([plain_id(pairs.extra["id"][r]) for r in set_rows], [plain_id(columns["id"][r]) for r in file_rows])
            )
        if self.table.headings.get("label") not in (None, self.table.headings["prediction"]):
            given = [label_key(self._label(columns["label"][row])) for row in file_rows]
            marks.append(([label_key(pairs.label[row]) for row in set_rows], given))
        for in_set, in_file in marks:
            if len(set(in_set)) > 1 and Counter(in_set) <= Counter(in_file):
                divided: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
                for side, (rows, values) in enumerate(((set_rows, in_set), (file_rows, in_file))):
                    for row, value in zip(rows, values, strict=True):
                        divided[value][side].append(row)
                parts = [part for part in divided.values() if part[0]]
                break
        for own, written in parts:
            kinds = {(pairs.label[row], *(pairs.extra[column][row] for column in scored.by)) for row in own}
            if len({predicted[row] for row in written}) > 1 and (len(kinds) > 1 or len(written) > len(own)):
                raise RaydebiasError(
                    f"{self.table.source}, {self.table.tally.listed([self.table.lines[row] for row in written])}: "
                    "these rows have the same text and different predictions, and nothing says which row of the set "
                    "each is for. Give the set and this file a column of ids, and name it with --id."
                )
        return parts

    def _predicted(
        self, rows: list[int], meanings: Mapping[str, Sequence[str]], labels: Sequence[str]
    ) -> dict[int, int]:
        table, written = self.table, self.table.columns["prediction"]
        meant = {cell: label_among(self._label(cell), meanings) for cell in {written[row] for row in rows}}
        if strange := [row for row in rows if meant[written[row]] is None]:
            cell = written[strange[0]].strip()[:60]
            advice = f'Say which it means, as in --label-names "{cell}={labels[0]}", or name' if cell else "Name"
            raise RaydebiasError(
                f"{table.where(strange[0])}: {cell!r} in {table.headings['prediction']!r} is not one of "
                f"{', '.join(meanings)}, and {len(strange):,} rows are like that. {advice} another column with "
                "--prediction."
            )
        outputs = {cell: labels.index(meanings[label][0]) for cell, label in meant.items() if label}
        return {row: outputs[written[row]] for row in rows}

    def _require_not_gold(self, scored: EvalSet, predicted: Sequence[str]) -> None:
        table, column = self.table, self.table.headings["prediction"]
        others = [name for name in table.header if name.strip() and name not in (column, table.headings.get("id"))]
        if others and not self.options.prediction and key(column) in map(key, _GOLD_NAMES):
            require(
                any(own not in scored.classes[gold] for own, gold in zip(predicted, scored.pairs.label, strict=True)),
                f"{self.path}: {column!r} equals the gold labels in every row. Name the column of predictions with "
                f"--prediction. The others are {', '.join(map(repr, others[:20]))}.",
            )

    def _chances(
        self, rows: list[int], meanings: Mapping[str, Sequence[str]], labels: Sequence[str]
    ) -> np.ndarray | None:
        """A coarse label shares its probability among those that it covers. Labels without a column have the rest."""
        table, columns, coarse = self.table, {}, []
        for role, found in self._probability_columns.items():
            written = found["output"] or found["label"]
            if label := label_among(self._label(written), meanings):
                columns[role] = [labels.index(member) for member in meanings[label]]
                if _negated(written, labels):
                    coarse.append(role)
        for role in coarse:  # beside its parts, a total says nothing more
            if any(other != role and set(places) <= set(columns[role]) for other, places in columns.items()):
                del columns[role]
        if not columns:
            return None
        chances = np.zeros((len(table.lines), len(labels)))
        for role, places in columns.items():
            values = np.array([self._probability(role, row) for row in rows])
            chances[np.ix_(rows, places)] += values[:, None] / len(places)
        lacking = np.array([not any(i in places for places in columns.values()) for i in range(len(labels))])
        left = 1 - chances.sum(axis=1)
        if (wrong := ((left < -_SUM_TOLERANCE) | ((left > _SUM_TOLERANCE) & ~lacking.any()))[rows]).any():
            raise RaydebiasError(f"{table.where(rows[wrong.argmax()])}: the probabilities do not add up to 1.")
        chances[:, lacking] = left[:, None] / max(1, lacking.sum())
        return chances

    def _probability(self, role: str, row: int) -> float:
        cell = self.table.columns[role][row]
        if not _PROBABILITY.fullmatch(number := cell.strip().replace(",", ".")) or float(number) > 1:
            where, column = self.table.where(row), self.table.headings[role]
            raise RaydebiasError(f"{where}: {cell[:40]!r} in {column!r} is not a probability.")
        return float(number)


def labels_for(pairs: Pairs, files: Sequence[PredictionFile]) -> tuple[str, ...]:
    """Where no study says what the labels are: the set's, and any others that the files' models have."""
    labels = pairs.label_set()
    if not any(_negated(label, labels) for label in labels):
        for file in files:
            labels += tuple(file.further_labels(labels))
    return labels
