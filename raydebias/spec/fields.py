"""What a study file can say. Building these imports no plug-in, so a stored spec runs none of its code."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from raydebias.data.spec import DataSpec
from raydebias.definitions.ranges import Range
from raydebias.errors import require, unknown
from raydebias.models.config import ModelConfig
from raydebias.train.recipe import TrainConfig

MAX_TRIALS = 10_000
MAX_SEEDS = MAX_INTERPOLATIONS = 100
MAX_STAGE_ROWS, MAX_CHOICES = 10_000_000, 2_000
ABLATION_VALUES, ABLATION_SEEDS = 5, 3
KEEP_WEIGHTS = ("all", "first", "none")


@dataclass(frozen=True)
class Deeper:
    """When the trials are done, the best are trained again with more layers."""

    top_layers: int
    best: int = 1
    lr: float | None = None  # each of these three stays the trial's own unless it is given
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
    default_bias_model: dict[str, str] = field(default_factory=dict)  # by method, where it is not the first
    ranges: dict[str, Range] = field(default_factory=dict)
    augment: tuple[str, ...] = ()  # the kinds to draw from, where `none` adds no pairs
    mix: tuple[str, ...] = ()  # the sets of counterexamples to draw from, likewise
    stage_rows: int | None = None  # each method's trial is then a second stage of so many, added pairs included
    interpolate: tuple[float, ...] = ()  # tried on the second stages that lie on the frontier
    racing: bool = False  # stops a trial early if it is in the worse half of its method's
    deeper: Deeper | None = None
    ablate: tuple[str, ...] = ()  # each is varied alone around a method's best trial; METHOD.NAME says whose

    def __post_init__(self) -> None:
        require(0 <= self.trials <= MAX_TRIALS, f"search.trials must be from 0 to {MAX_TRIALS:,}, not {self.trials}.")
        require(0 <= self.seed < 2**31, f"search.seed must be from 0 to 2147483647, not {self.seed}.")
        require(self.bias_models, "search.bias_models is empty.")
        rows = self.stage_rows
        require(
            rows is None or 4 <= rows <= MAX_STAGE_ROWS,
            f"search.stage_rows must be from 4 to {MAX_STAGE_ROWS:,}, not {rows}.",
        )
        choices = math.prod(len(own) or 1 for own in (self.methods, self.bias_models, self.augment, self.mix))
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
    seeds: int | None = None  # None: 5 in the gpu profile, and otherwise 3
    pareto: int = 4  # points of the search's frontier to confirm
    within: float = 1.0  # points of in-domain accuracy that the recommendation may cost
    keep_weights: str = "all"  # of which fresh seeds
    each_method: bool = True  # its best trial, on the frontier or not
    controls: bool = True  # step-matched ones, and the ablations of a loss with generated pairs

    def __post_init__(self) -> None:
        require(0 <= (self.seeds or 0) <= MAX_SEEDS, f"confirm.seeds must be from 0 to {MAX_SEEDS}, not {self.seeds}.")
        require(self.pareto >= 0, f"confirm.pareto cannot be {self.pareto}.")
        require(0 <= self.within <= 100, f"confirm.within must be from 0 to 100 points, not {self.within}.")
        if self.keep_weights not in KEEP_WEIGHTS:
            raise unknown("confirm.keep_weights", self.keep_weights, KEEP_WEIGHTS)


@dataclass(frozen=True)
class Resources:
    """These change a study's speed and not its experiment, so they may change when it resumes."""

    workers: int | None = None  # None: 1, and more on idle cards where the exchange of gradients pays
    cpus: int = 1  # a worker
    gpus: float = 0  # a worker; a fraction lets trials share a card
    pieces: int = 1  # of a worker's share of a batch, held in memory one at a time
    max_concurrent: int | None = None
    checkpoint_seconds: float = 300
    wait_minutes: float = 20  # for nodes to arrive

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(
                name == "gpus" or value is None or 0 < value < math.inf,
                f"resources.{name} must be above 0, not {value}.",
            )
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
        return range(self.search.seed + 1, self.search.seed + 1 + (self.confirm.seeds or 0))

    @property
    def ablation_seeds(self) -> range:
        """After any that a confirmation can have, so that no run is both."""
        first = self.search.seed + MAX_SEEDS + 1
        return range(first, first + ABLATION_SEEDS)

    def keeps_weights(self, seed: int) -> bool:
        fresh = seed - self.search.seed
        return {"all": 0 < fresh <= MAX_SEEDS, "first": fresh == 1, "none": False}[self.confirm.keep_weights]
