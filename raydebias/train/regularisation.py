"""Keeps a method from memorising a small group, by a penalty on moving the weights and by early stopping."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from raydebias.train.inputs import Inputs
from raydebias.train.loop import History

_MOST_ROWS_A_GROUP = 300


def _trainable_weights(model: nn.Module) -> list[Tensor]:
    return [weight for weight in model.parameters() if weight.requires_grad]


class Drift:
    """The squared distance of a model's weights from where they were when this object was made."""

    def __init__(self, model: nn.Module) -> None:
        self.weights = _trainable_weights(model)
        self.starts = [weight.detach().clone() for weight in self.weights]

    def __call__(self) -> Tensor:
        distances = [
            nn.functional.mse_loss(weight, start, reduction="sum")
            for weight, start in zip(self.weights, self.starts, strict=True)
        ]
        return torch.stack(distances).sum()


class EarlyStopping(nn.Module):
    """Scores the validation rows `checks` times, and keeps the weights whose worst group, or else label, was best.

    Its state goes into checkpoints as extra state, since workers would send a buffer to each other at every step.
    """

    def __init__(
        self, model: nn.Module, inputs: Inputs, checks: int, logits_of: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        super().__init__()
        self.weights = _trainable_weights(model)
        self.checks = checks
        self.logits_of = logits_of
        self.labels = inputs.labels

        validation_rows = np.arange(inputs.training_rows, len(inputs.labels))
        groups = inputs.groups[validation_rows]
        if (groups < 0).any():
            groups = inputs.labels[validation_rows]
        shuffle = np.random.RandomState(0).permutation
        self.rows_by_group = [
            shuffle(validation_rows[groups == group])[:_MOST_ROWS_A_GROUP] for group in np.unique(groups)
        ]

        self.checks_done = 0
        self.best_score = -1.0
        self.best_weights = self._flat_weights()

    def check(self, history: History) -> None:
        """Scores the model if a check has fallen due."""
        checks_due = self.checks * history.step // history.steps
        if not self.rows_by_group or checks_due == self.checks_done:
            return
        self.checks_done = checks_due
        accuracies = [(self.logits_of(rows).argmax(1) == self.labels[rows]).mean() for rows in self.rows_by_group]
        score = float(np.float32(min(accuracies)))  # A checkpoint holds the best score in float32.
        if score >= self.best_score:
            self.best_score = score
            self.best_weights = self._flat_weights()

    @torch.no_grad()
    def restore_best(self) -> None:
        if not self.checks_done:
            return
        best_values = self.best_weights.split([weight.numel() for weight in self.weights])
        for weight, values in zip(self.weights, best_values, strict=True):
            weight.copy_(values.view_as(weight))

    def get_extra_state(self) -> Tensor:
        return torch.cat([torch.tensor([self.checks_done, self.best_score]), self.best_weights])

    def set_extra_state(self, state: Tensor) -> None:
        self.checks_done = int(state[0])
        self.best_score = float(state[1])
        self.best_weights = state[2:]

    def _flat_weights(self) -> Tensor:
        return torch.cat([weight.detach().flatten().float().cpu() for weight in self.weights])
