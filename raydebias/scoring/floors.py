"""Reads `evaluate --floor`: the least scores that a model must have."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raydebias.analysis.scores import Scorer
from raydebias.data.groups import WORST_GROUP
from raydebias.errors import require, unknown
from raydebias.scoring.intervals import NOT_SCORES


@dataclass(frozen=True)
class Floor:
    set: str
    metric: str
    floor: float


def floors_of(options: Sequence[str], scorers: Mapping[str, Scorer]) -> list[Floor]:
    """An option is PERCENT, SET=PERCENT, METRIC=PERCENT or SET/METRIC=PERCENT. The default metric is accuracy."""
    if not options:
        return []
    targets = _targets(scorers)
    floors = []
    for option in options:
        target, _, number = map(str.strip, option.rpartition("="))
        require(
            target in targets or not target.endswith(WORST_GROUP),
            f"--floor {option}: no such set has groups. Name their columns with --group-by, such as site,label.",
        )
        if target not in targets:
            raise unknown("set or metric in --floor:", target, [name for name in targets if name])
        floors += [Floor(set_name, metric, _fraction(number, option)) for set_name, metric in targets[target]]
    return floors


def _targets(scorers: Mapping[str, Scorer]) -> dict[str, list[tuple[str, str]]]:
    """Maps whatever may stand before a floor's = to the sets and metrics that it means."""
    targets = defaultdict(list)
    for set_name, scorer in scorers.items():
        blank_logits = np.zeros((len(scorer.gold), sum(map(len, scorer.groups))))
        for metric in scorer.of_logits(blank_logits):
            if metric in NOT_SCORES:
                continue
            spellings = [metric, f"{set_name}/{metric}"]
            if metric == "accuracy":
                spellings += ["", set_name]
            for spelling in spellings:
                targets[spelling].append((set_name, metric))
    return dict(targets)


def _fraction(percentage: str, option: str) -> float:
    digits = percentage.removesuffix("%")
    is_number = digits.isascii() and digits.replace(".", "", 1).isdigit()
    # A floor of 0.8 was probably meant as a fraction, and as per cent it would pass every model.
    require(
        is_number and (1 < float(digits) <= 100 or float(digits) == 0),
        f"--floor {option}: give per cent, above 1 and up to 100, as in --floor 80 or --floor worst_group=70.",
    )
    return round(float(digits) / 100, 12)
