"""What longer training, the generated pairs, the loss and the threshold each add, from confirmed runs."""

from dataclasses import dataclass

import numpy as np

from raydebias.analysis import statistics
from raydebias.analysis.companions import ablated, ablations_of, control_of
from raydebias.analysis.findings import Findings, config_with, shifted_baseline, under_shifts
from raydebias.record.values import Run


@dataclass(frozen=True)
class Contribution:
    of: str
    config: str
    against: str
    x_difference: float
    difference: float
    interval: tuple[float, float] | None  # of that difference, over seeds and uncorrected
    auc_difference: float | None


def contributions(findings: Findings) -> list[Contribution]:
    record, baseline = findings.record, findings.baseline
    if not (findings.confirmed and baseline and (whole := ablated(record))):
        return []
    loss, pairs, both = (config_with(findings.runs, each) for each in ablations_of(record, whole))
    control = config_with(findings.runs, control_of(record, whole, findings.runs[baseline][0]))
    steps = [
        ("training longer", control, baseline),
        ("the loss alone", loss, control),
        ("the pairs alone", pairs, control),
        ("the loss, on top of the pairs", both, pairs),
    ]
    found = [_between(findings, *step) for step in steps]
    found += [
        _threshold(findings, "the baseline's threshold alone", baseline, both),
        _threshold(findings, "the threshold, on top of the pairs", pairs, both),
    ]
    return list(filter(None, found))


def _paired(findings: Findings, config: str | None, against: str | None) -> list[tuple[Run, Run]]:
    theirs = {run.seed: run for run in findings.runs.get(str(against), [])}
    return [(run, theirs[run.seed]) for run in findings.runs.get(str(config), []) if run.seed in theirs]


def _between(findings: Findings, of: str, config: str | None, against: str | None) -> Contribution | None:
    if not (pairs := _paired(findings, config, against)):
        return None
    x, y = findings.main.across, findings.main.up
    x_gaps, gaps = np.array([[a.score(each) - b.score(each) for a, b in pairs] for each in (x, y)])
    aucs = [a.metrics[key] - b.metrics[key] for a, b in pairs if (key := f"{y.only_set}/auc") in a.metrics]
    means = float(x_gaps.mean()), float(gaps.mean())
    auc = float(np.mean(aucs)) if aucs else None
    return Contribution(of, str(config), str(against), *means, statistics.interval(gaps), auc)


def _threshold(findings: Findings, of: str, config: str | None, floor: str | None) -> Contribution | None:
    """The best that one shift of a configuration's logit does, at no greater cost in domain than `floor` has."""
    view, record = findings.main, findings.record
    if not (config and (lowest := view.point(floor)) and (own := view.point(config))):
        return None
    runs = findings.runs[config]
    curves = np.stack([under_shifts(record, findings.scorers, runs, each) for each in (view.across, view.up)], axis=-1)
    shifted = shifted_baseline(curves, min(lowest.x, own.x))
    gaps = shifted[:, 1] - [run.score(view.up) for run in runs]
    means = float(shifted[:, 0].mean() - own.x), float(gaps.mean())
    return Contribution(of, f"{config}, shifted", config, *means, statistics.interval(gaps), None)
