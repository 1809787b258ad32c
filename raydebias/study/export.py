"""Writes a confirmed configuration's model as a Hugging Face folder."""

import shutil
import tempfile
from pathlib import Path

import safetensors.numpy

from raydebias.analysis import selection
from raydebias.analysis.findings import Findings
from raydebias.analysis.recommendation import objection
from raydebias.data.objective import Objective
from raydebias.errors import require, unknown
from raydebias.files import write_atomically
from raydebias.ownership import new_folder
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


def export(findings: Findings, run: Run, out: Path, adapter_alone: bool = False) -> None:
    record = findings.record
    require(record.spec.model.lora or not adapter_alone, "--adapter needs a study with model.lora.")
    with new_folder(out, repeatable=True) as folder:
        if record.spec.model.lora:
            _write_adapted(record, run, folder, adapter_alone)
        else:
            _write_whole(record, run, folder)
        write_atomically(folder / "README.md", _card(findings, run, adapter_alone))


def _write_whole(record: Record, run: Run, folder: Path) -> None:
    from raydebias.models.loading import load_checkpoint, save_model

    with tempfile.TemporaryDirectory() as scratch:
        with record.reading(record.paths.model):
            shutil.copytree(record.paths.model, scratch, dirs_exist_ok=True)
        Path(scratch, WEIGHTS).symlink_to(record.paths.of_run(run.run_id, WEIGHTS).resolve())
        model, tokenizer, missing = load_checkpoint(scratch)
        require(not missing, f"The weights of run {run.run_id} lack {', '.join(sorted(missing)[:4])}.")
        save_model(model, tokenizer, folder)


def _write_adapted(record: Record, run: Run, folder: Path, alone: bool) -> None:
    """The folder keeps only the adapter and the head, so the pretrained weights are loaded again."""
    from raydebias.models import adapters
    from raydebias.models.loading import load_start, save_model

    study, name = record.manifest, record.spec.model.name
    start, tokenizer = load_start(study.as_started, study.labels, record.sets[record.spec.data.validation].pairs)
    require(start.digest() == study.model.hash, f"The weights of {name} are not those that the study adapted.")
    trained = safetensors.numpy.load_file(record.paths.of_run(run.run_id, WEIGHTS))
    if alone and start.lora:
        adapters.save_alone(adapters.wrapped(start.quickly_built(), start.lora, trained), name, start.commit, folder)
        tokenizer.save_pretrained(folder)
    else:
        save_model(start.merged(trained), tokenizer, folder)


def _loading_code(record: Record, adapter_alone: bool) -> str:
    lines = ["import raydebias.models.infersent  # registers the architecture"]
    lines *= record.spec.model.architecture == "infersent"
    if not adapter_alone:
        lines += ["from transformers import pipeline", "", 'classify = pipeline("text-classification", "THIS_FOLDER")']
    else:
        lines += [
            "from peft import PeftConfig, PeftModel",
            "from transformers import AutoConfig, AutoModelForSequenceClassification as Classifier, pipeline",
            "",
            'adapter, config = PeftConfig.from_pretrained("THIS_FOLDER"), AutoConfig.from_pretrained("THIS_FOLDER")',
            'given = {"revision": adapter.revision, "config": config, "ignore_mismatched_sizes": True}',
            "base = Classifier.from_pretrained(adapter.base_model_name_or_path, **given)",
            'model = PeftModel.from_pretrained(base, "THIS_FOLDER").merge_and_unload()',
            'classify = pipeline("text-classification", model, tokenizer="THIS_FOLDER")',
        ]
    given = '"A text."' if record.spec.data.layout.text else '{"text": "A premise.", "text_pair": "A hypothesis."}'
    lines += [f"classify({given}, truncation=True)"]
    return "\n".join(["```python", *lines, "```"])


def _card(findings: Findings, run: Run, adapter_alone: bool) -> str:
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
    lines = [
        "---\nlibrary_name: transformers\npipeline_tag: text-classification\ntags: [raydebias]\n---",
        f"# {text(record.spec.name)}: {text(run.config)}",
        text(f"{tables.data_label(record)} Seed {run.seed}, run {run.run_id}. It has no bias branch."),
        text(f"Labels: {', '.join(record.manifest.labels)}."),
        _loading_code(record, adapter_alone),
        "## Scores",
        tables.markdown(scores),
        "## Limits",
        text(f"The configuration was chosen on {', '.join(record.spec.data.selection)}."),
        *map(text, filter(None, [standing(findings, run.config), *cautions(findings)])),
        "## To train it again",
        "    " + " ".join(record.manifest.command.splitlines()),
    ]  # fmt: skip
    return "\n\n".join(lines) + "\n"
