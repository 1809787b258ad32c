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


def _own_names(config: Any) -> tuple[str, ...]:
    return tuple(str(config.id2label[output]) for output in range(config.num_labels))


def output_names(
    name: str, config: Any, given: Sequence[str] = (), advice: str = "", labels: Sequence[str] = ()
) -> tuple[str, ...]:
    """Of a classifier that picks one label, in order. `given` stands in for the checkpoint's own names.

    A name such as LABEL_0 says nothing, unless it is one of the data's `labels`.
    """
    own = _own_names(config)
    require(
        len(own) > 1 and config.problem_type in (None, "single_label_classification"),
        f"{name} gives {'a single score' if len(own) == 1 else 'a separate score for each label'}, and raydebias needs "
        f"a classifier that picks one of two or more labels. {advice}".strip(),
    )
    how = f"in order, as in --model-labels entailment,neutral,contradiction (model.labels in a study file). {advice}"
    names, numbers = tuple(given) or own, {str(label): int(i) for label, i in (config.label2id or {}).items()}
    require(
        not _is_numbered([output for output in names if not label_among(output, labels)]),
        f"{name} calls its outputs {', '.join(own)}, and checkpoints order their labels differently. "
        f"Name them {how}".strip(),
    )
    # Many checkpoints name their outputs in id2label alone, and leave label2id at LABEL_0 and so on.
    if numbers and not given and not _is_numbered(list(numbers)):
        require(
            {label_key(label): i for label, i in numbers.items()} == {label_key(n): i for i, n in enumerate(own)},
            f"The config of {name} contradicts itself: id2label is {dict(enumerate(own))}, and label2id is {numbers}. "
            f"Name its outputs {how}".strip(),
        )
    require(
        len(set(map(label_key, names))) == len(names) == len(own),
        f"{name} has {len(own)} outputs, which {', '.join(names)} do not name once each. {advice}".strip(),
    )
    return names


def kept_outputs(name: str, config: Any, given: Sequence[str], labels: Sequence[str]) -> tuple[str, ...]:
    """The names of a trained head's outputs, which are the data's labels in some order. Empty if it is to be new."""
    if tuple(given) == NEW_HEAD:
        return ()
    if tuple(given) == IF_SPELT_ALIKE:
        return _own_names(config) if sorted(map(canonical, _own_names(config))) == sorted(labels) else ()
    names = output_names(name, config, given, _ASK_FOR_NEW, labels)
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
    wider = copy.deepcopy(config)
    wider.num_labels += 1
    with torch.device("meta"):
        own, grown = (
            AutoModelForSequenceClassification.from_config(shape).state_dict()
            for shape in (copy.deepcopy(config), wider)
        )
    axes = {name: np.flatnonzero(np.not_equal(weight.shape, grown[name].shape)) for name, weight in own.items()}
    return {name: int(found[0]) for name, found in axes.items() if len(found)}


def reordered(weights: Mapping[str, np.ndarray], axes: Mapping[str, int], order: Any) -> dict[str, np.ndarray]:
    return {name: array.take(order, axes[name]) if name in axes else array for name, array in weights.items()}
