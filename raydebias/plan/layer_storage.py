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

_MOST_OF_DISK = 0.5  # of what is free, since kept weights and checkpoints come on top
_SHARD_BYTES, _MOST_PARALLEL = 2**30, 32


def plan_layers(
    spec: StudySpec, sizes: StudySizes, model: ModelSize | None, folder: Path | None, slots: int
) -> tuple[LayerPlan, StudySizes, int]:
    """With the sizes under that plan, and the bytes that storing would take. `folder` is None for a bucket."""
    space = Space(spec)
    sizes = replace(sizes, training=replace(sizes.training, layers=model.layers if model else 1))
    if not (model and can_store(spec.model, model) and space.top_layers()):
        return LayerPlan(), sizes, 0
    bias_texts = texts_of_bias_models(space.reachable())
    tokens = {TRAINING: sizes.training.all_tokens, **dict.fromkeys(bias_texts, sizes.training.all_tokens / 2)}
    tokens[SELECTION] = sizes.scored_tokens(spec.data.selection)
    tokens[TESTS] = sizes.scored_tokens(spec.data.tests) if spec.fresh_seeds else 0
    plan, needed = plan_for_texts(space.top_layers(), tokens, model, folder, slots)
    if plan.tops:
        sizes = replace(sizes, training=replace(sizes.training, stored_tokens=tokens))
    return plan, sizes, needed


def can_store(config: ModelConfig, model: ModelSize) -> bool:
    return model.has_fast_path and not config.gradient_checkpointing


def texts_of_bias_models(settings: Iterable[Setting]) -> list[str]:
    """The bias models that read their own texts with the main model."""
    names = sorted({name for setting in settings for name in setting.bias_models})
    return [name for name in names if find_bias_model(name).reads == "encoder"]


def plan_for_texts(
    tops: tuple[int, ...], tokens: Mapping[str, float], model: ModelSize, folder: Path | None, slots: int
) -> tuple[LayerPlan, int]:
    """With the bytes that storing would take. `tokens` counts those of each text."""
    each_token = model.width * BYTES_A_VALUE * len(tops)
    needed = round(each_token * sum(tokens.values()))
    if needed > _MOST_OF_DISK * _free_bytes(folder or Path(tempfile.gettempdir())):
        return LayerPlan(), needed
    shards = max(min(slots, _MOST_PARALLEL), 1 + int(each_token * max(tokens.values()) // _SHARD_BYTES))
    return LayerPlan(tops, shards, tuple(name for name in tokens if name not in (TRAINING, SELECTION, TESTS))), needed


def _free_bytes(folder: Path) -> int:
    """What an interrupted study has stored already counts as free."""
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    return shutil.disk_usage(existing).free + sum(path.stat().st_size for path in folder.glob("cache/*"))
