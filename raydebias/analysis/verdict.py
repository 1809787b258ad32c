"""The one comparison of two scores: their difference, its interval over seeds and test pairs, and its verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from raydebias.analysis import statistics

BETTER, WORSE, UNCLEAR, COLLAPSED = "better", "worse", "unclear", "collapsed"


class Stratum(NamedTuple):
    """Test pairs that weigh the same in a score. Other pairs would move it by `weight` times their mean value."""

    weight: float
    values: np.ndarray  # a pair each, as a mean over runs


@dataclass(frozen=True)
class PairNoise:
    """How a score depends on the choice of test pairs. It is empty where there are no predictions."""

    pairs: int = 0
    strata: tuple[Stratum, ...] = ()
    # Further standard errors, towards a lower truth and a higher one, from not knowing which group is the worst.
    below: float = 0.0
    above: float = 0.0

    @staticmethod
    def of_mean(parts: Sequence["PairNoise"]) -> "PairNoise":
        """Of the mean of several sets' scores. Worst groups all err the same way, so their errors add up."""
        strata = tuple(Stratum(weight / len(parts), values) for part in parts for weight, values in part.strata)
        below, above = np.mean([(part.below, part.above) for part in parts], axis=0).tolist()
        return PairNoise(sum(part.pairs for part in parts), strata, below, above)


@dataclass(frozen=True)
class Score:
    """One configuration's, by one measure."""

    runs: np.ndarray  # in order of seed
    seeds: tuple[Any, ...] | None = None  # where they are known
    noise: PairNoise = PairNoise()
    fixed: bool = False  # it is of one given model, and not of a way to train, so it has no seed noise

    @property
    def mean(self) -> float:
        return float(self.runs.mean())

    def pairs_off_with(self, other: "Score") -> bool:
        return self.seeds is not None and self.seeds == other.seeds and len(set(self.seeds)) == len(self.seeds)


@dataclass(frozen=True)
class Difference:
    a: float
    b: float
    difference: float  # B minus A
    low: float | None  # the 95% interval, from whichever of seeds and pairs are known
    high: float | None
    seeds_low: float | None  # from seeds alone
    seeds_high: float | None
    pairs: int
    p_adjusted: float | None = None
    verdict: str | None = None  # None where no test is possible
    more_seeds: int | None = None  # that would most likely settle an unclear one

    def reversed(self) -> "Difference":
        def negated(value: float | None) -> float | None:
            return None if value is None else -value

        bounds = map(negated, (self.high, self.low, self.seeds_high, self.seeds_low))
        verdict = {BETTER: WORSE, WORSE: BETTER}.get(str(self.verdict), self.verdict)
        ends = dict(zip(("low", "high", "seeds_low", "seeds_high"), bounds, strict=True))
        return replace(self, a=self.b, b=self.a, difference=-self.difference, verdict=verdict, **ends)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Estimate:
    """A difference before its test."""

    found: Difference
    spread: float  # its variance over seeds, times `runs`
    runs: int
    pair_error: float  # towards zero
    testable: bool


def _pair_variance(a: PairNoise, b: PairNoise) -> float:
    """Both sides answer the same pairs. A side without strata, such as chance, is a constant."""
    variance = 0.0
    for place, (weight, values) in enumerate(b.strata):
        weight_a, values_a = a.strata[place] if a.strata else (0.0, 0.0)
        changes, most = weight * values - weight_a * values_a, max(weight, weight_a)
        # One pair that changed each way is added (Agresti and Min 2005), so a few that agree are not certain.
        variance += np.append(changes, (-most, most)).var(ddof=1) / len(changes)
    return variance


def estimate(a: Score, b: Score) -> Estimate:
    trained = [side.runs for side in (a, b) if not side.fixed]
    runs, spread = min(map(len, trained), default=1), 0.0
    if runs > 1 and len(trained) == 2:
        spread = float(statistics.spread_of_gap(b.runs, a.runs, a.pairs_off_with(b))[0])
    elif runs > 1:
        spread = float(statistics.variance(trained[0]))
    shared = _pair_variance(a.noise, b.noise)
    down = (shared + b.noise.below**2 + a.noise.above**2) ** 0.5
    up = (shared + b.noise.above**2 + a.noise.below**2) ** 0.5
    gap, seed_error = b.mean - a.mean, (spread / runs) ** 0.5

    def bounds(known: bool, down: float, up: float) -> tuple[float, float] | tuple[None, None]:
        below, above = (statistics.reach(seed_error, runs - 1, error) for error in (down, up))
        return (max(-1.0, gap - below), min(1.0, gap + above)) if known else (None, None)

    low, high = bounds(runs > 1 or b.noise.pairs > 0, down, up)
    seeds_low, seeds_high = bounds(runs > 1, 0, 0)
    found = Difference(a.mean, b.mean, gap, low, high, seeds_low, seeds_high, b.noise.pairs)
    return Estimate(found, spread, runs, down if gap > 0 else up, testable=runs > 1 or not trained)


def _p_values(family: Sequence[Estimate], stepwise: bool) -> list[float]:
    columns = np.array([(one.found.difference, one.spread, one.runs, one.pair_error) for one in family]).reshape(-1, 4)
    gaps, spreads, runs, pair_errors = columns.T
    return statistics.corrected(gaps, spreads, runs, pair_errors, stepwise).tolist()


def _with_verdict(one: Estimate, p: float, family: int) -> Difference:
    gap = one.found.difference
    if p < statistics.ALPHA and statistics.is_large(gap):
        return replace(one.found, p_adjusted=p, verdict=BETTER if gap > 0 else WORSE)
    could_settle = one.runs > 1 and statistics.is_large(gap)
    more = statistics.more_seeds(gap, one.spread, one.runs, one.pair_error, family) if could_settle else None
    return replace(one.found, p_adjusted=p, verdict=UNCLEAR, more_seeds=more)


def judge(family: Mapping[str, Estimate]) -> dict[str, Difference]:
    """Verdicts, such that at most 5% of families have a false one."""
    tested = {name: one for name, one in family.items() if one.testable}
    p_values = dict(zip(tested, _p_values(list(tested.values()), stepwise=True), strict=True))
    return {
        name: _with_verdict(one, p_values[name], len(tested)) if one.testable else one.found
        for name, one in family.items()
    }


def judge_one_more(one: Estimate, family: Mapping[str, Estimate]) -> Difference:
    """A difference that is not among a family's, held to the level of the strictest that is."""
    if not one.testable:
        return one.found
    tested = [*(member for member in family.values() if member.testable), one]
    return _with_verdict(one, _p_values(tested, stepwise=False)[-1], len(tested))
