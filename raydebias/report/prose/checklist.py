"""How a study was run, in the words that a reproducibility checklist asks for."""

from typing import Any

from raydebias.analysis.findings import Findings
from raydebias.analysis.naming import number
from raydebias.analysis.study_facts import StudyFacts
from raydebias.analysis.tuning import Tuning
from raydebias.plurals import counted
from raydebias.report.formatting import NOTHING, sentences
from raydebias.report.prose.origins import training_note
from raydebias.train.setting import BASELINE


def selection_rule(study: StudyFacts) -> str:
    data = study.spec.data
    in_domain, out_of_domain = (axis.name.removeprefix("the ") for axis in data.objectives)
    if study.manifest.has_original:
        reference = "original model"
    else:
        is_tuned = sum(run.arm == BASELINE for run in study.complete_search_runs) > 1
        reference = "tuned baseline" if is_tuned else "baseline"
    allowed_cost = counted(study.spec.confirm.within, "point")
    guarded_sets = " and ".join([in_domain, *(name for name in data.protect if name in data.selection)])
    return f"the best {out_of_domain} within {allowed_cost} of the {reference}'s {guarded_sets}"


def _range(study: StudyFacts, key: str, tried: set[Any], has_trials: bool) -> str:
    if any(isinstance(value, str) for value in tried):
        return ", ".join(sorted(tried))
    declared = study.spec.search.ranges.get(key)
    if has_trials and declared:
        return f"{declared.low:g} to {declared.high:g}{' (log)' if declared.log else ''}"
    return f"{number(min(tried))} to {number(max(tried))}"


def searched_ranges(study: StudyFacts, tuning: Tuning) -> str:
    ranges = [f"{key}: {_range(study, key, tried, tuning.has_trials)}" for key, tried in tuning.tried.items()]
    return "; ".join(ranges) or NOTHING


def chosen_values(tuning: Tuning) -> str:
    return "; ".join(f"{key}: {number(value)}" for key, value in tuning.chosen.items()) or NOTHING


def devices_used(study: StudyFacts) -> str:
    devices = {run.hardware["device"] for run in study.runs if run.hardware}
    return ", ".join(sorted(devices or {study.manifest.hardware["device"]}))


def worker_minutes(study: StudyFacts) -> float:
    return sum(run.seconds * run.workers for run in study.runs) / 60


def _tuning_of(findings: Findings, arm: str) -> str:
    effort, tuning = findings.efforts[arm], findings.study.tunings[arm]
    return (
        f"For {findings.results.names.method(arm)}, {counted(effort.trials, 'trial')}, "
        f"{counted(effort.grid, 'grid run')} and {tuning.minutes:,.1f} worker-minutes; "
        f"ranges ({searched_ranges(findings.study, tuning)}); chosen ({chosen_values(tuning)})."
    )


def _confirmation(study: StudyFacts) -> str:
    seeds = ", ".join(map(str, sorted({run.seed for run in study.confirmed_runs})))
    if not seeds:
        return "Nothing was confirmed over fresh seeds."
    return f"Reported scores are means over the fresh seeds {seeds}, on {', '.join(study.spec.data.tests)}."


def checklist(findings: Findings) -> str:
    study = findings.study
    train, search = study.spec.train, study.spec.search
    sampling = "A method's first trial is its default; the rest are drawn at random up to five, and then by TPE."
    versions = ", ".join(f"{name} {version}" for name, version in study.manifest.versions.items() if version)
    return sentences(
        training_note(study),
        f"Unless a configuration says otherwise, training takes {counted(train.epochs, 'epoch')} at a batch of "
        f"{train.batch_size}, with AdamW at a rate of {train.lr:g}, a weight decay of {train.weight_decay:g}, linear "
        f"warm-up over {train.warmup:.0%} of the steps and linear decay, in {study.manifest.precision}.",
        f"The search used seed {search.seed}.",
        sampling if search.trials else None,
        *(_tuning_of(findings, arm) for arm in study.tunings),
        f"Selection used only {', '.join(study.spec.data.selection)}: it takes {selection_rule(study)}.",
        _confirmation(study),
        f"The {len(study.runs)} runs took {worker_minutes(study):,.1f} worker-minutes on {devices_used(study)}.",
        f"Versions: {versions}.",
        f"The command is: {study.manifest.command}",
    )
