"""Which configuration the search picks, and which ones the study runs next. Only selection scores are looked at."""

import itertools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from raydebias.analysis.frontier import undominated
from raydebias.analysis.statistics import LEAST_DIFFERENCE
from raydebias.analysis.twins import configs_at_chance, twin_of
from raydebias.data.groups import WORST_GROUP
from raydebias.record.folder import Record
from raydebias.record.values import Origin, Run, Stage, Status
from raydebias.train.setting import BASELINE, ORIGINAL, Setting

_ROUNDING = 1e-9  # a score that equals its limit must pass


@dataclass(frozen=True)
class Candidate:
    """A configuration that the search finished, with its scores in domain (x) and out of domain (y)."""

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
    is_plain_edit: bool = False  # it trains with the usual loss, on rows with the shortcut removed or swapped
    twin: "Candidate | None" = None  # if the search has run it
    protected: tuple[float, ...] = ()  # its scores on the selection sets of data.protect


@dataclass(frozen=True)
class SearchOutcome:
    """The search's finished configurations, and the study's rules for choosing among them.

    Where a method takes `among`, it considers only the candidates with those names.
    """

    candidates: list[Candidate]
    within: float  # the points in domain that the pick may cost
    each_method: bool = False  # whether each method's best is confirmed
    pareto: int = 0  # how many points of the search's frontier are confirmed
    selection_rows: int | None = None  # the number of rows behind the score out of domain

    def _among(self, names: Collection[str] | None) -> list[Candidate]:
        if names is None:
            return self.candidates
        return [candidate for candidate in self.candidates if candidate.name in names]

    def _candidate(self, name: str | None) -> Candidate | None:
        return next((candidate for candidate in self.candidates if candidate.name == name), None)

    @property
    def baselines(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.arm == BASELINE]

    def tuned_baseline(self, among: Collection[str] | None = None) -> str | None:
        """The plain run that is best in domain, as anyone would tune a model who was not debiasing it."""
        plain = [candidate for candidate in self._among(among) if candidate.arm == BASELINE]
        return max(plain, key=lambda candidate: (candidate.x, candidate.y)).name if plain else None

    def reference(self, among: Collection[str] | None = None) -> str | None:
        """What the user has: the untouched checkpoint where that is trained for the task, or else plain training."""
        for candidate in self._among(among):
            if candidate.arm == ORIGINAL:
                return candidate.name
        return self.tuned_baseline(among)

    @cached_property
    def _reference(self) -> Candidate | None:
        return self._candidate(self.reference())

    @cached_property
    def _choosable(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if not candidate.bias_at_chance]

    def _floor(self, points: float) -> float:
        """The lowest score in domain that is within `points` of the reference's."""
        return self._reference.x - points / 100 - _ROUNDING if self._reference else np.inf

    def _keeps_protected_sets(self, candidate: Candidate, points: float) -> bool:
        if not (self._reference and candidate.protected):
            return True
        scores = zip(self._reference.protected, candidate.protected, strict=True)
        return all(after >= before - points / 100 - _ROUNDING for before, after in scores)

    def best_within(self, points: float, among: Collection[str] | None = None) -> str | None:
        """The best candidate out of domain, of those within `points` of the reference in domain and on protected sets.

        Ties go to the score in domain.
        """
        floor = self._floor(points)
        affordable = [
            candidate
            for candidate in self._among(among)
            if candidate.x >= floor and self._keeps_protected_sets(candidate, points) and not candidate.bias_at_chance
        ]
        return max(affordable, key=lambda candidate: (candidate.y, candidate.x)).name if affordable else None

    def preferred(self, among: Collection[str]) -> str | None:
        """The best candidate by the study's rule or, where all of them cost too much, the best out of domain."""
        return self.best_within(self.within, among) or self.best_within(100, among)

    def best_of(self, arm: str, among: Collection[str] | None = None) -> str | None:
        """A method's best. Confirmation, the tables and the appendix all ask here, and ablations use the same rule."""
        if arm == BASELINE:
            return self.tuned_baseline(among)
        of_method = [candidate for candidate in self._among(among) if candidate.arm == arm]
        return self.preferred({candidate.name for candidate in of_method if not candidate.is_follow_up})

    @property
    def _fairly_tried(self) -> set[str]:
        return {candidate.name for candidate in self.candidates if not candidate.has_extra_tries}

    @cached_property
    def front_runner(self) -> Candidate | None:
        """The best candidate by the study's rule, before it is held against its twin."""
        return self._candidate(self.best_within(self.within, self._fairly_tried))

    def _ties(self, without_loss: Candidate, with_loss: Candidate) -> bool:
        """Whether the loss's lead is within the sampling error of its score, and doing without it costs little more."""
        variance = with_loss.y * (1 - with_loss.y) / self.selection_rows if self.selection_rows else 0
        margin = max(LEAST_DIFFERENCE, 1.96 * variance**0.5)
        is_affordable = without_loss.x >= min(self._floor(self.within), with_loss.x - LEAST_DIFFERENCE)
        is_close = with_loss.y - without_loss.y < margin
        return is_affordable and is_close and self._keeps_protected_sets(without_loss, self.within)

    @cached_property
    def _picked(self) -> Candidate | None:
        leader = self.front_runner
        if not leader or leader.arm in (BASELINE, ORIGINAL, "none"):
            return leader
        # An edit leaves no shortcut in the training rows, where a loss only works against one that is still there.
        edits = {candidate.name for candidate in self.candidates if candidate.is_plain_edit}
        best_edit = self._candidate(self.best_within(self.within, edits))
        ties = [rival for rival in (leader.twin, best_edit) if rival and self._ties(rival, leader)]
        return max(ties, key=lambda candidate: (candidate.y, candidate.x), default=leader)

    @property
    def pick(self) -> str | None:
        """The front runner, or else its twin or the best edit of the shortcut, if one of those does as well."""
        return self._picked.name if self._picked else None

    def pick_within(self, points: float, confirmed: Collection[str]) -> str | None:
        """The pick if it might cost `points` or, where that one is unconfirmed, the best confirmed at that cost."""
        pick = replace(self, within=points).pick
        return pick if pick in confirmed else self.best_within(points, self._fairly_tried.intersection(confirmed))

    @property
    def in_domain_pick(self) -> str | None:
        """The candidate that one would choose with no challenge set."""
        return max(self._choosable, key=lambda candidate: candidate.x).name if self._choosable else None

    @property
    def untried_methods(self) -> list[str]:
        """The methods whose bias model was at chance in every run."""
        tried = {candidate.arm for candidate in self._choosable}
        return list(dict.fromkeys(candidate.arm for candidate in self.candidates if candidate.arm not in tried))

    def _thinned_frontier(self) -> list[str]:
        """Up to `pareto` candidates, evenly spaced along the search's frontier."""
        if not self._choosable:
            return []
        scores = np.array([(candidate.x, candidate.y) for candidate in self._choosable])
        frontier = list(itertools.compress(self._choosable, undominated(scores)))
        frontier.sort(key=lambda candidate: (candidate.x, candidate.y))
        places = np.linspace(0, len(frontier) - 1, min(len(frontier), self.pareto)).round().astype(int)
        return [frontier[place].name for place in places]

    def _other_blends_of_pick(self) -> list[str]:
        picked = self._picked
        if not (picked and picked.uninterpolated):
            return []
        blends = [candidate for candidate in self.candidates if candidate.uninterpolated == picked.uninterpolated]
        return [blend.name for blend in blends if blend.name != picked.name]

    def to_confirm(self) -> dict[str, list[str]]:
        """Each configuration to confirm, with the reasons."""
        reasons: dict[str, list[str]] = {}

        def confirm(reason: str, *names: str | None) -> None:
            for name in filter(None, names):
                reasons.setdefault(name, []).append(reason)

        if self._candidate(ORIGINAL):
            confirm("the untouched model", ORIGINAL)
        if self._candidate(BASELINE):
            confirm("baseline", BASELINE)
        if len(self.baselines) > 1:
            confirm("tuned baseline", self.tuned_baseline())
        confirm("the search's pick", self.pick)
        confirm("in-domain pick", self.in_domain_pick)
        confirm("grid", *(candidate.name for candidate in self.candidates if candidate.in_grid))
        confirm("the pick's weights, interpolated otherwise", *self._other_blends_of_pick())
        if self.each_method:
            arms = dict.fromkeys(candidate.arm for candidate in self.candidates)
            confirm("its method's best", *(self.best_of(arm) for arm in arms if arm not in (BASELINE, ORIGINAL)))
        combined = [candidate.name for candidate in self._choosable if candidate.is_combined]
        confirm("the best loss on the best added rows", *combined)
        confirm("search frontier", *self._thinned_frontier())
        return reasons


