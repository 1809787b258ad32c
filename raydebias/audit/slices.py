"""Looks for the slices of a set on which a model does worst, and corrects for having looked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raydebias.analysis.statistics import ALPHA
from raydebias.audit.signs import terms_of
from raydebias.data.labels import canonical
from raydebias.data.pairs import Pairs, words

LEAST_ROWS, _MOST_SHOWN = 10, 8
_ALIKE = 0.7  # the share of a slice's mistakes that an earlier one must have, for it to be left out


@dataclass(frozen=True)
class Slice:
    name: str
    rows: int
    accuracy: float
    low: float  # these intervals hold for all the slices that were tried, together
    high: float
    others: float  # the accuracy on its label's other rows
    p_adjusted: float


@dataclass(frozen=True)
class Slices:
    tried: int
    worst: list[Slice]  # only those that are clearly worse than their label's other rows


def _features(pairs: Pairs, columns: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for name, cells in columns.items():
        for row, cell in enumerate(cells):
            found[f"{name} = {canonical(cell)}"].append(row)
    for row, tokens in enumerate(terms_of(pairs)):
        for token in sorted(tokens):
            found[f"has “{token}”"].append(row)
    lengths = np.array([len(words(" ".join(texts))) for texts in pairs.texts()])
    short, long = np.quantile(lengths, [0.2, 0.8], method="nearest")
    found[f"under {short} words"] = np.flatnonzero(lengths < short).tolist()
    found[f"over {long} words"] = np.flatnonzero(lengths > long).tolist()
    return {name: rows for name, rows in found.items() if len(rows) >= LEAST_ROWS}


def worst_slices(pairs: Pairs, right: np.ndarray, columns: Mapping[str, Sequence[str]]) -> Slices:
    """A slice is one label's rows that have or lack a word, a column's value or a length. The test is Fisher's."""
    from scipy.stats import binomtest, hypergeom

    labels, candidates = np.array(pairs.label), []
    of_label = {label: labels == label for label in pairs.label_set()}
    for feature, rows in _features(pairs, columns).items():
        has = np.zeros(len(pairs), bool)
        has[rows] = True
        sides = {feature: has} | ({f"lacks{feature[3:]}": ~has} if feature.startswith("has “") else {})
        for label, own in of_label.items():
            candidates += [
                (f"label {label}, {name}", own & side, own)
                for name, side in sides.items()
                if LEAST_ROWS <= (own & side).sum() <= own.sum() - LEAST_ROWS
            ]
    counts = [(right[rows].sum(), own.sum(), right[own].sum(), rows.sum()) for _, rows, own in candidates]
    p_values = np.minimum(1, hypergeom.cdf(*np.array(counts).reshape(-1, 4).T) * len(candidates))
    worst, covered = list[Slice](), np.zeros(len(pairs), bool)
    for place in np.argsort(p_values, kind="stable")[: (p_values < ALPHA).sum()]:
        name, rows, own = candidates[place]
        if len(worst) < _MOST_SHOWN and covered[rows & ~right].mean() < _ALIKE:
            covered |= rows
            hits, size = int(right[rows].sum()), int(rows.sum())
            low, high = binomtest(hits, size).proportion_ci(1 - ALPHA / len(candidates))
            worst.append(Slice(name, size, hits / size, low, high, right[own & ~rows].mean(), float(p_values[place])))
    return Slices(len(candidates), sorted(worst, key=lambda one: one.accuracy))
