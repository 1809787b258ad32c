"""Whether a gain carries over: each configuration against the reference on every test set, targeted or untouched."""

from dataclasses import dataclass

from raydebias.analysis.differences import Differences
from raydebias.analysis.verdict import Difference
from raydebias.data.objective import Objective


@dataclass(frozen=True)
class Gains:
    """A configuration's differences from the reference."""

    sets: dict[str, Difference]
    mean: Difference  # of the untouched sets, as is the rest
    mean_from_control: Difference | None
    worst: str


@dataclass(frozen=True)
class Transfer:
    targeted: list[str]
    untouched: list[str]
    metrics: dict[str, str]
    baseline: dict[str, float]  # the reference's own scores
    configs: dict[str, Gains]


def transfer(differences: Differences) -> Transfer | None:
    """None unless a confirmed configuration can be compared with the reference on an untouched set."""
    results, reference = differences.results, differences.results.reference
    if not (results.untouched and reference):
        return None
    measures = {measure.sets[0]: measure for measure in (*results.targeted, *results.untouched)}
    scored = results.having(*results.axes[:2], *measures.values())
    sound = [config for config in scored if not differences.is_collapsed(config, results.axes[1])]
    if reference not in sound or len(sound) < 2:
        return None
    untouched = [measure.sets[0] for measure in results.untouched]
    mean = Objective(tuple(untouched), tuple(measure.metrics[0] for measure in results.untouched), "untouched")

    def gains(config: str) -> Gains:
        sets = {name: differences.between(reference, config, measure) for name, measure in measures.items()}
        control = results.configs[config].control
        from_control = differences.between(control, config, mean) if control in scored and control else None
        worst = min(untouched, key=lambda name: sets[name].difference)
        return Gains(sets, differences.between(reference, config, mean), from_control, worst)

    return Transfer(
        [name for name in measures if name not in untouched],
        untouched,
        {name: measure.metrics[0] for name, measure in measures.items()},
        {name: results.score(reference, measure).mean for name, measure in measures.items()},
        {config: gains(config) for config in sound if config != reference},
    )