def with_extra_tries(record: Record) -> list[str]:
    """In a study that searches, the methods to which the grid gives clearly more runs than any method has trials."""
    searched = [run for run in record.searched() if run.arm != BASELINE]
    trial_counts = Counter(run.arm for run in searched if run.is_trial)
    if not trial_counts:
        return []
    run_counts = Counter(run.arm for run in searched)
    return [arm for arm, count in run_counts.items() if count > max(trial_counts.values()) + 1]


def _selection_rows(record: Record) -> int:
    """The number of rows behind the score out of domain. A worst group's score rests on one group's rows."""
    objective = record.spec.data.objectives[1]
    rows = 0
    for set_name, metric in zip(objective.sets, objective.metrics, strict=True):
        split = record.manifest.splits[set_name]
        rows += min(split.groups.values()) if metric == WORST_GROUP and split.groups else split.rows
    return rows


def search_of(record: Record) -> SearchOutcome:
    """The outcome of a study's search, as far as it has run."""
    data = record.spec.data
    x, y = data.objectives
    runs_by_config = record.by_config(Stage.SEARCH)
    protected = [measure for measure in data.protected if measure.only_set in data.selection]
    favoured_methods = with_extra_tries(record)
    at_chance = configs_at_chance(record, runs_by_config)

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
            has_extra_tries=run.origin == Origin.GRID and run.arm in favoured_methods,
            is_combined=run.origin == Origin.COMBINED,
            bias_at_chance=run.config in at_chance,
            is_plain_edit=bool(run.setting.edit) and run.setting.method == "none",
            protected=tuple(map(run.score, protected)),
        )

    runs = [config_runs[0] for config_runs in runs_by_config.values()]
    with_usual_loss = {run.setting: candidate(run) for run in runs if run.setting.method == "none"}

    def with_twin(run: Run) -> Candidate:
        twin = twin_of(record, run)
        return replace(candidate(run), twin=with_usual_loss.get(twin)) if twin else with_usual_loss[run.setting]

    # A twin is run after the choice that it tests. As a rival it could change that choice, or the tuned baseline.
    rivals = [with_twin(run) for run in runs if run.origin != Origin.TWIN or with_usual_loss[run.setting].in_grid]
    confirm = record.spec.confirm
    return SearchOutcome(rivals, confirm.within, confirm.each_method, confirm.pareto, _selection_rows(record))


