"""What a study found: its frontiers, and the controls on each point."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from raydebias.analysis import selection, statistics
from raydebias.analysis.companions import Values, companions, control_of
from raydebias.analysis.effort import Effort, efforts
from raydebias.analysis.frontier import Point, frontier, same_seeds
from raydebias.analysis.overlap import Overlap, overlaps
from raydebias.analysis.scores import Scorer, chance, imported_metrics
from raydebias.data.objective import Objective
from raydebias.record.folder import Record
from raydebias.record.values import Run
from raydebias.spec.fields import BASELINE

_NEARLY_ONE_CLASS = 0.95  # on such a set, one answer throughout can be a sound model's


@dataclass(frozen=True)
class Controls:
    degenerate_runs: int
    above_chance: bool
    beyond_threshold: bool | None  # None where there is no test
    threshold_y: float | None  # the best that a shifted baseline scores at this point's x or above
    entailed: float | None
    non_entailed: float | None
    auc: float | None
    control: str | None  # the step-matched one, where this trains longer than the baseline
    x_difference_from_control: float | None
    difference_from_control: float | None
    verdict_from_control: str | None
    imported: bool


@dataclass(frozen=True)
class View:
    """The frontier of the in-domain objective against one other."""

    across: Objective
    up: Objective
    chance: float
    points: list[Point]
    controls: dict[str, Controls]
    curve: np.ndarray | None  # the baseline under each shift: x and y

    @property
    def x(self) -> str:
        return self.across.name

    @property
    def y(self) -> str:
        return self.up.name

    @property
    def sets(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.across.sets, *self.up.sets)))

    def point(self, name: str | None) -> Point | None:
        return next((point for point in self.points if point.name == name), None)

    def configs(self) -> list[dict[str, Any]]:
        return [
            asdict(point) | (asdict(own) if (own := self.controls.get(point.name)) else {}) for point in self.points
        ]


@dataclass(frozen=True)
class Findings:
    record: Record
    scorers: dict[str, Scorer]
    confirmed: bool
    baseline: str | None  # the tuned one, which every verdict is against
    runs: dict[str, list[Run]]  # its runs come first
    views: list[View]  # the study's own out-of-domain objective comes first
    search_pick: str | None  # chosen on the selection sets, before any confirmation
    in_domain_pick: str | None
    reasons: dict[str, list[str]]
    missing: list[str]
    efforts: dict[str, Effort]
    overlaps: dict[str, Overlap]

    @property
    def main(self) -> View:
        return self.views[0]

    @property
    def baseline_trials(self) -> int:
        return len(self.record.where(stage="search", status="complete", arm=BASELINE))

    def mean(self, config: str, metric: str) -> float | None:
        return _mean(self.runs[config], metric)

    def share_right(self, config: str, name: str) -> np.ndarray:
        """For each pair of a set, the share of the configuration's runs that get it right."""
        scorer = self.scorers[name]
        answers = [scorer.predictions(self.record.logits(run, name)) for run in self.runs[config]]
        return np.mean(np.array(answers) == scorer.gold, axis=0)


def _mean(runs: list[Run], metric: str) -> float | None:
    values = [run.metrics[metric] for run in runs if metric in run.metrics]
    return float(np.mean(values)) if len(values) == len(runs) else None


def under_shifts(record: Record, scorers: dict[str, Scorer], runs: list[Run], objective: Objective) -> np.ndarray:
    """[runs, shifts]. One shift serves all the sets of a mean, as it would have to in use."""
    parts = list(zip(objective.sets, objective.metrics, strict=True))
    each = [[scorers[name].under_shifts(record.logits(run, name), metric) for name, metric in parts] for run in runs]
    return np.array([np.mean(own, axis=0) for own in each])


def config_with(runs: dict[str, list[Run]], setting: Values | None) -> str | None:
    return next((name for name, own in runs.items() if own[0].setting == setting), None)


