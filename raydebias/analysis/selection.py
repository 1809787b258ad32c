"""Which configurations to confirm, and which one the search picks. Only the search's selection scores are looked at."""

import itertools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from raydebias.analysis.bias_at_chance import configs_at_chance
from raydebias.analysis.frontier import undominated
from raydebias.analysis.statistics import LEAST_DIFFERENCE
from raydebias.analysis.twins import twin_of
from raydebias.data.groups import WORST_GROUP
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
    is_follow_up: bool = False  # only some methods get a deeper try, a blend or more rows, so it is no method's best
    has_extra_tries: bool = False  # it is from a grid that gives its method more runs than the others had
    is_combined: bool = False  # it is the best loss, on the best added rows
    bias_at_chance: bool = False  # then its loss was not really tried, and nothing chooses it
    twin: "Candidate | None" = None  # if the search has run it
    protected: tuple[float, ...] = ()  # its scores on the selection sets of data.protect


@dataclass(frozen=True)
class SearchOutcome:
    candidates: list[Candidate]
    within: float  # the points in domain that the pick may cost
    each_method: bool = False
    pareto: int = 0
    selection_rows: int | None = None  # that the score out of domain rests on

    def _among(self, names: Collection[str] | None) -> list[Candidate]:
        return (
            self.candidates
            if names is None
            else [candidate for candidate in self.candidates if candidate.name in names]
        )

    @property
    def baselines(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.arm == BASELINE]

    def tuned_baseline(self, among: Collection[str] | None = None) -> str | None:
        """The plain run that is best in domain, as anyone would tune a model who was not debiasing it."""
        plain = [candidate for candidate in self._among(among) if candidate.arm == BASELINE]
        return max(plain, key=lambda candidate: (candidate.x, candidate.y)).name if plain else None

    def reference(self, among: Collection[str] | None = None) -> str | None:
        """What the user has: the untouched checkpoint where that is trained for the task, or else plain training."""
        return next(
            (candidate.name for candidate in self._among(among) if candidate.arm == ORIGINAL), None
        ) or self.tuned_baseline(among)

    @cached_property
    def _choosable(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if not candidate.bias_at_chance]

    def _floor(self, points: float) -> float:
        """The lowest score in domain that is within `points` of the reference's."""
        reference = self._among([str(self.reference())])
        return reference[0].x - points / 100 - 1e-9 if reference else np.inf

    def _protects(self, candidate: Candidate, points: float) -> bool:
        reference = self._among([str(self.reference())]) if candidate.protected else []
        scores = zip(reference[0].protected, candidate.protected, strict=True) if reference else ()
        return all(after >= before - points / 100 - 1e-9 for before, after in scores)

    def best_within(self, points: float, among: Collection[str] | None = None) -> str | None:
        """The best out of domain, of those within `points` of the reference in domain and on each protected set."""
        floor = self._floor(points)
        affordable = [
            candidate for candidate in self._among(among) if candidate.x >= floor and self._protects(candidate, points)
        ]
        return _best([candidate for candidate in affordable if not candidate.bias_at_chance])

    def preferred(self, among: Collection[str]) -> str | None:
        """By the study's rule or, where all of them cost too much, the best out of domain."""
        return self.best_within(self.within, among) or self.best_within(100, among)

    def best_of(self, arm: str, among: Collection[str] | None = None) -> str | None:
        """A method's best. Confirmation, the tables and the appendix all ask here, and ablations use the same rule."""
        if arm == BASELINE:
            return self.tuned_baseline(among)
        return self.preferred(
            {candidate.name for candidate in self._among(among) if candidate.arm == arm and not candidate.is_follow_up}
        )

    @cached_property
    def front_runner(self) -> Candidate | None:
        """The best by the study's rule, before it is held against its twin."""
        name = self.best_within(
            self.within, {candidate.name for candidate in self.candidates if not candidate.has_extra_tries}
        )
        return next((candidate for candidate in self.candidates if candidate.name == name), None)

    def _ties(self, twin: Candidate, with_loss: Candidate) -> bool:
        """Whether the loss's lead is within the sampling error of its own score, at no real cost to the twin."""
        variance = with_loss.y * (1 - with_loss.y) / self.selection_rows if self.selection_rows else 0
        margin = max(LEAST_DIFFERENCE, 1.96 * variance**0.5)
        is_affordable = twin.x >= min(self._floor(self.within), with_loss.x - LEAST_DIFFERENCE)
        return is_affordable and self._protects(twin, self.within) and with_loss.y - twin.y < margin

    @cached_property
    def _picked(self) -> Candidate | None:
        leader = self.front_runner
        return leader.twin if leader and leader.twin and self._ties(leader.twin, leader) else leader

    @property
    def pick(self) -> str | None:
        return self._picked.name if self._picked else None

    @property
    def in_domain_pick(self) -> str | None:
        return max(self._choosable, key=lambda candidate: candidate.x).name if self._choosable else None

    @property
    def untried_methods(self) -> list[str]:
        """Those whose bias model was at chance in every run."""
        tried = {candidate.arm for candidate in self._choosable}
        return list(dict.fromkeys(candidate.arm for candidate in self.candidates if candidate.arm not in tried))

    def _thinned_frontier(self) -> list[str]:
        if not self._choosable:
            return []
        on_frontier = undominated(np.array([(candidate.x, candidate.y) for candidate in self._choosable]))
        front = sorted(
            itertools.compress(self._choosable, on_frontier), key=lambda candidate: (candidate.x, candidate.y)
        )
        return [front[i].name for i in np.linspace(0, len(front) - 1, min(len(front), self.pareto)).round().astype(int)]

    def to_confirm(self) -> dict[str, list[str]]:
        """Each configuration to confirm, with the reasons."""
        picked, names = self._picked, {candidate.name for candidate in self.candidates}
        references = {ORIGINAL: "the untouched model", BASELINE: "baseline"}
        chosen: list[tuple[str | None, str]] = [(name, why) for name, why in references.items() if name in names]
        if len(self.baselines) > 1:
            chosen.append((self.tuned_baseline(), "tuned baseline"))
        chosen += [(self.pick, "the search's pick"), (self.in_domain_pick, "in-domain pick")]
        chosen += [(candidate.name, "grid") for candidate in self.candidates if candidate.in_grid]
        if picked and picked.uninterpolated:
            blends = [candidate for candidate in self.candidates if candidate.uninterpolated == picked.uninterpolated]
            others = [blend.name for blend in blends if blend.name != picked.name]
            chosen += [(name, "the pick's weights, interpolated otherwise") for name in others]
        if self.each_method:
            methods = dict.fromkeys(
                candidate.arm for candidate in self.candidates if candidate.arm not in (BASELINE, ORIGINAL)
            )
            chosen += [(self.best_of(method), "its method's best") for method in methods]
        chosen += [
            (candidate.name, "the best loss on the best added rows")
            for candidate in self._choosable
            if candidate.is_combined
        ]
        chosen += [(name, "search frontier") for name in self._thinned_frontier()]
        reasons: dict[str, list[str]] = {}
        for name, reason in chosen:
            if name:
                reasons.setdefault(name, []).append(reason)
        return reasons


