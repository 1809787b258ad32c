"""The settings that a study's grid and search can reach."""

import itertools
import math
from functools import cached_property
from typing import Any

from raydebias.errors import require, unknown
from raydebias.methods import find_method
from raydebias.models.bias import find_bias_model
from raydebias.ranges import Range
from raydebias.spec.fields import BASELINE, MAX_TRIALS, StudySpec
from raydebias.train.config import Setting
from raydebias.train.recipe import TUNABLE

_AUGMENT_PAIRS = Range(500, 16_000, log=True)


class Space:
    """An arm is what gets one share of the trials: the baseline, or a method."""

    def __init__(self, spec: StudySpec) -> None:
        self.spec, self.search = spec, spec.search
        self.augmenting = [kinds for kinds in self.search.augment if kinds != "none"]
        # With augmentation, `none` is more than the baseline.
        self.methods = [method for method in dict.fromkeys(self.search.methods) if method != "none" or self.augmenting]
        self.arms = [BASELINE, *self.methods]
        self.parameters = [name for method in self.methods for name in find_method(method).parameters]
        given = self.search.ranges
        self.recipe_ranges = {name: given[name] for name in TUNABLE if name in given and name not in self.parameters}
        self.pairs_range = given.get("augment_pairs", _AUGMENT_PAIRS)

    def check(self) -> None:
        require(
            self.methods or self.recipe_ranges or not self.search.trials,
            "search.trials needs search.methods other than none, or a range such as search.ranges.lr.",
        )
        known = ["bias_capacity", *TUNABLE, *self.parameters, *["augment_pairs"] * bool(self.augmenting)]
        for name in self.search.ranges:
            if name not in known:
                raise unknown("parameter in search.ranges:", name, known)
        for method in self.search.default_bias_model:
            find_method(method)
        for setting in self.reachable():
            setting.require_fits(self.spec.model)

    def setting(self, values: dict[str, Any]) -> Setting:
        return Setting.of(values).beside(self.spec.train)

    def method_ranges(self, method: str) -> dict[str, Range]:
        parameters = find_method(method).parameters.items()
        return {name: span for name, each in parameters if (span := self.search.ranges.get(name, each.search))}

    def capacity_range(self, bias_model: str) -> Range:
        return self.search.ranges.get("bias_capacity") or find_bias_model(bias_model.split("+")[0].strip()).search

    def default(self, arm: str) -> Setting:
        """A method as published. That of `none` is the first kind of augmentation alone."""
        if arm == BASELINE:
            return Setting()
        values = {"method": arm, **({"augment": self.augmenting[0]} if arm == "none" else {})}
        if find_method(arm).uses_bias:
            values["bias_model"] = self.search.default_bias_model.get(arm, self.search.bias_models[0])
        return Setting.of(values)

    @cached_property
    def grid(self) -> list[Setting]:
        """Each entry of `grid` stands for every combination of its lists."""
        entries = [{key: v if isinstance(v, list) else [v] for key, v in entry.items()} for entry in self.spec.grid]
        size = sum(math.prod(map(len, entry.values())) for entry in entries)
        require(size <= MAX_TRIALS, f"The grid has {size:,} configurations; the limit is {MAX_TRIALS:,}.")
        settings = (
            self.setting(dict(zip(entry, values, strict=True)))
            for entry in entries
            for values in itertools.product(*entry.values())
        )
        return list({setting.name: setting for setting in settings if setting != Setting()}.values())

    def reachable(self) -> list[Setting]:
        """The fixed settings, and whatever can be drawn at both ends of its ranges, so that all are checked early."""
        found, added = [*self.grid, *map(self.default, self.arms)], self.search.augment or ["none"]
        for method, bias, kinds, end in itertools.product(
            ["none", *self.methods], self.search.bias_models, added, ("low", "high")
        ):
            spans = self.recipe_ranges | self.method_ranges(method)
            values = {"method": method, **{name: getattr(span, end) for name, span in spans.items()}}
            if find_method(method).uses_bias:
                values |= {"bias_model": bias, "bias_capacity": round(getattr(self.capacity_range(bias), end))}
            if self.methods:
                values |= {"augment": kinds, "augment_pairs": round(getattr(self.pairs_range, end))}
            found.append(Setting.of(values))
        return found