def find(record: Record) -> Findings:
    record.require_whole()
    data = record.spec.data
    scorers = {name: Scorer(each, record.manifest.labels, data.collapse) for name, each in record.sets.items()}
    confirmed = selection.tuned_baseline(record, among=record.by_config("confirm"))
    baseline = confirmed or selection.tuned_baseline(record)
    runs = record.by_config("confirm" if confirmed else "search")
    runs = {
        name: sorted(runs[name], key=lambda run: run.seed) for name in sorted(runs, key=lambda name: name != baseline)
    }
    every = [run for own in runs.values() for run in own]
    # A sample gives way to its whole set, once every run has scored that.
    shown = {n: data.whole(n) if all(run.has_score(data.whole(n)) for run in every) else n for n in data.tests}
    tested = [replace(each, sets=tuple(shown[name] for name in each.sets)) for each in data.test_objectives]
    x, y = tested if confirmed else data.objectives
    also = dict.fromkeys(shown[name] for name in data.also)
    others = [name for name in also if confirmed and name not in (*x.sets, *y.sets)]
    unscored = [name for name in others if not all(run.has_score(name) for run in every)]
    x_curves = under_shifts(record, scorers, runs.get(str(baseline), []), x)
    ups = [y, *(y.parts if not y.only_set else []), *(Objective((name,)) for name in others if name not in unscored)]
    runs |= {name: own for name, own in _imported_runs(record, scorers).items() if baseline and _has(own, x, y)}
    views = [
        _view(record, scorers, {n: own for n, own in runs.items() if _has(own, up)}, baseline, *axes, x_curves)
        for up in ups
        for axes in [(x.shown_as(record.names), up.shown_as(record.names))]
    ]
    reasons = selection.to_confirm(record)
    for each in companions(record, record.spec.confirm.controls):
        why = reasons.setdefault(config_with(runs, each.setting) or f"The study's {each.reason}", [])
        why += [each.reason] * (each.reason not in why)
    missing = _missing(record, list(reasons)) + [f"Not every run has scored {name} yet." for name in unscored]
    return Findings(
        record, scorers, bool(confirmed), baseline, runs, views, selection.search_pick(record),
        selection.in_domain_pick(record), reasons, missing, efforts(record), overlaps(record) if confirmed else {},
    )  # fmt: skip


def _has(runs: list[Run], *objectives: Objective) -> bool:
    return all(part.key in runs[0].metrics for each in objectives for part in each.parts)


def _imported_runs(record: Record, scorers: dict[str, Scorer]) -> dict[str, list[Run]]:
    """A run a file. Their seeds are unknown, and negative here so that they pair off with no trained run."""
    found: dict[str, list[Run]] = {}
    for each in (each for each in record.imported if each.set_name in scorers):
        about: dict[str, Any] = {"stage": "confirm", "origin": "imported", "status": "complete", "started": each.added}
        about |= {"run_id": "", "config": each.name, "setting": {"method": "imported"}, "recipe": {}}
        runs = found.setdefault(each.name, [Run(number=i, seed=-1 - i, **about) for i in range(len(each.files))])
        for run, metrics in zip(runs, imported_metrics(scorers[each.set_name], each), strict=True):
            run.metrics.update(metrics)
    return found


