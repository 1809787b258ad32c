"""Writes a trained model in its checkpoint's form, and checks that the stock library loads it to the same logits."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from raydebias.data.pairs import Pairs
from raydebias.errors import require
from raydebias.models import adapters
from raydebias.models.checkpoints import output_labels, overrides
from raydebias.models.checkpoints.behaviour import trying
from raydebias.models.checkpoints.files import ready_to_score
from raydebias.models.classifier import BEHAVIOUR_KEYS, without_cache
from raydebias.models.initial_weights import InitialWeights

_CHECKED_ROWS = 8
_ROUNDING = {"fp32": 2e-3, "fp16": 0.05, "bf16": 0.15}  # of the largest logit, or of 1

_LOAD_WHOLE = """\
from transformers import pipeline

classify = pipeline("text-classification", "THIS_FOLDER")"""
_LOAD_ADAPTER = """\
from peft import PeftConfig, PeftModel
from transformers import AutoConfig, AutoModelForSequenceClassification as Classifier, pipeline

adapter, config = PeftConfig.from_pretrained("THIS_FOLDER"), AutoConfig.from_pretrained("THIS_FOLDER")
given = {"revision": adapter.revision, "config": config, "dtype": "float32", "ignore_mismatched_sizes": True}
base = Classifier.from_pretrained(adapter.base_model_name_or_path, **given)
model = PeftModel.from_pretrained(base, "THIS_FOLDER").merge_and_unload()
classify = pipeline("text-classification", model, tokenizer="THIS_FOLDER")"""


@dataclass(frozen=True)
class ExpectedLogits:
    """The trained model's logits for some pairs, in the order of the study's labels."""

    pairs: Pairs
    logits: np.ndarray
    precision: str
    reading: Mapping[str, Any] = field(default_factory=dict)  # the tokenizer's arguments, if they were not its own


def rows_to_check(pairs: Pairs) -> list[int]:
    """A few rows, spread from the shortest to the longest."""
    by_length = np.argsort([len(premise) + len(hypothesis) for premise, hypothesis in pairs.texts()], kind="stable")
    ranks = np.unique(np.linspace(0, len(by_length) - 1, _CHECKED_ROWS, dtype=int))
    return by_length[ranks].tolist()


def loading_code(adapter_alone: bool) -> str:
    """The code that a model's card gives for loading it. The check runs the same code."""
    return _LOAD_ADAPTER if adapter_alone else _LOAD_WHOLE


def save_checked(
    start: InitialWeights,
    trained: dict[str, np.ndarray],
    folder: Path,
    expected: ExpectedLogits,
    base: str | None = None,
) -> int | None:
    """Writes the model and checks it. With `base`, the name of the adapted checkpoint, it writes the adapter alone.

    Returns the length that a caller must cut texts to, if the tokenizer's own is more than the model takes.
    """
    labels = [label for _, label in sorted(start.config.id2label.items())]
    output_names = start.outputs or tuple(labels)
    order = output_labels.places(output_names, labels)
    weights = trained if start.lora else start.weights | trained
    weights = output_labels.reordered(weights, output_labels.label_axes(start.config), order)

    config = copy.deepcopy(start.config)
    config.id2label = dict(enumerate(output_names))
    config.label2id = {name: output for output, name in enumerate(output_names)}
    for key in BEHAVIOUR_KEYS:
        vars(config).pop(key, None)

    _save(replace(start, config=config, gradient_checkpointing=False), weights, folder, base)
    start.save_tokenizer(folder)
    return _require_same(folder, base is not None, output_names, replace(expected, logits=expected.logits[:, order]))


def _save(start: InitialWeights, trained: dict[str, np.ndarray], folder: Path, base: str | None) -> None:
    transformers.logging.disable_progress_bar()
    if not start.lora:
        start.after(trained).build().save_pretrained(folder)
    elif base is None:
        start.merged(trained).save_pretrained(folder)
    else:
        peft_model = adapters.as_peft_model(start.quickly_built(), start.lora, trained)
        adapters.save_alone(peft_model, base, start.commit, folder)


def _require_same(
    folder: Path, adapter_alone: bool, output_names: tuple[str, ...], expected: ExpectedLogits
) -> int | None:
    """Loads the folder as its card says to, and compares its labels and logits with the trained model's."""
    transformers.logging.set_verbosity_error()
    with trying("The saved model", "be loaded again, so it was not written"):
        scope: dict[str, Any] = {"folder": str(folder)}
        exec(loading_code(adapter_alone).replace('"THIS_FOLDER"', "folder"), scope)
        model = scope["classify"].model
        tokenizer = scope["classify"].tokenizer
        tokenizer_length = tokenizer.model_max_length
        ready_to_score(model, tokenizer)
        logits = _stock_logits(model, tokenizer, expected)
    has_labels = model.config.id2label == dict(enumerate(output_names))
    require(has_labels, "The saved model loses its labels, so it was not written.")
    gap = float(np.abs(logits - expected.logits).max())
    require(
        gap <= _ROUNDING[expected.precision] * max(1.0, np.abs(expected.logits).max()),
        f"Loaded again, the saved model's logits differ from the trained model's by {gap:.3g}, so it was not written.",
    )
    model_length = overrides.length_limit(model)
    return model_length if model_length < min(tokenizer_length, overrides.NO_LIMIT) else None


def _stock_logits(model: Any, tokenizer: Any, expected: ExpectedLogits) -> np.ndarray:
    arguments = {"truncation": True, "return_tensors": "pt", **expected.reading}
    logits = []
    for texts in zip(*expected.pairs.text_columns().values(), strict=True):
        encoded = tokenizer(*texts, **arguments).to(model.device)
        logits.append(model(**encoded, **without_cache(model)).logits)
    return torch.cat(logits).cpu().numpy()
