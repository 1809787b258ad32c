"""Trains a setting's model from arrays, so that a test of the training needs no study's folder or queue."""

from dataclasses import dataclass, field, replace

import numpy as np

from raydebias.steps.graph import MissingStep, Step, Workbench, in_order
from raydebias.steps.runs import step_of
from raydebias.steps.training import Training
from raydebias.train.fit import Arrays, Fitted, OnProgress
from raydebias.train.inputs import Inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.resuming import Checkpoints
from raydebias.train.setting import Setting
from raydebias.train.workers import Workers


@dataclass(frozen=True)
class LocalFitter:
    """Makes the steps one after another, and holds their results in memory."""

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
