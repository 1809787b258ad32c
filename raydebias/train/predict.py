"""Predicts without dropout, in batches of rows of similar length."""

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
    """Within the block, the module has no dropout and keeps no gradients."""
    was_training = module.training
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        module.train(was_training)


def similar_lengths(lengths: np.ndarray, workers: Workers) -> list[np.ndarray]:
    """Cuts the rows into batches of about equal numbers of tokens, shortest first, and returns their row numbers."""
    keep_freed_memory()
    order = lengths.argsort(kind="stable")
    if not len(order):
        return []
    tokens_a_batch = max(1, _BATCH_TOKENS[workers.device.type] // workers.pieces)
    batch_of_row = lengths[order].cumsum() // tokens_a_batch
    return np.split(order, np.flatnonzero(np.diff(batch_of_row)) + 1)


def map_rows(function: Callable[[np.ndarray], Tensor], lengths: np.ndarray, workers: Workers) -> np.ndarray:
    """Applies `function` to batches of row numbers, each batch on one worker, and returns all rows in order."""
    batches = similar_lengths(lengths, workers)
    width = function(batches[0][:1]).shape[1]
    outputs = torch.zeros(len(lengths), width, device=workers.device)
    for rows in batches[workers.rank :: workers.size]:
        outputs[torch.from_numpy(rows)] = function(rows).float()
    return workers.total(outputs).cpu().numpy()


def predict(classifier: Classifier, tokens: Ragged, workers: Workers, precision: str = "fp32") -> np.ndarray:
    with evaluating(classifier), autocast(workers.device, precision):
        return map_rows(lambda rows: classifier(tokens.take(rows))["logits"], tokens.lengths, workers)
