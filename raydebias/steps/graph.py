"""What a step is, what it is made with, and the order in which steps come."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import ClassVar

from raydebias.io.files import digest
from raydebias.models.tokens import Ragged
from raydebias.train.fit import Arrays, Fitter, OnProgress
from raydebias.train.hardware import best_precision
from raydebias.train.inputs import Inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.resuming import Checkpoints
from raydebias.train.rows import Rows, Sizes
from raydebias.train.workers import Workers


@dataclass(frozen=True)
class Work:
    """What the main model does in a step, for the estimate. A bias model's own work is too little to count."""

    optimiser_steps: int = 0
    trained_tokens: float = 0
    scored_tokens: float = 0
    share: float = 1  # The step does this share of the work that the whole model would do on those tokens.


@dataclass(frozen=True)
class Step(ABC):
    """Something to be made, whose fields determine its result within one study. Equal steps are made once and shared.

    A step's key is a hash of its class's name and its fields, so renaming either loses a study's stored results.
    """

    reads_training_rows: ClassVar[bool] = True  # If it runs the main model on them, it waits for their stored layers.

    @cached_property
    def key(self) -> str:
        return digest([type(self).__name__, asdict(self)])

    @property
    def needs(self) -> tuple["Step", ...]:
        """The steps that are made before this one."""
        return ()

    @property
    def may_need(self) -> tuple["Step", ...]:
        """The steps whose results a user's code can ask for without warning. Each is made only once it is asked for."""
        return ()

    @abstractmethod
    def make(self, bench: "Workbench") -> Arrays:
        """Computes the step's result. All of a job's workers call this together."""

    def work(self, sizes: Sizes, recipe: TrainConfig) -> Work:
        return Work()

    def need_with(self, key: str) -> "Step":
        """The step with that key, among those that this one needs or may need."""
        return next(step for step in (*self.needs, *self.may_need) if step.key == key)


class MissingStep(Exception):
    """A step's result is absent or damaged, and the message is its key. The queue has it made, and restarts the job."""


def _no_result(step: Step) -> Arrays:
    raise MissingStep(step.key)


@dataclass(frozen=True)
class Workbench:
    """All that a step may use while it is made."""

    inputs: Inputs
    recipe: TrainConfig  # What runs share is trained with the study's recipe, whatever their own.
    result_of: Callable[[Step], Arrays] = _no_result  # It raises MissingStep for a result that is not there.
    workers: Workers = Workers()
    checkpoints: Checkpoints | None = None
    watch: OnProgress | None = None
    texts: Mapping[str, Ragged] = field(default_factory=dict)  # The tokens of all that the model runs on, by name.

    @property
    def precision(self) -> str:
        return best_precision(self.workers.device) if self.recipe.precision == "auto" else self.recipe.precision

    def fitter(self, rows: Rows, seed: int, epochs: int | None = None) -> Fitter:
        """A fitter for those rows, with the study's recipe, or with other `epochs`."""
        recipe = self.recipe.with_default_rate(self.inputs.start.rate)
        recipe = replace(recipe, precision=self.precision, epochs=epochs or recipe.epochs)
        return Fitter(self.inputs.for_run(rows), recipe, seed, self.workers, self.checkpoints, self.watch)


def in_order(steps: Iterable[Step], done: Container[Step] = ()) -> list[Step]:
    """These steps and all that they need, each once and after its own needs. Needs that are `done` are left out."""
    ordered: dict[Step, None] = {}

    def visit(step: Step) -> None:
        if step in ordered:
            return
        for need in step.needs:
            if need not in done:
                visit(need)
        ordered[step] = None

    for step in steps:
        visit(step)
    return list(ordered)
