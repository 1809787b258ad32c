"""The difference between two configurations, with the uncertainty from seeds and from the choice of test pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from raydebias.analysis import statistics

_LEVELS = np.geomspace(1e-12, 1, 600)[:-1]  # at which a p-value is looked for

Part = tuple[np.ndarray, np.ndarray, np.ndarray]  # of one set: A's and B's [runs, pairs] right, and each pair's stratum


@dataclass(frozen=True)
class Gap:
    a: float
    b: float
    difference: float  # B minus A
    low: float  # 95%, from seeds and pairs together; with one run a side, from pairs alone
    high: float
    seeds_low: float | None  # from seeds alone
    seeds_high: float | None
    p_adjusted: float
    verdict: str
    pairs: int


@dataclass(frozen=True)
class _Spread:
    a: float
    b: float
    seeds: float  # standard errors
    examples: float
    freedom: int  # of the first
    pairs: int

    def reach(self, level: float | np.ndarray, examples: bool = True) -> np.ndarray:
        """Each part keeps its own quantile (Banerjee 1961). Pooled degrees of freedom would cover too little."""
        from_seeds = special.stdtrit(max(1, self.freedom), 1 - level / 2) * self.seeds
        return np.hypot(from_seeds, special.ndtri(1 - level / 2) * self.examples * examples)

    @property
    def p(self) -> float:
        excluded = self.reach(_LEVELS) < abs(self.b - self.a)
        return float(_LEVELS[excluded.argmax()]) if excluded.any() else 1.0


def _spread(parts: Sequence[Part], paired: bool) -> _Spread:
    """A score is the mean over sets of the mean over their strata: one for accuracy, or a label each if balanced."""
    a, b, variance = np.zeros(len(parts[0][0])), np.zeros(len(parts[0][1])), 0.0
    for first, second, strata in parts:
        kinds, changes = np.unique(strata), second.mean(axis=0) - first.mean(axis=0)
        weight = 1 / len(parts) / len(kinds)
        for rows in (strata == kind for kind in kinds):
            a, b = a + weight * first[:, rows].mean(axis=1), b + weight * second[:, rows].mean(axis=1)
            # One pair that changed each way is added (Agresti and Min 2005), so a few that agree are not certain.
            variance += weight**2 * np.var([*changes[rows], -1, 1], ddof=1) / rows.sum()
    runs = min(len(a), len(b))
    seeds = float(statistics.spread_of_gap(b, a, paired)[0] / runs) ** 0.5 if runs > 1 else 0.0
    return _Spread(a.mean(), b.mean(), seeds, variance**0.5, runs - 1, sum(len(part[2]) for part in parts))


def gaps(family: Mapping[str, Sequence[Part]], paired: bool) -> dict[str, Gap]:
    """Verdicts have Holm's correction over the family."""
    spreads = {name: _spread(parts, paired) for name, parts in family.items()}
    adjusted = statistics.holm(np.array([each.p for each in spreads.values()])).tolist()
    found = {}
    for (name, each), p in zip(spreads.items(), adjusted, strict=True):
        gap, both = float(each.b - each.a), float(each.reach(statistics.ALPHA))
        seeds = float(each.reach(statistics.ALPHA, examples=False))
        low, high = (gap - seeds, gap + seeds) if each.freedom else (None, None)
        clear = p < statistics.ALPHA and round(abs(gap), 9) >= statistics.LEAST_DIFFERENCE
        verdict = "unclear" if not clear else "better" if gap > 0 else "worse"
        found[name] = Gap(float(each.a), float(each.b), gap, gap - both, gap + both, low, high, p, verdict, each.pairs)
    return found
