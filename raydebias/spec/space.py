"""The settings that a study's grid and search can reach."""

import itertools
import math
from dataclasses import replace
from functools import cached_property
from typing import Any

from raydebias.data import augment
from raydebias.definitions.ranges import Range
from raydebias.definitions.setting_keys import SETTING_KEYS, default_of
from raydebias.errors import require, unknown
from raydebias.methods import find_method
from raydebias.models.bias import find_bias_model
from raydebias.spec.fields import MAX_TRIALS, StudySpec
from raydebias.train.compatibility import require_fits
from raydebias.train.recipe import BIAS_LR, SEARCHABLE, TOP_LAYERS
from raydebias.train.rows import Sizes
from raydebias.train.setting import BASELINE, Setting, bias_model_names

_USUAL_PAIRS = Range(500, 16_000, log=True)
_USUAL_SHARES_OF_A_STAGE = {"augment": (1 / 4, 3 / 4), "mix": (1 / 20, 1 / 5)}


class Space:
    """What a study may try. An arm is what gets one share of the search's trials: the baseline, or a method."""

    def __init__(self, spec: StudySpec) -> None:
        self.spec = spec
        self.search = spec.search
        # Only the method `none` tries the edits, `remove` and `swap`, and it tries each alone.
        self.edits = tuple(kinds for kinds in self.search.augment if augment.is_edit(kinds))
        self.choices: dict[str, tuple[str, ...]] = {}  # what `augment` and `mix` are drawn from, with any `none`
        self.adding: dict[str, list[str]] = {}  # those of the choices that add rows
        for key in augment.KEYS:
            choices = tuple(kinds for kinds in getattr(self.search, key) if not augment.is_edit(kinds))
            adding = [kinds for kinds in choices if kinds != "none"]
            if choices:
                self.choices[key] = choices
            if adding:
                self.adding[key] = adding

        none_is_the_baseline = not (self.adding or self.edits)
        listed_methods = dict.fromkeys(self.search.methods)
        self.methods = [method for method in listed_methods if not (method == "none" and none_is_the_baseline)]
        self.arms = [BASELINE, *self.methods]
        self.parameters = [name for method in self.methods for name in find_method(method).parameters]
        # Every arm draws from these, so the baseline is tuned as much as the methods are.
        self.recipe_ranges = {
            name: self.search.ranges[name]
            for name in SEARCHABLE
            if name in self.search.ranges and not SETTING_KEYS[name].of_bias_model
        }

    def check(self) -> None:
        """Refuses a study that could reach a setting which is invalid, or which its model or data cannot serve."""
        self._check_search()
        spec = self.spec
        for setting in self.reachable:
            require_fits(setting, spec.model, spec.train, spec.data.layout, bool(spec.data.shortcut))
        mixed_sets = self.mixed_sets()
        for set_name, bias_model in spec.data.confident_first.items():
            find_bias_model(bias_model)  # refuses an unknown one
            require(set_name in mixed_sets, f"data.confident_first names {set_name}, which no run mixes in.")
        for set_name in mixed_sets:
            spec.data.require_mixable(set_name)

    def _check_search(self) -> None:
        search = self.search
        require(
            self.methods or self.recipe_ranges or not search.trials,
            "search.trials needs search.methods other than none, or a range such as search.ranges.lr.",
        )
        drawable = ["bias_capacity", "anchor", *SEARCHABLE, *self.parameters]
        drawable += [f"{key}_pairs" for key in augment.KEYS if key in self.adding or search.stage_rows]
        for name in search.ranges:
            if name not in drawable:
                raise unknown("parameter in search.ranges:", name, drawable)
        if search.stage_rows:
            most_pairs = sum(round(self.pairs_range(key).high) for key in self.adding)
            amounts = " plus ".join(f"search.ranges.{key}_pairs" for key in self.adding)
            require(
                most_pairs < search.stage_rows,
                f"search.stage_rows counts the added pairs, so {amounts} must stay under it.",
            )
        if self.edits:
            require(
                "none" in self.methods and not search.stage_rows,
                "With remove or swap in search.augment, search.methods must list none, and stage_rows must not be set.",
            )
        for method in search.default_bias_model:
            find_method(method)  # refuses an unknown one

    def pairs_range(self, key: str) -> Range:
        """The range of the number of rows that `augment` or `mix` adds."""
        if f"{key}_pairs" in self.search.ranges:
            return self.search.ranges[f"{key}_pairs"]
        stage_rows = self.search.stage_rows
        if not stage_rows:
            return _USUAL_PAIRS
        low_share, high_share = _USUAL_SHARES_OF_A_STAGE[key]
        return Range(max(1, int(stage_rows * low_share)), max(1, int(stage_rows * high_share)))

    def method_ranges(self, method: str) -> dict[str, Range]:
        """The ranges of those of a method's parameters that are searched."""
        ranges = {}
        for name, parameter in find_method(method).parameters.items():
            span = self.search.ranges.get(name, parameter.search)
            if span:
                ranges[name] = span
        return ranges

    def capacity_range(self, bias_model: str) -> Range:
        return self.search.ranges.get("bias_capacity") or find_bias_model(bias_model_names(bias_model)[0]).search

    def setting(self, values: dict[str, Any]) -> Setting:
        return Setting.of(values).relative_to(self.spec.train, self.spec.model)

    def trial(self, values: dict[str, Any]) -> Setting:
        """A method's trial. With `stage_rows` all are second stages of one length, so that one control serves all."""
        setting = self.setting(values)
        if not self.search.stage_rows:
            return setting
        return replace(setting, from_baseline=True, further_rows=self.search.stage_rows - setting.added_pairs)

    def deepened(self, setting: Setting) -> Setting:
        """A trial's setting with the layers and training settings of `search.deeper`."""
        deeper = vars(self.search.deeper)
        changes = {name: value for name, value in deeper.items() if name in SEARCHABLE and value is not None}
        return self.setting(setting.as_given() | changes)

    def defaults(self, arm: str) -> list[Setting]:
        """An arm's first trials, which come before any is drawn."""
        edits = [self.setting({"augment": edit}) for edit in self.edits] if arm == "none" else []
        if edits and not self.adding:
            return edits
        return [*edits, self._as_published(arm)]

    def default(self, arm: str) -> Setting:
        return self.defaults(arm)[0]

    def _as_published(self, arm: str) -> Setting:
        """An arm's setting with its paper's values. That of `none` is the first choice of added rows, alone."""
        if arm == BASELINE:
            return Setting()
        method = find_method(arm)
        values: dict[str, Any] = {"method": arm}
        if arm == "none":
            values |= self._first_added_rows()
        if "labels" not in method.arguments and "mix" in self.adding:
            # A loss that reads no label learns nothing from rows that the model has fitted, so it gets the most text.
            values["mix"] = self.adding["mix"][0]
            values["mix_pairs"] = round(self.pairs_range("mix").high)
        if method.uses_bias:
            values["bias_model"] = self.search.default_bias_model.get(arm, self.search.bias_models[0])
        return self.trial(values)

    def _first_added_rows(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, choices in self.adding.items():
            values[key] = choices[0]
            span = self.pairs_range(key)
            if self.search.stage_rows or not span.low <= default_of(f"{key}_pairs") <= span.high:
                values[f"{key}_pairs"] = round((span.low + span.high) / 2)
        if self.adding and "anchor" in self.search.ranges:
            values["anchor"] = self.search.ranges["anchor"].nearest_to(1)
        return values

    @cached_property
    def grid(self) -> list[Setting]:
        """Every combination of the lists in each entry of `grid`, without the baseline.

        A blend is made from a trained model, so the setting of that model is listed before it.
        """
        entries = [
            {name: value if isinstance(value, list) else [value] for name, value in entry.items()}
            for entry in self.spec.grid
        ]
        size = sum(math.prod(map(len, entry.values())) for entry in entries)
        require(size <= MAX_TRIALS, f"The grid has {size:,} configurations; the limit is {MAX_TRIALS:,}.")
        settings = []
        for entry in entries:
            for combination in itertools.product(*entry.values()):
                setting = self.setting(dict(zip(entry, combination, strict=True)))
                settings += [setting.uninterpolated, setting]
        return [setting for setting in dict.fromkeys(settings) if setting != Setting()]

    @cached_property
    def reachable(self) -> tuple[Setting, ...]:
        """The fixed settings, and whatever can be drawn at both ends of its ranges, so that all are checked early."""
        settings = list(self.grid)
        for arm in self.arms:
            settings += self.defaults(arm)
        added_choices = itertools.product(*self.choices.values())
        corners = itertools.product(["none", *self.methods], self.search.bias_models, added_choices, ("low", "high"))
        settings += [self._corner(*corner) for corner in corners]
        if self.search.deeper:
            settings.append(self.deepened(settings[-1]))
        return tuple(settings)

    def _corner(self, method: str, bias_model: str, added_choice: tuple[str, ...], end: str) -> Setting:
        """The trial that has every number at one `end` of its range, `low` or `high`."""
        ranges = self.search.ranges
        spans = self.recipe_ranges | self.method_ranges(method)
        values = {"method": method, **{name: getattr(span, end) for name, span in spans.items()}}
        if find_method(method).uses_bias:
            values["bias_model"] = bias_model
            values["bias_capacity"] = round(getattr(self.capacity_range(bias_model), end))
            if BIAS_LR in ranges:
                values[BIAS_LR] = getattr(ranges[BIAS_LR], end)
        if not self.methods:
            return Setting.of(values)
        if "anchor" in ranges:
            values["anchor"] = getattr(ranges["anchor"], end)
        for key, kinds in zip(self.choices, added_choice, strict=True):
            values[key] = kinds
            values[f"{key}_pairs"] = round(getattr(self.pairs_range(key), end))
        return self.trial(values)

    def mixed_sets(self) -> list[str]:
        """The names of the sets that any run mixes in."""
        return augment.kinds_in((part for setting in self.reachable for part in setting.added), "mix")

    def top_layers(self) -> tuple[int, ...]:
        """Every number of top layers that a run can train."""
        counts = {setting.training_layers(self.spec.train) for setting in self.reachable}
        if TOP_LAYERS in self.recipe_ranges:
            span = self.recipe_ranges[TOP_LAYERS]
            counts.update(range(round(span.low), round(span.high) + 1))
        return tuple(sorted(filter(None, counts)))

    def most_trained_layers(self) -> int | None:
        """The most top layers that any run trains, or None if a run trains the whole model."""
        return max(self.top_layers()) if self.spec.train.top_layers else None

    def most_further_rows(self, training_rows: int) -> int:
        """The further rows that any run needs, or its control, which has ordinary rows in place of the added ones."""
        settings = list(self.reachable)
        if self.spec.confirm.controls:
            settings = [setting.on_ordinary_rows(Sizes(training_rows)) for setting in settings]
        return max(setting.further_rows for setting in settings)
