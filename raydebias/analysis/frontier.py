"""The frontier of configurations, each a set of runs scored in domain (x) and out of domain (y)."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raydebias.analysis import statistics
from raydebias.analysis.verdict import COLLAPSED, Difference, Score, estimate, judge

DRAWS = 4000


@dataclass(frozen=True)
class Point:
    """A configuration's mean scores, and its differences from the reference. Those without a prefix are on y."""

    name: str
    n: int  # its runs
    x: float
    y: float
    on_frontier: bool
    verdict: str | None = None
    x_interval: tuple[float, float] | None = None  # of the mean, over seeds
    y_interval: tuple[float, float] | None = None
    x_sd: float | None = None
    y_sd: float | None = None
    difference: float | None = None
    low: float | None = None  # the interval of that difference
    high: float | None = None
    p_adjusted: float | None = None
    more_seeds: int | None = None
    x_difference: float | None = None
    x_low: float | None = None
    x_high: float | None = None
    x_verdict: str | None = None
    frontier_probability: float | None = None


def undominated(points: np.ndarray) -> np.ndarray:
    """For each point of [..., points, 2], whether no other point is as good on both axes and better on one."""
    x, y = np.moveaxis(np.round(points, 12), -1, 0)  # equal means can differ in their last bits
    order = np.lexsort((-y, -x))
    x = np.take_along_axis(x, order, -1)
    y = np.take_along_axis(y, order, -1)
    # In order of falling x, a point survives if it is the first to reach its y, or ties that point on both axes.
    best_y = np.maximum.accumulate(y, axis=-1)
    is_first = np.concatenate([np.ones_like(y[..., :1], bool), y[..., 1:] > best_y[..., :-1]], axis=-1)
    first_to_reach = np.maximum.accumulate(is_first * np.arange(y.shape[-1]), axis=-1)
    survives = (y == best_y) & (x == np.take_along_axis(x, first_to_reach, -1))
    return np.take_along_axis(survives, order.argsort(), -1)


def _frontier_probabilities(scores: Mapping[str, np.ndarray]) -> dict[str, float]:
    """How often each configuration is on the frontier, in draws of the true means.

    A single run has no spread to draw from, so it stays where it is and gets no probability.
    """
    if all(len(runs) < 2 for runs in scores.values()):
        return {}
    random = np.random.default_rng(0)
    draws = [
        statistics.plausible_means(runs, DRAWS, random) if len(runs) > 1 else runs.repeat(DRAWS, axis=0)
        for runs in scores.values()
    ]
    shares = undominated(np.stack(draws, axis=1)).mean(axis=0).tolist()
    return {name: share for name, share in zip(scores, shares, strict=True) if len(scores[name]) > 1}


def _point(name: str, runs: np.ndarray, on_frontier: bool, probability: float | None) -> Point:
    x, y = runs.mean(axis=0).tolist()
    x_sd, y_sd = runs.std(axis=0, ddof=1).tolist() if len(runs) > 1 else (None, None)
    return Point(
        name,
        len(runs),
        x,
        y,
        on_frontier,
        x_interval=statistics.interval(runs[:, 0]),
        y_interval=statistics.interval(runs[:, 1]),
        x_sd=x_sd,
        y_sd=y_sd,
        frontier_probability=probability,
    )


def _with_differences(point: Point, on_x: Difference, on_y: Difference) -> Point:
    return replace(
        point,
        difference=on_y.difference,
        low=on_y.low,
        high=on_y.high,
        verdict=on_y.verdict,
        p_adjusted=on_y.p_adjusted,
        more_seeds=on_y.more_seeds,
        x_difference=on_x.difference,
        x_low=on_x.low,
        x_high=on_x.high,
        x_verdict=on_x.verdict,
    )


def frontier(
    scores: Mapping[str, np.ndarray],
    differences: Mapping[str, tuple[Difference, Difference]],
    collapsed: Collection[str] = (),
) -> list[Point]:
    """A point for each configuration, from its [runs, 2] scores and its differences from the reference on both axes.

    A collapsed configuration is neither tested nor on the frontier.
    """
    sound = {name: runs for name, runs in scores.items() if name not in collapsed}
    means = np.array([runs.mean(axis=0) for runs in sound.values()])
    on_frontier = dict(zip(sound, undominated(means).tolist(), strict=True)) if sound else {}
    probabilities = _frontier_probabilities(sound)
    points = []
    for name, runs in scores.items():
        point = _point(name, runs, on_frontier.get(name, False), probabilities.get(name))
        if name in collapsed:
            point = replace(point, verdict=COLLAPSED)
        elif name in differences:
            point = _with_differences(point, *differences[name])
        points.append(point)
    return points


def frontier_of_runs(
    scores: Mapping[str, np.ndarray], reference: str | None, seeds: Mapping[str, Sequence[Any]] | None = None
) -> tuple[list[Point], list[str]]:
    """The points of runs that have no predictions, and the configurations whose seeds pair off with the reference's."""
    if reference is None:
        return frontier(scores, {}), []

    def score(name: str, axis: int) -> Score:
        if not seeds:
            return Score(scores[name][:, axis])
        by_seed = np.argsort(seeds[name], kind="stable")
        return Score(scores[name][by_seed, axis], tuple(sorted(seeds[name])))

    others = [name for name in scores if name != reference]
    on_x = judge({name: estimate(score(reference, 0), score(name, 0)) for name in others})
    on_y = judge({name: estimate(score(reference, 1), score(name, 1)) for name in others})
    paired = [name for name in others if score(name, 0).pairs_off_with(score(reference, 0))]
    return frontier(scores, {name: (on_x[name], on_y[name]) for name in others}), paired
