"""The table of results: configurations by seeds by sets, with each pair's prediction. All analysis starts from it."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from raydebias.analysis.naming import Aliases, Names, resolve
from raydebias.analysis.overlap import Overlap
from raydebias.analysis.scores import AUC, Scorer
from raydebias.analysis.selection import SearchOutcome
from raydebias.analysis.study_facts import StudyFacts
from raydebias.analysis.verdict import PairNoise, Score
from raydebias.data.objective import Objective
from raydebias.data.pairs import Pairs
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.train.setting import ORIGINAL

_Method = TypeVar("_Method", bound=Callable[..., Any])


def once(method: _Method) -> _Method:
    """Remembers a method's answers for as long as its object lives."""

    @functools.wraps(method)
    def remembering(self: Any, *arguments: Any) -> Any:
        answers = vars(self).setdefault(f"_answers_of_{method.__name__}", {})
        if arguments not in answers:
            answers[arguments] = method(self, *arguments)
        return answers[arguments]

    return cast(_Method, remembering)


@dataclass(frozen=True)
class ResultRow:
    """One model of a configuration, with its scores. Its logits are read when they are needed."""

    metrics: Mapping[str, float]  # named SET/METRIC
    logits: Callable[[str], np.ndarray]  # by set
    seed: int | None = None  # unknown for an import
    ranking: Callable[[str], np.ndarray] | None = None  # what gives the AUC, where `logits` hold only the answers
    run_id: str | None = None


@dataclass(frozen=True)
class Configuration:
    """One way to train, or one import, with a row for each of its models."""

    name: str
    rows: list[ResultRow]  # in order of seed
    arm: str | None = None  # its method, or the baseline; unknown for an import
    setting: Mapping[str, Any] = field(default_factory=dict)
    imported: bool = False
    fixed: bool = False  # one given model, and not a way to train, so it has no seed noise
    control: str | None = None  # plain training for as many steps, where that is not the reference
    twin: str | None = None  # the same training with the usual loss
    bias_at_chance: bool = False
    model: str = ""  # in a study over several

    @property
    def has_loss(self) -> bool:
        """Whether the configuration has a method of its own, in place of the usual loss."""
        return self.setting.get("method", "none") != "none"

    @property
    def has_added_rows(self) -> bool:
        return "augment" in self.setting or "mix" in self.setting

    def mean(self, metric: str) -> float | None:
        """The mean of a SET/METRIC over the rows, or None unless all of them have it."""
        if not all(metric in row.metrics for row in self.rows):
            return None
        return float(np.mean([row.metrics[metric] for row in self.rows]))


