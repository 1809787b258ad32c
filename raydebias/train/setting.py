"""A setting: the method, and whatever else a study varies between runs. This module imports no torch.

Its keys are declared in `definitions/setting_keys.py`. The rules that tie several keys together are here.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from raydebias.data import augment
from raydebias.data.augment import Augmentation
from raydebias.data.augment.kinds import Transformation, find_transformation
from raydebias.definitions.setting_keys import SETTING_KEYS, Bounds, Home, default_of, keys_in
from raydebias.errors import require, unknown
from raydebias.methods import Method, find_method
from raydebias.methods._protocol import RESTRAINTS
from raydebias.models.bias import BiasModel, find_bias_model
from raydebias.models.config import ModelConfig
from raydebias.train.recipe import BIAS_LR, RANK, SEARCHABLE, TOP_LAYERS, TrainConfig
from raydebias.train.rows import Rows, Sizes

Definition = Method | BiasModel | Transformation

BASELINE = "baseline"
ORIGINAL = "original"

_FIELDS = keys_in(Home.FIELD)
_BIAS_WIDTHS = Bounds(0, 8192)  # bias_capacity goes higher only for a weak model, where it counts rows
_EXAMPLE_KINDS = {"augment": "all", "mix": "cad/train"}
_SWITCH_IMPLIED_BY_BIAS = {"frozen": "frozen", "joint": "bias_augmented"}


@dataclass(frozen=True)
class Setting:
    """A method with everything about it that a study varies. It identifies a configuration.

    Make one with `of`, which checks the values and fills in the defaults.
    """

    method: str = default_of("method")
    parameters: dict[str, float] = field(default_factory=dict)  # the method's own
    bias_model: str | None = None  # several are joined with +
    bias_capacity: int | None = None
    frozen: bool = default_of("frozen")
    anneal: bool = default_of("anneal")
    from_baseline: bool = default_of("from_baseline")
    added: tuple[Augmentation, ...] = ()  # generated pairs, then mixed-in ones
    bias_augmented: bool = default_of("bias_augmented")
    recipe: dict[str, Any] = field(default_factory=dict)  # the training settings that differ from the study's
    further_rows: int = default_of("further_rows")  # in a second stage, these replace the training rows
    interpolate: float = default_of("interpolate")
    anchor: float = default_of("anchor")
    untouched: bool = default_of("untouched")

    @staticmethod
    def of(values: Mapping[str, Any]) -> "Setting":
        """The setting that a user wrote, as in an entry of `grid`."""
        method_name = str(values.get("method", default_of("method")))
        _require_known_keys(method_name, values)
        setting = Setting(
            parameters=_read_parameters(method_name, values),
            added=_read_added(values),
            recipe=_read_keys(Home.RECIPE, values),
            **_read_keys(Home.FIELD, values),
        )
        _require_rows_agree(setting)
        if not find_method(method_name).uses_bias:
            return setting
        require(values.get("bias_model"), f"{method_name} needs a bias_model, such as hypothesis, bow or overlap.")
        return _with_bias_defaults(setting, values)

    @staticmethod
    def stored(values: Mapping[str, Any]) -> "Setting":
        """The inverse of `values`. It looks up no method, so reading a folder runs none of the code that it names."""
        added = (
            Augmentation.of(values[key], values.get(f"{key}_pairs", 0), key) for key in augment.KEYS if key in values
        )
        return Setting(
            parameters={name: value for name, value in values.items() if name not in SETTING_KEYS},
            added=tuple(added),
            recipe={name: values[name] for name in SEARCHABLE if name in values},
            **{key.name: values[key.name] for key in _FIELDS if key.name in values},
        )

    def __hash__(self) -> int:
        # Trials often differ only in one number, and sets of them would be slow if the hash left out the dicts.
        numbers = frozenset([*self.parameters.items(), *self.recipe.items()])
        return hash((self.method, self.bias_model, self.bias_capacity, self.added, self.anchor, numbers))

    def values(self) -> dict[str, Any]:
        """The setting as it is stored. Defaults are left out, so that declaring a new key changes no run's id."""
        by_key = {key.name: getattr(self, key.name) for key in _FIELDS if getattr(self, key.name) != key.default}
        by_key |= self.recipe
        for part in self.added:
            by_key |= part.values()
        in_order = {name: by_key[name] for name in SETTING_KEYS if name in by_key}
        return {"method": self.method, **self.parameters, **in_order}

    def as_given(self) -> dict[str, Any]:
        """The values from which `of` makes this setting. Restraints that are off get a 0, as their default is on."""
        restraints_off = dict.fromkeys(RESTRAINTS, 0) if find_method(self.method).restrained else {}
        return restraints_off | self.values()

    @property
    def name(self) -> str:
        """The configuration's stored name, such as `dfl gamma=2 bow:0 lr=0.001`."""
        if self.arm == BASELINE or self.untouched:
            return " ".join([self.arm, *(_assignment(name, value) for name, value in self.recipe.items())])
        method = find_method(self.method)
        is_control = self.method == "none" and self.further_rows and not (self.added or self.anchor)
        words = ["control" if is_control else self.method]
        for name, value in self.parameters.items():
            parameter = method.parameters[name]
            if parameter.search or value != parameter.default:
                words.append(_assignment(name, value))
        if self.bias_model:
            words.append(f"{self.bias_model}:{self.bias_capacity}")
        for part in self.added:
            amount = "" if part.replaces else f":{part.pairs}"
            words.append(f"{part.key}={part.name}{amount}")
        covered = {"method", *self.parameters, "bias_model", "bias_capacity", _SWITCH_IMPLIED_BY_BIAS.get(method.bias)}
        for name, value in self.values().items():
            if name not in covered and SETTING_KEYS[name].home is not Home.ADDED:
                words.append(_assignment(name, value))
        return " ".join(words)

    @cached_property
    def arm(self) -> str:
        """Whose share of the search's trials this belongs to: its method's, or the baseline's for plain training."""
        if self.untouched:
            return ORIGINAL
        return BASELINE if replace(self, recipe={}) == Setting() else self.method

    @property
    def rows(self) -> Rows:
        replaces_training_rows = self.edit or (self.from_baseline and self.further_rows)
        return Rows(not replaces_training_rows, self.further_rows, self.added)

    @property
    def edit(self) -> str | None:
        """What is done to the shortcut's words in the training rows: `remove`, `swap` or nothing."""
        return next((part.name for part in self.added if part.replaces), None)

    @property
    def added_pairs(self) -> int:
        return sum(part.pairs for part in self.added if not part.replaces)

    @property
    def bias_models(self) -> list[str]:
        return bias_model_names(self.bias_model) if self.bias_model else []

    @property
    def needs_start_logits(self) -> bool:
        return bool(self.anchor) or "start_logits" in find_method(self.method).arguments

    @property
    def uninterpolated(self) -> "Setting":
        return replace(self, interpolate=1.0)

    @property
    def without_loss(self) -> "Setting":
        """The same training, on the same rows, with the usual loss and no blend."""
        return replace(self.with_loss_of(Setting()), untouched=False)

    def with_loss_of(self, other: "Setting") -> "Setting":
        """The same training, on the same rows, with the other setting's method, bias model and blend."""
        bias_fields = {key.name: getattr(other, key.name) for key in _FIELDS if key.of_bias_model}
        recipe = {name: value for name, value in self.recipe.items() if not SETTING_KEYS[name].of_bias_model}
        recipe |= {name: value for name, value in other.recipe.items() if SETTING_KEYS[name].of_bias_model}
        with_method = replace(self, method=other.method, parameters=other.parameters, interpolate=other.interpolate)
        return replace(with_method, recipe=recipe, **bias_fields)

    def on_ordinary_rows(self, sizes: Sizes) -> "Setting":
        """This setting with further rows of the training set in place of its added ones."""
        added_rows = sizes.added(self.rows)
        if self.edit:
            added_rows -= sizes.sample  # the edited rows only replace the training rows
        further_rows = self.further_rows + added_rows
        if added_rows and self.from_baseline:
            further_rows = sizes.count(self.rows)
        return replace(self, added=(), bias_augmented=False, anchor=0.0, further_rows=further_rows)

    def training_layers(self, study: TrainConfig) -> int | None:
        return self.recipe.get(TOP_LAYERS, study.top_layers)

    def training(self, study: TrainConfig) -> TrainConfig:
        """The recipe that the main model really trains with."""
        recipe = replace(study, **{name: value for name, value in self.recipe.items() if name != RANK})
        smallest_batch = find_method(self.method).balanced_batch or 1
        return replace(recipe, batch_size=max(recipe.batch_size, smallest_batch))

    def relative_to(self, study: TrainConfig, model: ModelConfig) -> "Setting":
        """This setting without the training settings that the study gives anyway, so one experiment has one name."""
        usual = usual_values(replace(self, recipe={}).training(study), model)
        actual = self.recipe | vars(self.training(study))
        return replace(self, recipe={name: actual[name] for name in self.recipe if actual[name] != usual.get(name)})

    def definitions(self) -> dict[str, Definition]:
        """The method, bias models and transformations that it runs. Those in `augment: all` share one version."""
        kinds = [kind for kind in augment.kinds_in(self.added, "augment") if kind not in augment.ALL]
        return {
            self.method: find_method(self.method),
            **{f"bias model {name}": find_bias_model(name) for name in self.bias_models},
            **{f"transformation {kind}": find_transformation(kind) for kind in kinds},
        }

    def reading_groups(self) -> list[str]:
        """The names of its method and bias models that train with the groups or the shortcut's columns."""
        bias_models = [name for name in self.bias_models if find_bias_model(name).needs == "columns"]
        return [self.method, *bias_models] if find_method(self.method).needs_groups else bias_models


