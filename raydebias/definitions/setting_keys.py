"""Every key that a configuration's setting can have, with its type, default, bounds and wording.

Checking, storing, naming, searching and reporting a setting all read `SETTING_KEYS`. A method's own parameters, such as
gamma, are declared in the method's file.
"""

import math
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any

from raydebias.errors import RaydebiasError, require


@dataclass(frozen=True)
class Bounds:
    """The finite numbers from `low` to `high`."""

    low: float = 0
    high: float = math.inf
    _: KW_ONLY
    excludes_low: bool = False
    excludes_high: bool = False

    def __contains__(self, number: float) -> bool:
        high_enough = number > self.low if self.excludes_low else number >= self.low
        low_enough = number < self.high if self.excludes_high else number <= self.high
        return high_enough and low_enough and -math.inf < number < math.inf

    def __str__(self) -> str:
        lower = f"above {self.low:,.10g}" if self.excludes_low else f"at least {self.low:,.10g}"
        if self.high == math.inf:
            return lower
        if self.excludes_high:
            return f"{lower} and under {self.high:,.10g}"
        if self.excludes_low:
            return f"{lower} and at most {self.high:,.10g}"
        return f"from {self.low:,.10g} to {self.high:,.10g}"

    def check(self, name: str, number: float) -> None:
        require(number in self, f"{name} must be {self}, not {number}.")

    def read(self, name: str, written: Any) -> float:
        """Converts what a user wrote for `name` to a number, and refuses one that is out of bounds."""
        try:
            number = float(written)
        except (TypeError, ValueError, OverflowError):
            raise RaydebiasError(f"{name} must be a number, not {written!r}.") from None
        require(number in self, f"{name} must be {self}, not {written}.")
        return number


POSITIVE = Bounds(excludes_low=True)
UNDER_ONE = Bounds(0, 1, excludes_high=True)


class Home(Enum):
    """Where a `Setting` holds a key's value."""

    FIELD = auto()  # in its field of the same name
    ADDED = auto()  # in `added`, which describes the rows that are added to the training set
    RECIPE = auto()  # in `recipe`, and only where the value differs from the study's own


@dataclass(frozen=True)
class SettingKey:
    name: str
    kind: type  # bool, int, float or str
    home: Home
    _: KW_ONLY
    meaning: str  # completes "NAME is …" in the report
    phrase: str | None = None  # names a value, which replaces {}. Without it, the name and the value are shown
    default: Any = None
    bounds: Bounds = Bounds()
    of_bias_model: bool = False  # only a method with a bias model takes it, so a loss's twin drops it
    recorded_for_every_run: bool = False  # even where the run has the study's own value
    ablation_needs_range: bool = False  # since a study prepares only for the values that its ranges reach
    internal: bool = False  # a study sets it, and a user cannot

    def read(self, written: Any) -> Any:
        """Converts what a user wrote to this key's type, and refuses a value that it cannot take."""
        if self.kind is str:
            return str(written)
        if self.kind is bool:
            word = str(written).lower()
            require(word in ("true", "false"), f"{self.name} must be true or false, not {written!r}.")
            return word == "true"
        number = self.bounds.read(self.name, written)
        if self.kind is int:
            require(number.is_integer(), f"{self.name} must be a whole number, not {written}.")
        return self.kind(number)


