"""One model's scores on a set, with their sizes and intervals, and the floors that they must keep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raydebias.analysis import groups
from raydebias.analysis.scores import CALIBRATION_ERROR, Scorer
from raydebias.analysis.verdict import Score, estimate
from raydebias.data.groups import GROUP, WORST_GROUP
from raydebias.errors import require, unknown

_NO_SCORES = ("degenerate", CALIBRATION_ERROR)


@dataclass(frozen=True)
class Extent:
    n: int
    low: float  # the 95% interval, from the choice of rows
    high: float


def extents(scorer: Scorer, logits: np.ndarray, scores: Mapping[str, float]) -> dict[str, Extent]:
    predicted = scorer.predictions(logits)
    right = scorer.is_right(predicted)
    parts = {"accuracy": right} | {name: right[rows] for name, rows in (*scorer.subsets(), *scorer.given(predicted))}
    found = {
        name: Extent(len(part), *groups.interval(part[None])) if len(part) else Extent(0, 0.0, 1.0)
        for name, part in parts.items()
    }
    for name, value in scores.items():
        if name not in (*found, *_NO_SCORES):
            own = Score(np.array([value]), noise=scorer.noise([logits], name), fixed=True)
            about = estimate(Score(np.zeros(1), fixed=True), own).uncorrected
            found[name] = Extent(len(right), *np.clip(np.array([about.low, about.high]), 0, 1).tolist())
    if WORST_GROUP in found:  # the truth is as low as any group's may be
        of_groups = [right[scorer.by[GROUP][1] == code] for code in range(len(scorer.by[GROUP][0]))]
        low = min(found[WORST_GROUP].low, *(groups.interval(own[None])[0] for own in of_groups))
        worst = min(of_groups, key=np.mean)
        found[WORST_GROUP] = Extent(len(worst), low, max(found[WORST_GROUP].high, groups.interval(worst[None])[1]))
    return found


@dataclass(frozen=True)
class Floor:
    set: str
    metric: str
    floor: float


def floors_of(given: Sequence[str], scorers: Mapping[str, Scorer]) -> list[Floor]:
    """From PERCENT, SET=PERCENT, METRIC=PERCENT or SET/METRIC=PERCENT. The metric is accuracy unless it is named."""
    targets: dict[str, list[tuple[str, str]]] = {}
    for name, scorer in scorers.items() if given else ():
        outputs = sum(map(len, scorer.groups))
        for metric in scorer.of_logits(np.zeros((len(scorer.gold), outputs))):
            if metric not in _NO_SCORES:
                for target in (metric, f"{name}/{metric}", *(("", name) if metric == "accuracy" else ())):
                    targets.setdefault(target, []).append((name, metric))
    floors = []
    for text in given:
        target, _, number = map(str.strip, text.rpartition("="))
        require(
            target in targets or not target.endswith(WORST_GROUP),
            f"--floor {text}: no such set has groups. Name their columns with --group-by, such as site,label.",
        )
        if target not in targets:
            raise unknown("set or metric in --floor:", target, [name for name in targets if name])
        floors += [Floor(name, metric, _share(number, text)) for name, metric in targets[target]]
    return floors


def _share(number: str, text: str) -> float:
    digits = number.removesuffix("%")
    require(  # a fraction that was taken for per cent would pass every model
        digits.isascii() and digits.replace(".", "", 1).isdigit() and (1 < float(digits) <= 100 or not float(digits)),
        f"--floor {text}: give per cent, above 1 and up to 100, as in --floor 80 or --floor worst_group=70.",
    )
    return round(float(digits) / 100, 12)
