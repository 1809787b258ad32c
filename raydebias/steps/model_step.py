"""Steps that give a model. A run is one of these, scored on some sets."""

from abc import abstractmethod
from dataclasses import dataclass

from raydebias.models.initial_weights import weights_of
from raydebias.steps.graph import Step, Workbench
from raydebias.train.fit import Arrays, Fitted
from raydebias.train.setting import Setting


@dataclass(frozen=True)
class ModelStep(Step):
    """A step that gives a model. Its stored result is that model's weights."""

    setting: Setting
    seed: int

    @abstractmethod
    def model(self, bench: Workbench) -> Fitted: ...

    def make(self, bench: Workbench) -> Arrays:
        return weights_of(self.model(bench).classifier.model)


@dataclass(frozen=True)
class Restored(ModelStep):
    """A finished run's model, from its kept weights, so that it can score another set."""

    reads_training_rows = False

    source: ModelStep

    @property
    def needs(self) -> tuple[Step, ...]:
        return (self.source,)

    def model(self, bench: Workbench) -> Fitted:
        return bench.fitter(self.setting.rows, self.seed).restore(self.setting, bench.result_of(self.source))
