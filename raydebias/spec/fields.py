"""What a study file can say. docs/study-file.md describes every field."""

import itertools
import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from raydebias.data.augment import Augmentation
from raydebias.data.spec import DataSpec
from raydebias.errors import require, unknown
from raydebias.methods import find_method
from raydebias.models.bias import find_bias_model
from raydebias.models.config import ModelConfig
from raydebias.ranges import Range
from raydebias.train.config import Setting, TrainConfig

MAX_TRIALS = 10_000
MAX_SEEDS = 100
_AUGMENT_PAIRS = Range(500, 16_000, log=True)


@dataclass(frozen=True)
class SearchSpec:
    trials: int = 0
    seed: int = 0
    methods: tuple[str, ...] = ()
    bias_models: tuple[str, ...] = ("overlap",)  # the first is each method's default
    default_bias_model: dict[str, str] = field(default_factory=dict)  # by method, where it is not the first
    ranges: dict[str, Range] = field(default_factory=dict)
    augment: tuple[str, ...] = ()  # the kinds to draw from, where `none` adds no pairs

    def __post_init__(self) -> None:
        require(0 <= self.trials <= MAX_TRIALS, f"search.trials must be from 0 to {MAX_TRIALS:,}, not {self.trials}.")
        require(0 <= self.seed < 2**31, f"search.seed must be from 0 to 2147483647, not {self.seed}.")
        require(self.searched or not self.trials, "search.trials needs search.methods other than none.")
        require(self.bias_models, "search.bias_models is empty.")
        known = ["bias_capacity", *(name for method in self.searched for name in find_method(method).parameters)]
        known += ["augment_pairs"] * bool(self.augmenting)
        for name in self.ranges:
            if name not in known:
                raise unknown("parameter in search.ranges:", name, known)
        for method in self.default_bias_model:
            find_method(method)

    @property
    def augmenting(self) -> list[str]:
        return [kinds for kinds in self.augment if kinds != "none"]

    @property
    def searched(self) -> list[str]:
        """The baseline always runs, once, outside the sampler. With augmentation, `none` is more than the baseline."""
        return [method for method in dict.fromkeys(self.methods) if method != "none" or self.augmenting]

    @property
    def pairs_range(self) -> Range:
        return self.ranges.get("augment_pairs", _AUGMENT_PAIRS)

    def ranges_of(self, method: str) -> dict[str, Range]:
        given = {name: self.ranges.get(name, each.search) for name, each in find_method(method).parameters.items()}
        return {name: span for name, span in given.items() if span}

    def capacity_range(self, bias_model: str) -> Range:
        return self.ranges.get("bias_capacity") or find_bias_model(bias_model.split("+")[0].strip()).search

    def defaults(self) -> list[Setting]:
        """Each method as published. That of `none` is the first kind of augmentation alone."""
        found = []
        for method in self.searched:
            values = {"method": method, **({"augment": self.augmenting[0]} if method == "none" else {})}
            if find_method(method).uses_bias:
                values["bias_model"] = self.default_bias_model.get(method, self.bias_models[0])
            found.append(Setting.of(values))
        return found

    def extremes(self) -> list[Setting]:
        """Everything that can be drawn, at both ends of its ranges, so all can be checked early."""
        found, added = [], self.augment or ["none"]
        for method, bias, kinds, end in itertools.product(self.searched, self.bias_models, added, ("low", "high")):
            values = {"method": method, **{name: getattr(span, end) for name, span in self.ranges_of(method).items()}}
            if find_method(method).uses_bias:
                values |= {"bias_model": bias, "bias_capacity": round(getattr(self.capacity_range(bias), end))}
            found.append(
                Setting.of(values | {"augment": kinds, "augment_pairs": round(getattr(self.pairs_range, end))})
            )
        return found


@dataclass(frozen=True)
class ConfirmSpec:
    seeds: int | None = None  # None: 5 on GPUs and 3 on CPUs
    pareto: int = 4  # points of the search's frontier to confirm
    within: float = 1.0  # points of in-domain accuracy that the recommendation may cost

    def __post_init__(self) -> None:
        require(0 <= (self.seeds or 0) <= MAX_SEEDS, f"confirm.seeds must be from 0 to {MAX_SEEDS}, not {self.seeds}.")
        require(self.pareto >= 0, f"confirm.pareto cannot be {self.pareto}.")
        require(0 <= self.within <= 100, f"confirm.within must be from 0 to 100 points, not {self.within}.")


@dataclass(frozen=True)
class Resources:
    """These change a study's speed and not its experiment, so they may change when it resumes."""

    workers: int | None = None  # None: 2 where there are two whole GPUs, and otherwise 1
    cpus: int = 1  # a worker
    gpus: float = 0  # a worker; a fraction lets trials share a card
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
        for setting in self.reachable:
            setting.require_fits(self.model)

    @cached_property
    def grid_settings(self) -> list[Setting]:
        """Each entry of `grid` stands for every combination of its lists."""
        entries = [{key: v if isinstance(v, list) else [v] for key, v in entry.items()} for entry in self.grid]
        size = sum(math.prod(map(len, entry.values())) for entry in entries)
        require(size <= MAX_TRIALS, f"The grid has {size:,} configurations; the limit is {MAX_TRIALS:,}.")
        settings = (
            Setting.of(dict(zip(entry, values, strict=True)))
            for entry in entries
            for values in itertools.product(*entry.values())
        )
        return list({setting.name: setting for setting in settings if setting != Setting()}.values())

    @cached_property
    def reachable(self) -> list[Setting]:
        return [Setting(), *self.grid_settings, *self.search.defaults(), *self.search.extremes()]

    @property
    def bias_models(self) -> list[str]:
        return sorted({name for setting in self.reachable for name in setting.bias_models})

    @property
    def augmentations(self) -> list[Augmentation]:
        return list(dict.fromkeys(setting.augmentation for setting in self.reachable if setting.augmentation))

    @property
    def search_runs(self) -> int:
        return 1 + len(self.grid_settings) + self.search.trials
