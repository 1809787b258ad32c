"""The checkpoint as it came: as a run of its own, and as the logits that some methods start from."""

from dataclasses import dataclass

from raydebias.steps.graph import Step, Work, Workbench
from raydebias.steps.model_step import ModelStep
from raydebias.train.fit import Arrays, Fitted
from raydebias.train.recipe import TrainConfig
from raydebias.train.rows import Rows, Sizes
from raydebias.train.setting import Setting


@dataclass(frozen=True)
class Untouched(ModelStep):
    reads_training_rows = False

    def model(self, bench: Workbench) -> Fitted:
        return bench.fitter(Rows(), self.seed).restore(self.setting, {})


@dataclass(frozen=True)
class StartLogits(Step):
    """The logits of the model that a run starts from, on all the rows that any run can train on."""

    start: Step | None  # The model has this step's weights, or else the checkpoint's.

    @property
    def needs(self) -> tuple[Step, ...]:
        return (self.start,) if self.start else ()

    def make(self, bench: Workbench) -> Arrays:
        weights = bench.result_of(self.start) if self.start else {}
        model = bench.fitter(Rows(), seed=0).restore(Setting(), weights)
        return {"logits": model.logits(bench.inputs.tokens)}

    def work(self, sizes: Sizes, recipe: TrainConfig) -> Work:
        return Work(scored_tokens=sizes.all_tokens, share=sizes.share(recipe.top_layers))
