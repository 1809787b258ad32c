"""A paragraph with what a reproducibility checklist asks for."""

from collections import defaultdict
from typing import Any

from raydebias.analysis.findings import Findings
from raydebias.record.values import Stage, Status
from raydebias.report.answer import selection_rule
from raydebias.report.notes import data_label
from raydebias.report.tables import sentences


def _tried(findings: Findings) -> str:
    """Each setting that varied, with the values that the search really ran."""
    values: dict[str, set[Any]] = defaultdict(set)
    for run in findings.record.where(stage=Stage.SEARCH):
        for key, value in (run.recipe | run.setting.values()).items():
            values[key].add(value)

    def span(own: set[Any]) -> str:
        if any(isinstance(value, str) for value in own):
            return ", ".join(sorted(own))
        return f"{min(own):g} to {max(own):g}, {len(own)} values"

    return "; ".join(f"{key} ({span(own)})" for key, own in values.items() if len(own) > 1 and key != "method")


def checklist(findings: Findings) -> str:
    record = findings.record
    study, spec, runs = record.manifest, record.spec, record.where()
    train, search = spec.train, spec.search
    ranges = [
        f"{name} from {span.low:g} to {span.high:g}{', log scale' if span.log else ''}"
        for name, span in search.ranges.items()
    ]
    trials = ", ".join(f"{arm} {effort.trials + effort.grid}" for arm, effort in findings.efforts.items())
    seeds = sorted({run.seed for run in record.where(stage=Stage.CONFIRM, status=Status.COMPLETE)})
    devices = sorted({run.hardware["device"] for run in runs if run.hardware} or {study.hardware["device"]})
    minutes, tried = sum(run.seconds * run.workers for run in runs) / 60, _tried(findings)
    return sentences(
        data_label(record),
        f"Unless a configuration says otherwise, training takes {train.epochs} epoch(s) at a batch of "
        f"{train.batch_size}, with AdamW at a rate of {train.lr:g}, a weight decay of {train.weight_decay:g}, linear "
        f"warm-up over {train.warmup:.0%} of the steps and linear decay, in {study.precision}.",
        f"The search used seed {search.seed}, and these numbers of runs: {trials}.",
        "A method's first trial is its default; the rest are drawn at random up to five, and then by TPE."
        if search.trials
        else None,
        f"The ranges were {'; '.join(ranges)}; and otherwise each method's own." if ranges and search.trials else None,
        f"The values tried were: {tried}." if tried else None,
        f"Selection used only {', '.join(spec.data.selection)}: it takes {selection_rule(record)}.",
        f"Reported scores are means over the fresh seeds {', '.join(map(str, seeds))}, on {', '.join(spec.data.tests)}."
        if seeds
        else "Nothing was confirmed over fresh seeds.",
        f"The {len(runs)} runs took {minutes:,.1f} worker-minutes on {', '.join(devices)}.",
        f"Versions: {', '.join(f'{name} {version}' for name, version in study.versions.items() if version)}.",
        f"The command is: {study.command}",
    )
