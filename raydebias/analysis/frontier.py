"""The frontier of configurations, each a set of runs scored on two axes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raydebias.analysis import statistics

DRAWS = 4000
COLLAPSED = "collapsed"


@dataclass(frozen=True)
class Point:
    name: str
    n: int
    x: float
    y: float
    on_frontier: bool
    verdict: str | None = None  # of y against the baseline's
    x_interval: tuple[float, float] | None = None
    y_interval: tuple[float, float] | None = None
    difference: float | None = None
    p_adjusted: float | None = None
    more_seeds: int | None = None
    x_difference: float | None = None
    x_verdict: str | None = None
    frontier_probability: float | None = None


def undominated(points: np.ndarray) -> np.ndarray:
    """For [..., points, 2]: whether no other point is as good on both axes and better on one."""
    x, y = np.moveaxis(np.round(points, 12), -1, 0)  # equal means can differ in their last bits
    order = np.lexsort((-y, -x))
    x, y = np.take_along_axis(x, order, -1), np.take_along_axis(y, order, -1)
    # In order of falling x, a point survives if it is the first to reach its y, or ties that point on both axes.
    best = np.maximum.accumulate(y, axis=-1)
    rises = np.concatenate([np.ones_like(y[..., :1], bool), y[..., 1:] > best[..., :-1]], axis=-1)
    leader = np.maximum.accumulate(rises * np.arange(y.shape[-1]), axis=-1)
    survives = (y == best) & (x == np.take_along_axis(x, leader, -1))
    return np.take_along_axis(survives, order.argsort(), -1)


def frontier(
    arms: Mapping[str, np.ndarray],
    baseline: str | None,
    seeds: Mapping[str, Sequence[Any]] | None = None,
    collapsed: Collection[str] = (),
) -> list[Point]:
    """`arms` holds each configuration's [runs, 2] scores, and `seeds` each run's seed where that is known.

    A collapsed configuration is neither tested nor on the frontier.
    """
    if seeds:
        arms = {name: runs[np.argsort(seeds[name], kind="stable")] for name, runs in arms.items()}
    sound = {name: runs for name, runs in arms.items() if name not in collapsed}
    means = {name: runs.mean(axis=0) for name, runs in arms.items()}
    on_frontier = (
        dict(zip(sound, undominated(np.array([means[n] for n in sound])).tolist(), strict=True)) if sound else {}
    )
    probabilities = dict(zip(sound, _probabilities(sound), strict=True))
    tested = [name for name in sound if baseline in sound and name != baseline]
    paired = same_seeds(seeds, baseline)
    x_tests, y_tests = (
        statistics.compare({name: (arms[name][:, axis], arms[str(baseline)][:, axis]) for name in tested}, paired)
        for axis in (0, 1)
    )
    points = []
    for name, runs in arms.items():
        more: dict[str, Any] = {"verdict": COLLAPSED} if name in collapsed else {}
        if name in tested:
            more = vars(y_tests[name]) | {"x_difference": x_tests[name].difference, "x_verdict": x_tests[name].verdict}
        more |= {"x_interval": statistics.interval(runs[:, 0]), "y_interval": statistics.interval(runs[:, 1])}
        more["frontier_probability"] = probabilities.get(name)
        x, y = means[name].tolist()
        points.append(Point(name, len(runs), x, y, on_frontier.get(name, False), **more))
    return points


def same_seeds(seeds: Mapping[str, Sequence[Any]] | None, baseline: str | None) -> list[str]:
    """The configurations whose runs pair off with the baseline's."""
    if not seeds or baseline is None or len(set(wanted := sorted(seeds[baseline]))) < len(wanted):
        return []
    return [name for name, own in seeds.items() if sorted(own) == wanted]


def _probabilities(arms: Mapping[str, np.ndarray]) -> list[float | None]:
    """A single run has no spread to draw from: it stays where it is, and gets no probability."""
    if all(len(runs) < 2 for runs in arms.values()):
        return [None] * len(arms)
    random = np.random.default_rng(0)
    draws = [
        statistics.plausible_means(runs, DRAWS, random) if len(runs) > 1 else runs.repeat(DRAWS, axis=0)
        for runs in arms.values()
    ]
    shares = undominated(np.stack(draws, axis=1)).mean(axis=0).tolist()
    return [share if len(runs) > 1 else None for share, runs in zip(shares, arms.values(), strict=True)]
