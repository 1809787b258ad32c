"""The settings that a study's grid and search can reach."""

import itertools
import math
from dataclasses import replace
from functools import cached_property
from typing import Any

from raydebias.data.augment import KEYS, is_edit, kinds_in
from raydebias.definitions.ranges import Range
from raydebias.definitions.setting_keys import default_of
from raydebias.errors import require, unknown
from raydebias.methods import find_method
from raydebias.models.bias import find_bias_model
from raydebias.spec.fields import MAX_TRIALS, StudySpec
from raydebias.train.compatibility import require_fits
from raydebias.train.recipe import BIAS_LR, SEARCHABLE, TOP_LAYERS
from raydebias.train.rows import Sizes
from raydebias.train.setting import BASELINE, Setting

_ADDED_PAIRS = Range(500, 16_000, log=True)
_STAGE_SHARES = {"augment": (1 / 4, 3 / 4), "mix": (1 / 20, 1 / 5)}


class Space:
    """An arm is what gets one share of the trials: the baseline, or a method."""

    def __init__(self, spec: StudySpec) -> None:
        self.spec, self.search = spec, spec.search
        self.edits = tuple(filter(is_edit, self.search.augment))  # only `none` tries these, each alone
        listed = {key: tuple(itertools.filterfalse(is_edit, getattr(self.search, key))) for key in KEYS}
        self.choices: dict[str, tuple[str, ...]] = {key: own for key, own in listed.items() if own}
        some = {key: [kinds for kinds in own if kinds != "none"] for key, own in self.choices.items()}
        self.adding = {key: own for key, own in some.items() if own}
        # With added pairs, `none` is more than the baseline.
        self.methods = [m for m in dict.fromkeys(self.search.methods) if m != "none" or self.adding or self.edits]
        self.arms = [BASELINE, *self.methods]
        self.parameters = [name for method in self.methods for name in find_method(method).parameters]
        given = self.search.ranges
        self.recipe_ranges = {name: given[name] for name in SEARCHABLE if name in given and name != BIAS_LR}

    def pairs_range(self, key: str) -> Range:
        rows, (low, high) = self.search.stage_rows, _STAGE_SHARES[key]
        usual = Range(max(1, int(rows * low)), max(1, int(rows * high))) if rows else _ADDED_PAIRS
        return self.search.ranges.get(f"{key}_pairs", usual)

    def check(self) -> None:
        require(
            self.methods or self.recipe_ranges or not self.search.trials,
            "search.trials needs search.methods other than none, or a range such as search.ranges.lr.",
        )
        known = ["bias_capacity", "anchor", *SEARCHABLE, *self.parameters]
        known += [f"{key}_pairs" for key in KEYS if key in self.adding or self.search.stage_rows]
        for name in self.search.ranges:
            if name not in known:
                raise unknown("parameter in search.ranges:", name, known)
        require(
            sum(round(self.pairs_range(key).high) for key in self.adding) < (self.search.stage_rows or math.inf),
            "search.stage_rows counts the added pairs, so "
            f"{' plus '.join(f'search.ranges.{key}_pairs' for key in self.adding)} must stay under it.",
        )
        require(
            not self.edits or ("none" in self.methods and not self.search.stage_rows),
            "With remove or swap in search.augment, search.methods must list none, and stage_rows must not be set.",
        )
        for method in self.search.default_bias_model:
            find_method(method)
        for setting in self.reachable():
            require_fits(
                setting, self.spec.model, self.spec.train, self.spec.data.layout, bool(self.spec.data.shortcut)
            )
        for name, bias_model in self.spec.data.confident_first.items():
            find_bias_model(bias_model)
            require(name in self.mixed_sets(), f"data.confident_first names {name}, which no run mixes in.")
        for name in self.mixed_sets():
            self.spec.data.require_mixable(name)

    def mixed_sets(self) -> list[str]:
        return kinds_in((part for setting in self.reachable() for part in setting.added), "mix")

    def setting(self, values: dict[str, Any]) -> Setting:
        return Setting.of(values).relative_to(self.spec.train, self.spec.model)

    def trial(self, values: dict[str, Any]) -> Setting:
        """A method's. Second stages all take the same steps, so that one control serves them."""
        setting, rows = self.setting(values), self.search.stage_rows
        return replace(setting, from_baseline=True, further_rows=rows - setting.added_pairs) if rows else setting

    def deepened(self, setting: Setting) -> Setting:
        changes = {key: value for key, value in vars(self.search.deeper).items() if value is not None and key != "best"}
        return self.setting(setting.as_given() | changes)

    def top_layers(self) -> tuple[int, ...]:
        """Every number of them that a run can train."""
        found = {setting.training_layers(self.spec.train) for setting in self.reachable()}
        if span := self.recipe_ranges.get(TOP_LAYERS):
            found |= set(range(round(span.low), round(span.high) + 1))
        return tuple(sorted(filter(None, found)))

    def most_trained_layers(self) -> int | None:
        """None if a run trains them all."""
        return max(self.top_layers()) if self.spec.train.top_layers else None

    def method_ranges(self, method: str) -> dict[str, Range]:
        parameters = find_method(method).parameters.items()
        return {
            name: span for name, parameter in parameters if (span := self.search.ranges.get(name, parameter.search))
        }

    def capacity_range(self, bias_model: str) -> Range:
        return self.search.ranges.get("bias_capacity") or find_bias_model(bias_model.split("+")[0].strip()).search

    def defaults(self, arm: str) -> list[Setting]:
        """An arm's first trials."""
        edits = [self.setting({"augment": edit}) for edit in self.edits if arm == "none"]
        return edits if edits and not self.adding else [*edits, self._as_published(arm)]

    def default(self, arm: str) -> Setting:
        return self.defaults(arm)[0]

    def _as_published(self, arm: str) -> Setting:
        """A method as published. That of `none` is the first choice of added pairs, alone.

        A loss that reads no label has nothing to learn from rows that the model has fitted, so it gets the most text.
        """
        if arm == BASELINE:
            return Setting()
        values: dict[str, Any] = {"method": arm}
        for key, choices in self.adding.items() if arm == "none" else ():
            values[key], span = choices[0], self.pairs_range(key)
            if self.search.stage_rows or not span.low <= default_of(f"{key}_pairs") <= span.high:
                values[f"{key}_pairs"] = round((span.low + span.high) / 2)
            if anchors := self.search.ranges.get("anchor"):
                values["anchor"] = min(max(1, anchors.low), anchors.high)
        if "labels" not in find_method(arm).arguments and "mix" in self.adding:
            values |= {"mix": self.adding["mix"][0], "mix_pairs": round(self.pairs_range("mix").high)}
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
        both = dict.fromkeys(own for setting in settings for own in (setting.uninterpolated, setting))
        return [setting for setting in both if setting != Setting()]

    def most_further_rows(self, training_rows: int) -> int:
        """Enough for any run, and for its control, which has ordinary rows in place of the added ones."""
        settings = self.reachable()
        if self.spec.confirm.controls:
            settings = [setting.on_ordinary_rows(Sizes(training_rows)) for setting in settings]
        return max(setting.further_rows for setting in settings)

    def reachable(self) -> list[Setting]:
        """The fixed settings, and whatever can be drawn at both ends of its ranges, so that all are checked early."""
        found = [*self.grid, *(setting for arm in self.arms for setting in self.defaults(arm))]
        added = itertools.product(*self.choices.values())
        for method, bias, kinds, end in itertools.product(
            ["none", *self.methods], self.search.bias_models, added, ("low", "high")
        ):
            spans = self.recipe_ranges | self.method_ranges(method)
            values = {"method": method, **{name: getattr(span, end) for name, span in spans.items()}}
            if find_method(method).uses_bias:
                values |= {"bias_model": bias, "bias_capacity": round(getattr(self.capacity_range(bias), end))}
                values |= self._at_end(BIAS_LR, end)
            if self.methods:
                values |= self._at_end("anchor", end)
                for key, choice in zip(self.choices, kinds, strict=True):
                    values |= {key: choice, f"{key}_pairs": round(getattr(self.pairs_range(key), end))}
            found.append(self.trial(values) if self.methods else Setting.of(values))
        return found + [self.deepened(setting) for setting in found[-1:] if self.search.deeper]

    def _at_end(self, name: str, end: str) -> dict[str, float]:
        return {name: getattr(span, end)} if (span := self.search.ranges.get(name)) else {}
