"""Anyone's trained classifier, ready to predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raydebias.data.pairs import canonical
from raydebias.errors import require
from raydebias.models import coverage, options
from raydebias.models.checkpoint import load_checkpoint, some_of
from raydebias.models.classifier import Classifier, classifier_for
from raydebias.models.config import ModelConfig
from raydebias.models.contract import Contract
from raydebias.models.size import memory_bytes, require_room
from raydebias.models.tokens import tokenise
from raydebias.train.hardware import local_device
from raydebias.train.predict import predict
from raydebias.train.workers import Workers


@dataclass(frozen=True)
class Trained:
    classifier: Classifier
    tokenizer: Any
    labels: tuple[str, ...]
    name: str

    def logits(self, premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        coverage.require_known_words(self.name, self.tokenizer, premises, hypotheses)
        logits = predict(self.classifier, tokenise(self.tokenizer, premises, hypotheses), Workers(local_device()))
        require(np.isfinite(logits).all(), "The model's outputs are NaN or infinite.")
        return logits


def load_trained(name: str, labels: Sequence[str] = ()) -> Trained:
    """`labels` names the model's outputs in order, in place of the checkpoint's own names."""
    require_room(ModelConfig(name), memory_bytes(local_device()), training=False)
    model, tokenizer, missing = load_checkpoint(name)
    require(not missing, f"{name} is not a trained classifier: it lacks the weights {some_of(missing)}.")
    own = [model.config.id2label[i] for i in range(model.config.num_labels)]
    names = tuple(map(canonical, labels or own))
    require(
        not any(label.removeprefix("label_").isdigit() for label in names),
        f"{name} calls its outputs {', '.join(own)}, and checkpoints order their labels differently. "
        "Name them in order, as in --model-labels entailment,neutral,contradiction.",
    )
    require(len(set(names)) == len(names) == len(own), f"{name} has {len(own)} outputs, which {names} do not name.")
    tokenizer.model_max_length = min(tokenizer.model_max_length, options.length_limit(model))
    options.lend_pad_token(model.config, tokenizer)
    Contract(name, model, tokenizer).require_scoring()
    return Trained(classifier_for(model).to(local_device()), tokenizer, names, name)
