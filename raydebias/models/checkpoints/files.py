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

_SAFELY = {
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
        kind = NotFetched if isinstance(error, OSError) and not Path(name).is_dir() else RaydebiasError
        raise kind(
            f"Cannot load the model {name!r} ({cause_of(error)}). Give a hub id, or a folder with config.json, a "
            "tokenizer, and weights in safetensors or pytorch_model.bin."
        ) from error


def commit_of(name: str, revision: str | None = None) -> str | None:
    """The commit that a hub model's revision stands for: offline, the one in the cache. A folder has none."""
    if Path(name).is_dir():
        return None
    with _loading(name, revision) as where:
        return Path(huggingface_hub.hf_hub_download(name, "config.json", **where)).parent.name


def load_config(name: str) -> Any:
    with _loading(name, None) as where:
        return AutoConfig.from_pretrained(name, trust_remote_code=False, **where)


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    with _loading(name, revision) as where:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **where)
    # Without files, transformers makes one up from the special tokens and at most a mark for spaces.
    require(
        len(tokenizer) - len({*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder}) > 1,
        f"{name} has no tokenizer, or one that knows no words. Save the model's own tokenizer beside its weights.",
    )
    return tokenizer


def load_checkpoint(name: str, revision: str | None = None, layers: int | None = None) -> tuple[Any, Any, set[str]]:
    """The model, its tokenizer, and the names of the weights that the checkpoint lacks. None of its code is run."""
    with _loading(name, revision) as where:
        if find_adapter_config_file(name, **where):
            require(layers is None, f"model.layers does not apply to the adapter {name}.")
            return _load_adapted(name, where)
        config = AutoConfig.from_pretrained(name, trust_remote_code=False, **where)
        if layers is not None:
            overrides.keep_layers(name, config, layers)
        model, missing = _load_weights(name, config, where, layers)
    return model, _tokenizer_for(model, name, revision), missing


def _load_weights(
    name: str, config: Any, where: dict[str, Any], layers: int | None, replaced: Collection[str] = ()
) -> tuple[Any, set[str]]:
    """`replaced` names weights that the caller has others for."""
    model, loading = AutoModelForSequenceClassification.from_pretrained(
        name,
        config=config,
        ignore_mismatched_sizes=True,  # to name them below
        **_SAFELY,
        **where,
    )
    lost = [key for key, *_ in loading["mismatched_keys"] if key not in replaced]
    lost += _lost_from_layers(model, loading["unexpected_keys"], layers)
    given = "its config.json" if layers is None else f"its config.json with model.layers={layers}"
    require(not lost, f"{name} has weights for which {given} leaves no place: {some_of(lost)}.")
    return model, set(loading["missing_keys"]) - set(replaced)


def _load_adapted(name: str, where: dict[str, Any]) -> tuple[Any, Any, set[str]]:
    """An adapter, merged into the model that it names. Its own config and tokenizer come before that model's."""
    import peft

    def has(file: str) -> bool:
        return transformers.utils.has_file(name, file, **where)

    adapter = peft.PeftConfig.from_pretrained(name, **where)
    base = str(adapter.base_model_name_or_path)
    base = str(beside) if (beside := Path(name).parent / base).is_dir() and not Path(base).is_dir() else base
    saved = {
        key.removeprefix("base_model.model."): w for key, w in peft.load_peft_weights(name, "cpu", **where).items()
    }
    with _loading(base, adapter.revision) as base_where:
        described, there = (name, where) if has("config.json") else (base, base_where)
        config = AutoConfig.from_pretrained(described, trust_remote_code=False, **there)
        for key, axis in output_labels.label_axes(config).items():
            if key in saved and saved[key].shape[axis] != config.num_labels:
                config.num_labels = saved[key].shape[axis]
        layers = getattr(config.get_text_config(), "num_hidden_layers", None)  # it may have kept only the first
        model, missing = _load_weights(base, config, base_where, layers, saved)
    adapted = peft.PeftModel.from_pretrained(model, name, torch_device="cpu", **where)
    taken = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
    lacking = {key.removeprefix("base_model.model.") for key in taken} - saved.keys()
    unused = {key for key in saved if ".lora_" in key and f"base_model.model.{key}" not in taken}
    require(not lacking | unused, f"The adapter {name} does not fit {base}: {some_of(lacking | unused)}.")
    model = adapted.merge_and_unload().requires_grad_()
    vars(model).pop("peft_config", None)
    source = (name, where["revision"]) if has("tokenizer_config.json") else (base, adapter.revision)
    return model, _tokenizer_for(model, *source), missing


def _tokenizer_for(model: Any, name: str, revision: str | None) -> Any:
    tokenizer = load_tokenizer(name, revision)
    words = _words_of(model, tokenizer)
    require(
        tokenizer.vocab_size <= words,
        f"The tokenizer of {name} is another model's: it has {tokenizer.vocab_size:,} tokens, and the model {words:,}.",
    )
    # Published tokenizers often have special tokens beyond the table, which no ordinary text gives.
    added = [token.content for i, token in tokenizer.added_tokens_decoder.items() if i >= words and not token.special]
    require(
        not added,
        f"The tokenizer of {name} has {len(tokenizer):,} tokens, and the model {words:,}, so it cannot read "
        f"{some_of(added)}. Call resize_token_embeddings before training it, or save it with its original tokenizer.",
    )
    return tokenizer


def _words_of(model: Any, tokenizer: Any) -> int:
    return getattr(model.config.get_text_config(), "vocab_size", None) or 1 + max(tokenizer.get_vocab().values())


def ready_to_score(model: Any, tokenizer: Any) -> None:
    """Has the tokenizer read as it does in `pipeline`, except where the model would fail there."""
    tokenizer.model_max_length = min(tokenizer.model_max_length, overrides.length_limit(model))
    if max(tokenizer.added_tokens_decoder, default=0) >= _words_of(model, tokenizer):
        tokenizer.split_special_tokens = True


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
    tokenizer = _tokenizer_for(model, name, None)
    tokenizer.split_special_tokens = True  # so that no text can end the prompt
    return model, tokenizer


def _lost_from_layers(model: Any, unused: Collection[str], layers: int | None) -> list[str]:
    """Unused weights that belong in a stack of layers. The others are heads for other tasks, or old buffers."""
    stacks = {name for name, module in model.base_model.named_modules() if isinstance(module, torch.nn.ModuleList)}
    places = (
        re.fullmatch(r"(.+?)\.(\d+)\..*weight", key.removeprefix(f"{model.base_model_prefix}.")) for key in unused
    )
    return [at[0] for at in places if at and at[1] in stacks and (layers is None or int(at[2]) < layers)]


def save_model(model: Any, tokenizer: Any, folder: Path) -> None:
    transformers.logging.disable_progress_bar()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def tokenizer_files(tokenizer: Any) -> dict[str, bytes]:
    """As it would be saved now. Each use of a tokenizer overwrites the truncation and padding that it stores."""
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
    """Those that a checkpoint says it was trained on. It may have no card, and a card need not say."""
    with contextlib.suppress(RaydebiasError), _loading(name, revision) as where:
        card = huggingface_hub.metadata_load(transformers.utils.cached_file(name, "README.md", **where)) or {}
        listed = card.get("datasets") or []
        return [str(item) for item in (listed if isinstance(listed, list) else [listed])]
    return []
