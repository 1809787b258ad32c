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
from typing import Any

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

VERSION = 1  # of the kinds in ALL; raised when a change gives other pairs
ALL = ("inversion", "passive", "phrase", "clause")  # what `all` stands for. Adding to it would change users' studies
KEYS = ("augment", "mix")  # the settings that add pairs. KEY_pairs is the amount
EDITS = ("remove", "swap")  # these give each training row once, edited, and a run trains on them in its place
EVERY_ROW = MAX_ROWS
_USUALLY_ENOUGH = 1000
_REJECTED_TO_GIVE_UP = 10_000  # in a row, since a transformation may never end

Sentences = set[tuple[str, ...]]
_Kept = tuple[str, str, str, str]  # a row and its kind


def _place(kind: str) -> tuple[int, str]:
    return ALL.index(kind) if kind in ALL else len(ALL), kind


def is_edit(kinds: str) -> bool:
    return kinds.strip() in EDITS


@dataclass(frozen=True)
class Augmentation:
    """So many pairs, shared evenly among kinds: transformations under `augment`, and sets under `mix`."""

    kinds: tuple[str, ...]
    pairs: int
    key: str = "augment"

    @staticmethod
    def of(kinds: str, pairs: int, key: str = "augment") -> "Augmentation":
        names = {kind for part in map(str.strip, kinds.split("+")) for kind in (ALL if part == "all" else [part])}
        return Augmentation(tuple(sorted(names, key=_place)), EVERY_ROW if is_edit(kinds) else pairs, key)

    @property
    def replaces(self) -> bool:
        return is_edit(self.name)

    @property
    def name(self) -> str:
        return "+".join(["all", *self.kinds[len(ALL) :]] if self.kinds[: len(ALL)] == ALL else self.kinds)

    def values(self) -> dict[str, Any]:
        return {self.key: self.name} | ({} if self.replaces else {f"{self.key}_pairs": self.pairs})

    def shares(self) -> dict[str, int]:
        return {kind: len(range(place, self.pairs, len(self.kinds))) for place, kind in enumerate(self.kinds)}

    def rows(self, kind_of_row: np.ndarray) -> np.ndarray:
        """Each kind's first pairs, so a run gets the same ones whatever else the study generates."""
        return np.concatenate([np.flatnonzero(kind_of_row == kind)[:count] for kind, count in self.shares().items()])


def kinds_in(added: Iterable[Augmentation], key: str) -> list[str]:
    return list(dict.fromkeys(kind for part in added if part.key == key for kind in part.kinds))


def _needed(wanted: Iterable[Augmentation]) -> Counter[str]:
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
    rows, mixed = _kept_rows(kept), mixed or {}
    lacking = _needed(wanted) - Counter(row[3] for row in rows)
    barred, training = (sentences_of(held_out), _rows_of(train)) if lacking else (set(), ())
    for kind, count in lacking.items():
        if is_edit(kind):  # these are training rows, so none is dropped, and a test row that repeats one does not count
            rows = [row for row in rows if row[3] != kind]
            rows += [(*row, kind) for row in find_transformation(kind).make(training, Random(kind), shortcut)]
            continue
        source = _rows_of(mixed[kind]) if kind in mixed else _made(kind, training)
        seen = {row[:2] for row in rows if row[3] == kind}
        usable = islice(_unseen(source, seen, barred), count)
        rows += [(premise, hypothesis, _label(kind, label, labels), kind) for premise, hypothesis, label in usable]
        if not seen:
            problem = f"{kind} gives no pair to add, apart from any with a sentence of a held-out set."
            require(kind not in mixed, problem)
            made = [name for name in lacking if name not in mixed]
            raise RaydebiasError(f"{problem} {_rows_that_suffice(made, len(train), whole or train, barred)}")
    premise, hypothesis, label, kinds = map(list, zip(*sorted(rows, key=lambda row: _place(row[3])), strict=True))
    return Pairs(" and ".join([f"generated from {train.source}", *mixed]), premise, hypothesis, label, {"kind": kinds})


def _rows_that_suffice(kinds: list[str], tried: int, whole: Pairs, barred: Sentences) -> str:
    """Advice, found by doubling the sample."""
    rows = tried
    while rows < len(whole):
        training = _rows_of(splits.sample(whole, rows := min(2 * rows, len(whole))))
        if all(any(_unseen(_made(kind, training), set(), barred)) for kind in kinds):
            return (
                f"{tried:,} training rows are too few, and {rows:,} suffice: raise data.train_rows, or train's --rows."
            )
    return (
        f"Even all {len(whole):,} training rows have too few sentences that it can use. The built-in kinds read plain "
        f"English ones, such as 'A man is holding a dog', and of SNLI's rows about {_USUALLY_ENOUGH:,} suffice."
    )


def _rows_of(pairs: Pairs) -> tuple[Row, ...]:
    return tuple(zip(pairs.premise, pairs.hypothesis, pairs.label, strict=True))


def _made(kind: str, training: tuple[Row, ...]) -> Iterator[Row]:
    try:
        for row in find_transformation(kind).make(training, Random(kind)):
            require(
                isinstance(row, tuple | list)
                and [isinstance(x, str) and bool(x.strip()) for x in row] == list(map(bool, training[0])),
                f"{kind} must yield a premise, a hypothesis and a label as texts, not {row!r:.200}.",
            )
            yield row[0].strip(), row[1].strip(), canonical(row[2])
    except RaydebiasError:
        raise
    except Exception as error:  # a user's code
        raise RaydebiasError(f"The transformation {kind} failed: {cause_of(error)}") from error


def _unseen(rows: Iterable[Row], seen: set[tuple[str, str]], barred: Sentences) -> Iterator[Row]:
    rejected = 0
    for row in rows:
        if row[:2] not in seen and not shares_a_sentence(row[:2], barred):
            seen.add(row[:2])
            rejected = 0
            yield row
        elif (rejected := rejected + 1) > _REJECTED_TO_GIVE_UP + len(seen):
            return


def _label(kind: str, label: str, labels: Sequence[str]) -> str:
    """A two-way task's other label covers both neutral and contradiction."""
    others = [other for other in labels if other != "entailment"]
    require(
        label in labels or (label in NLI_LABELS and len(labels) == 2 and len(others) == 1),
        f"{kind} gives a pair labelled {label!r}, and the training set has only {', '.join(labels)}. A built-in kind "
        f"needs the labels {', '.join(NLI_LABELS)}, or entailment and one other. A set's label_names renames its own.",
    )
    return label if label in labels else others[0]


def _kept_rows(path: Path | None) -> list[_Kept]:
    """A lost or damaged file gives none. They are then drawn again, and the study checks their hash."""
    with contextlib.suppress(RaydebiasError):
        if path and path.exists():
            pairs = read_pairs(path, Layout(by=("kind",)))
            return list(zip(pairs.premise, pairs.hypothesis, pairs.label, pairs.extra["kind"], strict=True))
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
    """Without the edited training rows."""
    return generated.take(row for row, kind in enumerate(generated.extra["kind"]) if not is_edit(kind))


def as_parquet(generated: Pairs) -> bytes:
    columns = {"premise": generated.premise, "hypothesis": generated.hypothesis, "label": generated.label}
    return to_parquet(columns | generated.extra)
