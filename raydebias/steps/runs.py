"""The step that gives a setting's model, and making it in this process."""

from dataclasses import dataclass, field, replace

import numpy as np

from raydebias.steps.graph import MissingStep, Step, Workbench, in_order
from raydebias.steps.interpolation import Interpolation
from raydebias.steps.model_step import ModelStep
from raydebias.steps.training import Training
from raydebias.steps.untouched import Untouched
from raydebias.train.fit import Arrays, Fitted, OnProgress
from raydebias.train.inputs import Inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.resuming import Checkpoints
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers


def step_of(setting: Setting, seed: int) -> ModelStep:
    if setting.untouched:
        return Untouched(setting, seed)
    return Interpolation(setting, seed) if setting.interpolate < 1 else Training(setting, seed)


@dataclass(frozen=True)
class LocalFitter:
    """Trains outside a study: it makes the steps one after another, and holds their results in memory."""

    inputs: Inputs
    recipe: TrainConfig
    seed: int
    workers: Workers = Workers()
    checkpoints: Checkpoints | None = None  # of the last step
    results: dict[Step, Arrays] = field(default_factory=dict, init=False)

    def fit(self, setting: Setting, watch: OnProgress | None = None, rows: np.ndarray | None = None) -> Fitted:
        """`rows` are the numbers of the only rows to train on."""
        last = step_of(setting, self.seed) if rows is None else Training(setting, self.seed, tuple(rows.tolist()))
        bench = Workbench(self.inputs, self.recipe, self._result_of, self.workers, None, watch)
        waiting = in_order(last.needs, self.results)
        while waiting:
            try:
                self.results[waiting[0]] = waiting[0].make(bench)
            except MissingStep as missing:
                waiting.insert(0, waiting[0].need_with(str(missing)))
            waiting = [step for step in waiting if step not in self.results]
        return last.model(replace(bench, checkpoints=self.checkpoints))

    def _result_of(self, step: Step) -> Arrays:
        if step not in self.results:
            raise MissingStep(step.key)
        return self.results[step]
