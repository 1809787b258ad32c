"""Which configurations to confirm, and which one the search picks. Only the search's selection scores are looked at."""

import itertools
from collections.abc import Collection

import numpy as np

from raydebias.analysis.frontier import undominated
from raydebias.record.folder import Record
from raydebias.record.values import Run, as_trained
from raydebias.spec.fields import BASELINE


def selection_scores(record: Record) -> dict[str, tuple[float, float]]:
    x, y = record.spec.data.objectives
    return {name: (runs[0].score(x), runs[0].score(y)) for name, runs in record.by_config("search").items()}


def tuned_baseline(record: Record, among: Collection[str] | None = None) -> str | None:
    """The plain run that is best in domain, as anyone would tune a model who was not debiasing it."""
    scores = selection_scores(record)
    plain = [run.config for run in record.where(stage="search", status="complete", arm=BASELINE)]
    return max((name for name in plain if among is None or name in among), key=scores.__getitem__, default=None)


def best_within(record: Record, points: float, among: Collection[str] | None = None) -> str | None:
    """The best out of domain, of those within `points` of the tuned baseline in domain. Ties go to that score."""
    scores = selection_scores(record)
    if (baseline := tuned_baseline(record)) is None:
        return None
    floor = scores[baseline][0] - points / 100 - 1e-9
    allowed = [name for name, (x, _) in scores.items() if x >= floor and (among is None or name in among)]
    return max(allowed, key=lambda name: scores[name][::-1], default=None)


def search_pick(record: Record) -> str | None:
    return best_within(record, record.spec.confirm.within)


def in_domain_pick(record: Record) -> str | None:
    scores = selection_scores(record)
    return max(scores, key=lambda name: scores[name][0], default=None)


def to_interpolate(record: Record) -> list[Run]:
    """The second stages that no other one dominates."""
    runs = record.where(stage="search", status="complete", is_second_stage=True)
    scores = np.array([list(map(run.score, record.spec.data.objectives)) for run in runs])
    return list(itertools.compress(runs, undominated(scores))) if runs else []


def to_confirm(record: Record) -> dict[str, list[str]]:
    """Each configuration to confirm, with the reasons."""
    scores = selection_scores(record)
    runs: dict[str, Run] = {name: found[0] for name, found in record.by_config("search").items()}
    listed = set(record.manifest.grid_configs)
    picks: list[tuple[str | None, str]] = [(BASELINE, "baseline")] * (BASELINE in runs)
    picks += [(tuned_baseline(record), "tuned baseline")] * (sum(run.arm == BASELINE for run in runs.values()) > 1)
    picks += [(search_pick(record), "the search's pick"), (in_domain_pick(record), "in-domain pick")]
    picks += [(name, "grid") for name, run in runs.items() if run.origin == "grid" or name in listed]
    pick = runs.get(str(search_pick(record)))
    if pick and pick.setting.get("from_baseline"):
        path = [name for name, run in runs.items() if as_trained(run.setting) == as_trained(pick.setting)]
        picks += [(name, "the pick's weights, interpolated otherwise") for name in path if name != pick.config]
    arms = [run.arm for run in runs.values() if run.config != BASELINE and record.spec.confirm.each_method]
    for arm in dict.fromkeys(arms):
        own = [name for name, run in runs.items() if run.arm == arm]
        picks.append((max(own, key=lambda name: scores[name][::-1]), f"best {arm}"))
    if scores:
        front = sorted(
            np.array(list(scores))[undominated(np.array(list(scores.values())))].tolist(), key=scores.__getitem__
        )
        kept = np.linspace(0, len(front) - 1, min(len(front), record.spec.confirm.pareto)).round().astype(int)
        picks += [(front[i], "search frontier") for i in kept]
    reasons: dict[str, list[str]] = {}
    for name, reason in picks:
        if name and name in runs:
            reasons.setdefault(name, []).append(reason)
    return reasons
