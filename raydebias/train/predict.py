"""Prediction: without dropout, in batches of similar length."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from raydebias.models.classifier import Classifier
from raydebias.models.tokens import Ragged
from raydebias.train.hardware import autocast, keep_freed_memory
from raydebias.train.workers import Workers

_BATCH_TOKENS = {"cpu": 2048, "cuda": 32_768}


@contextlib.contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    training = module.training
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        module.train(training)


def similar_lengths(lengths: np.ndarray, workers: Workers) -> list[np.ndarray]:
    """Batches of row numbers, in order of length."""
    keep_freed_memory()
    order = lengths.argsort(kind="stable")
    batch_of = lengths[order].cumsum() // max(1, _BATCH_TOKENS[workers.device.type] // workers.pieces)
    return np.split(order, np.flatnonzero(np.diff(batch_of)) + 1) if len(order) else []


def map_rows(function: Callable[[np.ndarray], Tensor], lengths: np.ndarray, workers: Workers) -> np.ndarray:
    """Applies `function` to batches of row numbers, each batch on one worker, and returns all rows in order."""
    batches = similar_lengths(lengths, workers)
    width = function(batches[0][:1]).shape[1]
    result = torch.zeros(len(lengths), width, device=workers.device)
    for rows in batches[workers.rank :: workers.size]:
        result[torch.from_numpy(rows)] = function(rows).float()
    return workers.total(result).cpu().numpy()


def predict(classifier: Classifier, tokens: Ragged, workers: Workers, precision: str = "fp32") -> np.ndarray:
    with evaluating(classifier), autocast(workers.device, precision):
        return map_rows(lambda rows: classifier(tokens.take(rows))["logits"], tokens.lengths, workers)
