"""The arithmetic of intervals and tests, on arrays. Scores are fractions.

A gap is a difference between two mean scores. Its spread is its variance over seeds, times the number of seeds.
"""

import bisect
from typing import NamedTuple

import numpy as np
from scipy import special

ALPHA = 0.05
LEAST_DIFFERENCE = 0.005
LEAST_SPREAD = 0.001  # a few equal scores do not show that seeds never matter, so tests assume at least this much
POWER = 0.8
MOST_SEEDS = 1000

# The rest of a family informs each comparison's variance. Bolder values than these would let a lucky erratic
# configuration look certain, as `make calibration` shows.
_OTHERS_WEIGHT = 0.75  # as a share of the comparison's own degrees of freedom
_LENT_BY_EACH = 0.2  # the degrees of freedom that each other member lends, up to that weight
_MOST_PENALTY = 10  # the largest factor by which all this may raise a p-value
_MOST_PENALTY_OF_TWO = 5  # the same in a family of two

_NO_ERROR = 1e-12  # keeps a division defined
_Numbers = np.ndarray | float


def interval(scores: np.ndarray) -> tuple[float, float] | None:
    """Student's 95% interval of the mean. With few seeds it would reach past 0 or 1, and is cut there."""
    if len(scores) < 2:
        return None
    half_width = reach(scores.std(ddof=1) / np.sqrt(len(scores)), len(scores) - 1, 0)
    return max(0.0, float(scores.mean() - half_width)), min(1.0, float(scores.mean() + half_width))


def variance(scores: np.ndarray) -> np.ndarray:
    """The variance along the last axis, which is never under that of LEAST_SPREAD."""
    return np.maximum(scores.var(axis=-1, ddof=1), LEAST_SPREAD**2)


def spread_of_gap(scores: np.ndarray, reference: np.ndarray, paired: bool) -> tuple[np.ndarray, int]:
    """The spread of the gap between two means along the last axis, and n, the smaller number of runs.

    The spread has n - 1 degrees of freedom. That is exact for paired runs. For others it is a bound that holds whatever
    the two variances are (Hsu 1938), where Welch's estimate does not with so few runs.
    """
    runs = min(scores.shape[-1], reference.shape[-1])
    if paired:
        return np.maximum(variance(scores - reference), 2 * LEAST_SPREAD**2), runs
    return runs * (variance(scores) / scores.shape[-1] + variance(reference) / reference.shape[-1]), runs


def _reaches(seed_errors: _Numbers, freedom: _Numbers, pair_errors: _Numbers, level: float) -> np.ndarray:
    # Each standard error keeps its own quantile (Banerjee 1961), since pooled errors would cover too little.
    from_seeds = special.stdtrit(np.maximum(1, freedom), 1 - level / 2) * seed_errors
    from_pairs = special.ndtri(1 - level / 2) * pair_errors
    return np.hypot(from_seeds, from_pairs)


def reach(seed_error: float, freedom: float, pair_error: float, level: float = ALPHA) -> float:
    """Half the width of an interval, from the standard errors over seeds and over test pairs."""
    return float(_reaches(seed_error, freedom, pair_error, level))


def p_value(gaps: np.ndarray, seed_errors: np.ndarray, freedom: np.ndarray, pair_errors: np.ndarray) -> np.ndarray:
    """The level at which `reach` equals each gap.

    The gap is then the hypotenuse of the two parts, so this bisects for the angle at which both have the same level.
    """
    t = np.abs(gaps) / np.maximum(seed_errors, _NO_ERROR)
    z = np.abs(gaps) / np.maximum(pair_errors, _NO_ERROR)
    if not pair_errors.any():
        return 2 * special.stdtr(freedom, -t)
    angle = np.full(t.shape, np.pi / 4)
    for step in np.pi / 8 / 2 ** np.arange(18):
        seeds_tail = special.stdtr(freedom, -t * np.cos(angle))
        pairs_tail = special.ndtr(-z * np.sin(angle))
        angle += np.where(seeds_tail < pairs_tail, step, -step)
    return 2 * np.maximum(seeds_tail, pairs_tail)


