"""What a method works out for each row before training: a value for its loss, or how often to draw the row."""

from dataclasses import dataclass

import numpy as np
import torch

from raydebias.errors import require
from raydebias.methods import Preparation, find_method
from raydebias.steps.graph import Step, Workbench
from raydebias.steps.teacher import TeacherLogits
from raydebias.train.fit import Arrays
from raydebias.train.rows import Rows

_TEACHERS_EPOCHS = {"teacher_logits": None, "early_logits": 1}  # None stands for the study's epochs.


@dataclass(frozen=True)
class RowValues(Step):
    reads_training_rows = False

    function: str  # It names the method's function that is called, which is `prepare` or `sample`.
    method: str
    parameters: tuple[tuple[str, float], ...]
    rows: Rows
    teachers_start: Step | None
    seed: int

    def _teacher(self, name: str) -> TeacherLogits:
        return TeacherLogits(self.rows, self.teachers_start, _TEACHERS_EPOCHS[name], self.seed)

    @property
    def needs(self) -> tuple[Step, ...]:
        return tuple(map(self._teacher, find_method(self.method).teachers))

    @property
    def may_need(self) -> tuple[Step, ...]:
        return tuple(map(self._teacher, _TEACHERS_EPOCHS))

    def make(self, bench: Workbench) -> Arrays:
        inputs = bench.inputs.for_run(self.rows)
        gives_draws = self.function == "sample"
        # Every added pair is trained on once, so a method draws only among the ordinary rows.
        count = inputs.training_rows - inputs.added_rows if gives_draws else inputs.training_rows

        def logits_of(teacher: str) -> np.ndarray:
            return bench.result_of(self._teacher(teacher))["logits"][:count]

        preparation = Preparation(
            inputs.labels[:count],
            inputs.hypotheses[:count].to_pylist(),
            lambda: logits_of("teacher_logits"),
            inputs.premises[:count].to_pylist(),
            early_logits=lambda: logits_of("early_logits"),
            groups=inputs.groups[:count].tolist(),
            parameters=dict(self.parameters),
        )
        compute = getattr(find_method(self.method), self.function)
        torch.manual_seed(self.seed)
        values = np.ascontiguousarray(compute(preparation), np.float32)
        if gives_draws:
            require(
                values.shape == (count,) and values.min() >= 0 and 0 < values.sum() < np.inf,
                f"{self.method} must give each of the {count:,} rows a weight of 0 or more, and keep at least one.",
            )
        return {"values": values}
