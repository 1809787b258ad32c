"""The frontier of configurations, each a set of runs scored on two axes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raydebias.analysis import statistics
from raydebias.analysis.verdict import COLLAPSED, Difference, Score, estimate, judge

DRAWS = 4000


@dataclass(frozen=True)
class Point:
    name: str
    n: int
    x: float
    y: float
    on_frontier: bool
    verdict: str | None = None  # of y against the reference's
    x_interval: tuple[float, float] | None = None  # of the mean, over seeds
    y_interval: tuple[float, float] | None = None
    x_sd: float | None = None
    y_sd: float | None = None
    difference: float | None = None
    low: float | None = None  # of that difference
    high: float | None = None
    p_adjusted: float | None = None
    more_seeds: int | None = None
    x_difference: float | None = None
    x_low: float | None = None
    x_high: float | None = None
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
    differences: Mapping[str, tuple[Difference, Difference]],
    collapsed: Collection[str] = (),
) -> list[Point]:
    """From each configuration's [runs, 2] scores, and its differences from the reference on both axes.

    A collapsed configuration is neither tested nor on the frontier.
    """
    sound = {name: runs for name, runs in arms.items() if name not in collapsed}
    means = np.array([runs.mean(axis=0) for runs in sound.values()])
    on_frontier = dict(zip(sound, undominated(means).tolist(), strict=True)) if sound else {}
    probabilities = dict(zip(sound, _probabilities(sound), strict=True))
    points = []
    for name, runs in arms.items():
        more: dict[str, Any] = {"frontier_probability": probabilities.get(name)}
        more |= {"x_interval": statistics.interval(runs[:, 0]), "y_interval": statistics.interval(runs[:, 1])}
        if len(runs) > 1:
            more |= dict(zip(("x_sd", "y_sd"), runs.std(axis=0, ddof=1).tolist(), strict=True))
        if name in collapsed:
            more["verdict"] = COLLAPSED
        elif name in differences:
            across, up = differences[name]
            for field in ("difference", "low", "high", "verdict"):
                more |= {field: getattr(up, field), f"x_{field}": getattr(across, field)}
            more |= {"p_adjusted": up.p_adjusted, "more_seeds": up.more_seeds}
        x, y = runs.mean(axis=0).tolist()
        points.append(Point(name, len(runs), x, y, on_frontier.get(name, False), **more))
    return points


def frontier_of_runs(
    arms: Mapping[str, np.ndarray], reference: str | None, seeds: Mapping[str, Sequence[Any]] | None = None
) -> tuple[list[Point], list[str]]:
    """From scores without predictions. Also gives the configurations whose runs pair off with the reference's."""

    def score(name: str, axis: int) -> Score:
        if not seeds:
            return Score(arms[name][:, axis])
        return Score(arms[name][np.argsort(seeds[name], kind="stable"), axis], tuple(sorted(seeds[name])))

    if reference is None:
        return frontier(arms, {}), []
    others = [name for name in arms if name != reference]
    x, y = (judge({name: estimate(score(reference, axis), score(name, axis)) for name in others}) for axis in (0, 1))
    paired = [name for name in others if score(name, 0).pairs_off_with(score(reference, 0))]
    return frontier(arms, {name: (x[name], y[name]) for name in others}), paired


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
