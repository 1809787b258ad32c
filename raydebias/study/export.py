"""Writes a confirmed configuration's model as a Hugging Face folder."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors.numpy
import yaml

from raydebias.analysis.findings import Findings
from raydebias.analysis.loading import of_study
from raydebias.analysis.recommendation import objection
from raydebias.analysis.selection import search_of
from raydebias.data.augment import kinds_in
from raydebias.data.named_sets.published import PUBLISHED, hub_id_of
from raydebias.data.objective import Objective
from raydebias.data.spec import parts_of
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.io.files import write_atomically
from raydebias.io.ownership import new_folder
from raydebias.models.config import SCRATCH
from raydebias.record.folder import Record
from raydebias.record.paths import RESULT, WEIGHTS
from raydebias.record.values import Run, Stage
from raydebias.report.config_wording import described
from raydebias.report.formatting import percent
from raydebias.report.prose.cautions import cautions
from raydebias.report.prose.limits import harms_in_words
from raydebias.report.prose.origins import set_notes, training_note
from raydebias.report.tables.before_after import before_and_after
from raydebias.report.tables.cells import ReportTable
from raydebias.report.tables.formats import markdown, markdown_text

if TYPE_CHECKING:
    from raydebias.models.initial_weights import InitialWeights


def choose(record: Record, config: str | None, within: float | None) -> Run:
    """Always the first fresh seed, since choosing a seed would select on test."""
    confirmed = record.by_config(Stage.CONFIRM)
    require(confirmed, f"{record.folder} has no confirmed configuration. Run its command again with --seeds 1 or more.")
    require(config is None or within is None, "Give --config or --within, not both.")
    if config is None:
        points = record.spec.confirm.within if within is None else within
        search = search_of(record)
        fair = {one.name for one in search.candidates if not one.has_extra_tries}
        config = search.best_within(points, among=fair & confirmed.keys())
        require(
            config, f"No confirmed configuration is within {points:g} points of the reference. Name one with --config."
        )
        require(
            not confirmed[str(config)][0].setting.untouched,
            "The search found nothing better than the original model at that cost, so there is no repaired model to "
            f"write. Name a configuration with --config: {'; '.join(confirmed)}.",
        )
    else:
        results = of_study(record)
        if not any(key in confirmed for key in results.named(config)):
            raise unknown("confirmed configuration", config, confirmed)
        config = results.config(config)
    run = min(confirmed[str(config)], key=lambda run: run.seed)
    require(run.exportable, f"{config} ends with a step outside the network, so it cannot be exported.")
    require(
        run.setting.untouched or record.weights(run),
        f"The weights of {config}, seed {run.seed}, were not kept or are damaged. To train it again, delete "
        f"{record.paths.of_run(run.run_id, RESULT)} and run the study's command with --keep-weights first.",
    )
    return run


def standing(findings: Findings, config: str) -> str | None:
    """What must be said of a model that is not a confirmed gain."""
    point = findings.main.point(config)
    if config == findings.results.pick and (against := objection(findings)):
        return f"This is the search's pick, and is unconfirmed as a gain. Nothing is recommended: {against}."
    if config != findings.results.reference and not (point and point.verdict == "better"):
        return f"“{findings.results.label(config)}” is unconfirmed as a gain over {findings.results.the_reference}."
    return None


def own_scores(findings: Findings, run: Run) -> tuple[list[str], list[dict[str, Any]]]:
    """The exported seed's test scores beside its configuration's mean and the baseline's, as lines and as values."""
    data, configs = findings.study.spec.data, findings.results.configs
    seeds, reference = len(configs[run.config].rows), configs.get(str(findings.results.reference))
    values: list[dict[str, Any]] = [
        {
            "name": objective.name,
            "this_model": run.score(objective),
            "mean": configs[run.config].mean(objective.key),
            "seeds": seeds,
            "baseline_mean": reference.mean(objective.key) if reference else None,
        }
        for objective in dict.fromkeys(data.test_objectives)
        if objective.key in run.metrics
    ]
    lines = []
    for row in values:
        line = f"On {row['name']}, this model scores {row['this_model']:.1%}."
        if seeds > 1:
            line += f" The mean of its configuration's {seeds} seeds is {row['mean']:.1%}."
        if row["baseline_mean"] is not None and run.config != findings.results.reference:
            gain = 100 * (row["this_model"] - row["baseline_mean"])
            theirs = "The original model scores" if findings.results.has_original else "The baseline's mean is"
            line += f" {theirs} {row['baseline_mean']:.1%}, so this model differs by {gain:+.1f} points."
        lines.append(line)
    return [*lines, *filter(None, [harms_in_words(findings, run.config)])], values


def export(record: Record, findings: Findings, run: Run, out: Path, adapter_alone: bool = False) -> list[str]:
    """Returns what must be said of any way in which the model is not as its checkpoint came."""
    from raydebias.models.checked_export import Expected, deliver, rows_to_check

    study = record.manifest
    has_adapter = record.spec.model.lora and not run.setting.untouched
    require(has_adapter or not adapter_alone, "--adapter needs a run that was trained with model.lora.")
    pairs = record.sets[record.spec.data.validation].pairs
    rows = rows_to_check(pairs)
    logits = record.logits(run, record.spec.data.validation)[rows]
    precision = "fp32" if record.spec.train.score_in_fp32 else study.precision
    with new_folder(out, repeatable=True) as folder:
        start, notes = _start(record, run)
        _require_same_start(record, start)
        with record.reading(path := record.paths.of_run(run.run_id, WEIGHTS)):
            trained = {} if run.setting.untouched else safetensors.numpy.load_file(path)
        start = replace(start, lora=None) if run.setting.untouched else start
        expected = Expected(pairs.take(rows), logits, precision, study.tokenizer_options)
        length = deliver(start, trained, folder, expected, record.spec.model.name if adapter_alone else None)
        code = _example(record, adapter_alone, length)
        write_atomically(folder / "README.md", _card(record, findings, run, start.outputs or study.labels, code, notes))
    return notes


