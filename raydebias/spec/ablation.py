"""Which settings `search.ablate` varies, for which methods, and over which values."""

import contextlib
from typing import Any

import numpy as np

from raydebias.definitions.ranges import Range
from raydebias.definitions.setting_keys import SETTING_KEYS
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.methods import find_method
from raydebias.spec.fields import ABLATION_VALUES
from raydebias.spec.space import Space
from raydebias.train.recipe import BIAS_LR, RANK, SEARCHABLE, TOP_LAYERS
from raydebias.train.setting import Setting

_NEED_A_RANGE = (TOP_LAYERS, RANK, "anchor")  # the study prepares only for what its ranges reach
_WHOLE = [key.name for key in SETTING_KEYS.values() if key.kind is int]
_REACH = 4  # without a range, from the value in use divided by this to that value times this


class Ablations:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.methods = list(dict.fromkeys(setting.method for setting in space.reachable()))

    def wanted(self) -> list[tuple[str | None, str]]:
        """Each parameter with its method. None stands for whichever method has the best trial that uses it."""
        found: list[tuple[str | None, str]] = []
        for given in self.space.search.ablate:
            method, _, name = given.rpartition(".")
            owners = [method] if method else [own for own in self.methods if name in find_method(own).parameters]
            found += [(owner, name) for owner in owners] or [(None, name)]
        return list(dict.fromkeys(found))

    def check(self) -> None:
        settings = self.space.reachable()
        for method, name in self.wanted():
            if method and method not in self.methods:
                raise unknown("method in search.ablate:", method, self.methods)
            own = [setting for setting in settings if method in (None, setting.method)]
            if name not in (known := dict.fromkeys(key for setting in own for key in self.parameters_of(setting))):
                raise unknown("parameter in search.ablate:", name, known)
            require(
                name not in _NEED_A_RANGE or name in self.space.search.ranges,
                f"search.ablate has {name}, so search.ranges must give it a range.",
            )
            require(
                name != "bias_model" or len(self.space.search.bias_models) > 1,
                "search.ablate has bias_model, so search.bias_models must list two or more.",
            )

    def parameters_of(self, setting: Setting) -> list[str]:
        names = [*setting.parameters, *(name for name in SEARCHABLE if name != BIAS_LR)]
        if setting.bias_model:
            names += ["bias_model", "bias_capacity", *([] if setting.frozen else [BIAS_LR])]
        names += [
            f"{added.key}_pairs" for added in setting.added if added.key in self.space.adding and not added.replaces
        ]
        return [*names, "anchor"] if setting.added and not setting.edit else names

    def around(self, centre: Setting, name: str) -> list[Setting]:
        """Settings that differ only in that parameter."""
        found = []
        for value in self._values(centre, name):
            with contextlib.suppress(RaydebiasError):  # such as a warm-up of more than all the steps
                found.append(self.space.setting(centre.as_given() | {name: value}))
        return list(dict.fromkeys(found))

    def _values(self, centre: Setting, name: str) -> list[Any]:
        if name == "bias_model":
            return list(self.space.search.bias_models)
        span = self._range(centre, name)
        spread = (np.geomspace if span.log else np.linspace)(span.low, span.high, ABLATION_VALUES)
        if name not in _WHOLE:
            return [min(max(float(f"{value:.3g}"), span.low), span.high) for value in spread]
        whole = [round(spread[0])]
        for value in spread[1:]:  # a short logarithmic range would round several to one
            whole.append(min(max(round(value), whole[-1] + 1), round(span.high)))
        return whole

    def _range(self, centre: Setting, name: str) -> Range:
        space = self.space
        if name == "bias_capacity":
            return space.capacity_range(str(centre.bias_model))
        if name in ("augment_pairs", "mix_pairs"):
            return space.pairs_range(name.removesuffix("_pairs"))
        if span := space.search.ranges.get(name) or space.method_ranges(centre.method).get(name):
            return span
        if name in centre.parameters:
            own = find_method(centre.method).parameters[name]
            value, least, most = centre.parameters[name], own.minimum, own.maximum
        else:
            recipe = centre.training(space.spec.train)
            value = recipe.bias_rate if name == BIAS_LR else getattr(recipe, name)
            least, most = int(name in _WHOLE), np.inf
        low, high = max(least, value / _REACH), min(most, value * _REACH if value > 0 else 0.5)
        high = max(high, low + ABLATION_VALUES - 1) if name in _WHOLE else high
        return Range(max(0, low), max(0, low, high), log=low > 0)