def _moderated(spreads: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each spread and its degrees of freedom, once the rest of its family along the last axis has informed them.

    A few runs can agree by luck, so a spread under the others' mean is drawn towards it, and none is ever lowered.
    That mean leaves out the most erratic of the others, unless it is the only one.
    """
    has_seeds = runs > 1
    freedom = np.maximum(1, runs - 1)
    lenders = has_seeds.sum() - 2
    if lenders < 0:
        return spreads, freedom
    others_spread = spreads.sum(axis=-1, keepdims=True) - spreads
    if lenders:
        second_largest, largest = np.moveaxis(np.sort(spreads)[..., None, -2:], -1, 0)
        most_erratic_other = np.where(spreads == largest, second_largest, largest)
        others_spread = (others_spread - most_erratic_other) / lenders
    weight = _OTHERS_WEIGHT * freedom * has_seeds
    moderated = np.maximum(spreads, (freedom * spreads + weight * others_spread) / (freedom + weight))
    return moderated, freedom + np.minimum(weight, _LENT_BY_EACH * lenders)


def _most_penalty(runs: np.ndarray) -> int:
    return _MOST_PENALTY if (runs > 1).sum() > 2 else _MOST_PENALTY_OF_TWO


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjusted p-values, for a family along the last axis."""
    order = p_values.argsort(axis=-1)
    scaled = np.take_along_axis(p_values, order, -1) * np.arange(p_values.shape[-1], 0, -1)
    adjusted = np.minimum(1, np.maximum.accumulate(scaled, axis=-1))
    return np.take_along_axis(adjusted, order.argsort(axis=-1), -1)


class Correction(NamedTuple):
    """What correcting for a family of comparisons gives."""

    p_values: np.ndarray
    level: np.ndarray  # one for each family: the correction passes the comparisons that are significant at this level


def corrected(
    gaps: np.ndarray, spreads: np.ndarray, runs: np.ndarray, pair_errors: np.ndarray, stepwise: bool = True
) -> Correction:
    """Two-sided p-values for a family along the last axis, by Holm's rule or else by Bonferroni's.

    No p-value is under the one that its gap has alone.
    """
    alone = p_value(gaps, np.sqrt(spreads / runs), np.maximum(1, runs - 1), pair_errors)
    moderated, freedom = _moderated(spreads, runs)
    informed = np.minimum(p_value(gaps, np.sqrt(moderated / runs), freedom, pair_errors), _most_penalty(runs) * alone)
    if stepwise:
        adjusted = holm(informed)
        # Holm's rule stops at the first comparison that fails, with ALPHA divided among those that are left.
        sharing_alpha = (adjusted >= ALPHA).sum(axis=-1)
    else:
        adjusted = np.minimum(1, informed * gaps.shape[-1])
        sharing_alpha = gaps.shape[-1]
    return Correction(np.maximum(alone, adjusted), ALPHA / np.maximum(1, sharing_alpha))


def corrected_reaches(spreads: np.ndarray, runs: np.ndarray, pair_errors: np.ndarray, level: float) -> np.ndarray:
    """Half the width of each interval of one family, at the level that `corrected` gave it.

    This inverts that test, so a gap is beyond its reach exactly when its corrected p-value is under ALPHA. No interval
    is narrower than its uncorrected one.
    """
    seed_errors = np.sqrt(spreads / runs)
    moderated, freedom = _moderated(spreads, runs)
    informed = _reaches(np.sqrt(moderated / runs), freedom, pair_errors, level)
    at_most_penalty = _reaches(seed_errors, runs - 1, pair_errors, level / _most_penalty(runs))
    alone = _reaches(seed_errors, runs - 1, pair_errors, ALPHA)
    return np.maximum(alone, np.minimum(informed, at_most_penalty))


def is_large(gaps: _Numbers) -> np.ndarray:
    """Whether a difference is enough to matter."""
    return np.round(np.abs(gaps), 9) >= LEAST_DIFFERENCE


def more_seeds(gap: float, spread: float, runs: int, pair_error: float, family_size: int) -> int | None:
    """The further seeds on both sides that would most likely settle a gap, if its mean and spread are the truth."""

    def settles(more: int) -> bool:
        error = (spread / (runs + more)) ** 0.5
        freedom = runs + more - 1
        least_clear_gap = reach(error, freedom, pair_error, ALPHA / family_size)
        return abs(gap) >= least_clear_gap + special.stdtrit(freedom, POWER) * error

    return bisect.bisect_left(range(MOST_SEEDS), True, lo=1, key=settles) if settles(MOST_SEEDS) else None


def plausible_means(runs: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
    """Draws of a configuration's true (x, y) mean, from Student's distribution with the runs' covariance."""
    freedom = len(runs) - 1
    covariance = np.cov(runs.T) + LEAST_SPREAD**2 * np.eye(2)
    noise = random.multivariate_normal(np.zeros(2), covariance / len(runs), draws, method="cholesky")
    return runs.mean(axis=0) + noise / np.sqrt(random.chisquare(freedom, (draws, 1)) / freedom)
