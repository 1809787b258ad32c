"""A run's id, which is a hash of all that determines its weights."""

import dataclasses
from typing import Any

from raydebias.io.files import digest
from raydebias.plan.code_parts import parts_of
from raydebias.record.values import Manifest
from raydebias.train.setting import Setting

# The weights' hash covers the first four of these fields of `model`, and the others change no result.
_LEFT_OUT_OF_IDS = ("name", "revision", "vectors", "labels", "gradient_checkpointing", "trained_on")
# These fields count even at their defaults. Adding to them would change every id.
_IN_EVERY_ID = (
    "architecture", "max_length", "dropout", "layers", "width", "template", "lora", "rank", "alpha", "targets",
    "epochs", "batch_size", "lr", "weight_decay", "warmup", "max_grad_norm", "bias_lr", "bias_epochs", "score_in_fp32",
)  # fmt: skip


def run_id(manifest: Manifest, setting: Setting, seed: int) -> str:
    spec = manifest.spec
    model = {key: value for key, value in _identifying_fields(spec.model).items() if key not in _LEFT_OUT_OF_IDS}
    code = {part: [manifest.method_versions[part], manifest.code.get(part)] for part in parts_of(setting)}
    rows = [manifest.splits[spec.data.train].hash, manifest.labels]
    recipe = _identifying_fields(spec.train) | {"precision": manifest.precision}
    return digest([rows, manifest.model.hash, model, recipe, setting.values(), code, seed])[:12]


def steps_basis(manifest: Manifest) -> str:
    """Hashes all that a study's steps share: the rows and their tokens, the model and the recipe."""
    splits = filter(None, [*manifest.splits.values(), manifest.further, manifest.augmentation])
    rows = [[split.hash, split.tokens] for split in splits]
    return digest([run_id(manifest, Setting(), 0), manifest.model.config, rows, manifest.bias_rows_hash])


def _identifying_fields(section: Any) -> dict[str, Any]:
    """A field counts only where it departs from its default, so that adding one changes no id."""
    values = {}
    for field in dataclasses.fields(section):
        value = getattr(section, field.name)
        if value != field.default or field.name in _IN_EVERY_ID:
            values[field.name] = _identifying_fields(value) if dataclasses.is_dataclass(value) else value
    return values
