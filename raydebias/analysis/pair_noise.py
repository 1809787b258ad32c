"""How each metric depends on the choice of test pairs."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from raydebias.analysis import statistics
from raydebias.analysis.verdict import PairNoise, Stratum

_COULD_BE_WORST = 3  # standard errors


def of_accuracy(right: np.ndarray, strata: Sequence[np.ndarray] = ()) -> PairNoise:
    """For [runs, pairs]. With `strata`, which are masks, the score is the mean of their accuracies."""
    shares = right.mean(axis=0, dtype=np.float32)
    parts = [shares[rows] for rows in strata] or [shares]
    return PairNoise(len(shares), tuple(Stratum(1 / len(parts), part) for part in parts))


def f1_by_label(predicted: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Of each label that some row has."""
    given, true = (answers == np.unique(gold)[:, None] for answers in (predicted, gold))
    return 2 * (given & true).sum(axis=1) / (given.sum(axis=1) + true.sum(axis=1))


def of_f1(predictions: Sequence[np.ndarray], gold: np.ndarray) -> PairNoise:
    """By the delta method, for the mean over labels. `predictions` has each run's answers."""
    influence = np.zeros(len(gold))
    for predicted in predictions:
        given, true = (answers == np.unique(gold)[:, None] for answers in (predicted, gold))
        counted = given.astype(float) + true
        moves = 2 * (given & true) - f1_by_label(predicted, gold)[:, None] * counted
        influence += (moves / counted.mean(axis=1, keepdims=True)).mean(axis=0)
    return PairNoise(len(gold), (Stratum(1, influence / len(predictions)),))


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """With ties as a half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2 / len(ordered)


def of_auc(odds: Sequence[np.ndarray], gold: np.ndarray) -> PairNoise:
    """DeLong et al.'s (1988), for the mean of each label against the rest. `odds` has each run's [labels, pairs]."""
    labels, sizes = np.unique(gold, return_counts=True)
    influence = np.zeros(len(gold))
    for run in odds:
        for label in labels if len(labels) > 1 else ():
            scores, own = run[label], gold == label
            influence[own] += _share_below(scores[own], scores[~own]) / own.sum()
            influence[~own] += (1 - _share_below(scores[~own], scores[own])) / (~own).sum()
    influence /= len(odds) * len(labels)
    strata = (Stratum(1, influence[gold == label] * size) for label, size in zip(labels, sizes, strict=True))
    return PairNoise(len(gold), tuple(strata))


def of_worst_group(right: np.ndarray, groups: np.ndarray) -> PairNoise:
    """For [runs, pairs]. The group that looks worst may not be, so every group that could be counts.

    Each run's own worst group gives a stratum, and the others add to its error. The truth is as low as the lowest
    group's lower bound. It is higher only if all are, and the more groups could be the worst, the further the lowest
    of them has fallen by luck. Bounds are Agresti and Coull's (1998).
    """
    sizes, hits = np.bincount(groups), np.array([np.bincount(groups, run) for run in right])
    worst, centres = (hits / sizes).argmin(axis=1)[:, None], (hits + 2) / (sizes + 4)
    errors, z = np.sqrt(centres * (1 - centres) / (sizes + 4)), special.ndtri(1 - statistics.ALPHA / 2)
    centre, error = (np.take_along_axis(values, worst, axis=1) for values in (centres, errors))
    rivals = (centres - centre <= z * np.hypot(errors, error)).sum(axis=1, keepdims=True)
    floor = (centres - _COULD_BE_WORST * errors).min(axis=1, keepdims=True)
    ceiling = centre - special.ndtri(statistics.ALPHA / 2 / rivals) * error
    reaches = (centre - floor) / _COULD_BE_WORST, (ceiling - centre) / z
    below, above = (float(np.sqrt(np.maximum(0, reach**2 - error**2)).mean()) for reach in reaches)
    strata = []
    for group in range(len(sizes)):
        runs = right[worst[:, 0] == group][:, groups == group]
        strata.append(Stratum(len(runs) / len(right), runs.sum(axis=0) / max(1, len(runs))))
    return PairNoise(len(groups), tuple(strata), below, above)
