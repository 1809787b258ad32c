"""The one comparison of two scores: their difference, its interval over seeds and test pairs, and its verdict."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from raydebias.analysis import statistics

BETTER, WORSE, UNCLEAR, COLLAPSED = "better", "worse", "unclear", "collapsed"
_Key = TypeVar("_Key", bound=Hashable)


class Stratum(NamedTuple):
    """Test pairs that weigh the same in a score. Other pairs would move it by `weight` times their mean value."""

    weight: float
    values: np.ndarray  # one for each pair, as a mean over runs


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
        """The noise of the mean of several sets' scores. Worst groups all err the same way, so their errors add up."""
        strata = tuple(Stratum(weight / len(parts), values) for part in parts for weight, values in part.strata)
        below, above = np.mean([(part.below, part.above) for part in parts], axis=0).tolist()
        return PairNoise(sum(part.pairs for part in parts), strata, below, above)


@dataclass(frozen=True)
class Score:
    """One configuration's score by one measure, with what a test needs to know of its noise."""

    runs: np.ndarray  # each run's score, in order of seed
    seeds: tuple[Any, ...] | None = None  # where they are known
    noise: PairNoise = PairNoise()
    fixed: bool = False  # the score is of one given model, and not of a way to train, so it has no seed noise

    @property
    def mean(self) -> float:
        return float(self.runs.mean())

    def pairs_off_with(self, other: "Score") -> bool:
        """Whether both have the same seeds, each once, so that their runs can be compared seed by seed."""
        return self.seeds is not None and self.seeds == other.seeds and len(set(self.seeds)) == len(self.seeds)


def _negated(value: float | None) -> float | None:
    return None if value is None else -value


@dataclass(frozen=True)
class Difference:
    """How the score of B differs from that of A."""

    a: float
    b: float
    difference: float  # B minus A
    # The 95% interval, from whichever of seeds and pairs are known. A test widens it for the rest of its family, so
    # that it leaves out zero exactly when the verdict is better or worse.
    low: float | None
    high: float | None
    seeds_low: float | None  # the uncorrected 95% interval from seeds alone
    seeds_high: float | None
    pairs: int
    p_adjusted: float | None = None
    verdict: str | None = None  # None where no test is possible
    more_seeds: int | None = None  # the further seeds that would most likely settle an unclear verdict

    @property
    def is_better(self) -> bool | None:
        """Whether B is clearly better, or None where no test is possible."""
        return self.verdict == BETTER if self.verdict else None

    def reversed(self) -> "Difference":
        """The same comparison, as A minus B."""
        return replace(
            self,
            a=self.b,
            b=self.a,
            difference=-self.difference,
            low=_negated(self.high),
            high=_negated(self.low),
            seeds_low=_negated(self.seeds_high),
            seeds_high=_negated(self.seeds_low),
            verdict={BETTER: WORSE, WORSE: BETTER}.get(str(self.verdict), self.verdict),
        )


@dataclass(frozen=True)
class UntestedGap:
    """A difference with its errors, which `judge` tests together with the rest of its family."""

    uncorrected: Difference  # it has no verdict
    spread: float  # the difference's variance over seeds, times `runs`
    runs: int
    error_down: float  # the standard error from the test pairs, towards a lower truth
    error_up: float
    testable: bool

    @property
    def gap(self) -> float:
        return self.uncorrected.difference

    @property
    def error_towards_zero(self) -> float:
        return self.error_down if self.gap > 0 else self.error_up


def _pair_variance(a: PairNoise, b: PairNoise) -> float:
    """The variance of B minus A over test pairs, which both answer. A side without strata is a constant."""
    variance = 0.0
    for place, (weight_b, values_b) in enumerate(b.strata):
        weight_a, values_a = a.strata[place] if a.strata else (0.0, 0.0)
        changes = weight_b * values_b - weight_a * values_a
        # One pair that changed each way is added (Agresti and Min 2005), so a few that agree are not certain.
        full_change = max(weight_b, weight_a)
        variance += np.append(changes, (-full_change, full_change)).var(ddof=1) / len(changes)
    return variance


def _interval(gap: float, below: float, above: float) -> tuple[float, float]:
    return max(-1.0, gap - below), min(1.0, gap + above)


