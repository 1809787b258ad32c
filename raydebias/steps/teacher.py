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
    start: Step | None  # The teacher goes on from this step's weights, or else from the checkpoint's.
    epochs: int | None  # None stands for the study's.
    seed: int

    @property
    def needs(self) -> tuple[Step, ...]:
        return (self.start,) if self.start else ()

    def make(self, bench: Workbench) -> Arrays:
        start = bench.inputs.start
        if self.start:
            start = start.after(bench.result_of(self.start))
        fitter = bench.fitter(self.rows, self.seed, self.epochs)
        teacher = fitter.fit(Setting(), Supplied(start))
        return {"logits": teacher.logits(fitter.inputs.tokens)}

    def work(self, sizes: Sizes, recipe: TrainConfig) -> Work:
        epochs = self.epochs or recipe.epochs
        tokens = sizes.tokens(self.rows)
        return Work(
            optimiser_steps=recipe.steps(sizes.count(self.rows), epochs),
            trained_tokens=epochs * tokens,
            scored_tokens=tokens,
            share=sizes.share(recipe.top_layers),
        )
