"""What longer training, the generated pairs, the loss and the threshold each add, from confirmed runs."""

from dataclasses import dataclass

from raydebias.analysis.differences import Differences
from raydebias.analysis.results import Results
from raydebias.analysis.threshold import Shifted, best_shift
from raydebias.analysis.verdict import Difference, estimate


@dataclass(frozen=True)
class Contribution:
    of: str
    config: str
    against: str
    x_difference: float
    difference: float
    interval: tuple[float, float] | None  # of that difference
    verdict: str | None
    auc_difference: float | None


def contributions(differences: Differences) -> list[Contribution]:
    results, parts = differences.results, differences.results.ablation
    if not parts:
        return []
    steps = [
        ("training longer", parts.control, results.reference),
        ("the loss alone", parts.loss, parts.control),
        ("the pairs alone", parts.pairs, parts.control),
        ("the loss, on top of the pairs", parts.both, parts.pairs),
    ]
    shifts = [
        (f"{results.the_reference}'s threshold alone", results.reference),
        ("the threshold, on top of the pairs", parts.pairs),
    ]
    found = [_between(differences, of, config, against) for of, config, against in steps if config and against]
    return found + [_threshold(results, of, config, parts.both) for of, config in shifts if config and parts.both]


def _interval(found: Difference) -> tuple[float, float] | None:
    return None if found.low is None or found.high is None else (found.low, found.high)


def _between(differences: Differences, of: str, config: str, against: str) -> Contribution:
    results = differences.results
    x, y = (differences.between(against, config, axis) for axis in results.axes[:2])
    after, before = (results.configs[name].mean(f"{results.axes[1].only_set}/auc") for name in (config, against))
    auc = None if after is None or before is None else after - before
    return Contribution(of, config, against, x.difference, y.difference, _interval(y), y.verdict, auc)


def _threshold(results: Results, of: str, config: str, floor: str) -> Contribution:
    """The best that one shift does, at no greater cost in domain than `floor` has.

    It has no verdict, since the shift is chosen on the test set.
    """
    shifted, (x, y) = Shifted(results, config), results.axes[:2]
    own, lowest = (results.values(name, x).mean() for name in (config, floor))
    place = best_shift(shifted.curve(x, y), min(own, lowest))
    found, cost = estimate(results.score(config, y), shifted.score(y, place)).found, shifted.curve(x, y)[place, 0] - own
    return Contribution(of, config, config, float(cost), found.difference, _interval(found), None, None)
