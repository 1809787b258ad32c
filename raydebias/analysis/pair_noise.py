"""How each metric depends on the choice of test pairs."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from raydebias.analysis import statistics
from raydebias.analysis.verdict import PairNoise, Stratum

_COULD_BE_WORST = 3  # standard errors


def of_accuracy(right: np.ndarray, strata: Sequence[np.ndarray] = ()) -> PairNoise:
    """The noise of the accuracy of [runs, pairs] or, with `strata`, of the mean accuracy over those masks."""
    share_right = right.mean(axis=0, dtype=np.float32)
    parts = [share_right[rows] for rows in strata] or [share_right]
    return PairNoise(len(share_right), tuple(Stratum(1 / len(parts), part) for part in parts))


def _label_masks(answers: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Which answers are each of the labels that occur in `gold`, as [labels, pairs]."""
    return answers == np.unique(gold)[:, None]


def f1_by_label(predicted: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """The F1 of each label that some row has."""
    is_predicted = _label_masks(predicted, gold)
    is_gold = _label_masks(gold, gold)
    return 2 * (is_predicted & is_gold).sum(axis=1) / (is_predicted.sum(axis=1) + is_gold.sum(axis=1))


def of_f1(predictions: Sequence[np.ndarray], gold: np.ndarray) -> PairNoise:
    """The noise of the mean F1 over labels, by the delta method. `predictions` has each run's answers."""
    is_gold = _label_masks(gold, gold)
    influence = np.zeros(len(gold))
    for predicted in predictions:
        is_predicted = _label_masks(predicted, gold)
        in_numerator = 2 * (is_predicted & is_gold)
        in_denominator = is_predicted.astype(float) + is_gold
        moves = in_numerator - f1_by_label(predicted, gold)[:, None] * in_denominator
        influence += (moves / in_denominator.mean(axis=1, keepdims=True)).mean(axis=0)
    return PairNoise(len(gold), (Stratum(1, influence / len(predictions)),))


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of the others that are below it. A tie counts as a half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2 / len(ordered)


def auc(odds: np.ndarray, has_label: np.ndarray) -> float:
    """The chance that a pair with the label has higher odds than one without it."""
    return float(_share_below(odds[has_label], odds[~has_label]).mean())


def of_auc(odds: Sequence[np.ndarray], gold: np.ndarray) -> PairNoise:
    """The noise of the mean AUC of each label against the rest (DeLong et al. 1988).

    `odds` has each run's log-odds, as [labels, pairs].
    """
    labels, sizes = np.unique(gold, return_counts=True)
    ranked_labels = labels if len(labels) > 1 else ()
    influence = np.zeros(len(gold))
    for run_odds in odds:
        for label in ranked_labels:
            has_label = gold == label
            positives = run_odds[label][has_label]
            negatives = run_odds[label][~has_label]
            influence[has_label] += _share_below(positives, negatives) / len(positives)
            influence[~has_label] += (1 - _share_below(negatives, positives)) / len(negatives)
    influence /= len(odds) * len(labels)
    strata = (Stratum(1, influence[gold == label] * size) for label, size in zip(labels, sizes, strict=True))
    return PairNoise(len(gold), tuple(strata))


def _errors_from_rival_groups(hits: np.ndarray, sizes: np.ndarray, worst: np.ndarray) -> tuple[float, float]:
    """The further standard errors, downwards and upwards, from not knowing which group is truly the worst.

    The truth is as low as the lowest group's lower bound. It is higher only if all groups are, and the more of them
    could be the worst, the further the lowest has fallen by luck. The bounds are Agresti and Coull's (1998).
    `hits` is [runs, groups], and `worst` has each run's worst group.
    """
    centres = (hits + 2) / (sizes + 4)
    errors = np.sqrt(centres * (1 - centres) / (sizes + 4))
    worst_centre = np.take_along_axis(centres, worst[:, None], axis=1)
    worst_error = np.take_along_axis(errors, worst[:, None], axis=1)
    z = special.ndtri(1 - statistics.ALPHA / 2)
    rivals = (centres - worst_centre <= z * np.hypot(errors, worst_error)).sum(axis=1, keepdims=True)
    floor = (centres - _COULD_BE_WORST * errors).min(axis=1, keepdims=True)
    ceiling = worst_centre - special.ndtri(statistics.ALPHA / 2 / rivals) * worst_error

    def beyond_own_error(whole_error: np.ndarray) -> float:
        return float(np.sqrt(np.maximum(0, whole_error**2 - worst_error**2)).mean())

    return beyond_own_error((worst_centre - floor) / _COULD_BE_WORST), beyond_own_error((ceiling - worst_centre) / z)


def of_worst_group(right: np.ndarray, groups: np.ndarray) -> PairNoise:
    """The noise of the worst group's accuracy, for [runs, pairs].

    Each run's own worst group gives a stratum. It may not truly be the worst, so the other groups add to its error.
    """
    sizes = np.bincount(groups)
    hits = np.array([np.bincount(groups, run) for run in right])
    worst = (hits / sizes).argmin(axis=1)
    strata = []
    for group in range(len(sizes)):
        where_worst = right[worst == group][:, groups == group]
        runs = len(where_worst)
        strata.append(Stratum(runs / len(right), where_worst.sum(axis=0) / max(1, runs)))
    below, above = _errors_from_rival_groups(hits, sizes, worst)
    return PairNoise(len(groups), tuple(strata), below, above)
