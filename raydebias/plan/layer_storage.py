"""Whether a study stores what its frozen layers compute, and how much that is."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from raydebias.models.bias import find_bias_model
from raydebias.models.config import ModelConfig
from raydebias.models.memory_needs import ModelSize
from raydebias.plan.sizes import StudySizes
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.steps.stored_layers import BYTES_A_VALUE, SELECTION, TESTS, TRAINING, LayerPlan
from raydebias.train.setting import Setting

_MOST_OF_FREE_DISK = 0.5  # kept weights and checkpoints need the rest
_SHARD_BYTES = 2**30
_MOST_SHARDS_FOR_SPEED = 32  # each trial slot gets a shard to compute, up to this many


def plan_layers(
    spec: StudySpec, sizes: StudySizes, model: ModelSize | None, folder: Path | None, slots: int
) -> tuple[LayerPlan, StudySizes, int]:
    """Returns a study's plan, its sizes under that plan, and the bytes that storing would take.

    `folder` is None where the storage is a bucket.
    """
    space = Space(spec)
    sizes = replace(sizes, training=replace(sizes.training, layers=model.layers if model else 1))
    if not (model and can_store(spec.model, model) and space.top_layers()):
        return LayerPlan(), sizes, 0
    tokens = {TRAINING: sizes.training.all_tokens}
    for name in texts_of_bias_models(space.reachable):
        tokens[name] = sizes.training.all_tokens / 2  # such a model reads one text of each pair
    tokens[SELECTION] = sizes.scored_tokens(spec.data.selection)
    tokens[TESTS] = sizes.scored_tokens(spec.data.tests) if spec.fresh_seeds else 0
    plan, bytes_needed = plan_for_texts(space.top_layers(), tokens, model, folder, slots)
    if plan.tops:
        sizes = replace(sizes, training=replace(sizes.training, stored_tokens=tokens))
    return plan, sizes, bytes_needed


def can_store(config: ModelConfig, model: ModelSize) -> bool:
    return model.has_fast_path and not config.gradient_checkpointing


def texts_of_bias_models(settings: Iterable[Setting]) -> list[str]:
    """Returns the names of the bias models that read their own texts with the main model."""
    names = sorted({name for setting in settings for name in setting.bias_models})
    return [name for name in names if find_bias_model(name).reads == "encoder"]


def plan_for_texts(
    tops: tuple[int, ...], tokens: Mapping[str, float], model: ModelSize, folder: Path | None, slots: int
) -> tuple[LayerPlan, int]:
    """Returns a plan, and the bytes that storing would take. `tokens` has the count of each group of texts."""
    bytes_a_token = model.width * BYTES_A_VALUE * len(tops)
    bytes_needed = round(bytes_a_token * sum(tokens.values()))
    if bytes_needed > _MOST_OF_FREE_DISK * _free_bytes(folder or Path(tempfile.gettempdir())):
        return LayerPlan(), bytes_needed
    shards_for_speed = min(slots, _MOST_SHARDS_FOR_SPEED)
    shards_for_size = 1 + int(bytes_a_token * max(tokens.values()) // _SHARD_BYTES)
    bias_texts = tuple(name for name in tokens if name not in (TRAINING, SELECTION, TESTS))
    return LayerPlan(tops, max(shards_for_speed, shards_for_size), bias_texts), bytes_needed


def _free_bytes(folder: Path) -> int:
    """What an interrupted study has stored already counts as free."""
    nearest_existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    already_stored = sum(path.stat().st_size for path in folder.glob("cache/*"))
    return shutil.disk_usage(nearest_existing).free + already_stored
