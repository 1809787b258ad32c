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
    """Fits a bias model until it converges, and gives its weights.

    From random weights, it would spend most of a short run at chance, and the method's loss would do nothing. The
    result is empty where the study sets train.bias_lr, which asks for random weights.
    """

    reads_training_rows = False

    name: str
    capacity: int
    seed: int

    def make(self, bench: Workbench) -> Arrays:
        whole_set = bench.inputs.whole_set
        if bench.recipe.bias_lr or not (whole_set and self.name in whole_set.features):
            return {}
        one_worker = Workers(bench.workers.device)  # The model is small, so each worker trains its own identical copy.
        torch.manual_seed(self.seed)
        features = whole_set.features[self.name]
        bias = FeatureBias(find_bias_model(self.name), self.capacity, features, bench.inputs.label_names, one_worker)
        fit_once(bias.to(one_worker.device), whole_set.labels, whole_set.training_rows, self.seed)
        return {key: tensor.cpu().numpy() for key, tensor in bias.state_dict().items()}