def _best(candidates: list[Candidate]) -> str | None:
    """Out of domain. Ties go to the score in domain."""
    return max(candidates, key=lambda candidate: (candidate.y, candidate.x)).name if candidates else None


def with_extra_tries(record: Record) -> list[str]:
    """In a study that searches, the methods to which the grid gives clearly more runs than any method has trials."""
    searched = [run for run in record.searched() if run.arm != BASELINE]
    trials, runs = Counter(run.arm for run in searched if run.is_trial), Counter(run.arm for run in searched)
    return [arm for arm in runs if trials and runs[arm] > max(trials.values()) + 1]


def _selection_rows(record: Record) -> int:
    """A worst group's score rests on one group's rows."""
    objective, rows = record.spec.data.objectives[1], 0
    for name, metric in zip(objective.sets, objective.metrics, strict=True):
        split = record.manifest.splits[name]
        rows += min(split.groups.values()) if metric == WORST_GROUP and split.groups else split.rows
    return rows


def search_of(record: Record) -> SearchOutcome:
    (x, y), confirm = record.spec.data.objectives, record.spec.confirm
    by_config = record.by_config(Stage.SEARCH)
    protected = [measure for measure in record.spec.data.protected if measure.only_set in record.spec.data.selection]
    favoured, at_chance = with_extra_tries(record), configs_at_chance(record, by_config)

    def candidate(run: Run) -> Candidate:
        in_grid = run.origin == Origin.GRID or run.config in record.manifest.grid_configs
        return Candidate(
            run.config,
            run.arm,
            run.score(x),
            run.score(y),
            in_grid,
            run.setting.uninterpolated,
            is_follow_up=not (run.is_trial or in_grid),
            has_extra_tries=run.origin == Origin.GRID and run.arm in favoured,
            is_combined=run.origin == Origin.COMBINED,
            bias_at_chance=run.config in at_chance,
            protected=tuple(map(run.score, protected)),
        )

    runs = [seeds[0] for seeds in by_config.values()]
    plain = {run.setting: candidate(run) for run in runs if run.setting.method == "none"}

    def with_twin(run: Run) -> Candidate:
        twin = twin_of(record, run)
        return replace(candidate(run), twin=plain.get(twin)) if twin else plain[run.setting]

    # A twin is run after the choice that it tests. As a rival it could change that choice, or the tuned baseline.
    rivals = [with_twin(run) for run in runs if run.origin != Origin.TWIN or plain[run.setting].in_grid]
    return SearchOutcome(rivals, confirm.within, confirm.each_method, confirm.pareto, _selection_rows(record))


def to_confirm(record: Record) -> dict[str, list[str]]:
    return search_of(record).to_confirm()


def to_combine(record: Record) -> tuple[Run, Run] | None:
    """The best loss without added rows, and the best added rows without a loss, if no run of the search has both."""
    runs = {run.config: run for run in record.searched() if run.status == Status.COMPLETE and not run.setting.edit}
    losses = {config for config, run in runs.items() if run.setting.method != "none"}
    with_rows = {config for config, run in runs.items() if run.setting.added}
    search = search_of(record)
    loss, rows = search.preferred(losses), search.preferred(with_rows)
    return (runs[loss], runs[rows]) if loss and rows and not losses & with_rows else None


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
    runs = [run for run in runs if can_interpolate(record, run.setting) and run.origin != Origin.TWIN]
    scores = np.array([list(map(run.score, record.spec.data.objectives)) for run in runs])
    return list(itertools.compress(runs, undominated(scores))) if runs else []
