"""A teacher: the main model, trained with no method, whose logits on the training rows a method then uses."""

from dataclasses import dataclass

from raydebias.steps.graph import Step, Work, Workbench
from raydebias.train.fit import Arrays, Supplied
from raydebias.train.recipe import TrainConfig
from raydebias.train.rows import Rows, Sizes
from raydebias.train.setting import Setting


@dataclass(frozen=True)
class TeacherLogits(Step):
    rows: Rows
    start: Step | None  # whose weights it goes on from
    epochs: int | None  # None: the study's
    seed: int

    @property
    def needs(self) -> tuple[Step, ...]:
        return (self.start,) if self.start else ()

    def make(self, bench: Workbench) -> Arrays:
        start = bench.inputs.start.after(bench.result_of(self.start)) if self.start else bench.inputs.start
        fitter = bench.fitter(self.rows, self.seed, self.epochs)
        return {"logits": fitter.fit(Setting(), Supplied(start)).logits(fitter.inputs.tokens)}

    def work(self, sizes: Sizes, recipe: TrainConfig) -> Work:
        epochs, tokens = self.epochs or recipe.epochs, sizes.tokens(self.rows)
        return Work(
            recipe.steps(sizes.count(self.rows), epochs), epochs * tokens, tokens, sizes.share(recipe.top_layers)
        )
