"""The section that sets the study's scores beside a paper's, where the study file gives those."""

from collections.abc import Iterator

from raydebias.analysis.findings import Findings
from raydebias.analysis.results import Results
from raydebias.data.spec import sample_of
from raydebias.report.formatting import sentences
from raydebias.report.prose.origins import origin_notes
from raydebias.report.sections.blocks import Section
from raydebias.report.tables.any_metrics import recorded_metrics
from raydebias.report.tables.cells import Cell, ReportTable, score_and_published
from raydebias.spec.fields import PublishedSpec


def _scored_part(results: Results, set_name: str) -> str:
    """Returns the set's own name or, where the study scored only a sample of it, that sample's."""
    samples = [name for name in results.scorers if sample_of(name, {})[0] == set_name]
    return samples[0] if samples and set_name not in results.scorers else set_name


def _our_score(results: Results, config: str, metric: str) -> float | None:
    """A published score leaves out no row, even one that training also has, so ours does the same here."""
    set_name, _, kind = metric.rpartition("/")
    our_metric = f"{_scored_part(results, set_name)}/{kind}"
    on_all_rows = results.configs[config].mean(f"{our_metric}_on_all_rows")
    return results.configs[config].mean(our_metric) if on_all_rows is None else on_all_rows


def _rows(results: Results, paper: PublishedSpec, metrics: list[str]) -> Iterator[list[Cell]]:
    for name, published in paper.scores.items():
        matching = [
            key
            for key, config in results.configs.items()
            if name == key or (name == config.setting.get("method") and not config.fixed)
        ]
        for key in matching:
            cells = [score_and_published(_our_score(results, key, metric), published.get(metric)) for metric in metrics]
            yield [results.marked(key), *cells]
        if not matching:
            yield [name, *(score_and_published(None, published.get(metric)) for metric in metrics)]


def _differences_from_paper(findings: Findings, paper: PublishedSpec) -> str | None:
    study = findings.study
    model = study.spec.model
    differences = []
    if paper.model not in (model.name, model.vectors) or model.layers is not None:
        differences.append("model")
    if study.manifest.splits[study.spec.data.train].subset:
        differences.append("training data")
    return f"Ours differs in {' and '.join(differences)}, so compare trends and not figures." if differences else None


def published_table(findings: Findings, paper: PublishedSpec) -> ReportTable:
    results = findings.results
    metrics = list(dict.fromkeys(metric for scores in paper.scores.values() for metric in scores))
    recorded = recorded_metrics(results)
    on_all_rows = [metric for metric in metrics if f"{metric}_on_all_rows" in recorded]
    key = sentences(
        f"Ours / published, in per cent. Published: {paper.source}, with {paper.model}.",
        _differences_from_paper(findings, paper),
        f"As in the paper, {', '.join(on_all_rows)} here includes the rows that other tables leave out."
        if on_all_rows
        else None,
    )
    other_sets = (metric.rpartition("/")[0] for metric in metrics if metric not in on_all_rows)
    notes = origin_notes(results, dict.fromkeys(_scored_part(results, name) for name in other_sets))
    return ReportTable(["configuration", *metrics], list(_rows(results, paper, metrics)), key, notes)


def sections(findings: Findings) -> Iterator[Section]:
    study = findings.results.study
    if study and study.spec.published:
        yield Section("published", "Beside the published figures", [published_table(findings, study.spec.published)])
