"""What one setting does, from configurations that differ in that setting alone."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from raydebias.analysis import statistics
from raydebias.analysis.results import Results
from raydebias.analysis.verdict import BETTER, UNCLEAR, WORSE, Difference, estimate, judge
from raydebias.data.objective import Objective
from raydebias.train.setting import BASELINE

MATTERS, NO_EFFECT = "matters", "no_effect"
SMALL = 0.02  # a setting has no effect to speak of if every interval lies within this of zero
_MOST_LEVELS = 12  # along a heat map's side
Interval = tuple[float, float] | None


@dataclass(frozen=True)
class Effect:
    method: str
    parameter: str
    values: list[Any]  # in rising order
    held: dict[str, Any]  # the other settings
    axes: tuple[Objective, ...]  # in domain and out of domain. The next three have an entry for each
    means: tuple[list[float], ...]
    intervals: tuple[list[Interval], ...]  # over seeds
    changes: tuple[list[Difference], ...]  # from the first value to each of the others
    seeds: int
    verdict: str
    bound: float | None  # the furthest that any change's uncorrected interval reaches from zero

    def as_json(self) -> dict[str, Any]:
        about: dict[str, Any] = {name: getattr(self, name) for name in ("method", "parameter", "values", "verdict")}
        for axis, letter in enumerate("xy"):
            about |= {letter: self.means[axis], f"{letter}_intervals": self.intervals[axis]}
            about[f"{letter}_set"] = self.axes[axis].key
        return about | {"seeds": self.seeds, "bound": self.bound, "held": self.held}


@dataclass(frozen=True)
class HeatMap:
    method: str
    parameters: tuple[str, str]  # across, and up
    values: tuple[list[Any], list[Any]]
    held: dict[str, Any]
    axes: tuple[Objective, ...]
    means: np.ndarray  # [axes, up, across]
    seeds: int


@dataclass(frozen=True)
class _Slice:
    """Configurations that are equal but for some parameters."""

    results: Results
    parameters: tuple[str, ...]
    configs: dict[tuple[Any, ...], str]  # by those parameters' values

    @property
    def setting(self) -> Mapping[str, Any]:
        return self.results.configs[next(iter(self.configs.values()))].setting

    @property
    def held(self) -> dict[str, Any]:
        return {key: value for key, value in self.setting.items() if key not in ("method", *self.parameters)}

    @property
    def method(self) -> str:
        is_plain = all(self.results.configs[config].arm == BASELINE for config in self.configs.values())
        return BASELINE if is_plain else self.setting["method"]

    @property
    def seeds(self) -> int:
        return min(len(self.results.configs[config].rows) for config in self.configs.values())

    def levels(self, place: int) -> list[Any]:
        return sorted({values[place] for values in self.configs})


def _slices(results: Results, among: Iterable[str], parameters: tuple[str, ...]) -> list[_Slice]:
    """Those in which each of the parameters takes two or more values."""
    grouped: dict[frozenset[Any], dict[tuple[Any, ...], str]] = defaultdict(dict)
    for config in among:
        values = {**results.usual, **results.configs[config].setting}
        varied = tuple(values.pop(name, None) for name in parameters)
        if None not in varied and not results.configs[config].bias_at_chance:
            grouped[frozenset(values.items())][varied] = config
    found = [_Slice(results, parameters, configs) for configs in grouped.values()]
    return [one for one in found if all(len(one.levels(place)) > 1 for place in range(len(parameters)))]


def _largest_of_each_method(slices: Iterable[_Slice]) -> list[_Slice]:
    """Of equally large ones the last, which in a study that has grown is around its present best trial."""
    return list({one.method: one for one in sorted(slices, key=lambda one: len(one.configs))}.values())


def _effect(series: _Slice) -> Effect:
    results, axes, values = series.results, series.results.axes[:2], series.levels(0)
    first, *others = configs = [series.configs[value,] for value in values]
    family = {
        f"{place} {config}": estimate(results.score(first, axis), results.score(config, axis))
        for place, axis in enumerate(axes)
        for config in others
    }
    judged = list(judge(family).values())
    bound = None
    if all(change.verdict for change in judged):
        # Every change must be small for a setting to have no effect, so these intervals need no correction.
        intervals = [(change.uncorrected.low, change.uncorrected.high) for change in family.values()]
        bound = max(abs(end or 0) for interval in intervals for end in interval)
    sets = [name for axis in axes for name in axis.sets]
    same = all(np.array_equal(results.right(first, name), results.right(own, name)) for own in others for name in sets)
    verdict = NO_EFFECT if bound is not None and (same or bound <= SMALL) else UNCLEAR
    if any(change.verdict in (BETTER, WORSE) for change in judged):
        verdict = MATTERS
    scores = [[results.values(config, axis) for config in configs] for axis in axes]
    return Effect(
        series.method,
        series.parameters[0],
        values,
        series.held,
        axes,
        tuple([float(runs.mean()) for runs in own] for own in scores),
        tuple(list(map(statistics.interval, own)) for own in scores),
        (judged[: len(others)], judged[len(others) :]),
        series.seeds,
        verdict,
        bound,
    )


def _listed(results: Results) -> tuple[list[str], list[str]]:
    """The configurations of the grid, with plain training, and the settings that they give."""
    candidates = results.search.candidates if results.search else []
    grid = [one.name for one in candidates if (one.in_grid or one.name == BASELINE) and one.name in results.configs]
    return grid, list(dict.fromkeys(key for name in grid for key in results.configs[name].setting if key != "method"))


def effects(results: Results, ablated: Collection[str]) -> list[Effect]:
    """Those of search.ablate, and then any others that the grid shows."""
    found = []
    if own := results.one_at_a_time:
        for name in dict.fromkeys(given.rpartition(".")[2] for given in ablated):
            found += _largest_of_each_method(_slices(own, own.configs, (name,)))
    grid, names = _listed(results)
    shown = {(series.method, series.parameters) for series in found}
    for name in names:
        series = _largest_of_each_method(_slices(results, grid, (name,)))
        found += [one for one in series if (one.method, one.parameters) not in shown]
    return list(map(_effect, found))


def heat_maps(results: Results) -> list[HeatMap]:
    """One for each method and pair of settings of which the grid has every combination."""
    (grid, names), found = _listed(results), []
    for pair in itertools.combinations(names, 2):
        slices = _slices(results, grid, pair)
        full = [one for one in slices if len(one.configs) == len(one.levels(0)) * len(one.levels(1))]
        for one in _largest_of_each_method(full):
            across, up, axes = one.levels(0), one.levels(1), results.axes[:2]
            if max(len(across), len(up)) <= _MOST_LEVELS:
                means = [
                    [[results.values(one.configs[a, u], axis).mean() for a in across] for u in up] for axis in axes
                ]
                found.append(HeatMap(one.method, pair, (across, up), one.held, axes, np.array(means), one.seeds))
    return found
