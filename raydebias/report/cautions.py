"""What a study still lacks, and what else a reader must know before quoting it."""

from collections import Counter

from raydebias.analysis.findings import Findings
from raydebias.analysis.study_facts import StudyFacts
from raydebias.report.notes import drawn_from, rows_noun, sample_note
from raydebias.train.setting import ORIGINAL

_MOST_LISTED = 8


def missing(findings: Findings) -> list[str]:
    study, names, notes = findings.study, findings.results.names, []
    if study.finished_search_runs < study.manifest.search_runs:
        notes.append(f"The search has finished {study.finished_search_runs} of its {study.manifest.search_runs} runs.")
    seeds, confirmed = len(study.spec.fresh_seeds), Counter(run.config for run in study.confirmed_runs)
    if seeds and not confirmed:
        notes.append("No configuration has been confirmed over fresh seeds yet.")
    elif seeds:
        counts = {names.config(config): confirmed[config] for config in study.reasons}
        if counts.get(original := names.config(ORIGINAL)):  # it has no seed
            del counts[original]
        notes += [f"{name} has {n} of its {seeds} confirmation seeds." for name, n in counts.items() if n < seeds]
    if failed := study.failed_runs:
        notes.append(f"{len(failed)} of {len(study.runs)} runs failed, and count in no mean.")
    data, scored = study.spec.data, findings.results.scorers
    if findings.results.confirmed:
        unscored = [name for name in data.also if name not in scored and data.whole(name) not in scored]
        notes += [f"Not every run has scored {name} yet." for name in unscored]
    return notes


def _bias_models_at_chance(findings: Findings) -> list[str]:
    names, configs = findings.results.names, findings.results.configs
    return [names.config(key) for key, config in configs.items() if config.bias_at_chance]


def _of_rows(findings: Findings) -> list[str]:
    view, names, notes = findings.main, findings.results.names, []
    x, y = names.measure(view.across), names.measure(view.up)
    for key, config in findings.results.configs.items():
        if config.imported:
            lacks = "" if view.point(key) else f" It lacks scores on {x} or {y}, so it is not on the frontier."
            notes.append(
                f"{names.config(key)} is imported: how it was trained, tuned and chosen is not known here.{lacks}"
            )
    if one_class := sum(controls.degenerate_runs for controls in view.controls.values()):
        notes.append(f"{one_class} run(s) give one answer to 99% or more of {y}, and are marked one-class.")
    if idle := _bias_models_at_chance(findings):
        listed = idle if len(idle) <= _MOST_LISTED else [*idle[:_MOST_LISTED], f"and {len(idle) - _MOST_LISTED} more"]
        notes.append(
            f"The bias model is at chance in {'; '.join(listed)}. A result there is no evidence about its loss."
        )
    trials = findings.results.search.candidates if findings.results.search and findings.results.confirmed else []
    if idle_trials := sum(trial.bias_at_chance for trial in trials):
        notes.append(f"In {idle_trials} of the search's runs the bias model learnt nothing, so none was chosen.")
    return notes


def _of_sets(findings: Findings) -> list[str]:
    study = findings.study
    notes = [
        f"{name} is a subset ({about.rows:,} {rows_noun(study)}, {drawn_from(about)}), so scores differ from papers'."
        for name, about in study.manifest.splits.items()
        if about.subset
    ]
    samples = [note for name in findings.main.sets if (note := sample_note(study, name))]
    if findings.results.confirmed and samples:
        notes.append(" ".join([*samples, "The study's command with --whole-tests scores them whole."]))
    if study.imitated_hans:
        notes.append(
            "The generated pairs use no sentence of HANS, but their transformations were chosen with knowledge of it. "
            "A gain on the subcases that resemble them is no evidence of robustness to other shortcuts."
        )
    return notes


def _of_history(study: StudyFacts) -> list[str]:
    notes = []
    if study.manifest.earlier_versions:
        notes.append("Some runs were made under other package versions or commits, which study.json lists.")
    if changed := study.manifest.changed_code:
        notes.append(
            f"The code of {', '.join(changed)} was edited between those commits. It kept its version, which is raised "
            "whenever its results change, so runs of both count together."
        )
    if again := [run for run in study.runs if run.scored_by_other_weights]:
        sets = ", ".join(dict.fromkeys(name for run in again for name in run.scored_by_other_weights))
        notes.append(
            f"In {len(again)} run(s), {sets} was scored by a second training of that configuration and seed, which "
            "came out otherwise. Run the study's command again to have one model give all of a run's scores."
        )
    return notes


def cautions(findings: Findings) -> list[str]:
    if not (study := findings.results.study):
        return []
    about_rows = [*_of_rows(findings), *_of_sets(findings)]
    return [*missing(findings), *study.manifest.warnings, *about_rows, *_of_history(study)]
