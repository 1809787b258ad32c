"""What decides a model's results besides its weights: its configuration, and the tokens that it is given."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from raydebias.data.pairs import Pairs
from raydebias.errors import RaydebiasError
from raydebias.models.checkpoints.files import load_config, load_tokenizer
from raydebias.models.classifier import BATCHING, POOLS_LAST, WIDTH
from raydebias.models.tokens import tokenise
from raydebias.record.folder import Record
from raydebias.record.values import Manifest

# These say how a checkpoint was saved or is best run. The study's own labels stand in for its names.
_WITHOUT_EFFECT = (
    "transformers_version", "_name_or_path", "architectures", "dtype", "use_cache", "label2id", "problem_type",
    BATCHING, POOLS_LAST, WIDTH,
)  # fmt: skip


def config_values(config: Any) -> dict[str, Any]:
    return _with_effect(json.loads(config.to_json_string(use_diff=False)))


def _with_effect(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _with_effect(value) if isinstance(value, dict) else value
        for key, value in values.items()
        if key not in _WITHOUT_EFFECT
    }


def with_todays_defaults(recorded: dict[str, Any], config: Any) -> dict[str, Any]:
    """A later transformers may have added keys to the configuration, which is no change of the model."""
    return config_values(type(config).from_dict(json.loads(json.dumps(recorded))))


def hash_of_tokens(tokenizer: Any, pairs: Pairs) -> str:
    return tokenise(tokenizer, pairs.premise, pairs.hypothesis).digest()


def as_recorded(record: Record, config: Any, tokenizer: Any, sets: Mapping[str, Pairs]) -> Manifest:
    """The record's manifest, in a form that compares with one for this `config` and `tokenizer`."""
    manifest = record.manifest if record.manifest.model.config else _from_model_folder(record, tokenizer, sets)
    recorded = manifest.model.config
    return replace(manifest, model=replace(manifest.model, config=recorded and with_todays_defaults(recorded, config)))


def _from_model_folder(record: Record, tokenizer: Any, sets: Mapping[str, Pairs]) -> Manifest:
    """Earlier releases recorded neither, but left the files that their runs used under model/."""
    manifest, folder = record.manifest, str(record.paths.model)
    if not (record.paths.model / "config.json").is_file():
        return manifest
    try:
        config, saved = load_config(folder), load_tokenizer(folder)
    except RaydebiasError:  # a study makes damaged files again
        return manifest
    saved.model_max_length, saved.split_special_tokens = tokenizer.model_max_length, tokenizer.split_special_tokens
    splits = {
        name: replace(split, tokens=hash_of_tokens(saved, sets[name])) if name in sets else split
        for name, split in manifest.splits.items()
    }
    return replace(manifest, splits=splits, model=replace(manifest.model, config=config_values(config)))
