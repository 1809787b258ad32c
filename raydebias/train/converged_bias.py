"""Fits a bias model alone until it converges, either to freeze it or to start it off beside the main model."""

import copy
import itertools
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from raydebias.models.fast_path.kernels import to_device
from raydebias.train.learner import FeatureBias
from raydebias.train.predict import evaluating, map_rows

FOLDS = 5
_BATCH_SIZE = 256
_MOST_HELD_ROWS = 5000
_STEPS_BETWEEN_CHECKS = (5, 200)  # The held-out loss is checked every quarter of an epoch, within these bounds.
_LEAST_GAIN = 5e-4  # A smaller fall in the held-out loss does not count as progress.
_PATIENCE = 4  # Training at one rate ends after so many checks without progress.
_MOST_CHECKS = 300
_RATE_FACTORS = (1, 1 / 5)  # It trains at the full rate, and then at a lower one.
_MOST_RATE = 0.05
_HIDDEN_BAG_RATE = 0.01


def out_of_fold_logits(
    new_bias: Callable[[], FeatureBias], labels: np.ndarray, training_rows: int, seed: int
) -> np.ndarray:
    """Logits for every row, each from a bias model that did not learn from that row.

    The first `training_rows` are cut into folds. The rows after those get the mean logits of all the folds' models.
    """
    random = np.random.RandomState(seed)
    shuffled = random.permutation(training_rows)
    other_rows = np.arange(training_rows, len(labels))
    folds = np.array_split(shuffled, min(FOLDS, training_rows))
    logits_by_fold = []
    for fold in folds:
        bias = new_bias()
        _converge(bias, labels, np.setdiff1d(shuffled, fold), fold[:_MOST_HELD_ROWS], random)
        logits_by_fold.append(_predict(bias, np.r_[fold, other_rows]))

    logits = np.zeros((len(labels), logits_by_fold[0].shape[1]), np.float32)
    for fold, fold_logits in zip(folds, logits_by_fold, strict=True):
        logits[fold] = fold_logits[: len(fold)]
        logits[other_rows] += fold_logits[len(fold) :] / len(folds)
    return logits


def fit_once(bias: FeatureBias, labels: np.ndarray, training_rows: int, seed: int) -> None:
    """Fits the bias model on the first `training_rows`, less one fold, which says when to stop."""
    random = np.random.RandomState(seed)
    held_fold, *other_folds = np.array_split(random.permutation(training_rows), min(FOLDS, training_rows))
    _converge(bias, labels, np.concatenate(other_folds), held_fold[:_MOST_HELD_ROWS], random)


def following_rates(bias: FeatureBias) -> dict[nn.Parameter, float]:
    """Each weight's rate once the bias model has converged, and goes on training beside the main model."""
    return _rates(bias, _RATE_FACTORS[-1])


def _rates(bias: FeatureBias, factor: float) -> dict[nn.Parameter, float]:
    layers = list(bias.head.layers)[::2]  # An activation stands between each two.
    is_only_layer = len(layers) == 1
    return {weight: factor * _full_rate(layer, is_only_layer) for layer in layers for weight in layer.parameters()}


def _full_rate(layer: nn.Module, is_only_layer: bool) -> float:
    """The rate at which a step moves each layer's output about equally far, whatever the layer's width."""
    if isinstance(layer, nn.Linear):
        return min(_MOST_RATE, 1 / layer.in_features)
    return _MOST_RATE if is_only_layer else _HIDDEN_BAG_RATE


def _predict(bias: FeatureBias, rows: np.ndarray) -> np.ndarray:
    with evaluating(bias):
        return map_rows(lambda batch: bias(rows[batch]), np.ones(len(rows), int), bias.workers)


def _converge(
    bias: FeatureBias, labels: np.ndarray, rows: np.ndarray, held_rows: np.ndarray, random: np.random.RandomState
) -> None:
    """Trains on `rows`, and leaves the bias model with the weights that gave the least loss on `held_rows`."""

    def loss_on(batch: np.ndarray) -> torch.Tensor:
        return nn.functional.cross_entropy(bias(batch), to_device(labels[batch], bias.workers.device))

    steps_an_epoch = -(-len(rows) // _BATCH_SIZE)
    steps_a_check = int(np.clip(steps_an_epoch // 4, *_STEPS_BETWEEN_CHECKS))
    batches = (batch for _ in itertools.count() for batch in np.array_split(random.permutation(rows), steps_an_epoch))
    least_loss = np.inf
    best_weights = copy.deepcopy(bias.state_dict())
    for factor in _RATE_FACTORS:
        groups = [{"params": [weight], "lr": rate} for weight, rate in _rates(bias, factor).items()]
        optimiser = torch.optim.Adam(groups, fused=True)
        checks_without_progress = 0
        for _ in range(_MOST_CHECKS):
            for batch in itertools.islice(batches, steps_a_check):
                loss_on(batch).backward()
                optimiser.step()
                optimiser.zero_grad()
            with evaluating(bias):
                loss = loss_on(held_rows).item()
            checks_without_progress = 0 if loss < least_loss - _LEAST_GAIN else checks_without_progress + 1
            if loss < least_loss:
                least_loss = loss
                best_weights = copy.deepcopy(bias.state_dict())
            if checks_without_progress == _PATIENCE:
                break
        bias.load_state_dict(best_weights)
