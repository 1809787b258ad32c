"""The weights part of the way from the model that a run starts from to the one that it gives."""

from dataclasses import dataclass

from raydebias.models import adapters
from raydebias.steps.graph import Step, Workbench
from raydebias.steps.model_step import ModelStep
from raydebias.steps.training import Training
from raydebias.train.fit import Fitted


@dataclass(frozen=True)
class Interpolation(ModelStep):
    @property
    def _trained(self) -> Training:
        return Training(self.setting.uninterpolated, self.seed)

    @property
    def needs(self) -> tuple[Step, ...]:
        first_stage = self._trained.first_stage
        return (first_stage, self._trained) if first_stage else (self._trained,)

    def model(self, bench: Workbench) -> Fitted:
        start_weights = bench.inputs.start.weights
        if self._trained.first_stage:
            start_weights = start_weights | bench.result_of(self._trained.first_stage)
        weights = adapters.between(start_weights, bench.result_of(self._trained), self.setting.interpolate)
        return bench.fitter(self.setting.rows, self.seed).restore(self.setting, weights)
