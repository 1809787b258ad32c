"""Intervals and tests over seeds. Scores are fractions."""

import bisect
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

ALPHA = 0.05
LEAST_DIFFERENCE = 0.005
LEAST_SPREAD = 0.001  # a few equal scores do not show that seeds never matter, so tests assume at least this much
POWER = 0.8
MOST_SEEDS = 1000
_ROUNDING = 1e-9
# The other comparisons' weight in one's variance, as a share of its own degrees of freedom; and how many of those each
# lends it, up to that weight. More would let one erratic arm among steady ones look certain: see `make calibration`.
_OTHERS_WEIGHT, _LENT_BY_EACH = 0.75, 1 / 6


@dataclass(frozen=True)
class Comparison:
    difference: float
    p_adjusted: float | None = None
    verdict: str | None = None  # better, worse, unclear or collapsed; None where no test is possible
    more_seeds: int | None = None


def interval(scores: np.ndarray) -> tuple[float, float] | None:
    """Student's 95% interval of the mean. With few seeds it can reach past 0 or 1."""
    if len(scores) < 2:
        return None
    half = special.stdtrit(len(scores) - 1, 1 - ALPHA / 2) * scores.std(ddof=1) / np.sqrt(len(scores))
    return float(scores.mean() - half), float(scores.mean() + half)


def _variance(scores: np.ndarray) -> np.ndarray:
    return np.maximum(scores.var(axis=-1, ddof=1), LEAST_SPREAD**2)


def spread_of_gap(scores: np.ndarray, reference: np.ndarray, paired: bool) -> tuple[np.ndarray, int]:
    """The variance of a difference of means along the last axis, times n; and n, the smaller number of runs.

    Either way it has n - 1 degrees of freedom: exactly for pairs, and otherwise as a bound that holds whatever the
    two spreads are (Hsu 1938), where Welch's estimate does not with so few runs.
    """
    runs = min(scores.shape[-1], reference.shape[-1])
    if paired:
        return np.maximum(_variance(scores - reference), 2 * LEAST_SPREAD**2), runs
    return runs * (_variance(scores) / scores.shape[-1] + _variance(reference) / reference.shape[-1]), runs


def _moderated(spreads: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standard errors and degrees of freedom, for a table's comparisons along the last axis.

    A few runs can agree by luck, so a spread under the others' mean is drawn towards it. None is ever lowered.
    """
    others, own = spreads.shape[-1] - 1, runs - 1
    usual, weight = (spreads.sum(axis=-1, keepdims=True) - spreads) / max(1, others), _OTHERS_WEIGHT * own
    moderated = np.maximum(spreads, (own * spreads + weight * usual) / (own + weight))
    return np.sqrt(moderated / runs), own + np.minimum(weight, _LENT_BY_EACH * others)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    order = p_values.argsort(axis=-1)
    scaled = np.take_along_axis(p_values, order, -1) * np.arange(p_values.shape[-1], 0, -1)
    return np.take_along_axis(np.minimum(1, np.maximum.accumulate(scaled, axis=-1)), order.argsort(axis=-1), -1)


def decide(gaps: np.ndarray, spreads: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a table's comparisons along the last axis: the corrected two-sided p, and whether the gap is clear."""
    errors, freedom = _moderated(spreads, runs)
    adjusted = holm(2 * special.stdtr(freedom, -np.abs(gaps) / errors))
    return adjusted, (adjusted < ALPHA) & (np.abs(gaps) >= LEAST_DIFFERENCE - _ROUNDING)


def compare(pairs: Mapping[str, tuple[np.ndarray, np.ndarray]], paired: Collection[str] = ()) -> dict[str, Comparison]:
    """Tests each (scores, reference). Those named in `paired` have the same seeds, in the same order."""
    found = {name: Comparison(float(scores.mean() - reference.mean())) for name, (scores, reference) in pairs.items()}
    if not (tested := [name for name, both in pairs.items() if min(map(len, both)) > 1]):
        return found
    gaps = np.array([found[name].difference for name in tested])
    spreads, runs = np.array([spread_of_gap(*pairs[name], name in paired) for name in tested]).T
    for i, (name, gap, p, clear) in enumerate(zip(tested, gaps.tolist(), *decide(gaps, spreads, runs), strict=True)):
        verdict = "unclear" if not clear else "better" if gap > 0 else "worse"
        worth_more = not clear and abs(gap) >= LEAST_DIFFERENCE - _ROUNDING
        found[name] = Comparison(gap, float(p), verdict, _more_seeds(gap, spreads, runs, i) if worth_more else None)
    return found


def _more_seeds(gap: float, spreads: np.ndarray, runs: np.ndarray, which: int) -> int | None:
    """The further seeds for every arm that would most likely settle it, if the means and spreads seen are the truth."""

    def settles(more: int) -> bool:
        error, freedom = (each[which] for each in _moderated(spreads, runs + more))
        return abs(gap) / error >= special.stdtrit(freedom, 1 - ALPHA / 2 / len(runs)) + special.stdtrit(freedom, POWER)

    more = bisect.bisect_left(range(MOST_SEEDS), True, lo=1, key=settles)
    return more if more < MOST_SEEDS else None


def above_chance(arms: Mapping[str, np.ndarray], chance: float, rows: int) -> dict[str, bool]:
    """Whether each arm's mean beats always giving the commonest label, allowing for seeds and the number of arms.

    A single run has no spread over seeds, so it is held to the sampling error of `rows` guesses.
    """
    gains = np.array([scores.mean() - chance for scores in arms.values()])
    runs = np.array([len(scores) for scores in arms.values()])
    p_values, several = special.ndtr(-gains / np.sqrt(0.25 / rows)), runs > 1
    if several.any():
        spreads = np.array([_variance(scores) for scores in arms.values() if len(scores) > 1])
        errors, freedom = _moderated(spreads, runs[several])
        p_values[several] = special.stdtr(freedom, -gains[several] / errors)
    clear = (holm(p_values) < ALPHA / 2) & (gains >= LEAST_DIFFERENCE - _ROUNDING)
    return dict(zip(arms, clear.tolist(), strict=True))


def plausible_means(runs: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
    """Draws of an arm's true (x, y) mean, from Student's distribution with the runs' covariance."""
    covariance = np.cov(runs.T) + LEAST_SPREAD**2 * np.eye(2)
    noise = random.multivariate_normal(np.zeros(2), covariance / len(runs), draws, method="cholesky")
    return runs.mean(axis=0) + noise / np.sqrt(random.chisquare(len(runs) - 1, (draws, 1)) / (len(runs) - 1))