def bias_model_names(written: str) -> list[str]:
    """The bias models in a value of `bias_model`, such as `overlap+bow`."""
    return [name.strip() for name in written.split("+")]


def usual_values(train: TrainConfig, model: ModelConfig) -> dict[str, Any]:
    """The value that each key has, in a study with this recipe and model, where a setting leaves the key out."""
    usual = {name: value for name, value in vars(train).items() if name in SEARCHABLE}
    if model.lora:
        usual[RANK] = model.lora.rank
    return usual | {key.name: key.default for key in _FIELDS if key.default is not None and not key.internal}


def _assignment(name: str, value: Any) -> str:
    if value is True:
        return name
    return f"{name}={value}" if isinstance(value, bool | str) else f"{name}={value:.10g}"


def _require_known_keys(method_name: str, values: Mapping[str, Any]) -> None:
    method = find_method(method_name)
    require(method.uses_bias or BIAS_LR not in values, f"{method_name} has no bias model, so it takes no {BIAS_LR}.")
    keys = [key for key in SETTING_KEYS.values() if not key.internal and (method.uses_bias or not key.of_bias_model)]
    valid = [*method.parameters, *(key.name for key in keys)]
    for name in values:
        if name not in valid:
            raise unknown(f"setting for {method_name}:", name, valid)


