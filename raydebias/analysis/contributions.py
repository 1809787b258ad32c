"""What plain training, added rows and the loss each add to the pick's gain, and what a threshold alone would."""

from dataclasses import dataclass

from raydebias.analysis.differences import Differences
from raydebias.analysis.results import Results
from raydebias.analysis.threshold import Shifted, best_shift
from raydebias.analysis.verdict import Difference, estimate

TRAINING, ROWS = "training longer", "the pairs alone"
LOSS, LOSS_WITH_ROWS = "the loss alone", "the loss, on top of the pairs"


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
    """The steps from the reference to the pick, as far as the configurations between them are confirmed."""
    results, reference = differences.results, differences.results.reference
    pick = results.configs.get(str(results.pick))
    if not (pick and reference and results.confirmed and results.pick != reference):
        return []
    without_loss = pick.twin if pick.has_loss else pick.name
    plain = without_loss
    if pick.has_added_rows:
        plain = pick.control or reference
    steps = [
        (TRAINING, plain, reference),
        (ROWS, without_loss, plain),
        (LOSS_WITH_ROWS if pick.has_added_rows else LOSS, pick.name, without_loss),
    ]
    shifts = {f"{results.the_reference}'s threshold alone": reference}
    if pick.has_added_rows and pick.twin:
        shifts["the threshold, on top of the pairs"] = pick.twin
    parts = [
        _between(differences, of, after, before) for of, after, before in steps if after and before and after != before
    ]
    return parts + [_threshold(results, of, config, pick.name) for of, config in shifts.items()]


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
    found, cost = (
        estimate(results.score(config, y), shifted.score(y, place)).uncorrected,
        shifted.curve(x, y)[place, 0] - own,
    )
    return Contribution(of, config, config, float(cost), found.difference, _interval(found), None, None)
