"""Whether a gain carries over: each configuration against the baseline on every test set, targeted or untouched."""

from dataclasses import dataclass

import numpy as np

from raydebias.analysis import statistics
from raydebias.analysis.findings import Findings
from raydebias.analysis.frontier import COLLAPSED, same_seeds
from raydebias.analysis.resemblance import is_imitated_hans
from raydebias.analysis.statistics import Comparison
from raydebias.data.spec import declared, parts_of
from raydebias.record.folder import Record

_MEAN, _MEAN_FROM_CONTROL = "mean", "mean from control"  # no set's name lacks a slash


@dataclass(frozen=True)
class Carried:
    """A configuration's differences from the baseline. Its verdicts are corrected together."""

    sets: dict[str, Comparison]
    mean: Comparison  # of the untouched sets, as is the rest
    mean_from_control: Comparison | None
    worst: str


@dataclass(frozen=True)
class Transfer:
    targeted: list[str]
    untouched: list[str]
    metrics: dict[str, str]
    baseline: dict[str, float]  # its own scores
    configs: dict[str, Carried]


def is_targeted(record: Record, name: str) -> bool:
    """Whether the study trained or selected on any part of its data set, or generated pairs that imitate it."""
    data = record.spec.data

    def data_set(each: str) -> str:
        stored = parts_of(each, data.sets)[0]
        return stored if stored in data.sets else stored.partition("/")[0]

    # A single test set is what the selection sets stand in for. A mean may have sets that nothing stands in for.
    used = (data.train, *record.manifest.mixed_sets, *data.selection, *filter(None, [data.test_objectives[1].only_set]))
    imitated = name.partition("/")[0] in record.manifest.imitated or is_imitated_hans(record, name)
    return imitated or data_set(name) in map(data_set, used)


def transfer(findings: Findings) -> Transfer | None:
    """None unless a confirmed configuration can be compared with the baseline on an untouched set."""
    record, alone = findings.record, [view.up for view in findings.views if view.up.only_set]
    names = [each.sets[0] for each in alone]
    untouched = [name for name in names if not is_targeted(record, name)]
    sound = [
        p.name for p in findings.main.points if p.verdict != COLLAPSED and all(v.point(p.name) for v in findings.views)
    ]
    if not (untouched and findings.confirmed and findings.baseline in sound and len(sound) > 1):
        return None
    metrics = {name: declared(name, record.spec.data.sets).metric for name in names}
    metrics |= {each.sets[0]: each.metrics[0] for each in alone if not each.is_plain}

    def scores(config: str) -> dict[str, np.ndarray]:
        runs = findings.runs[config]
        own = {name: np.array([run.metrics[f"{name}/{metrics[name]}"] for run in runs]) for name in names}
        return own | {_MEAN: np.mean([own[name] for name in untouched], axis=0)}

    def carried(config: str) -> Carried:
        against = dict.fromkeys([*names, *[_MEAN] * (len(untouched) > 1)], str(findings.baseline))
        own = scores(config)
        pairs = {name: (own[name], baseline[name]) for name in against}
        if control := findings.main.controls[config].control:
            against[_MEAN_FROM_CONTROL], pairs[_MEAN_FROM_CONTROL] = control, (own[_MEAN], scores(control)[_MEAN])
        paired = same_seeds(seeds, config)
        found = statistics.compare(pairs, [name for name, other in against.items() if other in paired])
        worst = min(untouched, key=lambda name: found[name].difference)
        mean = found.get(_MEAN, found[worst])
        return Carried({name: found[name] for name in names}, mean, found.get(_MEAN_FROM_CONTROL), worst)

    baseline = scores(str(findings.baseline))
    seeds = {config: [run.seed for run in runs] for config, runs in findings.runs.items()}
    return Transfer(
        [name for name in names if name not in untouched],
        untouched,
        metrics,
        {name: float(baseline[name].mean()) for name in names},
        {config: carried(config) for config in sound if config != findings.baseline},
    )
