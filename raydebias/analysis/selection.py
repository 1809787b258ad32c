"""Which configurations to confirm, and which one the search picks. Only the search's selection scores are looked at."""

import itertools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from raydebias.analysis.frontier import undominated
from raydebias.record.folder import Record
from raydebias.record.values import Origin, Run, Stage, Status
from raydebias.train.setting import BASELINE, ORIGINAL, Setting


@dataclass(frozen=True)
class Candidate:
    """A configuration that the search finished, with its scores in domain and out of domain."""

    name: str
    arm: str
    x: float
    y: float
    in_grid: bool = False
    uninterpolated: object = None  # the same for a run and its interpolations
    is_deeper: bool = False  # only some methods get such a try, so it is no method's best
    has_extra_tries: bool = False  # it is from a grid that gives its method more runs than the others had


@dataclass(frozen=True)
class Search:
    candidates: list[Candidate]
    within: float  # the points in domain that the pick may cost
    each_method: bool = False
    pareto: int = 0

    def _among(self, names: Collection[str] | None) -> list[Candidate]:
        return self.candidates if names is None else [one for one in self.candidates if one.name in names]

    @property
    def baselines(self) -> list[Candidate]:
        return [one for one in self.candidates if one.arm == BASELINE]

    def tuned_baseline(self, among: Collection[str] | None = None) -> str | None:
        """The plain run that is best in domain, as anyone would tune a model who was not debiasing it."""
        plain = [one for one in self._among(among) if one.arm == BASELINE]
        return max(plain, key=lambda one: (one.x, one.y)).name if plain else None

    def reference(self, among: Collection[str] | None = None) -> str | None:
        """What the user has: the untouched checkpoint where that is trained for the task, or else plain training."""
        return next((one.name for one in self._among(among) if one.arm == ORIGINAL), None) or self.tuned_baseline(among)

    def best_within(self, points: float, among: Collection[str] | None = None) -> str | None:
        """The best out of domain, of those within `points` of the reference in domain."""
        floor = min((one.x for one in self._among([str(self.reference())])), default=np.inf) - points / 100 - 1e-9
        return _best([one for one in self._among(among) if one.x >= floor])

    def preferred(self, among: Collection[str]) -> str | None:
        """By the study's rule or, where all of them cost too much, the best out of domain."""
        return self.best_within(self.within, among) or self.best_within(100, among)

    @property
    def pick(self) -> str | None:
        return self.best_within(self.within, {one.name for one in self.candidates if not one.has_extra_tries})

    @property
    def in_domain_pick(self) -> str | None:
        return max(self.candidates, key=lambda one: one.x).name if self.candidates else None

    def _thinned_frontier(self) -> list[str]:
        if not self.candidates:
            return []
        on_frontier = undominated(np.array([(one.x, one.y) for one in self.candidates]))
        front = sorted(itertools.compress(self.candidates, on_frontier), key=lambda one: (one.x, one.y))
        return [front[i].name for i in np.linspace(0, len(front) - 1, min(len(front), self.pareto)).round().astype(int)]

    def to_confirm(self) -> dict[str, list[str]]:
        """Each configuration to confirm, with the reasons."""
        by_name, pick = {one.name: one for one in self.candidates}, self.pick
        chosen: list[tuple[str | None, str]] = [(ORIGINAL, "the untouched model"), (BASELINE, "baseline")]
        if len(self.baselines) > 1:
            chosen.append((self.tuned_baseline(), "tuned baseline"))
        chosen += [(pick, "the search's pick"), (self.in_domain_pick, "in-domain pick")]
        chosen += [(one.name, "grid") for one in self.candidates if one.in_grid]
        if pick and (end := by_name[pick].uninterpolated):
            others = [one.name for one in self.candidates if one.uninterpolated == end and one.name != pick]
            chosen += [(name, "the pick's weights, interpolated otherwise") for name in others]
        if self.each_method:
            for arm in dict.fromkeys(one.arm for one in self.candidates if one.name not in (BASELINE, ORIGINAL)):
                chosen.append(
                    (
                        _best([one for one in self.candidates if one.arm == arm and not one.is_deeper]),
                        "its method's best",
                    )
                )
        chosen += [(name, "search frontier") for name in self._thinned_frontier()]
        reasons: dict[str, list[str]] = {}
        for name, reason in chosen:
            if name and name in by_name:
                reasons.setdefault(name, []).append(reason)
        return reasons


def _best(candidates: list[Candidate]) -> str | None:
    """Out of domain. Ties go to the score in domain."""
    return max(candidates, key=lambda one: (one.y, one.x)).name if candidates else None


def with_extra_tries(record: Record) -> list[str]:
    """In a study that searches, the methods to which the grid gives clearly more runs than any method has trials."""
    searched = [run for run in record.searched() if run.arm != BASELINE]
    trials, runs = Counter(run.arm for run in searched if run.is_trial), Counter(run.arm for run in searched)
    return [arm for arm in runs if trials and runs[arm] > max(trials.values()) + 1]


def search_of(record: Record) -> Search:
    (x, y), confirm = record.spec.data.objectives, record.spec.confirm

    favoured, deeper = with_extra_tries(record), {run.setting for run in record.where(origin=Origin.DEEPER)}

    def candidate(run: Run) -> Candidate:
        in_grid = run.origin == Origin.GRID or run.config in record.manifest.grid_configs
        extra = run.origin == Origin.GRID and run.arm in favoured
        return Candidate(
            run.config,
            run.arm,
            run.score(x),
            run.score(y),
            in_grid,
            run.setting.uninterpolated,
            run.setting.uninterpolated in deeper,
            extra,
        )

    candidates = [candidate(runs[0]) for runs in record.by_config(Stage.SEARCH).values()]
    return Search(candidates, confirm.within, confirm.each_method, confirm.pareto)


def to_confirm(record: Record) -> dict[str, list[str]]:
    return search_of(record).to_confirm()


def to_deepen(record: Record) -> list[Run]:
    """The best trials by the study's own rule, in order."""
    search, deeper = search_of(record), record.spec.search.deeper
    runs = record.where(stage=Stage.SEARCH, status=Status.COMPLETE, is_trial=True)
    left, best = {run.config: run for run in runs if run.arm != BASELINE}, list[Run]()
    while deeper and len(best) < deeper.best and (name := search.preferred(left)):
        best.append(left.pop(name))
    return best


def can_interpolate(record: Record, setting: Setting) -> bool:
    """Whether it goes on from a model that does the task: the baseline's, or the original."""
    is_repair = record.manifest.has_original and setting.arm not in (BASELINE, ORIGINAL)
    return setting.interpolate == 1 and (setting.from_baseline or is_repair)


def to_interpolate(record: Record) -> list[Run]:
    """Of the runs that can be, those that no other one dominates."""
    runs = record.where(stage=Stage.SEARCH, status=Status.COMPLETE)
    runs = [run for run in runs if can_interpolate(record, run.setting)]
    scores = np.array([list(map(run.score, record.spec.data.objectives)) for run in runs])
    return list(itertools.compress(runs, undominated(scores))) if runs else []
