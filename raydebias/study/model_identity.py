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

# These keys say how a checkpoint was saved or is best run. The study's own labels stand in for its label names.
_KEYS_WITHOUT_EFFECT = (
    "transformers_version", "_name_or_path", "architectures", "dtype", "use_cache", "label2id", "problem_type",
    BATCHING, POOLS_LAST, WIDTH,
)  # fmt: skip


def config_values(config: Any) -> dict[str, Any]:
    """The values of a model's configuration that can change a result."""
    return _with_effect(json.loads(config.to_json_string(use_diff=False)))


def _with_effect(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _with_effect(value) if isinstance(value, dict) else value
        for key, value in values.items()
        if key not in _KEYS_WITHOUT_EFFECT
    }


def with_todays_defaults(recorded: dict[str, Any], config: Any) -> dict[str, Any]:
    """The recorded values, with any keys that a later transformers has added, since those change no model."""
    return config_values(type(config).from_dict(json.loads(json.dumps(recorded))))


def hash_of_tokens(tokenizer: Any, pairs: Pairs) -> str:
    return tokenise(tokenizer, pairs.premise, pairs.hypothesis).digest()


def comparable_manifest(record: Record, config: Any, tokenizer: Any, sets: Mapping[str, Pairs]) -> Manifest:
    """The record's manifest, in a form that can be compared with one for this `config` and `tokenizer`."""
    manifest = record.manifest
    if not manifest.model.config:
        manifest = _completed_from_model_folder(record, tokenizer, sets)
    if not manifest.model.config:
        return manifest
    return replace(manifest, model=replace(manifest.model, config=with_todays_defaults(manifest.model.config, config)))


def _completed_from_model_folder(record: Record, tokenizer: Any, sets: Mapping[str, Pairs]) -> Manifest:
    """Fills in a manifest that lacks the configuration and the tokens' hashes, from the files under model/."""
    manifest = record.manifest
    folder = record.paths.model
    if not (folder / "config.json").is_file():
        return manifest
    try:
        saved_config = load_config(str(folder))
        saved_tokenizer = load_tokenizer(str(folder))
    except RaydebiasError:  # The study writes damaged files again.
        return manifest
    saved_tokenizer.model_max_length = tokenizer.model_max_length
    saved_tokenizer.split_special_tokens = tokenizer.split_special_tokens
    splits = {
        name: replace(split, tokens=hash_of_tokens(saved_tokenizer, sets[name])) if name in sets else split
        for name, split in manifest.splits.items()
    }
    return replace(manifest, splits=splits, model=replace(manifest.model, config=config_values(saved_config)))