def _read_keys(home: Home, values: Mapping[str, Any]) -> dict[str, Any]:
    return {key.name: key.read(values[key.name]) for key in keys_in(home) if key.name in values}


def _read_parameters(method_name: str, values: Mapping[str, Any]) -> dict[str, float]:
    method = find_method(method_name)
    parameters = {}
    for name, parameter in method.parameters.items():
        bounds = Bounds(parameter.minimum, parameter.maximum)
        parameters[name] = bounds.read(f"{method_name}'s {name}", values.get(name, parameter.default))
    if method.restrained and not any(parameters[name] for name in RESTRAINTS):
        # Restraints that are all off are left out, like a switch that is off.
        return {name: value for name, value in parameters.items() if name not in RESTRAINTS}
    return parameters


def _read_added(values: Mapping[str, Any]) -> tuple[Augmentation, ...]:
    written = _read_keys(Home.ADDED, values)
    parts = []
    for key in augment.KEYS:
        amount_key = f"{key}_pairs"
        has_amount = amount_key in written
        require(key in written or not has_amount, f"{amount_key} needs {key}, such as {key}: {_EXAMPLE_KINDS[key]}.")
        kinds = written.get(key, default_of(key))
        if kinds == "none":
            continue  # the amount is ignored, so that one grid entry can list `none` beside other kinds
        part = Augmentation.of(kinds, written.get(amount_key, default_of(amount_key)), key)
        if any(map(augment.is_edit, part.kinds)):
            require(
                part.replaces and key == "augment" and not has_amount,
                f"remove and swap edit every training row, so each stands alone under augment, with no {amount_key}.",
            )
        parts.append(part)
    for kind in augment.kinds_in(parts, "augment"):
        find_transformation(kind)  # refuses an unknown one
    return tuple(parts)


def _require_rows_agree(setting: Setting) -> None:
    require(setting.added or not setting.bias_augmented, "bias_augmented needs augment, such as augment: all.")
    if setting.edit:
        require(
            setting.method == "none" and not setting.anchor and not setting.further_rows,
            f"augment: {setting.edit} takes the shortcut out of every training row, so it goes with the method none, "
            "and not with anchor or further_rows.",
        )


def _with_bias_defaults(setting: Setting, values: Mapping[str, Any]) -> Setting:
    """Fills in the capacity, and the switches that the method or the bias model forces. `values` may not undo those."""
    method = find_method(setting.method)
    names = setting.bias_models
    bias_models = [find_bias_model(name) for name in names]
    capacity = SETTING_KEYS["bias_capacity"].read(values.get("bias_capacity", bias_models[0].capacity))
    setting = replace(setting, bias_model="+".join(names), bias_capacity=capacity)

    is_weak = any(bias_model.reads == "pair" for bias_model in bias_models)
    if is_weak:
        require(len(names) == 1, "weak's capacity is rows and the others' is a width, so they cannot be combined.")
        require(capacity > 0, "weak's capacity is its number of training rows, so it cannot be 0.")
    else:
        _BIAS_WIDTHS.check("bias_capacity", capacity)

    if is_weak or method.bias == "frozen":
        require(
            setting.frozen or "frozen" not in values, f"{setting.method} with {names[0]} needs a frozen bias model."
        )
        setting = replace(setting, frozen=True)
    if method.bias == "joint":
        require(
            not (setting.frozen or setting.anneal),
            f"{setting.method} trains its bias model together with the main one, so it cannot be frozen, weak or "
            "annealed.",
        )
    if method.bias == "joint" and setting.added:
        require(
            setting.bias_augmented or "bias_augmented" not in values,
            f"{setting.method} trains its bias model on the main model's batches, so bias_augmented cannot be false.",
        )
        setting = replace(setting, bias_augmented=True)
    return setting
