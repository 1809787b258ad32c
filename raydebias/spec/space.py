"""The settings that a study's grid and search can reach."""

import itertools
import math
from dataclasses import replace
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
        rows = self.search.stage_rows
        self.pairs_range = given.get("augment_pairs", Range(rows // 4, rows * 3 // 4) if rows else _AUGMENT_PAIRS)

    def check(self) -> None:
        require(
            self.methods or self.recipe_ranges or not self.search.trials,
            "search.trials needs search.methods other than none, or a range such as search.ranges.lr.",
        )
        known = ["bias_capacity", *TUNABLE, *self.parameters]
        known += ["augment_pairs"] * bool(self.augmenting or self.search.stage_rows)
        for name in self.search.ranges:
            if name not in known:
                raise unknown("parameter in search.ranges:", name, known)
        require(
            not (self.augmenting and self.search.stage_rows) or round(self.pairs_range.high) < self.search.stage_rows,
            "search.stage_rows counts the generated pairs, so search.ranges.augment_pairs must stay under it.",
        )
        for method in self.search.default_bias_model:
            find_method(method)
        for setting in self.reachable():
            setting.require_fits(self.spec.model)

    def setting(self, values: dict[str, Any]) -> Setting:
        return Setting.of(values).beside(self.spec.train)

    def trial(self, values: dict[str, Any]) -> Setting:
        """A method's. Second stages all take the same steps, so that one control serves them."""
        setting, rows = self.setting(values), self.search.stage_rows
        generated = setting.augmentation.pairs if setting.augmentation else 0
        return replace(setting, from_baseline=True, further_rows=rows - generated) if rows else setting

    def method_ranges(self, method: str) -> dict[str, Range]:
        parameters = find_method(method).parameters.items()
        return {name: span for name, each in parameters if (span := self.search.ranges.get(name, each.search))}

    def capacity_range(self, bias_model: str) -> Range:
        return self.search.ranges.get("bias_capacity") or find_bias_model(bias_model.split("+")[0].strip()).search

    def default(self, arm: str) -> Setting:
        """A method as published. That of `none` is the first kind of augmentation alone."""
        if arm == BASELINE:
            return Setting()
        values: dict[str, Any] = {"method": arm, **({"augment": self.augmenting[0]} if arm == "none" else {})}
        if arm == "none" and self.search.stage_rows:
            values["augment_pairs"] = round((self.pairs_range.low + self.pairs_range.high) / 2)
        if find_method(arm).uses_bias:
            values["bias_model"] = self.search.default_bias_model.get(arm, self.search.bias_models[0])
        return self.trial(values)

    @cached_property
    def grid(self) -> list[Setting]:
        """Each entry of `grid` stands for every combination of its lists. An interpolation brings its second stage."""
        entries = [{key: v if isinstance(v, list) else [v] for key, v in entry.items()} for entry in self.spec.grid]
        size = sum(math.prod(map(len, entry.values())) for entry in entries)
        require(size <= MAX_TRIALS, f"The grid has {size:,} configurations; the limit is {MAX_TRIALS:,}.")
        settings = (
            self.setting(dict(zip(entry, values, strict=True)))
            for entry in entries
            for values in itertools.product(*entry.values())
        )
        both = (each for setting in settings for each in (setting.trained, setting))
        return list({setting.name: setting for setting in both if setting != Setting()}.values())

    def most_further_rows(self, training_rows: int) -> int:
        """Enough for any run, and for its control, which has ordinary rows in place of the generated ones."""

        def needs(setting: Setting) -> int:
            if not (setting.augmentation and self.spec.confirm.controls):
                return setting.further_rows
            return (setting.further_rows or training_rows * setting.from_baseline) + setting.augmentation.pairs

        return max(map(needs, self.reachable()))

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
            found.append(self.trial(values) if self.methods else Setting.of(values))
        return found
