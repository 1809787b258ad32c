"""Writes a confirmed configuration's model as a Hugging Face folder."""

import shutil
import tempfile
from pathlib import Path

from raydebias.analysis import selection
from raydebias.analysis.findings import Findings
from raydebias.analysis.recommendation import objection
from raydebias.data.objective import Objective
from raydebias.errors import require, unknown
from raydebias.files import new_folder, write_atomically
from raydebias.record.folder import Record
from raydebias.record.paths import RESULT, WEIGHTS
from raydebias.record.values import Run
from raydebias.report import tables
from raydebias.report.answer import cautions


def choose(record: Record, config: str | None, within: float | None) -> Run:
    """Always the first fresh seed, since choosing a seed would select on test."""
    confirmed = record.by_config("confirm")
    require(confirmed, f"{record.folder} has no confirmed configuration. Run its command again with --seeds 1 or more.")
    require(config is None or within is None, "Give --config or --within, not both.")
    if config is None:
        points = record.spec.confirm.within if within is None else within
        config = selection.best_within(record, points, among=confirmed)
        require(
            config, f"No confirmed configuration is within {points:g} points of the baseline. Name one with --config."
        )
    config = {tables.label(runs[0]): name for name, runs in confirmed.items()}.get(str(config), config)
    if config not in confirmed:
        raise unknown("confirmed configuration", str(config), confirmed)
    run = min(confirmed[str(config)], key=lambda run: run.seed)
    require(run.exportable, f"{config} ends with a step outside the network, so it cannot be exported.")
    require(
        record.weights(run),
        f"The weights of {config}, seed {run.seed}, were not kept or are damaged. To train it again, delete "
        f"{record.paths.of_run(run.run_id, RESULT)} and run the study's command with --keep-weights first.",
    )
    return run


def standing(findings: Findings, config: str) -> str | None:
    """What must be said of a model that is not a confirmed gain."""
    point = findings.main.point(config)
    if config == findings.search_pick and (against := objection(findings)):
        return f"This is the search's pick, and is unconfirmed as a gain. Nothing is recommended: {against}."
    if config != findings.baseline and not (point and point.verdict == "better"):
        return f"{config} is unconfirmed as a gain over the baseline."
    return None


def export(findings: Findings, run: Run, out: Path) -> None:
    from raydebias.models.loading import load_checkpoint, save_model

    record = findings.record
    with new_folder(out) as folder, tempfile.TemporaryDirectory() as scratch:
        with record.reading(record.paths.model):
            shutil.copytree(record.paths.model, scratch, dirs_exist_ok=True)
        Path(scratch, WEIGHTS).symlink_to(record.paths.of_run(run.run_id, WEIGHTS).resolve())
        model, tokenizer, missing = load_checkpoint(scratch)
        require(not missing, f"The weights of run {run.run_id} lack {', '.join(sorted(missing)[:4])}.")
        save_model(model, tokenizer, folder)
        write_atomically(folder / "README.md", _card(findings, run))


def _card(findings: Findings, run: Run) -> str:
    record, text = findings.record, tables.markdown_text
    judged = [part for each in record.spec.data.test_objectives for part in each.parts if not part.is_plain]
    rows = [
        [each.name, tables.percent(run.score(each)), tables.percent(findings.mean(run.config, each.key))]
        for each in [*(Objective((name,)) for name in record.sets), *judged]
        if each.key in run.metrics
    ]
    seeds = len(findings.runs[run.config])
    scores = tables.Table(
        ["set", "this model", f"mean of {seeds} seeds"],
        rows,
        "Per cent: accuracy, unless a metric is named." + tables.set_notes(findings, findings.record.sets),
    )
    infersent = record.spec.model.architecture == "infersent"
    lines = [
        "---\nlibrary_name: transformers\npipeline_tag: text-classification\ntags: [raydebias]\n---",
        f"# {text(record.spec.name)}: {text(run.config)}",
        text(f"{tables.data_label(record)} Seed {run.seed}, run {run.run_id}. It has no bias branch."),
        text(f"Labels: {', '.join(record.manifest.labels)}."),
        "```python\n" + "import raydebias.models.infersent  # registers the architecture\n" * infersent
        + 'from transformers import pipeline\n\nclassify = pipeline("text-classification", "THIS_FOLDER")\n'
        'classify({"text": "A premise.", "text_pair": "A hypothesis."}, truncation=True)\n```',
        "## Scores",
        tables.markdown(scores),
        "## Limits",
        text(f"The configuration was chosen on {', '.join(record.spec.data.selection)}."),
        *map(text, filter(None, [standing(findings, run.config), *cautions(findings)])),
        "## To train it again",
        "    " + " ".join(record.manifest.command.splitlines()),
    ]  # fmt: skip
    return "\n\n".join(lines) + "\n"
