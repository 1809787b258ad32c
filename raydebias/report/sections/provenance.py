"""The sections on failed runs, and on the data, settings and versions that a study used."""

from collections.abc import Iterator, Mapping

from raydebias.analysis.findings import Findings
from raydebias.analysis.study_facts import StudyFacts
from raydebias.report.prose.checklist import checklist, devices_used, worker_minutes
from raydebias.report.prose.origins import drawn_from
from raydebias.report.sections.blocks import Block, Paragraph, Section
from raydebias.report.tables.cells import Cell, ReportTable, amount


def _failures_table(findings: Findings) -> ReportTable:
    names = findings.results.names
    rows = [[names.config(run.config), run.stage, str(run.seed), run.cause or ""] for run in findings.study.failed_runs]
    return ReportTable(["configuration", "stage", "seed", "cause"], rows, is_text=True)


def _sources_table(study: StudyFacts) -> ReportTable:
    splits = dict(study.manifest.splits)
    if study.manifest.augmentation:
        splits["augmentation"] = study.manifest.augmentation
    rows: list[list[Cell]] = [
        [name, amount(split.rows), drawn_from(split) if split.subset else "", split.source, split.hash]
        for name, split in splits.items()
    ]
    return ReportTable(["set", "rows", "", "source", "hash"], rows, is_text=True)


def _unnamed_recipes(study: StudyFacts) -> dict[str, dict[str, float]]:
    """Returns, by configuration, the training values that are not the study's though its name does not say so."""
    recipes = {}
    for run in study.runs:
        expected = vars(study.spec.train) | run.setting.values()
        recipes[run.config] = {key: value for key, value in run.recipe.items() if value != expected[key]}
    return {config: recipe for config, recipe in recipes.items() if recipe}


def _listed(values: Mapping[str, object]) -> str:
    return ", ".join(f"{key} {value}" for key, value in values.items() if value is not None)


def _set_up_table(findings: Findings) -> ReportTable:
    study, names = findings.study, findings.results.names
    manifest = study.manifest
    exceptions = [f"{names.config(config)}: {_listed(recipe)}" for config, recipe in _unnamed_recipes(study).items()]
    rows = [
        ["Command", manifest.command],
        ["Model", _listed({**vars(study.spec.model), "commit": manifest.model.commit})],
        ["Training", _listed({**vars(study.spec.train), "precision": manifest.precision})],
        *(["Except for", exception] for exception in exceptions),
        ["Coarser labels", f"scored by the {study.spec.data.collapse} rule"],
        ["Hardware", f"{devices_used(study)}; profile {manifest.profile}"],
        ["Compute", f"{len(study.runs)} runs, {worker_minutes(study):.1f} worker-minutes"],
        ["Versions", _listed(manifest.versions)],
    ]
    return ReportTable([], rows, is_text=True)


def sections(findings: Findings) -> Iterator[Section]:
    study = findings.results.study
    if not study:
        return
    if study.failed_runs:
        yield Section("failures", "Failed runs", [_failures_table(findings)])
    blocks: list[Block] = [Paragraph(checklist(findings)), _sources_table(study), _set_up_table(findings)]
    yield Section("provenance", "Provenance", blocks)
