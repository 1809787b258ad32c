"""A folder's configurations on its sets, pair by pair, whether they were trained there or imported."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from raydebias.analysis import statistics
from raydebias.analysis.findings import Findings, find
from raydebias.analysis.frontier import COLLAPSED
from raydebias.analysis.scores import Scorer, imported_metrics
from raydebias.data.objective import Objective
from raydebias.data.task import EvalSet
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.record import imported, names
from raydebias.record.folder import Record
from raydebias.record.paths import Paths
from raydebias.record.values import Run
from raydebias.spec.fields import BASELINE


@dataclass(frozen=True)
class Scores:
    """One configuration's runs on one set."""

    seeds: tuple[int, ...] | None  # unknown for an import
    metrics: list[dict[str, float]]  # named SET/METRIC
    logits: Callable[[], list[np.ndarray]]


@dataclass(frozen=True)
class Results:
    folder: Path
    findings: Findings | None  # None where everything is imported
    sets: dict[str, EvalSet]
    scorers: dict[str, Scorer]
    configs: dict[str, dict[str, Scores]]  # the baseline comes first
    imported: list[str]
    names: dict[str, str]
    _right: dict[tuple[str, str, str], np.ndarray] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.findings.record.spec.name if self.findings else self.folder.resolve().name

    @property
    def baseline(self) -> str | None:
        """The tuned one or, with no study, the first import."""
        return self.findings.baseline if self.findings else next(iter(self.configs), None)

    def shown(self, name: str) -> str:
        return self.names.get(name, name)

    def label(self, config: str) -> str:
        return self.shown(config) + " (imported)" * (config in self.imported)

    @cached_property
    def objectives(self) -> dict[str, Objective]:
        """What can be compared, by name: each set, in the study's metric for it, and any mean of sets."""
        views = self.findings.views if self.findings else []
        axes = [each for view in views for each in (view.across, view.up)]
        own = [each for axis in axes for each in (axis, *axis.parts)]
        found: dict[str, Objective] = {}
        for each in (each for each in own if set(each.sets) <= set(self.sets)):
            first = found.setdefault(each.only_set or each.name, each)
            if first.parts != each.parts:  # both axes have this set
                found[f"{each.only_set} ({each.metrics[0]})"] = each
        return found | {name: Objective((name,)) for name in self.sets if name not in found}

    def has(self, config: str, objective: Objective) -> bool:
        return set(objective.sets) <= set(self.configs[config])

    def runs(self, config: str) -> int:
        return len(next(iter(self.configs[config].values())).metrics)

    def seeds(self, config: str) -> tuple[int, ...] | None:
        return next(iter(self.configs[config].values())).seeds

    def scores(self, config: str, objective: Objective) -> np.ndarray | None:
        """A score a run, if the configuration has one."""
        if not self.has(config, objective):
            return None
        each_run = zip(*(self.configs[config][name].metrics for name in objective.sets), strict=True)
        merged = [{key: value for own in run for key, value in own.items()} for run in each_run]
        known = all(part.key in merged[0] for part in objective.parts)
        return np.array([objective.of(metrics) for metrics in merged]) if known else None

    def right(self, config: str, name: str, metric: str = "accuracy") -> np.ndarray:
        """[runs, pairs]."""
        if (key := (config, name, metric)) not in self._right:
            scorer, logits = self.scorers[name], self.configs[config][name].logits()
            self._right[key] = np.array([scorer.is_right(each, metric) for each in logits])
        return self._right[key]

    def against_baseline(self, objective: Objective) -> dict[str, statistics.Comparison]:
        """The report's test over seeds. It covers every configuration, so leaving some out of a table gains nothing."""
        points = self.findings.main.points if self.findings else []
        sound = [name for name in self.configs if not any(p.name == name and p.verdict == COLLAPSED for p in points)]
        arms = {name: own for name in sound if (own := self.scores(name, objective)) is not None}
        if (reference := arms.pop(baseline := str(self.baseline), None)) is None:
            return {}
        paired = [name for name in arms if self.seeds(name) and self.seeds(name) == self.seeds(baseline)]
        return statistics.compare({name: (own, reference) for name, own in arms.items()}, paired)

    def named(self, given: str) -> list[str]:
        """The configurations that a name, a display name, a role or a method stands for."""
        if given == BASELINE and self.findings and self.baseline:  # the tuned one, as in every verdict
            return [self.baseline]
        if given in self.configs:
            return [given]
        runs = self.findings.runs if self.findings else {}
        roles = {"pick": self.findings and self.findings.search_pick, BASELINE: self.baseline, "untuned": BASELINE}
        exact = [name for name in self.configs if given in (self.shown(name), self.label(name), f"{name} frozen")]
        by_role = [name for name in self.configs if name == roles.get(given)]
        return exact or by_role or [name for name, own in runs.items() if own[0].setting["method"] == given]

    def config(self, given: str) -> str:
        if not (found := self.named(given)):
            raise unknown(f"configuration of {self.folder}:", given, self.configs)
        if len(found) > 1:
            raise RaydebiasError(f"{given!r} could be any of: {'; '.join(found)}. Name one.")
        return found[0]


def results_of(folder: Path, findings: Findings | None = None) -> Results:
    """Of the test sets or, before any confirmation, of the selection sets."""
    if not findings and (Paths(folder).manifest.exists() or not Paths(folder).imported.exists()):
        findings = find(Record.open(folder))
    sets, scorers, configs = dict[str, EvalSet](), dict[str, Scorer](), dict[str, dict[str, Scores]]()
    if findings:
        record = findings.record
        sets = {name: record.sets[name] for view in findings.views for name in view.sets}
        scorers = {name: findings.scorers[name] for name in sets}
        for config, runs in findings.runs.items():
            if runs[0].origin != "imported":
                about = tuple(run.seed for run in runs), [run.metrics for run in runs]
                configs[config] = {name: Scores(*about, partial(_logits, record, runs, name)) for name in sets}
    outside = findings.record.imported if findings else imported.load(folder)
    hidden = set(findings.record.sets) - set(sets) if findings else ()  # selection sets, and samples that gave way
    for each in (each for each in outside if each.set_name not in hidden):
        sets.setdefault(each.set_name, each.scored)
        scorer = scorers.setdefault(each.set_name, Scorer(sets[each.set_name], each.labels))
        scores = Scores(None, imported_metrics(scorer, each), partial(list, each.answers))
        configs.setdefault(each.name, {})[each.set_name] = scores
    require(configs or findings, f"{folder} holds no study and no import.")
    from_outside = list(dict.fromkeys(each.name for each in outside if each.name in configs))
    return Results(folder, findings, sets, scorers, configs, from_outside, names.load(folder))


def _logits(record: Record, runs: list[Run], name: str) -> list[np.ndarray]:
    return [record.logits(run, name) for run in runs]