# A configuration's stored name lists its keys in this order, so the order of the existing ones must stay.
_DECLARED = (
    SettingKey("method", str, Home.FIELD, default="none", meaning="the debiasing method"),
    SettingKey(
        "bias_model", str, Home.FIELD, of_bias_model=True,
        phrase="{} bias", meaning="the small model that is meant to learn the shortcut",
    ),
    SettingKey(
        "bias_capacity", int, Home.FIELD, bounds=Bounds(0, 100_000), of_bias_model=True,
        phrase="capacity {}",
        meaning="the size of the bias model: its hidden units, where 0 is linear, or a weak model's rows",
    ),
    SettingKey(
        "augment", str, Home.ADDED, default="none",
        phrase="kinds {}", meaning="the kind of generated counterexamples",
    ),
    SettingKey(
        "augment_pairs", int, Home.ADDED, default=4000, bounds=Bounds(1, 200_000),
        phrase="{} generated rows", meaning="the number of generated counterexamples",
    ),
    SettingKey(
        "mix", str, Home.ADDED, default="none",
        phrase="mix of {}", meaning="the set whose rows are mixed in",
    ),
    SettingKey(
        "mix_pairs", int, Home.ADDED, default=4000, bounds=Bounds(1, 200_000),
        phrase="{} mixed-in rows", meaning="the number of rows that are mixed in",
    ),
    SettingKey(
        "frozen", bool, Home.FIELD, default=False, of_bias_model=True,
        meaning="whether the bias model is trained first and then held fixed",
    ),
    SettingKey(
        "anneal", bool, Home.FIELD, default=False, of_bias_model=True,
        phrase="annealed", meaning="whether the bias model's weight falls during training",
    ),
    SettingKey(
        "from_baseline", bool, Home.FIELD, default=False,
        phrase="second stage", meaning="whether training goes on from the baseline's weights",
    ),
    SettingKey(
        "bias_augmented", bool, Home.FIELD, default=False, of_bias_model=True,
        phrase="bias sees added rows", meaning="whether the bias model also learns from the added rows",
    ),
    SettingKey(
        "further_rows", int, Home.FIELD, default=0, bounds=Bounds(0, 10_000_000),
        phrase="{} further rows", meaning="the number of further rows of the training set",
    ),
    SettingKey(
        "anchor", float, Home.FIELD, default=0.0, bounds=Bounds(0, 1000), ablation_needs_range=True,
        meaning="how strongly the model is held to its starting predictions on ordinary rows",
    ),
    SettingKey(
        "untouched", bool, Home.FIELD, default=False, internal=True,
        meaning="whether the model is the checkpoint as it came",
    ),
    SettingKey(
        "lr", float, Home.RECIPE, bounds=POSITIVE, recorded_for_every_run=True,
        phrase="rate {}", meaning="the main model's peak learning rate",
    ),
    SettingKey(
        "epochs", int, Home.RECIPE, default=1, bounds=Bounds(1, 10_000), recorded_for_every_run=True,
        phrase="{} epochs", meaning="the number of passes over the training rows",
    ),
    SettingKey(
        "batch_size", int, Home.RECIPE, default=32, bounds=Bounds(1, 65_536), recorded_for_every_run=True,
        phrase="batch {}", meaning="the number of rows in a step",
    ),
    SettingKey(
        "weight_decay", float, Home.RECIPE, default=0.01, bounds=UNDER_ONE, recorded_for_every_run=True,
        meaning="how strongly the weights are pulled towards zero",
    ),
    SettingKey(
        "warmup", float, Home.RECIPE, default=0.06, bounds=UNDER_ONE, recorded_for_every_run=True,
        meaning="the share of the steps over which the learning rate rises",
    ),
    SettingKey(
        "lora_rank", int, Home.RECIPE, bounds=Bounds(1, 2048), ablation_needs_range=True,
        phrase="rank {}", meaning="the rank of the adapters that train in place of the model's weights",
    ),
    SettingKey(
        "top_layers", int, Home.RECIPE, bounds=Bounds(1, 2**31), ablation_needs_range=True,
        phrase="top {} layers", meaning="the number of last layers that train",
    ),
    SettingKey(
        "bias_lr", float, Home.RECIPE, bounds=POSITIVE, of_bias_model=True,
        phrase="bias rate {}", meaning="the bias model's learning rate",
    ),
    SettingKey(
        "interpolate", float, Home.FIELD, default=1.0, bounds=Bounds(0, 1, excludes_low=True),
        meaning="how far the weights go from the starting model's to the trained model's",
    ),
)  # fmt: skip

SETTING_KEYS = {key.name: key for key in _DECLARED}


def keys_in(home: Home) -> list[SettingKey]:
    return [key for key in SETTING_KEYS.values() if key.home is home]


def default_of(name: str) -> Any:
    return SETTING_KEYS[name].default


def meaning_of(name: str) -> str | None:
    """What completes "NAME is …", or None for a name that is no setting's key, such as a method's parameter."""
    return SETTING_KEYS[name].meaning if name in SETTING_KEYS else None
