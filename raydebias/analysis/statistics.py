"""The arithmetic of intervals and tests, on arrays. Scores are fractions."""

import bisect

import numpy as np
from scipy import special

ALPHA = 0.05
LEAST_DIFFERENCE = 0.005
LEAST_SPREAD = 0.001  # a few equal scores do not show that seeds never matter, so tests assume at least this much
POWER = 0.8
MOST_SEEDS = 1000
# How the rest of a family informs one comparison's variance: its weight as a share of that comparison's own degrees of
# freedom, and the degrees that each member lends up to that weight. All this may raise a p-value by at most a factor,
# which is smaller in a family of two. Bolder values let a lucky erratic row look certain: see `make calibration`.
_OTHERS_WEIGHT, _LENT_BY_EACH = 0.75, 0.2
_MOST_PENALTY, _MOST_PENALTY_OF_TWO = 10, 5
_NO_ERROR = 1e-12  # keeps a division defined


def interval(scores: np.ndarray) -> tuple[float, float] | None:
    """Student's 95% interval of the mean. With few seeds it would reach past 0 or 1, and is cut there."""
    if len(scores) < 2:
        return None
    half = reach(scores.std(ddof=1) / np.sqrt(len(scores)), len(scores) - 1, 0)
    return max(0.0, float(scores.mean() - half)), min(1.0, float(scores.mean() + half))


def variance(scores: np.ndarray) -> np.ndarray:
    return np.maximum(scores.var(axis=-1, ddof=1), LEAST_SPREAD**2)


def spread_of_gap(scores: np.ndarray, reference: np.ndarray, paired: bool) -> tuple[np.ndarray, int]:
    """The variance of a difference of means along the last axis, times n; and n, the smaller number of runs.

    Either way it has n - 1 degrees of freedom: exactly for pairs, and otherwise as a bound that holds whatever the
    two spreads are (Hsu 1938), where Welch's estimate does not with so few runs.
    """
    runs = min(scores.shape[-1], reference.shape[-1])
    if paired:
        return np.maximum(variance(scores - reference), 2 * LEAST_SPREAD**2), runs
    return runs * (variance(scores) / scores.shape[-1] + variance(reference) / reference.shape[-1]), runs


def reach(seed_error: float, freedom: float, pair_error: float, level: float = ALPHA) -> float:
    """Half an interval. Each error keeps its own quantile (Banerjee 1961): pooled, they would cover too little."""
    from_seeds = special.stdtrit(max(1, freedom), 1 - level / 2) * seed_error
    return float(np.hypot(from_seeds, special.ndtri(1 - level / 2) * pair_error))


def p_value(gaps: np.ndarray, seed_errors: np.ndarray, freedom: np.ndarray, pair_errors: np.ndarray) -> np.ndarray:
    """The level at which `reach` equals the gap.

    The gap is then the hypotenuse of the two parts, so this bisects for the angle at which both have the same level.
    """
    t, z = (np.abs(gaps) / np.maximum(errors, _NO_ERROR) for errors in (seed_errors, pair_errors))
    if not pair_errors.any():
        return 2 * special.stdtr(freedom, -t)
    angle = np.full(t.shape, np.pi / 4)
    for step in np.pi / 8 / 2 ** np.arange(18):
        of_seeds, of_pairs = special.stdtr(freedom, -t * np.cos(angle)), special.ndtr(-z * np.sin(angle))
        angle += np.where(of_seeds < of_pairs, step, -step)
    return 2 * np.maximum(of_seeds, of_pairs)


def _moderated(spreads: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Spreads and degrees of freedom, for a family along the last axis.

    A few runs can agree by luck, so a spread under the others' mean is drawn towards it, and none is ever lowered.
    That mean leaves out the most erratic of them, unless it is the only one.
    """
    seeded, own = runs > 1, np.maximum(1, runs - 1)
    if (lenders := seeded.sum() - 2) < 0:
        return spreads, own
    usual = spreads.sum(axis=-1, keepdims=True) - spreads
    if lenders:
        second, largest = np.moveaxis(np.sort(spreads)[..., None, -2:], -1, 0)
        usual = (usual - np.where(spreads == largest, second, largest)) / lenders
    weight = _OTHERS_WEIGHT * own * seeded
    moderated = np.maximum(spreads, (own * spreads + weight * usual) / (own + weight))
    return moderated, own + np.minimum(weight, _LENT_BY_EACH * lenders)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    order = p_values.argsort(axis=-1)
    scaled = np.take_along_axis(p_values, order, -1) * np.arange(p_values.shape[-1], 0, -1)
    return np.take_along_axis(np.minimum(1, np.maximum.accumulate(scaled, axis=-1)), order.argsort(axis=-1), -1)


def corrected(
    gaps: np.ndarray, spreads: np.ndarray, runs: np.ndarray, pair_errors: np.ndarray, stepwise: bool = True
) -> np.ndarray:
    """Two-sided p-values for a family along the last axis, by Holm's rule or else by Bonferroni's.

    None is under its own uncorrected one, so a clear difference has an interval that leaves out zero.
    """
    alone = p_value(gaps, np.sqrt(spreads / runs), np.maximum(1, runs - 1), pair_errors)
    moderated, freedom = _moderated(spreads, runs)
    penalty = _MOST_PENALTY if (runs > 1).sum() > 2 else _MOST_PENALTY_OF_TWO
    informed = np.minimum(p_value(gaps, np.sqrt(moderated / runs), freedom, pair_errors), penalty * alone)
    return np.maximum(alone, holm(informed) if stepwise else np.minimum(1, informed * gaps.shape[-1]))


def is_large(gaps: np.ndarray | float) -> np.ndarray:
    """Whether a difference is enough to matter."""
    return np.round(np.abs(gaps), 9) >= LEAST_DIFFERENCE


def more_seeds(gap: float, spread: float, runs: int, pair_error: float, family: int) -> int | None:
    """The further seeds on both sides that would most likely settle it, if the means and spreads seen are the truth."""

    def settles(more: int) -> bool:
        error, freedom = (spread / (runs + more)) ** 0.5, runs + more - 1
        return abs(gap) >= reach(error, freedom, pair_error, ALPHA / family) + special.stdtrit(freedom, POWER) * error

    return bisect.bisect_left(range(MOST_SEEDS), True, lo=1, key=settles) if settles(MOST_SEEDS) else None


def plausible_means(runs: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
    """Draws of a configuration's true (x, y) mean, from Student's distribution with the runs' covariance."""
    covariance = np.cov(runs.T) + LEAST_SPREAD**2 * np.eye(2)
    noise = random.multivariate_normal(np.zeros(2), covariance / len(runs), draws, method="cholesky")
    return runs.mean(axis=0) + noise / np.sqrt(random.chisquare(len(runs) - 1, (draws, 1)) / (len(runs) - 1))
