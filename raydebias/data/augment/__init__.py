"""Counterexamples to the overlap shortcut, made from the training sentences."""

import contextlib
import functools
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from random import Random

import numpy as np

from raydebias.data.augment.clauses import TENSES, find_clauses
from raydebias.data.augment.stock import Stock
from raydebias.data.augment.transformations import KINDS
from raydebias.data.pairs import NLI_LABELS, Layout, Pairs, read_pairs, words
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.files import to_parquet

VERSION = 1  # raised when a change gives other pairs
DEFAULT_PAIRS, MAX_PAIRS = 4000, 200_000
_REPEATS_TO_GIVE_UP = 200


@dataclass(frozen=True)
class Augmentation:
    kinds: tuple[str, ...]
    pairs: int

    @staticmethod
    def of(kinds: str, pairs: int) -> "Augmentation":
        names = [part.strip() for part in kinds.split("+")]
        for name in names:
            if name not in (*KINDS, "all"):
                raise unknown("kind of augmentation", name, [*KINDS, "all"])
        return Augmentation(tuple(kind for kind in KINDS if kind in names or "all" in names), pairs)

    @property
    def name(self) -> str:
        return "all" if len(self.kinds) == len(KINDS) else "+".join(self.kinds)

    def shares(self) -> dict[str, int]:
        return {kind: len(range(place, self.pairs, len(self.kinds))) for place, kind in enumerate(self.kinds)}

    def rows(self, kind_of_row: np.ndarray) -> np.ndarray:
        """Each kind's first pairs, so a run gets the same ones whatever else the study generates."""
        return np.concatenate([np.flatnonzero(kind_of_row == kind)[:count] for kind, count in self.shares().items()])


def _needed(wanted: Iterable[Augmentation]) -> Counter[str]:
    return functools.reduce(operator.or_, (Counter(each.shares()) for each in wanted), Counter())


def generate(
    train: Pairs,
    labels: Sequence[str],
    wanted: Iterable[Augmentation],
    kept: Path | None = None,
    held_out: Iterable[Pairs] = (),
) -> Pairs:
    """Enough pairs for any of `wanted`, or as many as the sentences give. Those in the file `kept` come first.

    No pair has a sentence of `held_out`, which one as short as "The doctor slept" otherwise could by chance.
    """
    source = f"generated from {train.source}"
    counts, names = _needed(wanted), _label_names(labels)
    earlier = _kept_rows(kept)
    have = Counter(row[3] for row in earlier)
    if not counts - have:
        return _as_pairs(source, earlier)
    stock = Stock(find_clauses([*train.hypothesis, *train.premise]))
    require(
        stock.enough,
        f'augment needs simple English sentences, such as "A man is holding a baby", and the {len(train):,} training '
        f"rows of {train.source} have too few. Raise data.train_rows, or leave augment out.",
    )
    barred = {tuple(words(text)) for pairs in held_out for text in {*pairs.premise, *pairs.hypothesis}}
    fresh = [row for kind in KINDS for row in islice(_draws(stock, kind, names, barred), have[kind], counts[kind])]
    return _as_pairs(source, earlier + fresh)


def _kept_rows(path: Path | None) -> list[tuple[str, str, str, str]]:
    """A lost or damaged file gives none. They are then drawn again, and the study checks their hash."""
    with contextlib.suppress(RaydebiasError):
        if path and path.exists():
            pairs = read_pairs(path, Layout(by=("kind",)))
            return list(zip(pairs.premise, pairs.hypothesis, pairs.label, pairs.extra["kind"], strict=True))
    return []


def _as_pairs(source: str, rows: list[tuple[str, str, str, str]]) -> Pairs:
    by_kind = sorted(rows, key=lambda row: list(KINDS).index(row[3]))
    premise, hypothesis, label, kind = map(list, zip(*by_kind, strict=True))
    return Pairs(source, premise, hypothesis, label, {"kind": kind})


def shortfalls(generated: Pairs, wanted: Iterable[Augmentation]) -> list[str]:
    made = Counter(generated.extra["kind"])
    return [
        f"The training sentences give only {made[kind]:,} of the {count:,} {kind} pairs that augment asks for."
        for kind, count in _needed(wanted).items()
        if made[kind] < count
    ]


def as_parquet(generated: Pairs) -> bytes:
    columns = {"premise": generated.premise, "hypothesis": generated.hypothesis, "label": generated.label}
    return to_parquet(columns | generated.extra)


def _label_names(labels: Sequence[str]) -> dict[str, str]:
    others = [label for label in labels if label != "entailment"]
    require(
        set(labels) == set(NLI_LABELS) or (len(labels) == 2 and len(others) == 1),
        f"augment needs the labels {', '.join(NLI_LABELS)}, or entailment and one other, not {', '.join(labels)}.",
    )
    return {label: label if label in labels else others[0] for label in NLI_LABELS}


def _draws(
    stock: Stock, kind: str, names: Mapping[str, str], barred: set[tuple[str, ...]]
) -> Iterator[tuple[str, str, str, str]]:
    """Different pairs, entailed and not by turns."""
    random, seen, repeats = Random(kind), set[object](), 0
    while repeats < _REPEATS_TO_GIVE_UP:
        entailed = len(seen) % 2 == 1
        drawn = KINDS[kind].draw(stock, random, random.choice(TENSES), entailed)
        sentences = {tuple(words(drawn.premise)), tuple(words(drawn.hypothesis))}
        if drawn in seen or len(sentences) == 1 or sentences & barred:
            repeats += 1
            continue
        seen.add(drawn)
        repeats = 0
        label = names["entailment" if entailed else KINDS[kind].otherwise]
        yield f"{drawn.premise.capitalize()}.", f"{drawn.hypothesis.capitalize()}.", label, kind
