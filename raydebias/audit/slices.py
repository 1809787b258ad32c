"""Looks for the slices of a set on which a model does worst, and corrects for having looked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raydebias.analysis.statistics import ALPHA
from raydebias.audit.signs import terms_of
from raydebias.data.labels import canonical
from raydebias.data.pairs import Pairs, words

LEAST_ROWS = 10
_MOST_SHOWN = 8
_ALIKE = 0.7  # A slice is left out if earlier ones have this share of its mistakes.


@dataclass(frozen=True)
class Slice:
    name: str
    rows: int
    accuracy: float
    low: float  # These intervals hold for all the slices that were tried, together.
    high: float
    others: float  # the accuracy on its label's other rows
    p_adjusted: float


@dataclass(frozen=True)
class SliceSearch:
    tried: int
    worst: list[Slice]  # only those that are clearly worse than their label's other rows


class _Candidate(NamedTuple):
    name: str
    in_slice: np.ndarray  # masks over all the rows
    in_label: np.ndarray


def worst_slices(pairs: Pairs, right: np.ndarray, columns: Mapping[str, Sequence[str]]) -> SliceSearch:
    """A slice is one label's rows that have or lack a word, a column's value or a length. The test is Fisher's."""
    from scipy.stats import binomtest, hypergeom

    candidates = _candidates(pairs, columns)
    counts = [
        (right[in_slice].sum(), in_label.sum(), right[in_label].sum(), in_slice.sum())
        for _, in_slice, in_label in candidates
    ]
    p_values = np.minimum(1, hypergeom.cdf(*np.array(counts).reshape(-1, 4).T) * len(candidates))
    clearest_first = np.argsort(p_values, kind="stable")[: (p_values < ALPHA).sum()]
    worst: list[Slice] = []
    in_shown_slice = np.zeros(len(pairs), bool)
    for index in clearest_first:
        name, in_slice, in_label = candidates[index]
        if len(worst) < _MOST_SHOWN and in_shown_slice[in_slice & ~right].mean() < _ALIKE:
            in_shown_slice |= in_slice
            hits = int(right[in_slice].sum())
            size = int(in_slice.sum())
            low, high = binomtest(hits, size).proportion_ci(1 - ALPHA / len(candidates))
            accuracy_of_others = right[in_label & ~in_slice].mean()
            worst.append(Slice(name, size, hits / size, low, high, accuracy_of_others, float(p_values[index])))
    return SliceSearch(len(candidates), sorted(worst, key=lambda shown: shown.accuracy))


def _candidates(pairs: Pairs, columns: Mapping[str, Sequence[str]]) -> list[_Candidate]:
    labels = np.array(pairs.label)
    label_masks = {label: labels == label for label in pairs.label_set()}
    candidates = []
    for feature, rows in _rows_by_feature(pairs, columns).items():
        has_feature = np.zeros(len(pairs), bool)
        has_feature[rows] = True
        masks = {feature: has_feature}
        if feature.startswith("has “"):
            masks["lacks" + feature.removeprefix("has")] = ~has_feature
        for label, in_label in label_masks.items():
            for name, mask in masks.items():
                in_slice = in_label & mask
                if LEAST_ROWS <= in_slice.sum() <= in_label.sum() - LEAST_ROWS:
                    candidates.append(_Candidate(f"label {label}, {name}", in_slice, in_label))
    return candidates


def _rows_by_feature(pairs: Pairs, columns: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    rows_by_feature = defaultdict(list)
    for column, cells in columns.items():
        for row, cell in enumerate(cells):
            rows_by_feature[f"{column} = {canonical(cell)}"].append(row)
    for row, row_terms in enumerate(terms_of(pairs)):
        for term in sorted(row_terms):
            rows_by_feature[f"has “{term}”"].append(row)
    lengths = np.array([len(words(" ".join(texts))) for texts in pairs.texts()])
    short, long = np.quantile(lengths, [0.2, 0.8], method="nearest")
    rows_by_feature[f"under {short} words"] = np.flatnonzero(lengths < short).tolist()
    rows_by_feature[f"over {long} words"] = np.flatnonzero(lengths > long).tolist()
    return {feature: rows for feature, rows in rows_by_feature.items() if len(rows) >= LEAST_ROWS}
