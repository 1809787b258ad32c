"""Which settings `search.ablate` varies, for which methods, and over which values."""

import contextlib
import math
from typing import Any

import numpy as np

from raydebias.data import augment
from raydebias.definitions.ranges import Range
from raydebias.definitions.setting_keys import SETTING_KEYS
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.methods import find_method
from raydebias.spec.fields import ABLATION_VALUES
from raydebias.spec.space import Space
from raydebias.train.recipe import BIAS_LR, SEARCHABLE
from raydebias.train.setting import Setting

_RANGE_FACTOR = 4  # Without a range, the value in use is divided and multiplied by this.
_HIGHEST_IF_ZERO = 0.5  # the highest value, where the one in use is 0


class Ablations:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.methods = list(dict.fromkeys(setting.method for setting in space.reachable))

    def wanted(self) -> list[tuple[str | None, str]]:
        """Each (method, parameter) to vary. None stands for the method whose trial with that parameter is best."""
        pairs: list[tuple[str | None, str]] = []
        for entry in self.space.search.ablate:
            named_method, _, name = entry.rpartition(".")
            if named_method:
                pairs.append((named_method, name))
                continue
            owners = [method for method in self.methods if name in find_method(method).parameters]
            pairs += [(method, name) for method in owners] or [(None, name)]
        return list(dict.fromkeys(pairs))

    def check(self) -> None:
        search = self.space.search
        reachable = self.space.reachable
        for method, name in self.wanted():
            if method and method not in self.methods:
                raise unknown("method in search.ablate:", method, self.methods)
            settings = [setting for setting in reachable if method in (None, setting.method)]
            variable = dict.fromkeys(parameter for setting in settings for parameter in self.parameters_of(setting))
            if name not in variable:
                raise unknown("parameter in search.ablate:", name, variable)
            if name in SETTING_KEYS and SETTING_KEYS[name].ablation_needs_range:
                require(name in search.ranges, f"search.ablate has {name}, so search.ranges must give it a range.")
            if name == "bias_model":
                require(
                    len(search.bias_models) > 1,
                    "search.ablate has bias_model, so search.bias_models must list two or more.",
                )

    def parameters_of(self, setting: Setting) -> list[str]:
        """The names of what an ablation can vary in this setting."""
        names = [*setting.parameters, *(name for name in SEARCHABLE if name != BIAS_LR)]
        if setting.bias_model:
            names += ["bias_model", "bias_capacity"]
            if not setting.frozen:
                names.append(BIAS_LR)
        names += [f"{part.key}_pairs" for part in setting.added if part.key in self.space.adding and not part.replaces]
        if setting.added and not setting.edit:
            names.append("anchor")
        return names

    def around(self, centre: Setting, name: str) -> list[Setting]:
        """Settings that differ from `centre` only in one parameter."""
        settings = []
        for value in self._values(centre, name):
            with contextlib.suppress(RaydebiasError):  # a value may be invalid, such as a warm-up of over 1
                settings.append(self.space.setting(centre.as_given() | {name: value}))
        return list(dict.fromkeys(settings))

    def _values(self, centre: Setting, name: str) -> list[Any]:
        if name == "bias_model":
            return list(self.space.search.bias_models)
        span = self._searched_range(centre, name) or self._range_near(centre, name)
        spacing = np.geomspace if span.log else np.linspace
        evenly_spaced = spacing(span.low, span.high, ABLATION_VALUES)
        if not _is_whole(name):
            return [span.rounded(value) for value in evenly_spaced]
        whole_numbers = [round(evenly_spaced[0])]
        for value in evenly_spaced[1:]:
            # A short logarithmic range would round several values to the same number.
            above_the_last = max(round(value), whole_numbers[-1] + 1)
            whole_numbers.append(min(above_the_last, round(span.high)))
        return whole_numbers

    def _searched_range(self, centre: Setting, name: str) -> Range | None:
        space = self.space
        if name == "bias_capacity":
            return space.capacity_range(str(centre.bias_model))
        for key in augment.KEYS:
            if name == f"{key}_pairs":
                return space.pairs_range(key)
        return space.search.ranges.get(name) or space.method_ranges(centre.method).get(name)

    def _range_near(self, centre: Setting, name: str) -> Range:
        """A range around the value in use, for a parameter that the search has no range for."""
        if name in centre.parameters:
            parameter = find_method(centre.method).parameters[name]
            value = centre.parameters[name]
            minimum = parameter.minimum
            maximum = parameter.maximum
        else:
            recipe = centre.training(self.space.spec.train)
            value = recipe.bias_rate if name == BIAS_LR else getattr(recipe, name)
            minimum = SETTING_KEYS[name].bounds.low
            maximum = math.inf  # `around` drops the values that are too high
        low = max(minimum, value / _RANGE_FACTOR)
        high = min(maximum, value * _RANGE_FACTOR if value > 0 else _HIGHEST_IF_ZERO)
        if _is_whole(name):
            high = max(high, low + ABLATION_VALUES - 1)
        return Range(max(0, low), max(0, low, high), log=low > 0)


def _is_whole(name: str) -> bool:
    return name in SETTING_KEYS and SETTING_KEYS[name].kind is int
