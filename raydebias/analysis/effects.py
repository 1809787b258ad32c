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
    """How the scores follow one parameter of one method."""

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
        fields: dict[str, Any] = {
            "method": self.method,
            "parameter": self.parameter,
            "values": self.values,
            "verdict": self.verdict,
        }
        for axis, letter in enumerate("xy"):
            fields[letter] = self.means[axis]
            fields[f"{letter}_intervals"] = self.intervals[axis]
            fields[f"{letter}_set"] = self.axes[axis].key
        return fields | {"seeds": self.seeds, "bound": self.bound, "held": self.held}


@dataclass(frozen=True)
class HeatMap:
    """The mean scores for every combination of two parameters of one method."""

    method: str
    parameters: tuple[str, str]  # across, and up
    values: tuple[list[Any], list[Any]]
    held: dict[str, Any]  # the other settings
    axes: tuple[Objective, ...]
    means: np.ndarray  # [axes, up, across]
    seeds: int


@dataclass(frozen=True)
class _Series:
    """Configurations that are equal but for some parameters."""

    results: Results
    parameters: tuple[str, ...]
    configs: dict[tuple[Any, ...], str]  # by those parameters' values

    @property
    def _first_setting(self) -> Mapping[str, Any]:
        return self.results.configs[next(iter(self.configs.values()))].setting

    @property
    def held(self) -> dict[str, Any]:
        return {key: value for key, value in self._first_setting.items() if key not in ("method", *self.parameters)}

    @property
    def method(self) -> str:
        is_plain = all(self.results.configs[config].arm == BASELINE for config in self.configs.values())
        return BASELINE if is_plain else self._first_setting["method"]

    @property
    def seeds(self) -> int:
        return min(len(self.results.configs[config].rows) for config in self.configs.values())

    def levels(self, place: int) -> list[Any]:
        """The values that the parameter at this place takes, in rising order."""
        return sorted({values[place] for values in self.configs})

    @property
    def varies_every_parameter(self) -> bool:
        return all(len(self.levels(place)) > 1 for place in range(len(self.parameters)))


def _series_of(results: Results, configs: Iterable[str], parameters: tuple[str, ...]) -> list[_Series]:
    """The series among these configurations in which each of the parameters takes two or more values."""
    by_other_settings: dict[frozenset[Any], dict[tuple[Any, ...], str]] = defaultdict(dict)
    for config in configs:
        settings = {**results.usual, **results.configs[config].setting}
        varied = tuple(settings.pop(name, None) for name in parameters)
        if None not in varied and not results.configs[config].bias_at_chance:
            by_other_settings[frozenset(settings.items())][varied] = config
    all_series = [_Series(results, parameters, members) for members in by_other_settings.values()]
    return [series for series in all_series if series.varies_every_parameter]


def _largest_of_each_method(all_series: Iterable[_Series]) -> list[_Series]:
    """Each method's largest series. A tie goes to the last, which in a grown study is around its present best trial."""
    smallest_first = sorted(all_series, key=lambda series: len(series.configs))
    return list({series.method: series for series in smallest_first}.values())


def _same_answers(results: Results, configs: list[str]) -> bool:
    """Whether all the configurations get the same pairs right, on both axes."""
    first, *others = configs
    return all(
        np.array_equal(results.right(first, set_name), results.right(other, set_name))
        for other in others
        for axis in results.axes[:2]
        for set_name in axis.sets
    )


def _effect(series: _Series) -> Effect:
    results = series.results
    axes = results.axes[:2]
    values = series.levels(0)
    configs = [series.configs[(value,)] for value in values]
    first, *others = configs
    family = {
        (place, config): estimate(results.score(first, axis), results.score(config, axis))
        for place, axis in enumerate(axes)
        for config in others
    }
    changes = judge(family)
    bound = None
    if all(change.verdict for change in changes.values()):
        # Every change must be small for a setting to have no effect, so these intervals need no correction.
        intervals = [(change.uncorrected.low, change.uncorrected.high) for change in family.values()]
        bound = max(abs(end or 0) for interval in intervals for end in interval)
    if any(change.verdict in (BETTER, WORSE) for change in changes.values()):
        verdict = MATTERS
    elif bound is not None and (bound <= SMALL or _same_answers(results, configs)):
        verdict = NO_EFFECT
    else:
        verdict = UNCLEAR
    scores_by_axis = [[results.values(config, axis) for config in configs] for axis in axes]
    return Effect(
        method=series.method,
        parameter=series.parameters[0],
        values=values,
        held=series.held,
        axes=axes,
        means=tuple([float(runs.mean()) for runs in scores] for scores in scores_by_axis),
        intervals=tuple([statistics.interval(runs) for runs in scores] for scores in scores_by_axis),
        changes=tuple([changes[place, config] for config in others] for place in range(len(axes))),
        seeds=series.seeds,
        verdict=verdict,
        bound=bound,
    )


def _grid_configs(results: Results) -> list[str]:
    """The table's configurations that the grid lists, and plain training."""
    candidates = results.search.candidates if results.search else []
    listed = [candidate.name for candidate in candidates if candidate.in_grid or candidate.name == BASELINE]
    return [name for name in listed if name in results.configs]


def _parameters_set_in(results: Results, configs: list[str]) -> list[str]:
    return list(dict.fromkeys(key for name in configs for key in results.configs[name].setting if key != "method"))


def effects(results: Results, ablated: Collection[str]) -> list[Effect]:
    """The effects of the parameters in search.ablate, and then any others that the grid shows."""
    chosen = []
    ablations = results.one_at_a_time
    if ablations:
        # An entry of search.ablate is PARAMETER or METHOD.PARAMETER.
        for parameter in dict.fromkeys(entry.rpartition(".")[2] for entry in ablated):
            chosen += _largest_of_each_method(_series_of(ablations, ablations.configs, (parameter,)))
    already_shown = {(series.method, series.parameters) for series in chosen}
    grid = _grid_configs(results)
    for parameter in _parameters_set_in(results, grid):
        largest = _largest_of_each_method(_series_of(results, grid, (parameter,)))
        chosen += [series for series in largest if (series.method, series.parameters) not in already_shown]
    return [_effect(series) for series in chosen]


def _heat_map(series: _Series, parameters: tuple[str, str]) -> HeatMap:
    results = series.results
    axes = results.axes[:2]
    across = series.levels(0)
    up = series.levels(1)
    means = [
        [[results.values(series.configs[column, row], axis).mean() for column in across] for row in up] for axis in axes
    ]
    return HeatMap(series.method, parameters, (across, up), series.held, axes, np.array(means), series.seeds)


def heat_maps(results: Results) -> list[HeatMap]:
    """A heat map for each method and pair of parameters of which the grid has every combination."""
    grid = _grid_configs(results)
    maps = []
    for parameters in itertools.combinations(_parameters_set_in(results, grid), 2):
        complete = [
            series
            for series in _series_of(results, grid, parameters)
            if len(series.configs) == len(series.levels(0)) * len(series.levels(1))
        ]
        for series in _largest_of_each_method(complete):
            if max(len(series.levels(0)), len(series.levels(1))) <= _MOST_LEVELS:
                maps.append(_heat_map(series, parameters))
    return maps
