"""What a study found: its frontiers, and the controls on each point."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from raydebias.analysis import selection, statistics
from raydebias.analysis.companions import Values, companions, control_of
from raydebias.analysis.effort import Effort, efforts
from raydebias.analysis.frontier import Point, frontier, same_seeds
from raydebias.analysis.overlap import Overlap, overlaps
from raydebias.analysis.scores import Scorer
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


@dataclass(frozen=True)
class View:
    """The frontier of the in-domain set against one other set."""

    x: str
    y: str
    chance: float
    points: list[Point]
    controls: dict[str, Controls]
    curve: np.ndarray | None  # the baseline under each shift: x, y, then each of y's classes

    def point(self, name: str | None) -> Point | None:
        return next((point for point in self.points if point.name == name), None)

    def configs(self) -> list[dict[str, Any]]:
        return [{**asdict(point), **asdict(self.controls[point.name])} for point in self.points]


@dataclass(frozen=True)
class Findings:
    record: Record
    scorers: dict[str, Scorer]
    confirmed: bool
    baseline: str | None  # the tuned one, which every verdict is against
    runs: dict[str, list[Run]]  # its runs come first
    views: list[View]  # the study's own out-of-domain set comes first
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

    def share_right(self, config: str) -> np.ndarray:
        """For each pair of the main out-of-domain set, the share of the configuration's runs that get it right."""
        scorer, name = self.scorers[self.main.y], self.main.y
        answers = [scorer.predictions(self.record.logits(run, name)) for run in self.runs[config]]
        return np.mean(np.array(answers) == scorer.gold, axis=0)


def _mean(runs: list[Run], metric: str) -> float | None:
    values = [run.metrics[metric] for run in runs if metric in run.metrics]
    return float(np.mean(values)) if len(values) == len(runs) else None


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
    x, y = (shown[data.in_domain.test], shown[data.out_of_domain.test]) if confirmed else data.selection
    others = [name for name in dict.fromkeys(shown[name] for name in data.also) if confirmed and name not in (x, y)]
    unscored = [name for name in others if not all(run.has_score(name) for run in every)]
    x_curves = [scorers[x].under_shifts(record.logits(run, x))[:, :1] for run in runs.get(str(baseline), [])]
    views = [_view(record, scorers[n], runs, baseline, x, n, x_curves) for n in (y, *others) if n not in unscored]
    reasons = selection.to_confirm(record)
    for each in companions(record, record.spec.confirm.controls):
        why = reasons.setdefault(config_with(runs, each.setting) or f"The study's {each.reason}", [])
        why += [each.reason] * (each.reason not in why)
    missing = _missing(record, list(reasons)) + [f"Not every run has scored {name} yet." for name in unscored]
    return Findings(
        record, scorers, bool(confirmed), baseline, runs, views, selection.search_pick(record),
        selection.in_domain_pick(record), reasons, missing, efforts(record), overlaps(record) if confirmed else {},
    )  # fmt: skip


def _view(
    record: Record,
    scorer: Scorer,
    runs: dict[str, list[Run]],
    baseline: str | None,
    x: str,
    y: str,
    x_curves: list[np.ndarray],
) -> View:
    arms = {name: np.array([[run.accuracy(x), run.accuracy(y)] for run in own]) for name, own in runs.items()}
    seeds = {name: [run.seed for run in own] for name, own in runs.items()}
    points = frontier(arms, baseline, seeds, _collapsed(record, runs, baseline, x, y))
    chance = float(np.bincount(scorer.gold).max() / len(scorer.gold))
    above = statistics.above_chance({name: arm[:, 1] for name, arm in arms.items()}, chance, len(scorer.gold))
    curves = [
        np.hstack([x_curve, scorer.under_shifts(record.logits(run, y))])
        for run, x_curve in zip(runs.get(str(baseline), []), x_curves, strict=True)
    ]
    shifted = {
        point.name: shifted_baseline(np.array(curves), point.x)[:, 1]
        for point in points
        if curves and point.difference is not None
    }
    beyond = statistics.compare(
        {name: (arms[name][:, 1], scores) for name, scores in shifted.items()}, same_seeds(seeds, baseline)
    )

    def against_control(name: str) -> tuple[str | None, float | None, float | None]:
        if not (control := baseline and config_with(runs, control_of(record, runs[name][0], runs[baseline][0]))):
            return None, None, None
        x_gap, gap = (arms[name].mean(axis=0) - arms[control].mean(axis=0)).tolist()
        return control, x_gap, gap

    controls = {
        name: Controls(
            sum(int(run.metrics[f"{y}/degenerate"]) for run in own),
            above[name],
            beyond[name].verdict == "better" if name in beyond and beyond[name].verdict else None,
            float(shifted[name].mean()) if name in shifted else None,
            _mean(own, f"{y}/entailed"),
            _mean(own, f"{y}/non_entailed"),
            _mean(own, f"{y}/auc"),
            *against_control(name),
        )
        for name, own in runs.items()
    }
    return View(x, y, chance, points, controls, np.mean(curves, axis=0) if curves else None)


def _collapsed(record: Record, runs: dict[str, list[Run]], baseline: str | None, x: str, y: str) -> list[str]:
    """Those with a run that gives one answer in domain, or whose gain on y comes of always giving one answer there."""
    counts = record.manifest.splits[x].labels.values()
    varied = max(counts) < _NEARLY_ONE_CLASS * sum(counts)
    floor = (_mean(runs[baseline], f"{y}/accuracy") or 0) + statistics.LEAST_DIFFERENCE if baseline else np.inf
    return [
        name
        for name, own in runs.items()
        if (varied and _mean(own, f"{x}/degenerate"))
        or (_mean(own, f"{y}/degenerate") == 1 and (_mean(own, f"{y}/accuracy") or 0) >= floor)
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
