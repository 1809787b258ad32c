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

_WHAT_IS_NEEDED = {
    "pair": "two texts a row",
    "columns": "a training set with shortcut or group_by, to name its columns",
    "shortcut": "a study with data.shortcut, to name its words",
}


def require_fits(
    setting: Setting, model: ModelConfig, recipe: TrainConfig, layout: Layout, has_shortcut: bool = False
) -> None:
    """Refuses a setting that could not run. `layout` says how the training set is read."""
    _require_data(setting, layout, has_shortcut)
    method = find_method(setting.method)
    is_infersent = model.architecture == "infersent"
    require(not (is_infersent and layout.text), "InferSent compares two texts, and these rows have one.")
    require(
        is_infersent or method.arguments.isdisjoint(SENTENCE_INPUTS),
        f"{setting.method} needs a model that encodes each sentence apart: set model.architecture to infersent.",
    )
    if method.refit and setting.from_baseline:
        require(
            setting.further_rows,
            f"{setting.method} needs rows that the model has not seen, so with from_baseline it needs further_rows.",
        )
    if setting.training(recipe).top_layers:
        require(
            model.name != SCRATCH and not is_infersent and not model.lora,
            "top_layers freezes the lower layers of a pretrained transformer, so it does not go with a model from "
            "scratch, with InferSent or with model.lora.",
        )
    if RANK in setting.recipe:
        require(model.lora, f"{RANK} needs adapters: set model.lora.rank too.")
        require(not setting.from_baseline, f"A second stage goes on with the baseline's adapters, so it has no {RANK}.")


def _require_data(setting: Setting, layout: Layout, has_shortcut: bool) -> None:
    data_has = {
        "text": True,
        "pair": not layout.text,
        "columns": bool(layout.shortcut_columns),
        "shortcut": has_shortcut,
    }
    for name in setting.bias_models:
        need = find_bias_model(name).needs
        if not data_has[need]:
            fitting = [other for other in built_in("raydebias.models.bias") if data_has[find_bias_model(other).needs]]
            raise RaydebiasError(
                f"The bias model {name} needs {_WHAT_IS_NEEDED[need]}. These fit: {', '.join(fitting)}."
            )
    for kind in augment.kinds_in(setting.added, "augment"):
        need = find_transformation(kind).needs
        require(
            data_has[need],
            f"The transformation {kind} needs {_WHAT_IS_NEEDED.get(need)}. These fit: mix, with a file of "
            'counterexamples, or your own transformation with needs="text".',
        )
    if find_method(setting.method).needs_groups:
        require(
            layout.group_by or has_shortcut,
            f"{setting.method} needs groups in the training rows: give that set group_by, or use jtt.",
        )
        require(not setting.added, f"{setting.method} needs every row's group, and added rows have none.")
