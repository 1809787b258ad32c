"""What is said of an exported model, on its card and in the terminal: its scores, its limits and how to use it."""

from typing import Any

import yaml

from raydebias.analysis.findings import Findings
from raydebias.analysis.recommendation import objection
from raydebias.data.augment import kinds_in
from raydebias.data.named_sets.published import PUBLISHED, hub_id_of
from raydebias.data.objective import Objective
from raydebias.data.spec import parts_of
from raydebias.record.folder import Record
from raydebias.record.values import Run
from raydebias.report.config_wording import described
from raydebias.report.formatting import percent
from raydebias.report.prose.cautions import cautions
from raydebias.report.prose.limits import harms_in_words
from raydebias.report.prose.origins import set_notes, training_note
from raydebias.report.tables.before_after import before_and_after
from raydebias.report.tables.cells import ReportTable
from raydebias.report.tables.formats import markdown, markdown_text


def model_card(
    record: Record, findings: Findings, run: Run, outputs: tuple[str, ...], example: str, notes: list[str]
) -> str:
    """The README.md of the run's exported folder. `notes` join its limits."""
    results = findings.results
    introduction = [
        described(results, run.config),
        f"{training_note(findings.study)} Seed {run.seed}, run {run.run_id}. It has no bias branch.",
        f"Its outputs, in order: {', '.join(outputs)}.",
    ]
    tables = [before_and_after(findings, run.config, run.metrics), _scores_by_set(record, findings, run)]
    limits = [
        f"The configuration was chosen on {', '.join(record.spec.data.selection)}.",
        unconfirmed_note(findings, run.config),
        *cautions(findings),
        *notes,
    ]
    scored_length = record.manifest.tokenizer_options.get("max_length")
    if scored_length:
        limits.append(f"The scores are for texts cut to {scored_length} tokens.")
    paragraphs = [
        f"---\n{yaml.safe_dump(_metadata(record, run), sort_keys=False)}---",
        f"# {markdown_text(record.spec.name)}: {markdown_text(results.label(run.config))}",
        *map(markdown_text, introduction),
        example,
        "## Scores",
        *map(markdown_text, scores_in_words(findings, run)),
        *(markdown(table) for table in tables if table),
        "## Limits",
        *(markdown_text(limit) for limit in limits if limit),
        "## To train it again",
        "    " + " ".join(record.manifest.command.splitlines()),
    ]
    return "\n\n".join(paragraphs) + "\n"


def usage_example(record: Record, adapter_alone: bool, max_length: int | None) -> str:
    """A block of code that loads the exported model and classifies a row."""
    from raydebias.models.checked_export import loading_code

    lines = [loading_code(adapter_alone)]
    if record.spec.model.architecture == "infersent":
        lines.insert(0, "import raydebias.models.infersent  # registers the architecture")
    row = '"A text."' if record.spec.data.layout.text else '{"text": "A premise.", "text_pair": "A hypothesis."}'
    length_argument = f", max_length={max_length}" if max_length else ""
    return "\n".join(["```python", *lines, f"classify({row}, truncation=True{length_argument})", "```"])


def unconfirmed_note(findings: Findings, config: str) -> str | None:
    """What must be said of a model that is not a confirmed gain."""
    results = findings.results
    reason = objection(findings) if config == results.pick else None
    if reason:
        return f"This is the search's pick, and is unconfirmed as a gain. Nothing is recommended: {reason}."
    point = findings.main.point(config)
    if config != results.reference and not (point and point.verdict == "better"):
        return f"“{results.label(config)}” is unconfirmed as a gain over {results.the_reference}."
    return None


def scores_on_axes(findings: Findings, run: Run) -> dict[Objective, dict[str, Any]]:
    """The run's test score on each axis, beside the means of its configuration and of the reference."""
    configs = findings.results.configs
    config = configs[run.config]
    reference = configs.get(str(findings.results.reference))
    return {
        objective: {
            "name": objective.name,
            "this_model": run.score(objective),
            "mean": config.mean(objective.key),
            "seeds": len(config.rows),
            "baseline_mean": reference.mean(objective.key) if reference else None,
        }
        for objective in findings.study.spec.data.test_objectives
        if objective.key in run.metrics
    }


def scores_in_words(findings: Findings, run: Run) -> list[str]:
    """A line for each axis, and one for anything that the run's configuration clearly makes worse."""
    results = findings.results
    lines = []
    for axis, score in scores_on_axes(findings, run).items():
        line = f"On {results.names.measure(axis)}, this model scores {score['this_model']:.1%}."
        if score["seeds"] > 1:
            line += f" The mean of its configuration's {score['seeds']} seeds is {score['mean']:.1%}."
        if score["baseline_mean"] is not None and run.config != results.reference:
            gain = 100 * (score["this_model"] - score["baseline_mean"])
            lead = "The original model scores" if results.has_original else "The baseline's mean is"
            line += f" {lead} {score['baseline_mean']:.1%}, so this model differs by {gain:+.1f} points."
        lines.append(line)
    harms = harms_in_words(findings, run.config)
    return [*lines, harms] if harms else lines


def _scores_by_set(record: Record, findings: Findings, run: Run) -> ReportTable:
    """The accuracy on every set, and any other metric by which an axis is judged."""
    config = findings.results.configs[run.config]
    measures = [Objective((name,)) for name in record.sets]
    measures += [part for axis in record.spec.data.test_objectives for part in axis.parts if not part.is_plain]
    rows = [
        [findings.results.names.measure(measure), percent(run.score(measure)), percent(config.mean(measure.key))]
        for measure in measures
        if measure.key in run.metrics
    ]
    return ReportTable(
        ["set", "this model", f"mean of {len(config.rows)} seeds"],
        rows,
        "Per cent: accuracy, unless a metric is named.",
        set_notes(findings.results, record.sets),
    )


def _metadata(record: Record, run: Run) -> dict[str, Any]:
    """The card's header. A study that starts from this model reads its `datasets`."""
    data = record.spec.data
    trained_on = () if run.setting.untouched else (data.train, *kinds_in(run.setting.added, "mix"))
    published = [name.partition("/")[0] for name in trained_on if parts_of(name, data.sets)[0] in PUBLISHED]
    data_sets = [hub_id_of(name) or name for name in (*record.manifest.model.trained_on, *published)]
    metadata = {"library_name": "transformers", "pipeline_tag": "text-classification", "tags": ["raydebias"]}
    if data_sets:
        metadata["datasets"] = list(dict.fromkeys(data_sets))
    return metadata