def _start(record: Record, run: Run) -> tuple["InitialWeights", list[str]]:
    """What the run's weights go into. The checkpoint is read again only for what the folder does not hold."""
    model = record.spec.model
    if model.lora or run.setting.untouched or run.setting.training_layers(record.spec.train):  # it kept only a part
        return _from_checkpoint(record), []
    if record.manifest.model.outputs is not None or model.name == SCRATCH or model.vectors:
        return _from_folder(record), []
    try:
        return _from_checkpoint(record), []
    except RaydebiasError as error:
        return _from_folder(record), [
            f"This folder does not record the order of the outputs of {model.name}, nor its tokenizer's settings, and "
            f"they could not be read again. {error} So the outputs are {', '.join(record.manifest.labels)}, in that "
            f"order, and the model reads {model.max_length} tokens, as in the study."
        ]


def _require_same_start(record: Record, start: "InitialWeights") -> None:
    """A few rows' logits are checked on delivery, and a change might not show in those."""
    from raydebias.plan.growth import config_changes
    from raydebias.study.model_identity import config_values, with_todays_defaults

    if recorded := record.manifest.model.config:
        changes = config_changes(with_todays_defaults(recorded, start.config), config_values(start.config))
        listed = "; ".join(f"{name} was {was} and is now {now}" for name, was, now in changes)
        require(not changes, f"The model has changed since the study ran: {listed}. Undo the change, then export it.")


def _from_checkpoint(record: Record) -> "InitialWeights":
    from raydebias.models.initial_weights import load_start
    from raydebias.study.model_identity import hash_of_tokens

    study, name = record.manifest, record.spec.model.name
    start, tokenizer = load_start(study.as_started, study.labels, record.sets[record.spec.data.validation].pairs)
    require(start.digest() == study.model.hash, f"The weights of {name} are not those that the study started from.")
    for set_name, scored in record.stored_sets.items():
        if (recorded := study.splits[set_name].tokens) and not study.conventions.scores_as_it_trains:
            require(
                hash_of_tokens(tokenizer, scored.pairs) == recorded,
                f"The tokenizer of {name} no longer reads {set_name} as it did in the study. Undo the change.",
            )
    return start


def _from_folder(record: Record) -> "InitialWeights":
    from raydebias.models.initial_weights import load_description

    with record.reading(record.paths.model):
        return replace(load_description(record.paths.model), outputs=record.manifest.model.outputs or ())


def _example(record: Record, adapter_alone: bool, length: int | None) -> str:
    from raydebias.models.checked_export import loading_code

    lines = [loading_code(adapter_alone)]
    if record.spec.model.architecture == "infersent":
        lines.insert(0, "import raydebias.models.infersent  # registers the architecture")
    given = '"A text."' if record.spec.data.layout.text else '{"text": "A premise.", "text_pair": "A hypothesis."}'
    cut = f", max_length={length}" if length else ""
    return "\n".join(["```python", *lines, f"classify({given}, truncation=True{cut})", "```"])


def _about(record: Record, run: Run) -> dict[str, Any]:
    """The card's metadata. A study that starts from this model reads its `datasets`."""
    trained = () if run.setting.untouched else (record.spec.data.train, *kinds_in(run.setting.added, "mix"))
    named = [name.partition("/")[0] for name in trained if parts_of(name, record.spec.data.sets)[0] in PUBLISHED]
    data_sets = list(dict.fromkeys(hub_id_of(name) or name for name in (*record.manifest.model.trained_on, *named)))
    about = {"library_name": "transformers", "pipeline_tag": "text-classification", "tags": ["raydebias"]}
    return about | ({"datasets": data_sets} if data_sets else {})


def _card(record: Record, findings: Findings, run: Run, outputs: tuple[str, ...], code: str, notes: list[str]) -> str:
    text, config = markdown_text, findings.results.configs[run.config]
    judged = [part for measure in record.spec.data.test_objectives for part in measure.parts if not part.is_plain]
    rows = [
        [measure.name, percent(run.score(measure)), percent(config.mean(measure.key))]
        for measure in [*(Objective((name,)) for name in record.sets), *judged]
        if measure.key in run.metrics
    ]
    seeds = len(config.rows)
    scores = ReportTable(
        ["set", "this model", f"mean of {seeds} seeds"],
        rows,
        "Per cent: accuracy, unless a metric is named.",
        set_notes(findings.results, record.sets),
    )
    if cut := record.manifest.tokenizer_options.get("max_length"):
        notes = [*notes, f"The scores are for texts cut to {cut} tokens."]
    lines = [
        f"---\n{yaml.safe_dump(_about(record, run), sort_keys=False)}---",
        f"# {text(record.spec.name)}: {text(findings.results.label(run.config))}",
        text(described(findings.results, run.config)),
        text(f"{training_note(findings.study)} Seed {run.seed}, run {run.run_id}. It has no bias branch."),
        text(f"Its outputs, in order: {', '.join(outputs)}."),
        code,
        "## Scores",
        *map(text, own_scores(findings, run)[0]),
        *map(markdown, filter(None, [before_and_after(findings, run.config, run.metrics), scores])),
        "## Limits",
        text(f"The configuration was chosen on {', '.join(record.spec.data.selection)}."),
        *map(text, filter(None, [standing(findings, run.config), *cautions(findings), *notes])),
        "## To train it again",
        "    " + " ".join(record.manifest.command.splitlines()),
    ]  # fmt: skip
    return "\n\n".join(lines) + "\n"
