"""The pairs that a run adds to its rows: made from the training sentences, or mixed in from other sets."""

import contextlib
import functools
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from raydebias.data.augment.kinds import Row, find_transformation
from raydebias.data.labels import NLI_LABELS, canonical
from raydebias.data.named_sets import splits
from raydebias.data.pairs import Pairs, read_pairs, words
from raydebias.data.read.layout import Layout
from raydebias.data.read.limits import MAX_ROWS
from raydebias.data.shortcuts.editing import Shortcut
from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.io.files import to_parquet

VERSION = 1  # of the kinds in ALL. Raise it when a change gives other pairs
ALL = ("inversion", "passive", "phrase", "clause")  # what `all` stands for. Adding to it would change users' studies
KEYS = ("augment", "mix")  # the settings that add pairs. KEY_pairs is the amount
EDITS = ("remove", "swap")  # these give each training row once, edited, and a run trains on them in its place
EVERY_ROW = MAX_ROWS
_USUALLY_ENOUGH_ROWS = 1000
_REJECTED_TO_GIVE_UP = 10_000  # in a row, since a transformation may never end

Sentences = set[tuple[str, ...]]


class _AddedRow(NamedTuple):
    premise: str
    hypothesis: str
    label: str
    kind: str


def _kind_order(kind: str) -> tuple[int, str]:
    return ALL.index(kind) if kind in ALL else len(ALL), kind


def is_edit(kinds: str) -> bool:
    return kinds.strip() in EDITS


@dataclass(frozen=True)
class Augmentation:
    """A number of pairs to add, shared evenly among kinds: transformations under `augment`, and sets under `mix`."""

    kinds: tuple[str, ...]
    pairs: int
    key: str = "augment"

    @staticmethod
    def of(kinds: str, pairs: int, key: str = "augment") -> "Augmentation":
        """Reads kinds as a study file gives them, such as "all+negation"."""
        names = {kind for part in map(str.strip, kinds.split("+")) for kind in (ALL if part == "all" else [part])}
        return Augmentation(tuple(sorted(names, key=_kind_order)), EVERY_ROW if is_edit(kinds) else pairs, key)

    @property
    def replaces(self) -> bool:
        """Whether its rows stand in place of the training rows, rather than beside them."""
        return is_edit(self.name)

    @property
    def name(self) -> str:
        return "+".join(["all", *self.kinds[len(ALL) :]] if self.kinds[: len(ALL)] == ALL else self.kinds)

    def values(self) -> dict[str, Any]:
        return {self.key: self.name} | ({} if self.replaces else {f"{self.key}_pairs": self.pairs})

    def shares(self) -> dict[str, int]:
        """The number of pairs of each kind."""
        return {kind: len(range(place, self.pairs, len(self.kinds))) for place, kind in enumerate(self.kinds)}

    def rows(self, kind_of_row: np.ndarray) -> np.ndarray:
        """The numbers of each kind's first rows, so that a run gets the same ones whatever else the study generates."""
        return np.concatenate([np.flatnonzero(kind_of_row == kind)[:count] for kind, count in self.shares().items()])


def kinds_in(added: Iterable[Augmentation], key: str) -> list[str]:
    return list(dict.fromkeys(kind for part in added if part.key == key for kind in part.kinds))


def _needed(wanted: Iterable[Augmentation]) -> Counter[str]:
    """The largest number of each kind that any of them asks for."""
    return functools.reduce(operator.or_, (Counter(part.shares()) for part in wanted), Counter())


def sentences_of(sets: Iterable[Pairs]) -> Sentences:
    return {tuple(words(text)) for pairs in sets for text in {*pairs.premise, *pairs.hypothesis} - {""}}


def shares_a_sentence(texts: Sequence[str], sentences: Sentences) -> bool:
    return any(tuple(words(text)) in sentences for text in texts)


def generate(
    train: Pairs,
    labels: Sequence[str],
    wanted: Iterable[Augmentation],
    kept: Path | None = None,
    held_out: Iterable[Pairs] = (),
    mixed: Mapping[str, Pairs] | None = None,
    whole: Pairs | None = None,
    shortcut: Shortcut | None = None,
) -> Pairs:
    """Enough pairs for any of `wanted`, or as many as there are. Those in the file `kept` come first.

    No new pair has a sentence of `held_out`. `mixed` holds the sets that are mixed in, in order, and `whole` all
    the rows that `train` is a sample of.
    """
    mixed = mixed or {}
    rows = _kept_rows(kept)
    lacking = _needed(wanted) - Counter(row.kind for row in rows)
    barred = sentences_of(held_out) if lacking else set()
    training = _rows_of(train) if lacking else ()
    for kind, count in lacking.items():
        if is_edit(kind):  # these are training rows, so none is dropped, and a test row that repeats one does not count
            edited = find_transformation(kind).make(training, Random(kind), shortcut)
            rows = [row for row in rows if row.kind != kind] + [_AddedRow._make((*row, kind)) for row in edited]
            continue
        source = _rows_of(mixed[kind]) if kind in mixed else _transformed(kind, training)
        seen = {(row.premise, row.hypothesis) for row in rows if row.kind == kind}
        for premise, hypothesis, label in islice(_unseen(source, seen, barred), count):
            rows.append(_AddedRow(premise, hypothesis, _task_label(kind, label, labels), kind))
        if not seen:
            problem = f"{kind} gives no pair to add, apart from any with a sentence of a held-out set."
            require(kind not in mixed, problem)
            transformations = [name for name in lacking if name not in mixed]
            raise RaydebiasError(f"{problem} {_advice_on_rows(transformations, len(train), whole or train, barred)}")
    rows.sort(key=lambda row: _kind_order(row.kind))
    return Pairs(
        source=" and ".join([f"generated from {train.source}", *mixed]),
        premise=[row.premise for row in rows],
        hypothesis=[row.hypothesis for row in rows],
        label=[row.label for row in rows],
        extra={"kind": [row.kind for row in rows]},
    )


