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
    """What the main model does in a step. A bias model's own work is too little to count."""

    optimiser_steps: int = 0
    trained_tokens: float = 0
    scored_tokens: float = 0
    share: float = 1  # of the whole model's work on those tokens


@dataclass(frozen=True)
class Step(ABC):
    """A value whose fields determine its result, within one study. Equal steps are made once and shared."""

    reads_training_rows: ClassVar[bool] = True  # with the main model

    @cached_property
    def key(self) -> str:
        return digest([type(self).__name__, asdict(self)])

    @property
    def needs(self) -> tuple["Step", ...]:
        """The steps that are made before it."""
        return ()

    @property
    def may_need(self) -> tuple["Step", ...]:
        """Those that a user's code can ask for without saying so. They are made only once it does."""
        return ()

    @abstractmethod
    def make(self, bench: "Workbench") -> Arrays: ...

    def work(self, sizes: Sizes, recipe: TrainConfig) -> Work:
        return Work()

    def need_with(self, key: str) -> "Step":
        return next(step for step in (*self.needs, *self.may_need) if step.key == key)


class MissingStep(Exception):
    """A step's result is not there, or is damaged. The message is its key. It is made, and the asker starts again."""


def _no_result(step: Step) -> Arrays:
    raise MissingStep(step.key)


@dataclass(frozen=True)
class Workbench:
    """All that a step may use."""

    inputs: Inputs
    recipe: TrainConfig  # the study's. What runs share is trained with this one, whatever their own
    result_of: Callable[[Step], Arrays] = _no_result  # raises MissingStep
    workers: Workers = Workers()
    checkpoints: Checkpoints | None = None
    watch: OnProgress | None = None
    texts: Mapping[str, Ragged] = field(default_factory=dict)  # all that the model runs on, by name

    @property
    def precision(self) -> str:
        return best_precision(self.workers.device) if self.recipe.precision == "auto" else self.recipe.precision

    def fitter(self, rows: Rows, seed: int, epochs: int | None = None) -> Fitter:
        recipe = self.recipe.with_default_rate(self.inputs.start.rate)
        recipe = replace(recipe, precision=self.precision, epochs=epochs or recipe.epochs)
        return Fitter(self.inputs.for_run(rows), recipe, seed, self.workers, self.checkpoints, self.watch)


def in_order(steps: Iterable[Step], done: Container[Step] = ()) -> list[Step]:
    """These steps and all that they need, each once and after its own needs. Needs that are `done` are left out."""
    ordered: dict[Step, None] = {}

    def visit(step: Step) -> None:
        if step not in ordered:
            for need in step.needs:
                if need not in done:
                    visit(need)
            ordered[step] = None

    for step in steps:
        visit(step)
    return list(ordered)