@dataclass(frozen=True, eq=False)
class Results:
    """The table of scores and predictions. It holds what was measured, and compares nothing.

    `Differences` compares two of its configurations, and `Findings` holds every conclusion that a report draws from it.
    """

    scorers: dict[str, Scorer]  # by set
    configs: dict[str, Configuration]  # by a key, which is the name unless two share it
    references: dict[str, str]  # by model: what every verdict, cost, threshold curve and recommendation is against
    axes: tuple[Objective, ...]  # in domain, out of domain, and whatever else a frontier can be drawn against
    title: str = ""
    folder: Path = Path()
    names: Names = field(default_factory=Names)
    # The rest are known only of a study's own runs.
    search: SearchOutcome | None = None
    confirmed: bool = True  # otherwise the rows are the search's, on the selection sets
    targeted: tuple[Objective, ...] = ()  # the reported sets that the study aimed at, each by its own metric
    untouched: tuple[Objective, ...] = ()  # the other reported sets
    start_saw_training_set: bool = False  # the checkpoint's card or the study file says so
    edited: str | None = None  # the out-of-domain set, if it has each row with a shortcut kept, removed and swapped
    one_at_a_time: "Results | None" = None  # the runs of search.ablate, on the selection sets
    usual: Mapping[str, Any] = field(default_factory=dict)  # the value of each setting that a configuration omits
    overlaps: Mapping[str, Overlap] = field(default_factory=dict)
    bias_logits: Callable[[str], np.ndarray | None] = lambda _: None  # by set, in a study with an original
    study: StudyFacts | None = None

    @property
    def reference(self) -> str | None:
        """The configuration that the others are compared with, in a table of one model."""
        return self.references.get("")

    @property
    def has_original(self) -> bool:
        return self.reference is not None and self.configs[self.reference].arm == ORIGINAL

    @property
    def the_reference(self) -> str:
        """What a sentence calls the reference."""
        return "the original model" if self.has_original else "the baseline"

    def reference_of(self, config: str) -> str | None:
        return self.references.get(self.configs[config].model)

    @functools.cached_property
    def pick(self) -> str | None:
        """The search's pick, which it made on the selection sets before any confirmation."""
        return self.search.pick if self.search else None

    @functools.cached_property
    def measures(self) -> dict[str, Objective]:
        """What can be compared, by name: each set in the study's metric for it, any mean, and any second metric."""
        measures: dict[str, Objective] = {}
        axes_and_parts = [measure for axis in self.axes for measure in (axis, *axis.parts)]
        for measure in (*axes_and_parts, *self.targeted, *self.untouched):
            first_of_name = measures.setdefault(measure.only_set or measure.name, measure)
            if first_of_name.parts != measure.parts:
                measures[f"{measure.only_set} ({measure.metrics[0]})"] = measure
        return measures | {set_name: Objective((set_name,)) for set_name in self.scorers if set_name not in measures}

    def pairs(self, set_name: str) -> Pairs:
        return self.scorers[set_name].scored.pairs

    def has(self, config: str, measure: Objective) -> bool:
        """Whether every run of the configuration has a score by the measure."""
        keys = [part.key for part in measure.parts]
        is_scored = all(key in row.metrics for row in self.configs[config].rows for key in keys)
        return is_scored and all(set_name in self.scorers for set_name in measure.sets)

    def having(self, *measures: Objective) -> list[str]:
        """The configurations that have scores by all of these measures."""
        return [config for config in self.configs if all(self.has(config, measure) for measure in measures)]

    def sets_of(self, config: str) -> list[str]:
        return [set_name for set_name in self.scorers if self.has(config, Objective((set_name,)))]

    def values(self, config: str, measure: Objective) -> np.ndarray:
        """The score of each of the configuration's runs."""
        return np.array([measure.of(row.metrics) for row in self.configs[config].rows])

    @once
    def right(self, config: str, set_name: str) -> np.ndarray:
        """Whether each of the configuration's runs gets each pair right, as [runs, pairs]."""
        scorer = self.scorers[set_name]
        rows = self.configs[config].rows
        return np.array([scorer.is_right(scorer.predictions(row.logits(set_name))) for row in rows])

    @once
    def noise(self, config: str, set_name: str, metric: str) -> PairNoise:
        """How the configuration's mean score depends on the choice of the set's pairs."""
        logits_by_run = [
            row.ranking(set_name) if metric == AUC and row.ranking else row.logits(set_name)
            for row in self.configs[config].rows
        ]
        return self.scorers[set_name].noise(logits_by_run, metric)

    def as_score(self, config: str, values: np.ndarray, noise: PairNoise) -> Score:
        """A score that can be tested, from a value for each of the configuration's runs."""
        seeds = tuple(row.seed for row in self.configs[config].rows)
        return Score(values, None if None in seeds else seeds, noise, self.configs[config].fixed)

    @once
    def score(self, config: str, measure: Objective) -> Score:
        parts = zip(measure.sets, measure.metrics, strict=True)
        noise = PairNoise.of_mean([self.noise(config, set_name, metric) for set_name, metric in parts])
        return self.as_score(config, self.values(config, measure), noise)

    def chance(self, measure: Objective) -> float:
        """The score of guessing, by the measure."""
        return float(np.mean([self.scorers[part.sets[0]].chance(part.metrics[0]) for part in measure.parts]))

    def label(self, config: str, short: bool = True) -> str:
        """A configuration's name, marked if it is imported. Programs get the stored name in place of a `short` one."""
        shown_names = self.names.configs if short else self.names.given
        shown = shown_names.get(config, self.configs[config].name)
        return f"{shown} (imported)" if self.configs[config].imported else shown

    def role(self, config: str) -> str | None:
        if config == self.reference_of(config):
            return "reference"
        return "pick" if config == self.pick else None

    @functools.cached_property
    def controls(self) -> set[str]:
        """The controls and twins that are there only to be compared with others."""
        chosen = self.search.to_confirm() if self.search else {}
        compared = {other for config in self.configs.values() for other in (config.control, config.twin) if other}
        return compared - {self.pick, self.reference, *chosen}

    def marked(self, config: str) -> str:
        """A configuration's label, with its role."""
        role = self.role(config)
        return f"{self.label(config)} ({role})" if role else self.label(config)

    def named(self, argument: str) -> list[str]:
        """The keys of the configurations that a command's argument stands for."""
        aliases = {
            key: Aliases(config.name, self.label(key), config.arm, config.setting)
            for key, config in self.configs.items()
        }
        tuned = self.search.tuned_baseline(self.configs) if self.search else None
        return resolve(argument, aliases, self.names, reference=self.reference, tuned_baseline=tuned, pick=self.pick)

    def config(self, argument: str) -> str:
        """The key of the one configuration that a command's argument stands for."""
        keys = self.named(argument)
        if not keys:
            raise unknown(f"configuration of {self.folder}:", argument, self.configs)
        if len(keys) > 1:
            raise RaydebiasError(f"{argument!r} could be any of: {'; '.join(keys)}. Name one.")
        return keys[0]


def same_pairs(first: Pairs, second: Pairs) -> bool:
    return (first.premise, first.hypothesis, first.label) == (second.premise, second.hypothesis, second.label)


def require_same_set(set_name: str, first: Results, second: Results) -> None:
    """Refuses two tables whose sets of this name have other pairs or other labels."""
    first_pairs = first.pairs(set_name)
    second_pairs = second.pairs(set_name)
    same_classes = set(first.scorers[set_name].classes) == set(second.scorers[set_name].classes)
    require(
        same_classes and same_pairs(first_pairs, second_pairs),
        f"{set_name} differs between {first.folder} ({len(first_pairs):,} {first_pairs.noun}) and {second.folder} "
        f"({len(second_pairs):,} {second_pairs.noun}), so its scores cannot be compared.",
    )
