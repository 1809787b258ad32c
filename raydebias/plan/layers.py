"""Whether a study stores what its frozen layers compute, and how much that is."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from raydebias.models.bias import find_bias_model
from raydebias.models.size import ModelSize
from raydebias.plan.sizes import StudySizes
from raydebias.spec.fields import StudySpec
from raydebias.spec.space import Space
from raydebias.steps.stored_layers import BYTES_A_VALUE, SELECTION, TESTS, TRAINING, LayerPlan

_MOST_OF_DISK = 0.5  # of what is free, since kept weights and checkpoints come on top
_SHARD_BYTES, _MOST_PARALLEL = 2**30, 32


def plan_layers(
    spec: StudySpec, sizes: StudySizes, model: ModelSize | None, folder: Path | None, slots: int
) -> tuple[LayerPlan, StudySizes, int]:
    """With the sizes under that plan, and the bytes that storing would take. `folder` is None for a bucket."""
    space = Space(spec)
    sizes = replace(sizes, training=replace(sizes.training, layers=model.layers if model else 1))
    if not (model and model.has_fast_path and not spec.model.gradient_checkpointing and (tops := space.top_layers())):
        return LayerPlan(), sizes, 0
    biases = sorted({name for setting in space.reachable() for name in setting.bias_models})
    own_texts = [name for name in biases if find_bias_model(name).reads == "encoder"]
    tokens = {TRAINING: sizes.training.all_tokens, **dict.fromkeys(own_texts, sizes.training.all_tokens / 2)}
    tokens[SELECTION] = sizes.scored_tokens(spec.data.selection)
    tokens[TESTS] = sizes.scored_tokens(spec.data.tests) if spec.fresh_seeds else 0
    each_token = model.width * BYTES_A_VALUE * len(tops)
    needed = round(each_token * sum(tokens.values()))
    if needed > _MOST_OF_DISK * _free_bytes(folder or Path(tempfile.gettempdir())):
        return LayerPlan(), sizes, needed
    shards = max(min(slots, _MOST_PARALLEL), 1 + int(each_token * max(tokens.values()) // _SHARD_BYTES))
    stored = replace(sizes, training=replace(sizes.training, stored_tokens=tokens))
    return LayerPlan(tops, shards, tuple(own_texts)), stored, needed


def _free_bytes(folder: Path) -> int:
    """What an interrupted study has stored already counts as free."""
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    return shutil.disk_usage(existing).free + sum(path.stat().st_size for path in folder.glob("cache/*"))
