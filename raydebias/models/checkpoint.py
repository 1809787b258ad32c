"""Reads and writes Hugging Face checkpoints, in folders and on the hub."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from raydebias.data.sources import hub_answers
from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.models import options

_SAFELY = {
    "dtype": torch.float32,
    "trust_remote_code": False,
    "weights_only": True,
    "output_loading_info": True,
    # A checkpoint's own choice of these could name a kernel to download and run.
    "attn_implementation": None,
    "experts_implementation": None,
}


@contextlib.contextmanager
def _loading(name: str, revision: str | None) -> Iterator[dict[str, Any]]:
    """Where to look, so as not to wait on a dead network."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Or transformers asks a service on the hub to convert each pytorch_model.bin that it reads.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        yield {"revision": revision, "local_files_only": Path(name).is_dir() or not hub_answers()}
    except RaydebiasError:
        raise
    except Exception as error:  # transformers has no common exception class
        raise RaydebiasError(
            f"Cannot load the model {name!r} ({cause_of(error)}). Give a hub id, or a folder with config.json, a "
            "tokenizer, and weights in safetensors or pytorch_model.bin."
        ) from error


def commit_of(name: str, revision: str | None = None) -> str | None:
    """The commit that a hub model's revision stands for: offline, the one in the cache. A folder has none."""
    if Path(name).is_dir():
        return None
    with _loading(name, revision) as where:
        return Path(huggingface_hub.hf_hub_download(name, "config.json", **where)).parent.name


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    with _loading(name, revision) as where:
        tokenizer = AutoTokenizer.from_pretrained(name, split_special_tokens=True, trust_remote_code=False, **where)
    # Without files, transformers makes one up from the special tokens and at most a mark for spaces.
    require(
        len(tokenizer) - len({*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder}) > 1,
        f"{name} has no tokenizer, or one that knows no words. Save the model's own tokenizer beside its weights.",
    )
    return tokenizer


def load_checkpoint(name: str, revision: str | None = None, layers: int | None = None) -> tuple[Any, Any, set[str]]:
    """The model, its tokenizer, and the names of the weights that the checkpoint lacks. None of its code is run."""
    with _loading(name, revision) as where:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False, **where)
        if layers is not None:
            options.keep_layers(name, config, layers)
        model, loading = AutoModelForSequenceClassification.from_pretrained(
            name,
            config=config,
            ignore_mismatched_sizes=True,  # to name them below
            **_SAFELY,
            **where,
        )
    lost = [key for key, *_ in loading["mismatched_keys"]] + _lost_from_layers(
        model, loading["unexpected_keys"], layers
    )
    given = "its config.json" if layers is None else f"its config.json with model.layers={layers}"
    require(not lost, f"{name} has weights for which {given} leaves no place: {some_of(lost)}.")
    tokenizer = load_tokenizer(name, revision)
    words = getattr(config.get_text_config(), "vocab_size", tokenizer.vocab_size)
    require(
        tokenizer.vocab_size <= words,
        f"The tokenizer of {name} is another model's: it has {tokenizer.vocab_size:,} tokens, and the model {words:,}.",
    )
    return model, tokenizer, set(loading["missing_keys"])


def load_language_model(name: str) -> tuple[Any, Any]:
    """One that writes text, and its tokenizer. None of its code is run."""
    with _loading(name, None) as where:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False, **where)
        kind = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
        model, loading = kind.from_pretrained(name, config=config, **_SAFELY, **where)
    missing = loading["missing_keys"]
    require(not missing, f"{name} is not a language model: it lacks the weights {some_of(missing)}.")
    require(
        config.is_encoder_decoder or getattr(config, "is_decoder", True),
        f"{name} is an encoder, so it cannot answer a prompt.",
    )
    return model, load_tokenizer(name)


def _lost_from_layers(model: Any, unused: Collection[str], layers: int | None) -> list[str]:
    """Unused weights that belong in a stack of layers. The others are heads for other tasks, or old buffers."""
    stacks = {name for name, module in model.base_model.named_modules() if isinstance(module, torch.nn.ModuleList)}
    places = (
        re.fullmatch(r"(.+?)\.(\d+)\..*weight", key.removeprefix(f"{model.base_model_prefix}.")) for key in unused
    )
    return [at[0] for at in places if at and at[1] in stacks and (layers is None or int(at[2]) < layers)]


def some_of(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def save_model(model: Any, tokenizer: Any, folder: Path) -> None:
    transformers.logging.disable_progress_bar()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def save_description(config: Any, tokenizer: Any, folder: Path) -> None:
    """Everything of a model but its weights."""
    try:
        config.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    except Exception as error:  # tokenizers raises a bare Exception for a full disk
        raise RaydebiasError(f"Cannot write {folder}: {cause_of(error)}") from error
