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
    """What one cause adds, as the difference between a configuration that has it and one that does not."""

    of: str  # the cause
    config: str
    against: str
    x_difference: float
    difference: float  # out of domain
    interval: tuple[float, float] | None  # of that difference
    verdict: str | None
    auc_difference: float | None


def contributions(differences: Differences) -> list[Contribution]:
    """The steps from the reference to the pick, as far as the configurations between them are confirmed."""
    results = differences.results
    reference = results.reference
    pick = results.configs.get(str(results.pick))
    if not (pick and reference and results.confirmed and results.pick != reference):
        return []
    without_loss = pick.twin if pick.has_loss else pick.name
    plain = (pick.control or reference) if pick.has_added_rows else without_loss
    steps = [
        (TRAINING, reference, plain),
        (ROWS, plain, without_loss),
        (LOSS_WITH_ROWS if pick.has_added_rows else LOSS, without_loss, pick.name),
    ]
    parts = [
        _of_step(differences, cause, before, after)
        for cause, before, after in steps
        if before and after and before != after
    ]
    parts.append(_of_threshold(results, f"{results.the_reference}'s threshold alone", reference, pick.name))
    if pick.has_added_rows and pick.twin:
        parts.append(_of_threshold(results, "the threshold, on top of the pairs", pick.twin, pick.name))
    return parts


def _interval(change: Difference) -> tuple[float, float] | None:
    return None if change.low is None or change.high is None else (change.low, change.high)


def _of_step(differences: Differences, cause: str, before: str, after: str) -> Contribution:
    results = differences.results
    x, y = results.axes[:2]
    cost = differences.between(before, after, x)
    gain = differences.between(before, after, y)
    auc_before = results.configs[before].mean(f"{y.only_set}/auc")
    auc_after = results.configs[after].mean(f"{y.only_set}/auc")
    auc_gain = None if auc_after is None or auc_before is None else auc_after - auc_before
    return Contribution(cause, after, before, cost.difference, gain.difference, _interval(gain), gain.verdict, auc_gain)


def _of_threshold(results: Results, cause: str, config: str, pick: str) -> Contribution:
    """The most that one shift adds to a configuration, at no greater cost in domain than the pick has.

    It has no verdict, since the shift is chosen on the test set.
    """
    x, y = results.axes[:2]
    shifted = Shifted(results, config)
    curve = shifted.curve(x, y)
    unshifted_x = results.values(config, x).mean()
    place = best_shift(curve, min(unshifted_x, results.values(pick, x).mean()))
    cost = float(curve[place, 0] - unshifted_x)
    gain = estimate(results.score(config, y), shifted.score(y, place)).uncorrected
    return Contribution(cause, config, config, cost, gain.difference, _interval(gain), None, None)
