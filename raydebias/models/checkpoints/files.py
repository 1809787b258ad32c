"""Reads and writes Hugging Face checkpoints, in folders and on the hub."""

import contextlib
import os
import re
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import find_adapter_config_file

from raydebias.data.named_sets.sources import hub_answers
from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.models.checkpoints import output_labels, overrides
from raydebias.models.weight_fit import some_of

_PEFT_PREFIX = "base_model.model."
_SAFE_LOADING = {
    "dtype": torch.float32,
    "trust_remote_code": False,
    "weights_only": True,
    "output_loading_info": True,
    # A checkpoint's own choice of these could name a kernel to download and run.
    "attn_implementation": None,
    "experts_implementation": None,
}


class NotFetched(RaydebiasError):
    """The hub did not give a model. Another machine may reach it."""


@contextlib.contextmanager
def _loading(name: str, revision: str | None) -> Iterator[dict[str, Any]]:
    """Turns a failure to load into a refusal, and yields the arguments that say where to look.

    They keep transformers from waiting on a network that does not answer.
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Otherwise transformers asks a service on the hub to convert each pytorch_model.bin that it reads.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        yield {"revision": revision, "local_files_only": Path(name).is_dir() or not hub_answers()}
    except RaydebiasError:
        raise
    except Exception as error:  # transformers has no common exception class
        error_class = NotFetched if isinstance(error, OSError) and not Path(name).is_dir() else RaydebiasError
        raise error_class(
            f"Cannot load the model {name!r} ({cause_of(error)}). Give a hub id, or a folder with config.json, a "
            "tokenizer, and weights in safetensors or pytorch_model.bin."
        ) from error


def commit_of(name: str, revision: str | None = None) -> str | None:
    """The commit that a hub model's revision stands for: offline, the one in the cache. A folder has none."""
    if Path(name).is_dir():
        return None
    with _loading(name, revision) as location:
        return Path(huggingface_hub.hf_hub_download(name, "config.json", **location)).parent.name


def load_config(name: str) -> Any:
    with _loading(name, None) as location:
        return AutoConfig.from_pretrained(name, trust_remote_code=False, **location)


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    with _loading(name, revision) as location:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **location)
    # Without files, transformers makes one up from the special tokens and at most a mark for spaces.
    ordinary_tokens = len(tokenizer) - len({*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder})
    require(
        ordinary_tokens > 1,
        f"{name} has no tokenizer, or one that knows no words. Save the model's own tokenizer beside its weights.",
    )
    return tokenizer


def load_checkpoint(name: str, revision: str | None = None, layers: int | None = None) -> tuple[Any, Any, set[str]]:
    """The model, its tokenizer, and the names of the weights that the checkpoint lacks. None of its code is run."""
    with _loading(name, revision) as location:
        if find_adapter_config_file(name, **location):
            require(layers is None, f"model.layers does not apply to the adapter {name}.")
            return _load_with_adapter(name, location)
        config = AutoConfig.from_pretrained(name, trust_remote_code=False, **location)
        if layers is not None:
            overrides.keep_layers(name, config, layers)
        model, missing = _load_weights(name, config, location, layers)
    return model, _tokenizer_for(model, name, revision), missing


def _load_weights(
    name: str, config: Any, location: dict[str, Any], layers: int | None, replaced: Collection[str] = ()
) -> tuple[Any, set[str]]:
    """The model, and the names of the weights that it lacks. `replaced` names those that an adapter will supply."""
    model, report = AutoModelForSequenceClassification.from_pretrained(
        name,
        config=config,
        ignore_mismatched_sizes=True,  # so that the refusal below can name them
        **_SAFE_LOADING,
        **location,
    )
    lost = [key for key, *_ in report["mismatched_keys"] if key not in replaced]
    lost += _lost_from_layers(model, report["unexpected_keys"], layers)
    culprit = "its config.json" if layers is None else f"its config.json with model.layers={layers}"
    require(not lost, f"{name} has weights for which {culprit} leaves no place: {some_of(lost)}.")
    return model, set(report["missing_keys"]) - set(replaced)


def _lost_from_layers(model: Any, unused_keys: Collection[str], layers: int | None) -> list[str]:
    """The unused weights that belong in a stack of layers. The others are heads for other tasks, or old buffers."""
    stacks = {name for name, module in model.base_model.named_modules() if isinstance(module, torch.nn.ModuleList)}
    lost = []
    for key in unused_keys:
        name = key.removeprefix(f"{model.base_model_prefix}.")
        place = re.fullmatch(r"(?P<stack>.+?)\.(?P<layer>\d+)\..*weight", name)
        if place and place["stack"] in stacks and (layers is None or int(place["layer"]) < layers):
            lost.append(name)
    return lost


