"""The sections and fields of a study file.

Building a spec imports no plug-in, so reading a stored one runs none of the code that it names.
"""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from raydebias.data.spec import DataSpec
from raydebias.definitions.ranges import Range
from raydebias.definitions.setting_keys import POSITIVE
from raydebias.errors import require, unknown
from raydebias.models.config import ModelConfig
from raydebias.train.recipe import TrainConfig

MAX_TRIALS = 10_000
MAX_SEEDS = 100
MAX_INTERPOLATIONS = 100
MAX_STAGE_ROWS = 10_000_000
MAX_CHOICES = 2_000
ABLATION_VALUES = 5
ABLATION_SEEDS = 3
KEEP_WEIGHTS = ("all", "first", "none")


@dataclass(frozen=True)
class Deeper:
    """When the trials are done, the best are trained again with more layers."""

    top_layers: int
    best: int = 1  # how many trials
    # Each of these stays at the trial's value unless it is given.
    lr: float | None = None
    batch_size: int | None = None
    epochs: int | None = None

    def __post_init__(self) -> None:
        require(0 < self.best <= MAX_TRIALS, f"search.deeper.best must be from 1 to {MAX_TRIALS:,}, not {self.best}.")


@dataclass(frozen=True)
class SearchSpec:
    trials: int = 0
    seed: int = 0
    methods: tuple[str, ...] = ()
    bias_models: tuple[str, ...] = ("overlap",)  # the first is each method's default
    default_bias_model: dict[str, str] = field(default_factory=dict)  # for the methods whose default is another
    ranges: dict[str, Range] = field(default_factory=dict)
    augment: tuple[str, ...] = ()  # the kinds to draw from, where `none` adds no pairs
    mix: tuple[str, ...] = ()  # the sets of counterexamples to draw from, where `none` mixes in nothing
    stage_rows: int | None = None  # makes each method's trial a second stage of so many rows, with the added ones
    interpolate: tuple[float, ...] = ()  # the blends to try of the second stages that lie on the frontier
    racing: bool = False  # stops a trial early if it is in the worse half of its method's trials
    deeper: Deeper | None = None
    ablate: tuple[str, ...] = ()  # each is varied alone around a method's best trial; METHOD.NAME says whose

    def __post_init__(self) -> None:
        require(0 <= self.trials <= MAX_TRIALS, f"search.trials must be from 0 to {MAX_TRIALS:,}, not {self.trials}.")
        require(0 <= self.seed < 2**31, f"search.seed must be from 0 to 2147483647, not {self.seed}.")
        require(self.bias_models, "search.bias_models is empty.")
        require(
            self.stage_rows is None or 4 <= self.stage_rows <= MAX_STAGE_ROWS,
            f"search.stage_rows must be from 4 to {MAX_STAGE_ROWS:,}, not {self.stage_rows}.",
        )
        choices = math.prod(len(options) or 1 for options in (self.methods, self.bias_models, self.augment, self.mix))
        require(
            choices <= MAX_CHOICES,
            f"search's methods, bias_models, augment and mix make {choices:,} choices; the limit is {MAX_CHOICES:,}.",
        )
        require(
            len(self.interpolate) <= MAX_INTERPOLATIONS,
            f"search.interpolate has {len(self.interpolate):,} values; the limit is {MAX_INTERPOLATIONS}.",
        )
        for share in self.interpolate:
            require(0 < share < 1, f"Each of search.interpolate must be above 0 and under 1, not {share}.")


@dataclass(frozen=True)
class ConfirmSpec:
    seeds: int | None = None  # None is 5 in the gpu profile, and otherwise 3
    pareto: int = 4  # points of the search's frontier to confirm
    within: float = 1.0  # points of in-domain accuracy that the recommendation may cost
    keep_weights: str = "all"  # which of the fresh seeds keep their weights
    each_method: bool = True  # confirms each method's best trial, on the frontier or not
    controls: bool = True  # confirms each loss's twin, and the pick's step-matched control

    def __post_init__(self) -> None:
        require(0 <= (self.seeds or 0) <= MAX_SEEDS, f"confirm.seeds must be from 0 to {MAX_SEEDS}, not {self.seeds}.")
        require(self.pareto >= 0, f"confirm.pareto cannot be {self.pareto}.")
        require(0 <= self.within <= 100, f"confirm.within must be from 0 to 100 points, not {self.within}.")
        if self.keep_weights not in KEEP_WEIGHTS:
            raise unknown("confirm.keep_weights", self.keep_weights, KEEP_WEIGHTS)


@dataclass(frozen=True)
class Resources:
    """These change a study's speed and not its experiment, so they may change when it resumes."""

    workers: int | None = None  # None is 1, or more on idle cards where the exchange of gradients pays
    cpus: int = 1  # for each worker
    gpus: float = 0  # for each worker; a fraction lets trials share a card
    pieces: int = 1  # a worker cuts its share of a batch into so many, and holds one in memory at a time
    max_concurrent: int | None = None
    checkpoint_seconds: float = 300
    wait_minutes: float = 20  # how long a study waits for nodes to arrive

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "gpus" and value is not None:
                POSITIVE.check(f"resources.{name}", value)
        require(0 <= self.gpus <= 1, f"resources.gpus is a worker's share of one card, from 0 to 1, not {self.gpus}.")


@dataclass(frozen=True)
class PublishedSpec:
    """Figures from a paper, in per cent, to set beside ours."""

    source: str
    model: str
    scores: dict[str, dict[str, float]]  # method or configuration -> metric -> figure


@dataclass(frozen=True)
class StudySpec:
    name: str
    data: DataSpec
    description: str = ""
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    search: SearchSpec = field(default_factory=SearchSpec)
    grid: tuple[dict[str, Any], ...] = ()
    confirm: ConfirmSpec = ConfirmSpec()
    resources: Resources = Resources()
    probe: bool = False
    published: PublishedSpec | None = None

    def __post_init__(self) -> None:
        require(
            re.fullmatch(r"\w[\w .()-]{0,99}", self.name), f"The name {self.name!r} cannot name a folder. Set name."
        )

    @property
    def fresh_seeds(self) -> range:
        """The seeds of the confirmation, none of which the search has used."""
        first = self.search.seed + 1
        return range(first, first + (self.confirm.seeds or 0))

    @property
    def ablation_seeds(self) -> range:
        """The ablations' seeds come after any that a confirmation can have, so that no run belongs to both."""
        first = self.search.seed + MAX_SEEDS + 1
        return range(first, first + ABLATION_SEEDS)

    def keeps_weights(self, seed: int) -> bool:
        if self.confirm.keep_weights == "none":
            return False
        seeds_kept = 1 if self.confirm.keep_weights == "first" else MAX_SEEDS
        return self.search.seed < seed <= self.search.seed + seeds_kept
