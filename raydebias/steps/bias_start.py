"""The weights from which a bias model starts when it trains beside the main model."""

from dataclasses import dataclass

import torch

from raydebias.models.bias import find_bias_model
from raydebias.steps.graph import Step, Workbench
from raydebias.train.converged_bias import fit_once
from raydebias.train.fit import Arrays
from raydebias.train.learner import FeatureBias
from raydebias.train.workers import Workers


@dataclass(frozen=True)
class BiasStart(Step):
    """From random weights, a bias model would spend most of a short run at chance, and the loss would do nothing.

    The result is empty where the study sets train.bias_lr, which asks for random weights.
    """

    reads_training_rows = False

    name: str
    capacity: int
    seed: int

    def make(self, bench: Workbench) -> Arrays:
        rows = bench.inputs.whole_set
        if bench.recipe.bias_lr or not (rows and self.name in rows.features):
            return {}
        alone = Workers(bench.workers.device)  # it is small, so each worker trains its own identical copy
        torch.manual_seed(self.seed)
        model = find_bias_model(self.name)
        bias = FeatureBias(model, self.capacity, rows.features[self.name], bench.inputs.label_names, alone)
        fit_once(bias.to(alone.device), rows.labels, rows.taught, self.seed)
        return {key: tensor.cpu().numpy() for key, tensor in bias.state_dict().items()}
