"""Whether a gain carries over: each configuration against the reference on every test set.

A set is targeted if the study trained on, selected on or imitated its data set, and untouched otherwise.
"""

from dataclasses import dataclass

from raydebias.analysis.differences import Differences
from raydebias.analysis.verdict import Difference
from raydebias.data.objective import Objective


@dataclass(frozen=True)
class Gains:
    """A configuration's differences from the reference."""

    sets: dict[str, Difference]
    mean: Difference  # on the mean of the untouched sets
    mean_from_control: Difference | None  # on the same mean, but against its control
    worst: str  # the untouched set on which it gains least


@dataclass(frozen=True)
class Transfer:
    """Every sound configuration's gains, on the targeted sets and on the untouched ones."""

    targeted: list[str]
    untouched: list[str]
    metrics: dict[str, str]  # by set
    baseline: dict[str, float]  # the reference's own scores, by set
    configs: dict[str, Gains]


def transfer(differences: Differences) -> Transfer | None:
    """The gains on every set, if a confirmed configuration can be compared with the reference on an untouched one."""
    results = differences.results
    reference = results.reference
    if not (results.untouched and reference):
        return None
    measures = {measure.sets[0]: measure for measure in (*results.targeted, *results.untouched)}
    scored = results.having(*results.axes[:2], *measures.values())
    sound = [config for config in scored if not differences.is_collapsed(config, results.axes[1])]
    if reference not in sound or len(sound) < 2:
        return None
    untouched = [measure.sets[0] for measure in results.untouched]
    untouched_metrics = tuple(measure.metrics[0] for measure in results.untouched)
    untouched_mean = Objective(tuple(untouched), untouched_metrics, "untouched")

    def gains(config: str) -> Gains:
        by_set = {set_name: differences.between(reference, config, measure) for set_name, measure in measures.items()}
        control = results.configs[config].control
        from_control = differences.between(control, config, untouched_mean) if control and control in scored else None
        worst = min(untouched, key=lambda set_name: by_set[set_name].difference)
        return Gains(by_set, differences.between(reference, config, untouched_mean), from_control, worst)

    return Transfer(
        targeted=[set_name for set_name in measures if set_name not in untouched],
        untouched=untouched,
        metrics={set_name: measure.metrics[0] for set_name, measure in measures.items()},
        baseline={set_name: results.score(reference, measure).mean for set_name, measure in measures.items()},
        configs={config: gains(config) for config in sound if config != reference},
    )
