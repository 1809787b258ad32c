"""Refuses a setting that the study's model or data cannot serve."""

from raydebias.data import augment
from raydebias.data.augment.kinds import find_transformation
from raydebias.data.read.layout import Layout
from raydebias.definitions.plugins import built_in
from raydebias.errors import RaydebiasError, require
from raydebias.methods import find_method
from raydebias.methods._protocol import SENTENCE_INPUTS
from raydebias.models.bias import find_bias_model
from raydebias.models.config import SCRATCH, ModelConfig
from raydebias.train.recipe import RANK, TrainConfig
from raydebias.train.setting import Setting


def require_fits(
    setting: Setting, model: ModelConfig, recipe: TrainConfig, data: Layout, has_shortcut: bool = False
) -> None:
    """`data` says how the training set is read."""
    _require_data(setting, data, has_shortcut)
    require(
        model.architecture != "infersent" or not data.text, "InferSent compares two texts, and these rows have one."
    )
    require(
        model.architecture == "infersent" or find_method(setting.method).arguments.isdisjoint(SENTENCE_INPUTS),
        f"{setting.method} needs a model that encodes each sentence apart: set model.architecture to infersent.",
    )
    require(
        not (find_method(setting.method).refit and setting.from_baseline and not setting.further_rows),
        f"{setting.method} needs rows that the model has not seen, so with from_baseline it needs further_rows.",
    )
    if setting.training(recipe).top_layers:
        require(
            model.name != SCRATCH and model.architecture != "infersent" and not model.lora,
            "top_layers freezes the lower layers of a pretrained transformer, so it does not go with a model from "
            "scratch, with InferSent or with model.lora.",
        )
    if RANK in setting.recipe:
        require(model.lora, f"{RANK} needs adapters: set model.lora.rank too.")
        require(not setting.from_baseline, f"A second stage goes on with the baseline's adapters, so it has no {RANK}.")


def _require_data(setting: Setting, data: Layout, has_shortcut: bool) -> None:
    has = {"text": True, "pair": not data.text, "columns": bool(data.shortcut_columns), "shortcut": has_shortcut}
    lacks = {"pair": "two texts a row", "columns": "a training set with shortcut or group_by, to name its columns"}
    lacks["shortcut"] = "a study with data.shortcut, to name its words"
    for name in setting.bias_models:
        if not has[needs := find_bias_model(name).needs]:
            fitting = [other for other in built_in("raydebias.models.bias") if has[find_bias_model(other).needs]]
            raise RaydebiasError(f"The bias model {name} needs {lacks[needs]}. These fit: {', '.join(fitting)}.")
    for kind in augment.kinds_in(setting.added, "augment"):
        needs = find_transformation(kind).needs
        require(
            has[needs],
            f"The transformation {kind} needs {lacks.get(needs)}. These fit: mix, with a file of counterexamples, or "
            'your own transformation with needs="text".',
        )
    if find_method(setting.method).needs_groups:
        require(
            data.group_by or has_shortcut,
            f"{setting.method} needs groups in the training rows: give that set group_by, or use jtt.",
        )
        require(not setting.added, f"{setting.method} needs every row's group, and added rows have none.")
