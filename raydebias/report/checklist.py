"""A paragraph with what a reproducibility checklist asks for."""

from raydebias.analysis.findings import Findings
from raydebias.report.answer import selection_rule
from raydebias.report.appendix import appendix
from raydebias.report.notes import data_label
from raydebias.report.tables import sentences


def _by_method(findings: Findings) -> list[str]:
    return [
        f"For {method}, {trials} trial(s), {grid} grid run(s) and {minutes} worker-minutes; ranges ({ranges}); "
        f"chosen ({chosen})."
        for method, ranges, chosen, trials, grid, minutes in appendix(findings).rows
    ]


def checklist(findings: Findings) -> str:
    study = findings.study
    manifest, spec, runs = study.manifest, study.spec, study.runs
    train, search = spec.train, spec.search
    seeds = sorted({run.seed for run in study.confirmed_runs})
    devices = sorted({run.hardware["device"] for run in runs if run.hardware} or {manifest.hardware["device"]})
    minutes = sum(run.seconds * run.workers for run in runs) / 60
    return sentences(
        data_label(study),
        f"Unless a configuration says otherwise, training takes {train.epochs} epoch(s) at a batch of "
        f"{train.batch_size}, with AdamW at a rate of {train.lr:g}, a weight decay of {train.weight_decay:g}, linear "
        f"warm-up over {train.warmup:.0%} of the steps and linear decay, in {manifest.precision}.",
        f"The search used seed {search.seed}.",
        "A method's first trial is its default; the rest are drawn at random up to five, and then by TPE."
        if search.trials
        else None,
        *_by_method(findings),
        f"Selection used only {', '.join(spec.data.selection)}: it takes {selection_rule(study)}.",
        f"Reported scores are means over the fresh seeds {', '.join(map(str, seeds))}, on {', '.join(spec.data.tests)}."
        if seeds
        else "Nothing was confirmed over fresh seeds.",
        f"The {len(runs)} runs took {minutes:,.1f} worker-minutes on {', '.join(devices)}.",
        f"Versions: {', '.join(f'{name} {version}' for name, version in manifest.versions.items() if version)}.",
        f"The command is: {manifest.command}",
    )