def estimate(a: Score, b: Score) -> UntestedGap:
    """B minus A, before any test."""
    trained = [side.runs for side in (a, b) if not side.fixed]
    runs = min(map(len, trained), default=1)
    if runs < 2:
        spread = 0.0
    elif len(trained) == 2:
        spread = float(statistics.spread_of_gap(b.runs, a.runs, a.pairs_off_with(b))[0])
    else:
        spread = float(statistics.variance(trained[0]))
    seed_error = (spread / runs) ** 0.5
    pair_variance = _pair_variance(a.noise, b.noise)
    error_down = (pair_variance + b.noise.below**2 + a.noise.above**2) ** 0.5
    error_up = (pair_variance + b.noise.above**2 + a.noise.below**2) ** 0.5
    gap = b.mean - a.mean

    def reach(pair_error: float) -> float:
        return statistics.reach(seed_error, runs - 1, pair_error)

    has_interval = runs > 1 or b.noise.pairs > 0
    low, high = _interval(gap, reach(error_down), reach(error_up)) if has_interval else (None, None)
    seeds_low, seeds_high = _interval(gap, reach(0), reach(0)) if runs > 1 else (None, None)
    uncorrected = Difference(a.mean, b.mean, gap, low, high, seeds_low, seeds_high, b.noise.pairs)
    return UntestedGap(uncorrected, spread, runs, error_down, error_up, testable=runs > 1 or not trained)


def _with_verdict(untested: UntestedGap, p_value: float, interval: tuple[float, float], family_size: int) -> Difference:
    gap = untested.gap
    low, high = interval
    tested = replace(untested.uncorrected, p_adjusted=p_value, low=low, high=high)
    if not statistics.is_large(gap):
        # A difference that is too small to matter is never clear, so its interval is stretched to reach zero.
        return replace(tested, verdict=UNCLEAR, low=min(low, 0.0), high=max(high, 0.0))
    if p_value < statistics.ALPHA:
        return replace(tested, verdict=BETTER if gap > 0 else WORSE)
    more_seeds = None
    if untested.runs > 1:
        more_seeds = statistics.more_seeds(
            gap, untested.spread, untested.runs, untested.error_towards_zero, family_size
        )
    return replace(tested, verdict=UNCLEAR, more_seeds=more_seeds)


class _CorrectedFamily:
    """The corrected p-value and interval of each member of a family."""

    def __init__(self, members: Sequence[UntestedGap], stepwise: bool) -> None:
        self.members = members
        rows = [
            (member.gap, member.spread, member.runs, member.error_towards_zero, member.error_down, member.error_up)
            for member in members
        ]
        gaps, spreads, runs, errors_towards_zero, errors_down, errors_up = np.array(rows).reshape(-1, 6).T
        p_values, level = statistics.corrected(gaps, spreads, runs, errors_towards_zero, stepwise)
        self.p_values = p_values.tolist()
        self.below = statistics.corrected_reaches(spreads, runs, errors_down, float(level)).tolist()
        self.above = statistics.corrected_reaches(spreads, runs, errors_up, float(level)).tolist()

    def tested(self, place: int) -> Difference:
        member = self.members[place]
        interval = _interval(member.gap, self.below[place], self.above[place])
        return _with_verdict(member, self.p_values[place], interval, len(self.members))


def judge(family: Mapping[_Key, UntestedGap]) -> dict[_Key, Difference]:
    """Gives each difference its verdict and its corrected interval. At most 5% of families have a false verdict."""
    testable = [key for key, member in family.items() if member.testable]
    corrected = _CorrectedFamily([family[key] for key in testable], stepwise=True)
    tested = {key: corrected.tested(place) for place, key in enumerate(testable)}
    return {key: tested.get(key, member.uncorrected) for key, member in family.items()}


def judge_one_more(extra: UntestedGap, family: Mapping[str, UntestedGap]) -> Difference:
    """Gives a verdict to a difference that is outside a family, at the level of the family's strictest test."""
    if not extra.testable:
        return extra.uncorrected
    testable = [member for member in family.values() if member.testable]
    return _CorrectedFamily([*testable, extra], stepwise=False).tested(-1)
