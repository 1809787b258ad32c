"""A checkpoint's outputs: what they are called, and which weights belong to each."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from raydebias.data.labels import canonical, label_among, label_key
from raydebias.errors import require
from raydebias.models.config import IF_SPELT_ALIKE, NEW_HEAD

_ASK_FOR_NEW = "To replace its trained head, give --model-labels new (model.labels: new in a study file)."


def _is_numbered(names: Sequence[str]) -> bool:
    return any(re.fullmatch(r"(label[-_ ]?)?\d+", canonical(name)) for name in names)


def _stored_names(config: Any) -> tuple[str, ...]:
    return tuple(str(config.id2label[output]) for output in range(config.num_labels))


def output_names(
    name: str, config: Any, user_names: Sequence[str] = (), advice: str = "", labels: Sequence[str] = ()
) -> tuple[str, ...]:
    """The names of a classifier's outputs, in order. `user_names` stand in for the checkpoint's own.

    A name such as LABEL_0 says nothing, and is refused unless it is one of the data's `labels`.
    """
    stored = _stored_names(config)
    what_it_gives = "a single score" if len(stored) == 1 else "a separate score for each label"
    require(
        len(stored) > 1 and config.problem_type in (None, "single_label_classification"),
        f"{name} gives {what_it_gives}, and raydebias needs a classifier that picks one of two or more labels. "
        f"{advice}".strip(),
    )
    how = f"in order, as in --model-labels entailment,neutral,contradiction (model.labels in a study file). {advice}"
    names = tuple(user_names) or stored
    label2id = {str(label): int(output) for label, output in (config.label2id or {}).items()}
    require(
        not _is_numbered([output for output in names if not label_among(output, labels)]),
        f"{name} calls its outputs {', '.join(stored)}, and checkpoints order their labels differently. "
        f"Name them {how}".strip(),
    )
    # Many checkpoints name their outputs in id2label alone, and leave label2id at LABEL_0 and so on.
    if label2id and not user_names and not _is_numbered(list(label2id)):
        by_label2id = {label_key(label): output for label, output in label2id.items()}
        by_id2label = {label_key(label): output for output, label in enumerate(stored)}
        require(
            by_label2id == by_id2label,
            f"The config of {name} contradicts itself: id2label is {dict(enumerate(stored))}, and label2id is "
            f"{label2id}. Name its outputs {how}".strip(),
        )
    require(
        len(set(map(label_key, names))) == len(names) == len(stored),
        f"{name} has {len(stored)} outputs, which {', '.join(names)} do not name once each. {advice}".strip(),
    )
    return names


def kept_outputs(name: str, config: Any, user_names: Sequence[str], labels: Sequence[str]) -> tuple[str, ...]:
    """The names of a trained head's outputs, which are the data's labels in some order. A new head has none."""
    if tuple(user_names) == NEW_HEAD:
        return ()
    if tuple(user_names) == IF_SPELT_ALIKE:
        stored = _stored_names(config)
        return stored if sorted(map(canonical, stored)) == sorted(labels) else ()
    names = output_names(name, config, user_names, _ASK_FOR_NEW, labels)
    require(
        sorted(label_among(output, labels) or "" for output in names) == sorted(labels),
        f"The outputs of {name} are {', '.join(names)}, and the data's labels are {', '.join(labels)}. If they mean "
        "the same, give the data's name for each output, in order, with --model-labels (model.labels in a study "
        f"file). {_ASK_FOR_NEW}",
    )
    return names


def places(outputs: Sequence[str], labels: Sequence[str]) -> list[int]:
    """Where each output's label stands among `labels`."""
    return [labels.index(str(label_among(output, labels))) for output in outputs]


def label_axes(config: Any) -> dict[str, int]:
    """The weights that grow with the number of labels, and along which axis."""
    wider_config = copy.deepcopy(config)
    wider_config.num_labels += 1
    with torch.device("meta"):
        weights = AutoModelForSequenceClassification.from_config(copy.deepcopy(config)).state_dict()
        wider_weights = AutoModelForSequenceClassification.from_config(wider_config).state_dict()
    axes = {}
    for name, weight in weights.items():
        grown_axes = np.flatnonzero(np.not_equal(weight.shape, wider_weights[name].shape))
        if len(grown_axes):
            axes[name] = int(grown_axes[0])
    return axes


def reordered(weights: Mapping[str, np.ndarray], axes: Mapping[str, int], order: Any) -> dict[str, np.ndarray]:
    """The weights with the head's outputs in another order. `axes` comes from `label_axes`."""
    return {name: array.take(order, axes[name]) if name in axes else array for name, array in weights.items()}
