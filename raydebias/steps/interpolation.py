"""The weights part of the way from a first stage to its second."""

from dataclasses import dataclass

from raydebias.models import adapters
from raydebias.steps.graph import Step, Workbench
from raydebias.steps.model_step import ModelStep
from raydebias.steps.training import Training
from raydebias.train.fit import Fitted
from raydebias.train.setting import Setting


@dataclass(frozen=True)
class Interpolation(ModelStep):
    @property
    def needs(self) -> tuple[Step, ...]:
        return Training(Setting(), self.seed), Training(self.setting.uninterpolated, self.seed)

    def model(self, bench: Workbench) -> Fitted:
        first, second = map(bench.result_of, self.needs)
        weights = adapters.between(bench.inputs.start.weights | first, second, self.setting.interpolate)
        return bench.fitter(self.setting.rows, self.seed).restore(self.setting, weights)
