"""What a study still lacks, and what else a reader must know before quoting it. Each kind of caution is given once."""

from collections import Counter

from raydebias.analysis.findings import Findings
from raydebias.analysis.study_facts import StudyFacts
from raydebias.plurals import counted
from raydebias.report.formatting import sentences, with_and
from raydebias.report.prose.origins import drawn_from, rows_noun, sample_note
from raydebias.train.setting import ORIGINAL

_MOST_LISTED = 8


def _listed(names: list[str]) -> str:
    """Semicolons part the names, since a configuration's name may have commas."""
    if len(names) > _MOST_LISTED:
        names = [*names[:_MOST_LISTED], f"and {len(names) - _MOST_LISTED} more"]
    return "; ".join(names)


def _missing_seeds(findings: Findings) -> list[str]:
    study = findings.study
    seeds = len(study.spec.fresh_seeds)
    seeds_done = Counter(run.config for run in study.confirmed_runs)
    if seeds and not seeds_done:
        return ["No configuration has been confirmed over fresh seeds yet."]
    if seeds_done[ORIGINAL]:  # the original model has no seed, so its one run is all that it needs
        seeds_done[ORIGINAL] = seeds
    return [
        f"{findings.results.names.config(config)} has {seeds_done[config]} of its {seeds} confirmation seeds."
        for config in study.reasons
        if seeds_done[config] < seeds
    ]


def missing(findings: Findings) -> list[str]:
    """Lists what the study has yet to run or to score, a sentence for each thing."""
    results, study = findings.results, findings.study
    notes = []
    if study.finished_search_runs < study.manifest.search_runs:
        notes.append(f"The search has finished {study.finished_search_runs} of its {study.manifest.search_runs} runs.")
    notes += _missing_seeds(findings)
    if study.failed_runs:
        notes.append(f"{len(study.failed_runs)} of {len(study.runs)} runs failed, and count in no mean.")
    if results.confirmed:
        data = study.spec.data
        for name in data.also:
            if name not in results.scorers and data.whole(name) not in results.scorers:
                notes.append(f"Not every run has scored {name} yet.")
    return notes


def _on_imports(findings: Findings) -> str | None:
    results, view = findings.results, findings.main
    imports = [key for key, config in results.configs.items() if config.imported]
    if not imports:
        return None
    listed = with_and([results.names.config(key) for key in imports])
    subject = f"{listed} is imported: how it" if len(imports) == 1 else f"{listed} are imported: how each"
    axes = f"{results.names.measure(view.across)} or {results.names.measure(view.up)}"
    off_frontier = with_and([results.names.config(key) for key in imports if not view.point(key)])
    return sentences(
        f"{subject} was trained, tuned and chosen is not known here.",
        off_frontier and f"The frontier leaves out {off_frontier}, for lack of scores on {axes}.",
    )


def _on_runs(findings: Findings) -> list[str]:
    results, view = findings.results, findings.main
    notes = []
    one_class_runs = sum(controls.degenerate_runs for controls in view.controls.values())
    if one_class_runs:
        set_name = results.names.measure(view.up)
        notes.append(
            f"In {counted(one_class_runs, 'run')}, marked one-class, the model gives one answer to 99% or more of "
            f"{set_name}."
        )
    at_chance = [results.names.config(key) for key, config in results.configs.items() if config.bias_at_chance]
    if at_chance:
        notes.append(
            f"The bias model is at chance in {_listed(at_chance)}. A result there is no evidence about its loss."
        )
    candidates = results.search.candidates if results.search and results.confirmed else []
    trials_at_chance = sum(candidate.bias_at_chance for candidate in candidates)
    if trials_at_chance:
        notes.append(f"In {trials_at_chance} of the search's runs the bias model learnt nothing, so none was chosen.")
    return notes


def _on_subsets(findings: Findings) -> str | None:
    study = findings.study
    subsets = [
        f"{name} ({split.rows:,} {rows_noun(study)}, {drawn_from(split)})"
        for name, split in study.manifest.splits.items()
        if split.subset
    ]
    has_sampled_test = findings.results.confirmed and any(sample_note(study, name) for name in findings.main.sets)
    return sentences(
        f"Scores differ from papers', since the study uses subsets: {_listed(subsets)}." if subsets else None,
        "The main tests are samples, and the study's command with --whole-tests scores them whole."
        if has_sampled_test
        else None,
    )


def _on_imitation(study: StudyFacts) -> str | None:
    if not study.imitated_hans:
        return None
    return (
        "The generated pairs use no sentence of HANS, but their transformations were chosen with knowledge of it. "
        "A gain on the subcases that resemble them is no evidence of robustness to other shortcuts."
    )


def _on_history(study: StudyFacts) -> list[str]:
    notes = []
    if study.manifest.earlier_versions:
        notes.append("Some runs were made under other package versions or commits, which study.json lists.")
    if study.manifest.changed_code:
        notes.append(
            f"The code of {', '.join(study.manifest.changed_code)} was edited between those commits. It kept its "
            "version, which is raised whenever its results change, so runs of both count together."
        )
    retrained = [run for run in study.runs if run.scored_by_other_weights]
    if retrained:
        sets = ", ".join(dict.fromkeys(name for run in retrained for name in run.scored_by_other_weights))
        notes.append(
            f"In {counted(len(retrained), 'run')}, {sets} was scored by a second training of that configuration and "
            "seed, which came out otherwise. Run the study's command again to have one model give all of a run's "
            "scores."
        )
    return notes


def cautions(findings: Findings) -> list[str]:
    study = findings.results.study
    if not study:
        return []
    notes = [
        sentences(*missing(findings)),
        *study.manifest.warnings,
        _on_imports(findings),
        *_on_runs(findings),
        _on_subsets(findings),
        _on_imitation(study),
        *_on_history(study),
    ]
    return list(dict.fromkeys(note for note in notes if note))
