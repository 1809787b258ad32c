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
    """Keeps a method's answers for as long as its object lives."""

    @functools.wraps(method)
    def remembering(self: Any, *arguments: Any) -> Any:
        known = vars(self).setdefault(f"_answers_of_{method.__name__}", {})
        if arguments not in known:
            known[arguments] = method(self, *arguments)
        return known[arguments]

    return cast(_Method, remembering)


@dataclass(frozen=True)
class ResultRow:
    """One model of a configuration. Logits are read when they are needed."""

    metrics: Mapping[str, float]  # named SET/METRIC
    logits: Callable[[str], np.ndarray]  # by set
    seed: int | None = None  # unknown for an import
    ranking: Callable[[str], np.ndarray] | None = None  # what gives the AUC, where `logits` hold only the answers
    run_id: str | None = None


@dataclass(frozen=True)
class Configuration:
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
        """Whether it has a method of its own, in place of the usual loss."""
        return self.setting.get("method", "none") != "none"

    @property
    def has_added_rows(self) -> bool:
        return "augment" in self.setting or "mix" in self.setting

    def mean(self, metric: str) -> float | None:
        known = all(metric in row.metrics for row in self.rows)
        return float(np.mean([row.metrics[metric] for row in self.rows])) if known else None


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
    targeted: tuple[Objective, ...] = ()  # the reported sets, each by its own metric
    untouched: tuple[Objective, ...] = ()
    start_saw_training_set: bool = False  # the checkpoint's card or the study file says so
    edited: str | None = None  # the out-of-domain set, if it has each row with a shortcut kept, removed and swapped
    one_at_a_time: "Results | None" = None  # the runs of search.ablate, on the selection sets
    usual: Mapping[str, Any] = field(default_factory=dict)  # the value of each setting that a configuration omits
    overlaps: Mapping[str, Overlap] = field(default_factory=dict)
    bias_logits: Callable[[str], np.ndarray | None] = lambda _: None  # by set, in a study with an original
    study: StudyFacts | None = None

    @property
    def reference(self) -> str | None:
        """Where there is one model."""
        return self.references.get("")

    @property
    def has_original(self) -> bool:
        return self.reference is not None and self.configs[self.reference].arm == ORIGINAL

    @property
    def the_reference(self) -> str:
        """In a sentence."""
        return "the original model" if self.has_original else "the baseline"

    def reference_of(self, config: str) -> str | None:
        return self.references.get(self.configs[config].model)

    @functools.cached_property
    def pick(self) -> str | None:
        """The search's, made on the selection sets before any confirmation."""
        return self.search.pick if self.search else None

    @functools.cached_property
    def measures(self) -> dict[str, Objective]:
        """What can be compared, by name: each set in the study's metric for it, any mean, and any second metric."""
        found: dict[str, Objective] = {}
        drawn = [measure for axis in self.axes for measure in (axis, *axis.parts)]
        for measure in (*drawn, *self.targeted, *self.untouched):
            if found.setdefault(measure.only_set or measure.name, measure).parts != measure.parts:
                found[f"{measure.only_set} ({measure.metrics[0]})"] = measure
        return found | {name: Objective((name,)) for name in self.scorers if name not in found}

    def pairs(self, name: str) -> Pairs:
        return self.scorers[name].scored.pairs

    def has(self, config: str, measure: Objective) -> bool:
        keys = [part.key for part in measure.parts]
        scored = all(key in row.metrics for row in self.configs[config].rows for key in keys)
        return scored and all(name in self.scorers for name in measure.sets)

    def having(self, *measures: Objective) -> list[str]:
        return [config for config in self.configs if all(self.has(config, measure) for measure in measures)]

    def sets_of(self, config: str) -> list[str]:
        return [name for name in self.scorers if self.has(config, Objective((name,)))]

    def values(self, config: str, measure: Objective) -> np.ndarray:
        """A score a run."""
        return np.array([measure.of(row.metrics) for row in self.configs[config].rows])

    @once
    def right(self, config: str, name: str) -> np.ndarray:
        """[runs, pairs]."""
        scorer = self.scorers[name]
        return np.array([scorer.is_right(scorer.predictions(row.logits(name))) for row in self.configs[config].rows])

    @once
    def noise(self, config: str, name: str, metric: str) -> PairNoise:
        rows = self.configs[config].rows
        logits = [(row.ranking if metric == AUC and row.ranking else row.logits)(name) for row in rows]
        return self.scorers[name].noise(logits, metric)

    def as_score(self, config: str, values: np.ndarray, noise: PairNoise) -> Score:
        own = self.configs[config]
        seeds = tuple(row.seed for row in own.rows)
        return Score(values, None if None in seeds else seeds, noise, own.fixed)

    @once
    def score(self, config: str, measure: Objective) -> Score:
        parts = [self.noise(config, *part) for part in zip(measure.sets, measure.metrics, strict=True)]
        return self.as_score(config, self.values(config, measure), PairNoise.of_mean(parts))

    def chance(self, measure: Objective) -> float:
        return float(np.mean([self.scorers[part.sets[0]].chance(part.metrics[0]) for part in measure.parts]))

    def label(self, config: str, short: bool = True) -> str:
        """Its name for a reader, and whether it is imported. For a program it has its stored name, not a short one."""
        own = self.configs[config]
        shown = (self.names.configs if short else self.names.given).get(config, own.name)
        return f"{shown} (imported)" if own.imported else shown

    def role(self, config: str) -> str | None:
        return "reference" if config == self.reference_of(config) else "pick" if config == self.pick else None

    @functools.cached_property
    def controls(self) -> set[str]:
        """The controls and twins that are there only to be compared with others."""
        chosen = self.search.to_confirm() if self.search else {}
        compared = {other for config in self.configs.values() for other in (config.control, config.twin) if other}
        return compared - {self.pick, self.reference, *chosen}

    def marked(self, config: str) -> str:
        """Its label, with its role."""
        return f"{self.label(config)} ({role})" if (role := self.role(config)) else self.label(config)

    def named(self, given: str) -> list[str]:
        """The keys of the configurations that a command's argument stands for."""
        aliases = {
            key: Aliases(config.name, self.label(key), config.arm, config.setting)
            for key, config in self.configs.items()
        }
        tuned = self.search.tuned_baseline(self.configs) if self.search else None
        return resolve(given, aliases, self.names, reference=self.reference, tuned_baseline=tuned, pick=self.pick)

    def config(self, given: str) -> str:
        if not (found := self.named(given)):
            raise unknown(f"configuration of {self.folder}:", given, self.configs)
        if len(found) > 1:
            raise RaydebiasError(f"{given!r} could be any of: {'; '.join(found)}. Name one.")
        return found[0]


def same_pairs(one: Pairs, other: Pairs) -> bool:
    return (one.premise, one.hypothesis, one.label) == (other.premise, other.hypothesis, other.label)


def require_same_set(name: str, one: Results, other: Results) -> None:
    first, second = one.pairs(name), other.pairs(name)
    require(
        same_pairs(first, second) and set(one.scorers[name].classes) == set(other.scorers[name].classes),
        f"{name} differs between {one.folder} ({len(first):,} {first.noun}) and {other.folder} "
        f"({len(second):,} {second.noun}), so its scores cannot be compared.",
    )
