"""What keeps a method from memorising a small group: a penalty on moving the weights, and early stopping."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from raydebias.train.inputs import Inputs
from raydebias.train.loop import History

_MOST_ROWS_A_GROUP = 300


def _trained(model: nn.Module) -> list[Tensor]:
    return [weight for weight in model.parameters() if weight.requires_grad]


class Drift:
    """The squared distance of the weights from where they were when this was made."""

    def __init__(self, model: nn.Module) -> None:
        self.pairs = [(weight, weight.detach().clone()) for weight in _trained(model)]

    def __call__(self) -> Tensor:
        return torch.stack([nn.functional.mse_loss(*pair, reduction="sum") for pair in self.pairs]).sum()


class EarlyStopping(nn.Module):
    """Scores the validation rows a few times, and keeps the weights whose worst group, or else label, was best.

    Its state goes into checkpoints, and is no buffer, since workers would send that to each other at every step.
    """

    def __init__(
        self, model: nn.Module, inputs: Inputs, checks: int, predict: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        super().__init__()
        self.weights, self.checks, self.predict = _trained(model), checks, predict
        held = np.arange(inputs.training_rows, len(inputs.labels))
        groups = inputs.groups[held] if (inputs.groups[held] >= 0).all() else inputs.labels[held]
        shuffle = np.random.RandomState(0).permutation
        self.groups = [shuffle(held[groups == group])[:_MOST_ROWS_A_GROUP] for group in np.unique(groups)]
        self.labels = inputs.labels
        self.done, self.best_score, self.best = 0, -1.0, self._flat()

    def _flat(self) -> Tensor:
        return torch.cat([weight.detach().flatten().float().cpu() for weight in self.weights])

    def check(self, history: History) -> None:
        if not self.groups or (due := self.checks * history.step // history.steps) == self.done:
            return
        self.done = due
        score = min((self.predict(rows).argmax(1) == self.labels[rows]).mean() for rows in self.groups)
        if (score := float(np.float32(score))) >= self.best_score:  # as exact as a checkpoint holds it
            self.best_score, self.best = score, self._flat()

    @torch.no_grad()
    def go_back(self) -> None:
        if self.done:
            for weight, best in zip(self.weights, self.best.split([w.numel() for w in self.weights]), strict=True):
                weight.copy_(best.view_as(weight))

    def get_extra_state(self) -> Tensor:
        return torch.cat([torch.tensor([self.done, self.best_score]), self.best])

    def set_extra_state(self, state: Tensor) -> None:
        self.done, self.best_score, self.best = int(state[0]), float(state[1]), state[2:]
