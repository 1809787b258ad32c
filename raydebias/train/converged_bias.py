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
_BATCH, _MOST_HELD_ROWS = 256, 5000
_STEPS_A_CHECK = (5, 200)  # a quarter of an epoch, within these
_LEAST_GAIN, _PATIENCE, _MOST_CHECKS = 5e-4, 4, 300  # in held-out loss; checks without such a gain; checks at one rate
_RATE_SHARES = (1, 1 / 5)
_RATE, _HIDDEN_BAG_RATE = 0.05, 0.01


def out_of_fold_logits(new_bias: Callable[[], FeatureBias], labels: np.ndarray, taught: int, seed: int) -> np.ndarray:
    """For every row. Those after the first `taught` are seen by no fit, and get the mean of all."""
    random = np.random.RandomState(seed)
    shuffled, rest = random.permutation(taught), np.arange(taught, len(labels))
    folds = np.array_split(shuffled, min(FOLDS, taught))
    found = []
    for held in folds:
        bias = new_bias()
        _converge(bias, labels, np.setdiff1d(shuffled, held), held[:_MOST_HELD_ROWS], random)
        rows = np.r_[held, rest]
        with evaluating(bias):
            found.append(map_rows(_on(bias, rows), np.ones(len(rows), int), bias.workers))
    logits = np.zeros((len(labels), found[0].shape[1]), np.float32)
    for held, own in zip(folds, found, strict=True):
        logits[held] = own[: len(held)]
        logits[rest] += own[len(held) :] / len(folds)
    return logits


def fit_once(bias: FeatureBias, labels: np.ndarray, taught: int, seed: int) -> None:
    """Fits it on the first `taught` rows, less a fold that says when to stop."""
    random = np.random.RandomState(seed)
    held, *others = np.array_split(random.permutation(taught), min(FOLDS, taught))
    _converge(bias, labels, np.concatenate(others), held[:_MOST_HELD_ROWS], random)


def following_rates(bias: FeatureBias) -> dict[nn.Parameter, float]:
    """Each weight's rate once the bias model has converged, and goes on training beside the main model."""
    return _rates(bias, _RATE_SHARES[-1])


def _rates(bias: FeatureBias, share: float) -> dict[nn.Parameter, float]:
    layers = list(bias.head.layers)[::2]
    return {weight: share * _rate(layer, len(layers) == 1) for layer in layers for weight in layer.parameters()}


def _on(bias: FeatureBias, rows: np.ndarray) -> Callable[[np.ndarray], torch.Tensor]:
    return lambda part: bias(rows[part])


def _rate(layer: nn.Module, is_alone: bool) -> float:
    """Such that a step moves each layer's output about as far, whatever its width."""
    if isinstance(layer, nn.Linear):
        return min(_RATE, 1 / layer.in_features)
    return _RATE if is_alone else _HIDDEN_BAG_RATE


def _converge(
    bias: FeatureBias, labels: np.ndarray, rows: np.ndarray, held: np.ndarray, random: np.random.RandomState
) -> None:
    """Leaves it with the weights that gave the least loss on the held rows."""

    def loss_on(batch: np.ndarray) -> torch.Tensor:
        return nn.functional.cross_entropy(bias(batch), to_device(labels[batch], bias.workers.device))

    per_epoch = -(-len(rows) // _BATCH)
    batches = (batch for _ in itertools.count() for batch in np.array_split(random.permutation(rows), per_epoch))
    least, best = np.inf, copy.deepcopy(bias.state_dict())
    for share in _RATE_SHARES:
        groups = [{"params": [weight], "lr": rate} for weight, rate in _rates(bias, share).items()]
        optimiser, waited = torch.optim.Adam(groups, fused=True), 0
        for _ in range(_MOST_CHECKS):
            for batch in itertools.islice(batches, int(np.clip(per_epoch // 4, *_STEPS_A_CHECK))):
                loss_on(batch).backward()
                optimiser.step()
                optimiser.zero_grad()
            with evaluating(bias):
                loss = loss_on(held).item()
            waited = 0 if loss < least - _LEAST_GAIN else waited + 1
            if loss < least:
                least, best = loss, copy.deepcopy(bias.state_dict())
            if waited == _PATIENCE:
                break
        bias.load_state_dict(best)