def _advice_on_rows(kinds: list[str], tried: int, whole: Pairs, barred: Sentences) -> str:
    """Says how many training rows these kinds need, which it finds by doubling the sample."""
    rows = tried
    while rows < len(whole):
        rows = min(2 * rows, len(whole))
        training = _rows_of(splits.sample(whole, rows))
        if all(any(_unseen(_transformed(kind, training), set(), barred)) for kind in kinds):
            return (
                f"{tried:,} training rows are too few, and {rows:,} suffice: raise data.train_rows, or train's --rows."
            )
    return (
        f"Even all {len(whole):,} training rows have too few sentences that it can use. The built-in kinds read plain "
        "English ones, such as 'A man is holding a dog', and of SNLI's rows "
        f"about {_USUALLY_ENOUGH_ROWS:,} suffice."
    )


def _rows_of(pairs: Pairs) -> tuple[Row, ...]:
    return tuple(zip(pairs.premise, pairs.hypothesis, pairs.label, strict=True))


def _transformed(kind: str, training: tuple[Row, ...]) -> Iterator[Row]:
    """The rows that a transformation makes. They are checked, since it may be a user's code."""
    try:
        for row in find_transformation(kind).make(training, Random(kind)):
            require(
                _is_filled_like(row, training[0]),
                f"{kind} must yield a premise, a hypothesis and a label as texts, not {row!r:.200}.",
            )
            premise, hypothesis, label = row
            yield premise.strip(), hypothesis.strip(), canonical(label)
    except RaydebiasError:
        raise
    except Exception as error:  # a user's code
        raise RaydebiasError(f"The transformation {kind} failed: {cause_of(error)}") from error


def _is_filled_like(row: object, training_row: Row) -> bool:
    """Whether a row has a text wherever a training row has. A task of single texts has no premise."""
    if not isinstance(row, tuple | list):
        return False
    return [isinstance(cell, str) and bool(cell.strip()) for cell in row] == list(map(bool, training_row))


def _unseen(rows: Iterable[Row], seen: set[tuple[str, str]], barred: Sentences) -> Iterator[Row]:
    """The rows that are not in `seen` and have no barred sentence. Each is added to `seen`."""
    rejected = 0
    for row in rows:
        texts = row[:2]
        if texts in seen or shares_a_sentence(texts, barred):
            rejected += 1
            if rejected > _REJECTED_TO_GIVE_UP + len(seen):
                return
        else:
            seen.add(texts)
            rejected = 0
            yield row


def _task_label(kind: str, label: str, labels: Sequence[str]) -> str:
    """The task's label for an added pair. A two-way task's other label covers both neutral and contradiction."""
    others = [other for other in labels if other != "entailment"]
    require(
        label in labels or (label in NLI_LABELS and len(labels) == 2 and len(others) == 1),
        f"{kind} gives a pair labelled {label!r}, and the training set has only {', '.join(labels)}. A built-in kind "
        f"needs the labels {', '.join(NLI_LABELS)}, or entailment and one other. A set's label_names renames its own.",
    )
    return label if label in labels else others[0]


def _kept_rows(path: Path | None) -> list[_AddedRow]:
    """The rows that a study generated earlier. Those of a lost or damaged file are drawn again, and then checked."""
    with contextlib.suppress(RaydebiasError):
        if path and path.exists():
            pairs = read_pairs(path, Layout(by=("kind",)))
            return list(map(_AddedRow, pairs.premise, pairs.hypothesis, pairs.label, pairs.extra["kind"]))
    return []


def shortfalls(generated: Pairs, wanted: Iterable[Augmentation]) -> list[str]:
    made = Counter(generated.extra["kind"])
    return [
        f"There are only {made[kind]:,} of the {count:,} {kind} pairs that are asked for, once any with a held-out "
        "sentence are left out."
        for kind, count in _needed(wanted).items()
        if made[kind] < count and not is_edit(kind)
    ]


def new_rows(generated: Pairs) -> Pairs:
    """The generated rows, without the edited training rows."""
    return generated.take(row for row, kind in enumerate(generated.extra["kind"]) if not is_edit(kind))


def as_parquet(generated: Pairs) -> bytes:
    columns = {"premise": generated.premise, "hypothesis": generated.hypothesis, "label": generated.label}
    return to_parquet(columns | generated.extra)
