"""A setting: the method, and whatever else a study varies between runs. Imports no torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from raydebias.data import augment
from raydebias.data.augment import Augmentation
from raydebias.data.augment.kinds import Transformation, find_transformation
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.methods import Method, find_method
from raydebias.methods._protocol import RESTRAINTS
from raydebias.models.bias import BiasModel, find_bias_model
from raydebias.models.config import Lora, ModelConfig
from raydebias.train.recipe import BIAS_LR, RANK, SEARCHABLE, TOP_LAYERS, TrainConfig
from raydebias.train.rows import Rows, Sizes

Definition = Method | BiasModel | Transformation

BASELINE, ORIGINAL = "baseline", "original"
MAX_ANCHOR = 1000
MAX_WEAK_ROWS, MAX_BIAS_WIDTH, MAX_FURTHER_ROWS = 100_000, 8192, 10_000_000
_ADDING = ("augment", "augment_pairs", "mix", "mix_pairs")
_ANY_METHODS = ("from_baseline", "further_rows", "interpolate", "anchor", *_ADDING)
_SWITCHES = ("frozen", "anneal", "from_baseline", "bias_augmented")
_STORED_AS_THEY_ARE = (
    "method",
    "bias_model",
    "bias_capacity",
    "further_rows",
    "interpolate",
    "anchor",
    "untouched",
    *_SWITCHES,
)


@dataclass(frozen=True)
class Setting:
    """A method with everything about it that a study varies. It identifies a configuration.

    Make one with `of`, which checks the values and fills in the defaults.
    """

    method: str = "none"
    parameters: dict[str, float] = field(default_factory=dict)
    bias_model: str | None = None  # several are joined with +
    bias_capacity: int | None = None
    frozen: bool = False
    anneal: bool = False
    from_baseline: bool = False
    added: tuple[Augmentation, ...] = ()  # generated pairs, then mixed ones
    bias_augmented: bool = False  # the bias model learns from the added pairs too
    recipe: dict[str, Any] = field(default_factory=dict)  # where it departs from the study's `train`, or LoRA's rank
    further_rows: int = 0  # beside the training rows or, from the baseline, in their place
    interpolate: float = 1.0  # how far the weights go from the starting model's to the trained one's
    anchor: float = 0.0  # on ordinary rows, the weight of staying near the starting model, in place of the loss
    untouched: bool = False  # the checkpoint as it came. Only a study sets it

    @staticmethod
    def of(values: Mapping[str, Any]) -> "Setting":
        name = str(values.get("method", "none"))
        method = find_method(name)
        bias_keys = ("bias_model", "bias_capacity", "frozen", "anneal", "bias_augmented") if method.uses_bias else ()
        valid = ("method", *method.parameters, *SEARCHABLE, *bias_keys, *_ANY_METHODS)
        for key in values:
            if key not in valid:
                raise unknown(f"setting for {name}:", key, valid)
        parameters = {
            key: _number(f"{name}'s {key}", values.get(key, parameter.default), parameter.minimum, parameter.maximum)
            for key, parameter in method.parameters.items()
        }
        if method.restrained and not any(parameters[key] for key in RESTRAINTS):  # as with a switch that is off
            parameters = {key: value for key, value in parameters.items() if key not in RESTRAINTS}
        switches: dict[str, Any] = {key: _switch(key, values.get(key, False)) for key in _SWITCHES}
        added = tuple(filter(None, (_augmentation(values, key) for key in augment.KEYS)))
        recipe = _recipe({key: values[key] for key in SEARCHABLE if key in values})
        require(added or not switches["bias_augmented"], "bias_augmented needs augment, such as augment: all.")
        common = {"added": added, "recipe": recipe, **_stage(values)}
        common["anchor"] = _number("anchor", values.get("anchor", 0), 0, MAX_ANCHOR)
        require(
            not any(part.replaces for part in added)
            or (name == "none" and not common["anchor"] + common["further_rows"]),
            f"augment: {values.get('augment')} takes the shortcut out of every training row, so it goes with the "
            "method none, and not with anchor or further_rows.",
        )
        require(method.uses_bias or BIAS_LR not in recipe, f"{name} has no bias model, so it takes no {BIAS_LR}.")
        if not method.uses_bias:
            return Setting(name, parameters, None, None, **common, **switches)

        require(values.get("bias_model"), f"{name} needs a bias_model, such as hypothesis, bow or overlap.")
        names = [part.strip() for part in str(values["bias_model"]).split("+")]
        models = [find_bias_model(part) for part in names]
        weak = any(model.reads == "pair" for model in models)
        most = MAX_WEAK_ROWS if weak else MAX_BIAS_WIDTH
        capacity = _whole("bias_capacity", values.get("bias_capacity", models[0].capacity), 0, most)
        if weak:
            require(len(models) == 1, "weak's capacity is rows and the others' is a width, so they cannot be combined.")
            require(capacity > 0, "weak's capacity is its number of training rows, so it cannot be 0.")
        if weak or method.bias == "frozen":
            require(switches["frozen"] or "frozen" not in values, f"{name} with {names[0]} needs a frozen bias model.")
            switches["frozen"] = True
        require(
            not (method.bias == "joint" and (switches["frozen"] or switches["anneal"])),
            f"{name} trains its bias model together with the main one, so it cannot be frozen, weak or annealed.",
        )
        if added and method.bias == "joint":
            require(
                switches["bias_augmented"] or "bias_augmented" not in values,
                f"{name} trains its bias model on the main model's batches, so bias_augmented cannot be false.",
            )
            switches["bias_augmented"] = True
        return Setting(name, parameters, "+".join(names), capacity, **common, **switches)

    @staticmethod
    def stored(values: Mapping[str, Any]) -> "Setting":
        """From what `values` gave. It looks up no method, so reading a folder runs none of the code that it names."""
        own = {key: values[key] for key in _STORED_AS_THEY_ARE if key in values}
        added = (Augmentation.of(values[k], values.get(f"{k}_pairs", 0), k) for k in augment.KEYS if k in values)
        recipe = {key: values[key] for key in SEARCHABLE if key in values}
        parameters = {key: value for key, value in values.items() if key not in (*own, *recipe, *_ANY_METHODS)}
        return Setting(**own, parameters=parameters, added=tuple(added), recipe=recipe)

    def __hash__(self) -> int:
        """Trials often differ only in a rate, and a search's sets of them would be slow if those hashed alike."""
        numbers = frozenset([*self.parameters.items(), *self.recipe.items()])
        return hash((self.method, self.bias_model, self.bias_capacity, self.added, self.anchor, numbers))

    def values(self) -> dict[str, Any]:
        """The inverse of `stored`. Switches that are off are left out, so that new ones never change a run's id."""
        bias = {"bias_model": self.bias_model, "bias_capacity": self.bias_capacity} if self.bias_model else {}
        return {
            "method": self.method,
            **self.parameters,
            **bias,
            **{key: value for part in self.added for key, value in part.values().items()},
            **{key: True for key in _SWITCHES if getattr(self, key)},
            **({"further_rows": self.further_rows} if self.further_rows else {}),
            **({"anchor": self.anchor} if self.anchor else {}),
            **({"untouched": True} if self.untouched else {}),
            **self.recipe,
            **({"interpolate": self.interpolate} if self.interpolate < 1 else {}),
        }

    def as_given(self) -> dict[str, Any]:
        """What `of` takes to give this setting, where it would otherwise fill in a default."""
        return (dict.fromkeys(RESTRAINTS, 0) if find_method(self.method).restrained else {}) | self.values()

    @property
    def rows(self) -> Rows:
        return Rows(not (self.edit or (self.from_baseline and self.further_rows)), self.further_rows, self.added)

    @property
    def edit(self) -> str | None:
        """What it does to the shortcut's words in the training rows."""
        return next((part.name for part in self.added if part.replaces), None)

    @cached_property
    def arm(self) -> str:
        """What it shares the search's trials with: its method, or the baseline for plain training under any recipe."""
        if self.untouched:
            return ORIGINAL
        return BASELINE if replace(self, recipe={}) == Setting() else self.method

    @property
    def uninterpolated(self) -> "Setting":
        return replace(self, interpolate=1.0)

    @property
    def without_loss(self) -> "Setting":
        """Plain training on the same rows."""
        recipe = {key: value for key, value in self.recipe.items() if key != BIAS_LR}
        plain = Setting(added=self.added, recipe=recipe, from_baseline=self.from_baseline, anchor=self.anchor)
        return replace(plain, further_rows=self.further_rows)

    def on_ordinary_rows(self, sizes: Sizes) -> "Setting":
        """With as many rows, none of them added."""
        further = self.further_rows
        if added := sizes.added(self.rows) - (sizes.sample if self.edit else 0):
            further = sizes.count(self.rows) if self.from_baseline else further + added
        return replace(self, added=(), bias_augmented=False, anchor=0.0, further_rows=further)

    @property
    def added_pairs(self) -> int:
        return sum(part.pairs for part in self.added if not part.replaces)

    @property
    def bias_models(self) -> list[str]:
        return self.bias_model.split("+") if self.bias_model else []

    @property
    def name(self) -> str:
        recipe = [f"{key}={value:.10g}" for key, value in self.recipe.items()]
        if self.arm == BASELINE or self.untouched:
            return " ".join([self.arm, *recipe])
        method = find_method(self.method)
        shown = [
            f"{key}={value:.10g}"
            for key, value in self.parameters.items()
            if method.parameters[key].search or value != method.parameters[key].default
        ]
        bias = [f"{self.bias_model}:{self.bias_capacity}"] if self.bias_model else []
        added = [f"{part.key}={part.name}" + ("" if part.replaces else f":{part.pairs}") for part in self.added]
        implied = {"frozen": "frozen", "joint": "bias_augmented"}.get(str(method.bias))
        switches = [key for key in _SWITCHES if getattr(self, key) and key != implied]
        rows = [f"further_rows={self.further_rows}"] if self.further_rows else []
        mixed = [f"interpolate={self.interpolate:.10g}"] if self.interpolate < 1 else []
        anchor = [f"anchor={self.anchor:.10g}"] if self.anchor else []
        first = "control" if self.method == "none" and rows and not (added or anchor) else self.method
        return " ".join([first, *shown, *bias, *added, *switches, *rows, *anchor, *recipe, *mixed])

    def training_layers(self, study: TrainConfig) -> int | None:
        return self.recipe.get(TOP_LAYERS, study.top_layers)

    def training(self, study: TrainConfig) -> TrainConfig:
        """The recipe that the main model really trains with."""
        own = replace(study, **{key: value for key, value in self.recipe.items() if key != RANK})
        return replace(own, batch_size=max(own.batch_size, find_method(self.method).balanced_batch or 1))

    def relative_to(self, study: TrainConfig, model: ModelConfig) -> "Setting":
        """Without what the study's recipe gives anyway, so that one experiment has one name."""
        usual = vars(replace(self, recipe={}).training(study)) | {RANK: model.lora and model.lora.rank}
        own = self.recipe | vars(self.training(study))
        return replace(self, recipe={key: own[key] for key in self.recipe if own[key] != usual[key]})

    @property
    def needs_start_logits(self) -> bool:
        return bool(self.anchor) or "start_logits" in find_method(self.method).arguments

    def definitions(self) -> dict[str, Definition]:
        """The kinds in `all` are not among them: one version number covers those."""
        kinds = [kind for kind in augment.kinds_in(self.added, "augment") if kind not in augment.ALL]
        return {
            self.method: find_method(self.method),
            **{f"bias model {name}": find_bias_model(name) for name in self.bias_models},
            **{f"transformation {kind}": find_transformation(kind) for kind in kinds},
        }

    def reading_groups(self) -> list[str]:
        """Its method and bias models, if they train with the groups or the shortcut's columns."""
        biases = [name for name in self.bias_models if find_bias_model(name).needs == "columns"]
        return [self.method, *biases] if find_method(self.method).needs_groups else biases


