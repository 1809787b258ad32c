"""The weights part of the way from the model that a run starts from to the one that it gives."""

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
        end = Training(self.setting.uninterpolated, self.seed)
        return (Training(Setting(), self.seed), end) if self.setting.from_baseline else (end,)

    def model(self, bench: Workbench) -> Fitted:
        *first_stage, end = map(bench.result_of, self.needs)
        start = bench.inputs.start.weights | (first_stage[0] if first_stage else {})
        weights = adapters.between(start, end, self.setting.interpolate)
        return bench.fitter(self.setting.rows, self.seed).restore(self.setting, weights)