def _load_with_adapter(name: str, location: dict[str, Any]) -> tuple[Any, Any, set[str]]:
    """Merges an adapter into the model that it names. The adapter's config and tokenizer come before that model's."""
    import peft

    def adapter_has(file: str) -> bool:
        return transformers.utils.has_file(name, file, **location)

    adapter = peft.PeftConfig.from_pretrained(name, **location)
    base = str(adapter.base_model_name_or_path)
    beside_adapter = Path(name).parent / base
    if beside_adapter.is_dir() and not Path(base).is_dir():
        base = str(beside_adapter)
    stored = peft.load_peft_weights(name, "cpu", **location)
    saved = {key.removeprefix(_PEFT_PREFIX): weight for key, weight in stored.items()}

    with _loading(base, adapter.revision) as base_location:
        if adapter_has("config.json"):
            config = AutoConfig.from_pretrained(name, trust_remote_code=False, **location)
        else:
            config = AutoConfig.from_pretrained(base, trust_remote_code=False, **base_location)
        for key, axis in output_labels.label_axes(config).items():
            if key in saved and saved[key].shape[axis] != config.num_labels:
                config.num_labels = saved[key].shape[axis]
        layers = getattr(config.get_text_config(), "num_hidden_layers", None)  # it may have kept only the first
        model, missing = _load_weights(base, config, base_location, layers, saved)

    adapted = peft.PeftModel.from_pretrained(model, name, torch_device="cpu", **location)
    loaded = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
    expected = {key.removeprefix(_PEFT_PREFIX) for key in loaded}
    lacking = expected - saved.keys()
    unused = {key for key in saved.keys() - expected if ".lora_" in key}
    require(not lacking | unused, f"The adapter {name} does not fit {base}: {some_of(lacking | unused)}.")
    model = adapted.merge_and_unload().requires_grad_()
    vars(model).pop("peft_config", None)
    if adapter_has("tokenizer_config.json"):
        return model, _tokenizer_for(model, name, location["revision"]), missing
    return model, _tokenizer_for(model, base, adapter.revision), missing


def _tokenizer_for(model: Any, name: str, revision: str | None) -> Any:
    """Loads a tokenizer, and refuses one that gives tokens for which the model has no embedding."""
    tokenizer = load_tokenizer(name, revision)
    embedded = _embedded_tokens(model, tokenizer)
    require(
        tokenizer.vocab_size <= embedded,
        f"The tokenizer of {name} is another model's: it has {tokenizer.vocab_size:,} tokens, and the model "
        f"{embedded:,}.",
    )
    # Published tokenizers often have special tokens beyond the table, which no ordinary text gives.
    added = tokenizer.added_tokens_decoder
    unreadable = [token.content for token_id, token in added.items() if token_id >= embedded and not token.special]
    require(
        not unreadable,
        f"The tokenizer of {name} has {len(tokenizer):,} tokens, and the model {embedded:,}, so it cannot read "
        f"{some_of(unreadable)}. Call resize_token_embeddings before training it, or save it with its original "
        "tokenizer.",
    )
    return tokenizer


def _embedded_tokens(model: Any, tokenizer: Any) -> int:
    return getattr(model.config.get_text_config(), "vocab_size", None) or 1 + max(tokenizer.get_vocab().values())


def ready_to_score(model: Any, tokenizer: Any) -> None:
    """Sets the tokenizer to read as it does in `pipeline`, except where the model would fail there."""
    tokenizer.model_max_length = min(tokenizer.model_max_length, overrides.length_limit(model))
    if max(tokenizer.added_tokens_decoder, default=0) >= _embedded_tokens(model, tokenizer):
        tokenizer.split_special_tokens = True


def load_language_model(name: str) -> tuple[Any, Any]:
    """A model that writes text, and its tokenizer. None of its code is run."""
    with _loading(name, None) as location:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False, **location)
        loader = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
        model, report = loader.from_pretrained(name, config=config, **_SAFE_LOADING, **location)
    missing = report["missing_keys"]
    require(not missing, f"{name} is not a language model: it lacks the weights {some_of(missing)}.")
    require(
        config.is_encoder_decoder or getattr(config, "is_decoder", True),
        f"{name} is an encoder, so it cannot answer a prompt.",
    )
    tokenizer = _tokenizer_for(model, name, None)
    tokenizer.split_special_tokens = True  # so that no text can end the prompt
    return model, tokenizer


def save_model(model: Any, tokenizer: Any, folder: Path) -> None:
    transformers.logging.disable_progress_bar()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def tokenizer_files(tokenizer: Any) -> dict[str, bytes]:
    """The files that the tokenizer would be saved as now. Each use overwrites the truncation and padding in them."""
    for key in ("local_files_only", "is_local"):  # they say how it was loaded
        tokenizer.init_kwargs.pop(key, None)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            tokenizer.save_pretrained(scratch)
        except Exception as error:  # tokenizers raises a bare Exception for a full disk
            raise RaydebiasError(f"Cannot write a tokenizer to {scratch}: {cause_of(error)}") from error
        paths = filter(Path.is_file, sorted(Path(scratch).rglob("*")))
        return {str(path.relative_to(scratch)): path.read_bytes() for path in paths}


def data_sets_on_card(name: str, revision: str | None) -> list[str]:
    """The data sets that a checkpoint's card says it was trained on. It may have no card, and a card need not say."""
    with contextlib.suppress(RaydebiasError), _loading(name, revision) as location:
        card = huggingface_hub.metadata_load(transformers.utils.cached_file(name, "README.md", **location)) or {}
        listed = card.get("datasets") or []
        return [str(item) for item in (listed if isinstance(listed, list) else [listed])]
    return []