def _number(name: str, value: Any, low: float, high: float) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise RaydebiasError(f"{name} must be a number, not {value!r}.") from None
    require(math.isfinite(number) and low <= number <= high, f"{name} must be from {low:g} to {high:g}, not {value}.")
    return number


def _whole(name: str, value: Any, low: int, high: int) -> int:
    number = _number(name, value, low, high)
    require(number.is_integer(), f"{name} must be a whole number, not {value}.")
    return int(number)


def _recipe(values: Mapping[str, Any]) -> dict[str, Any]:
    recipe: dict[str, Any] = {
        key: _whole(key, value, 1, 2**31) if SEARCHABLE[key] is int else _number(key, value, 0, math.inf)
        for key, value in values.items()
    }
    # Both check the bounds.
    TrainConfig(**{key: value for key, value in recipe.items() if key != RANK})
    Lora(recipe.get(RANK, 1))
    return recipe


def _stage(values: Mapping[str, Any]) -> dict[str, Any]:
    share = _number("interpolate", values.get("interpolate", 1), 0, 1)
    require(share > 0, "interpolate must be above 0, which is the starting model itself.")
    rows = _whole("further_rows", values.get("further_rows", 0), 0, MAX_FURTHER_ROWS)
    return {"further_rows": rows, "interpolate": share}


def _augmentation(values: Mapping[str, Any], key: str) -> Augmentation | None:
    """`augment: none` ignores the amount, so that one grid entry can list both."""
    amount, example = f"{key}_pairs", {"augment": "all", "mix": "cad/train"}[key]
    require(key in values or amount not in values, f"{amount} needs {key}, such as {key}: {example}.")
    pairs = _whole(amount, values.get(amount, augment.DEFAULT_PAIRS), 1, augment.MAX_PAIRS)
    if (kinds := str(values.get(key, "none"))) == "none":
        return None
    added = Augmentation.of(kinds, pairs, key)
    require(
        not any(map(augment.is_edit, added.kinds)) or (added.replaces and key == "augment" and amount not in values),
        f"remove and swap edit every training row, so each stands alone under augment, with no {amount}.",
    )
    for kind in augment.kinds_in([added], "augment"):
        find_transformation(kind)
    return added


def _switch(name: str, value: Any) -> bool:
    require(str(value).lower() in ("true", "false"), f"{name} must be true or false, not {value!r}.")
    return str(value).lower() == "true"
