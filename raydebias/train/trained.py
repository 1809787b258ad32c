"""Anyone's trained classifier, ready to predict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raydebias.data.labels import canonical
from raydebias.errors import require
from raydebias.models.checkpoints import output_labels, overrides, text_coverage
from raydebias.models.checkpoints.behaviour import BehaviourCheck
from raydebias.models.checkpoints.files import load_checkpoint, ready_to_score
from raydebias.models.classifier import Classifier, classifier_for
from raydebias.models.config import ModelConfig
from raydebias.models.memory_needs import memory_bytes, require_room
from raydebias.models.tokens import tokenise
from raydebias.models.weight_fit import some_of
from raydebias.train.hardware import in_pieces_that_fit, local_device
from raydebias.train.predict import predict


@dataclass(frozen=True)
class Trained:
    classifier: Classifier
    tokenizer: Any
    labels: tuple[str, ...]
    name: str

    def logits(self, premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        text_coverage.require_known_words(self.name, self.tokenizer, premises, hypotheses)
        tokens = tokenise(self.tokenizer, premises, hypotheses)
        logits = in_pieces_that_fit(lambda workers: predict(self.classifier, tokens, workers))
        require(np.isfinite(logits).all(), "The model's outputs are NaN or infinite.")
        return logits


def load_trained(name: str, labels: Sequence[str] = ()) -> Trained:
    """Loads a hub id or a folder. `labels` names the model's outputs in order, in place of the checkpoint's names."""
    require_room(ModelConfig(name), memory_bytes(local_device()), training=False)
    model, tokenizer, missing_weights = load_checkpoint(name)
    require(
        not missing_weights, f"{name} is not a trained classifier: it lacks the weights {some_of(missing_weights)}."
    )
    names = tuple(map(canonical, output_labels.output_names(name, model.config, labels)))
    ready_to_score(model, tokenizer)
    overrides.lend_pad_token(model.config, tokenizer)
    BehaviourCheck(name, model, tokenizer).require_scoring()
    return Trained(classifier_for(model).to(local_device()), tokenizer, names, name)
