"""The cautions, and the section that explains the selection, the terms and the configurations' names."""

from collections.abc import Iterator

from raydebias.analysis.findings import Findings
from raydebias.analysis.selection import SearchOutcome
from raydebias.analysis.study_facts import StudyFacts
from raydebias.data.groups import WORST_GROUP
from raydebias.report.config_wording import described
from raydebias.report.formatting import percent
from raydebias.report.prose.cautions import cautions
from raydebias.report.prose.checklist import selection_rule
from raydebias.report.prose.terms import CONTROL_MEANS, TWIN, terms_of
from raydebias.report.row_choice import drawn_views, pick_first
from raydebias.report.sections.blocks import Block, Bullets, Heading, Paragraph, Section
from raydebias.report.tables.cells import ReportTable


def _runs_by_method(findings: Findings) -> str:
    names = findings.results.names
    counts = [f"{names.method(arm)} {effort.trials + effort.grid}" for arm, effort in findings.efforts.items()]
    sentence = f"Runs in the search: {', '.join(counts)}."
    favoured = " and ".join(map(names.method, findings.study.favoured_methods))
    if not favoured:
        return sentence
    return (
        f"{sentence} The grid gives {favoured} more tries than the other methods had, so those grid runs are reported "
        "and cannot be recommended."
    )


def _tuning_of_reference(findings: Findings, search: SearchOutcome) -> str:
    """Says whether the comparison was fair to the baseline."""
    results = findings.results
    if results.has_original:
        return "Verdicts are against the original model, which is the checkpoint untouched."
    if len(search.baselines) < 2:
        return (
            "The baseline was not tuned, so a gain may owe something to its learning rate. To tune it, give "
            "search.ranges.lr and more trials."
        )
    caveat = "" if results.reference == search.tuned_baseline() else " that has been confirmed"
    return (
        f"Verdicts are against the tuned baseline: the best on {findings.study.spec.data.objectives[0].name} of its "
        f"{len(search.baselines)} runs{caveat}."
    )


def _use_of_groups(study: StudyFacts) -> str | None:
    """Says which methods trained on group labels, which cost far more than a selection set's do."""
    manifest = study.manifest
    if study.spec.data.shortcut or not any(split.groups for split in manifest.splits.values()):
        return None
    reads_groups = {}
    for run in study.complete_runs:
        bias_models = [name for name in run.setting.bias_models if name in manifest.reads_groups]
        reads_groups[" with ".join([run.arm, *bias_models])] = bool(bias_models) or run.arm in manifest.reads_groups
    readers = ", ".join(method for method, reads in reads_groups.items() if reads)
    others = ", ".join(method for method, reads in reads_groups.items() if not reads)
    selects_on_groups = any(WORST_GROUP in axis.metrics for axis in study.spec.data.objectives)
    return (
        f"Group labels were used in training by {readers or 'no method'}, and "
        f"{'only in selection' if selects_on_groups else 'not at all'} by {others or 'no other'}."
    )


def _choice(findings: Findings, rule: str, config: str | None) -> str | None:
    """Says what a selection rule chose, and how that choice then scored."""
    names, view = findings.results.names, findings.main
    if not config:
        return None
    point = view.point(config)
    if not point:
        return f"{rule}: {names.config(config)}, which is not confirmed yet."
    scores = f"{percent(point.x)} on {names.measure(view.across)} and {percent(point.y)} on {names.measure(view.up)}"
    verdict = f" (verdict: {point.verdict})" if point.verdict else ""
    return f"{rule}: {names.config(config)}, with {scores}{verdict}."


def _on_selection(findings: Findings, search: SearchOutcome) -> list[str]:
    study = findings.study
    in_domain, out_of_domain = study.spec.data.objectives
    in_domain_rule = f"The best on {in_domain.name} alone, as one would choose with no challenge set"
    lines = [
        f"{_tuning_of_reference(findings, search)} {_runs_by_method(findings)}",
        _use_of_groups(study),
        _choice(findings, f"The pick, which is {selection_rule(study)}", search.pick),
        _choice(findings, in_domain_rule, search.in_domain_pick),
        f"The search saw only {', '.join(in_domain.sets)} in domain, and {', '.join(out_of_domain.sets)} out of "
        "domain. The latter resembles what is tested, so the choice that the in-domain set alone would give is stated "
        "too.",
    ]
    return [line for line in lines if line]


def _on_terms(findings: Findings) -> list[str]:
    results = findings.results
    labels = findings.study.manifest.labels
    shifted_label = "entailment" if "entailment" in labels else labels[0]
    return [
        " ".join([f"A loss's twin is {TWIN}.", CONTROL_MEANS, *terms_of(results, results.configs)]),
        "A mean's interval covers seeds. A difference's interval and its verdict cover seeds and the choice of test "
        "rows, and are the same wherever that difference appears. Nothing covers the templates that a set was made "
        "from.",
        "A verdict needs a difference of half a point and a corrected p under 0.05. “+k seeds” is how many more would "
        "most likely settle an unclear one, if the means and spreads hold.",
        "Filled marks and bold rows lie on the frontier of means. “Maybe” is where seed noise makes the opposite more "
        "likely.",
        "“Collapsed” means that a run gives one answer to 99% or more of the in-domain set, or that a gain comes of "
        "always giving one answer. Such a configuration is not tested, and is left off the frontier.",
        f"The dashed curve is {results.the_reference} with a constant added to the logit of “{shifted_label}”. “Beyond "
        "shift” tests a point against the best of that curve at its in-domain accuracy or above. A point that is not "
        "beyond it may only be saying that label more or less often.",
    ]


def _names_table(findings: Findings) -> ReportTable:
    results = findings.results
    reasons = findings.study.reasons if results.confirmed else {}
    rows = [
        [results.marked(key), described(results, key), ", ".join(reasons.get(key, [])), results.configs[key].name]
        for key in pick_first(results, results.configs)
    ]
    key = "A command takes either name. trials.csv and frontier.json have the stored one."
    return ReportTable(["name", "what it is", "why it was confirmed", "stored name"], rows, key, is_text=True)


def sections(findings: Findings) -> Iterator[Section]:
    results = findings.results
    if warnings := cautions(findings):
        blocks: list[Block] = [Bullets(warnings, is_warning=True)]
        yield Section("cautions", "Before you quote these figures", blocks, is_folded=False)
    if results.study and results.search and drawn_views(findings):
        blocks = [
            Paragraph(results.study.spec.description),
            Bullets([*_on_selection(findings, results.search), *_on_terms(findings)]),
            Heading("What each name stands for"),
            _names_table(findings),
        ]
        yield Section("reading", "How to read this", blocks)