def to_confirm(record: Record) -> dict[str, list[str]]:
    """Each configuration that the search puts forward for confirmation, with the reasons."""
    return search_of(record).to_confirm()


def to_combine(record: Record) -> tuple[Run, Run] | None:
    """The best loss without added rows, and the best added rows without a loss, if no run of the search has both."""
    runs = {run.config: run for run in record.searched() if run.status == Status.COMPLETE and not run.setting.edit}
    with_loss = {config for config, run in runs.items() if run.setting.method != "none"}
    with_rows = {config for config, run in runs.items() if run.setting.added}
    if with_loss & with_rows:
        return None
    search = search_of(record)
    best_loss = search.preferred(with_loss)
    best_rows = search.preferred(with_rows)
    return (runs[best_loss], runs[best_rows]) if best_loss and best_rows else None


def to_deepen(record: Record) -> list[Run]:
    """The trials to run again with more layers: the best by the study's own rule, in order."""
    deeper = record.spec.search.deeper
    if not deeper:
        return []
    search = search_of(record)
    trials = record.where(stage=Stage.SEARCH, status=Status.COMPLETE, is_trial=True)
    remaining = {run.config: run for run in trials if run.arm != BASELINE}
    best: list[Run] = []
    while len(best) < deeper.best and (config := search.preferred(remaining)):
        best.append(remaining.pop(config))
    return best


def can_interpolate(record: Record, setting: Setting) -> bool:
    """Whether the setting goes on from a model that does the task: the baseline's, or the original."""
    is_repair = record.manifest.has_original and setting.arm not in (BASELINE, ORIGINAL)
    return setting.interpolate == 1 and (setting.from_baseline or is_repair)


def to_interpolate(record: Record) -> list[Run]:
    """The frontier of the runs that can be interpolated."""
    complete = record.where(stage=Stage.SEARCH, status=Status.COMPLETE)
    runs = [run for run in complete if can_interpolate(record, run.setting) and run.origin != Origin.TWIN]
    if not runs:
        return []
    scores = np.array([[run.score(axis) for axis in record.spec.data.objectives] for run in runs])
    return list(itertools.compress(runs, undominated(scores)))