def _view(
    record: Record,
    scorers: dict[str, Scorer],
    runs: dict[str, list[Run]],
    baseline: str | None,
    x: Objective,
    y: Objective,
    x_curves: np.ndarray,
) -> View:
    arms = {name: np.array([[run.score(x), run.score(y)] for run in own]) for name, own in runs.items()}
    seeds = {name: [run.seed for run in own] for name, own in runs.items()}
    points = frontier(arms, baseline, seeds, _collapsed(record, runs, baseline, x, y))
    guessing, rows = chance(scorers, y), min(len(scorers[name].gold) for name in y.sets)
    above = statistics.above_chance({name: arm[:, 1] for name, arm in arms.items()}, guessing, rows)
    curves = np.stack([x_curves, under_shifts(record, scorers, runs.get(str(baseline), []), y)], axis=-1)
    shifted = {point.name: shifted_baseline(curves, point.x)[:, 1] for point in points if point.difference is not None}
    beyond = statistics.compare(
        {name: (arms[name][:, 1], scores) for name, scores in shifted.items()}, same_seeds(seeds, baseline)
    )

    matched = {
        name: control
        for name in runs
        if baseline and (control := config_with(runs, control_of(record, runs[name][0], runs[baseline][0])))
    }
    from_control = statistics.compare(
        {name: (arms[name][:, 1], arms[matched[name]][:, 1]) for name in matched if name in shifted},
        [name for name, control in matched.items() if control in same_seeds(seeds, name)],
    )

    def against_control(name: str) -> tuple[str | None, float | None, float | None, str | None]:
        if name not in matched:
            return None, None, None, None
        x_gap, gap = (arms[name].mean(axis=0) - arms[matched[name]].mean(axis=0)).tolist()
        return matched[name], x_gap, gap, from_control[name].verdict if name in from_control else None

    controls = {
        name: Controls(
            sum(_gives_one_answer(run, y.sets) for run in own),
            above[name],
            beyond[name].verdict == "better" if name in beyond and beyond[name].verdict else None,
            float(shifted[name].mean()) if name in shifted else None,
            _mean(own, f"{y.only_set}/entailed"),
            _mean(own, f"{y.only_set}/non_entailed"),
            _mean(own, f"{y.only_set}/auc"),
            *against_control(name),
            own[0].origin == "imported",
        )
        for name, own in runs.items()
    }
    return View(x, y, guessing, points, controls, curves.mean(axis=0) if len(curves) else None)


def _gives_one_answer(run: Run, sets: Iterable[str]) -> bool:
    return all(run.metrics[f"{name}/degenerate"] for name in sets)


def _collapsed(
    record: Record, runs: dict[str, list[Run]], baseline: str | None, x: Objective, y: Objective
) -> list[str]:
    """Those with a run that gives one answer in domain, or whose gain on y comes of always giving one answer there."""
    counts = {name: record.manifest.splits[name].labels.values() for name in x.sets}
    varied = [name for name, own in counts.items() if max(own) < _NEARLY_ONE_CLASS * sum(own)]
    means = {name: np.mean([run.score(y) for run in own]) for name, own in runs.items()}
    floor = means[baseline] + statistics.LEAST_DIFFERENCE if baseline else np.inf
    return [
        name
        for name, own in runs.items()
        if (varied and any(_gives_one_answer(run, varied) for run in own))
        or (all(_gives_one_answer(run, y.sets) for run in own) and means[name] >= floor)
    ]


def shifted_baseline(curves: np.ndarray, x: float) -> np.ndarray:
    """Each seed's x and y at the one shift that does best on average while keeping x, or as much of it as it can."""
    mean_x, mean_y = curves[:, :, 0].mean(axis=0), curves[:, :, 1].mean(axis=0)
    allowed = mean_x >= min(x, mean_x.max()) - 1e-12
    return curves[:, np.where(allowed, mean_y, -1).argmax(), :2]


def _missing(record: Record, to_confirm: list[str]) -> list[str]:
    spec, notes = record.spec, []
    searched = [run for run in record.searched() if run.status != "unfinished"]
    planned = record.manifest.search_runs
    if len(searched) < planned:
        notes.append(f"The search has finished {len(searched)} of its {planned} runs.")
    seeds = len(spec.fresh_seeds)
    confirmed = record.by_config("confirm")
    short = {name: len(confirmed.get(name, [])) for name in to_confirm if len(confirmed.get(name, [])) < seeds}
    if seeds and not confirmed:
        notes.append("No configuration has been confirmed over fresh seeds yet.")
    else:
        notes += [f"{name} has {count} of its {seeds} confirmation seeds." for name, count in short.items()]
    if failed := record.where(status="failed"):
        notes.append(f"{len(failed)} of {len(record.runs)} runs failed, and count in no mean.")
    return notes
