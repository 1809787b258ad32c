"""Writes a confirmed configuration's model as a Hugging Face folder.

torch is imported inside the functions, so that a mistake in the command shows at once.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors.numpy

from raydebias.analysis.findings import Findings
from raydebias.analysis.loading import of_study
from raydebias.analysis.selection import search_of
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.io.files import write_atomically
from raydebias.io.ownership import new_folder
from raydebias.models.config import SCRATCH
from raydebias.record.folder import Record
from raydebias.record.paths import RESULT, WEIGHTS
from raydebias.record.values import Run, Stage
from raydebias.study.model_card import model_card, usage_example

if TYPE_CHECKING:
    from raydebias.models.initial_weights import InitialWeights


def choose(record: Record, config: str | None, within: float | None) -> Run:
    """The run to export, of the named configuration, the best one `within` so many points in domain, or the pick.

    It is always the first fresh seed, since choosing among seeds would select on the test sets.
    """
    confirmed = record.by_config(Stage.CONFIRM)
    require(confirmed, f"{record.folder} has no confirmed configuration. Run its command again with --seeds 1 or more.")
    require(config is None or within is None, "Give --config or --within, not both.")
    if config is None:
        config = _picked(record, confirmed, within)
    else:
        results = of_study(record)
        if not any(key in confirmed for key in results.named(config)):
            raise unknown("confirmed configuration", config, confirmed)
        config = results.config(config)
    run = min(confirmed[config], key=lambda run: run.seed)
    require(run.exportable, f"{config} ends with a step outside the network, so it cannot be exported.")
    require(
        run.setting.untouched or record.weights(run),
        f"The weights of {config}, seed {run.seed}, were not kept or are damaged. To train it again, delete "
        f"{record.paths.of_run(run.run_id, RESULT)} and run the study's command with --keep-weights first.",
    )
    return run


def _picked(record: Record, confirmed: dict[str, list[Run]], within: float | None) -> str:
    search = search_of(record)
    config = search.pick if within is None else search.pick_within(within, confirmed)
    if not config:
        points = search.within if within is None else within
        raise RaydebiasError(
            f"No confirmed configuration is within {points:g} points of the reference. Name one with --config."
        )
    require(
        config in confirmed,
        f"The search's pick, {config}, has not been confirmed. Run the study's command again, or name a configuration "
        f"with --config: {'; '.join(confirmed)}.",
    )
    require(
        not confirmed[config][0].setting.untouched,
        "The search found nothing better than the original model at that cost, so there is no repaired model to "
        f"write. Name a configuration with --config: {'; '.join(confirmed)}.",
    )
    return config


def export(record: Record, findings: Findings, run: Run, out: Path, adapter_alone: bool = False) -> list[str]:
    """Writes the run's model and its card. Returns a note on any way in which it differs from its checkpoint's form."""
    from raydebias.models.checked_export import ExpectedLogits, rows_to_check, save_checked

    spec = record.spec
    manifest = record.manifest
    has_adapter = spec.model.lora and not run.setting.untouched
    require(has_adapter or not adapter_alone, "--adapter needs a run that was trained with model.lora.")

    validation = record.sets[spec.data.validation].pairs
    rows = rows_to_check(validation)
    logits = record.logits(run, spec.data.validation)[rows]
    precision = "fp32" if spec.train.score_in_fp32 else manifest.precision
    expected = ExpectedLogits(validation.take(rows), logits, precision, manifest.tokenizer_options)

    with new_folder(out, repeatable=True) as folder:
        start, notes = _starting_model(record, run)
        _require_same_config(record, start)
        trained_weights = {}
        if run.setting.untouched:
            start = replace(start, lora=None)
        else:
            weights_path = record.paths.of_run(run.run_id, WEIGHTS)
            with record.reading(weights_path):
                trained_weights = safetensors.numpy.load_file(weights_path)
        max_length = save_checked(start, trained_weights, folder, expected, spec.model.name if adapter_alone else None)
        example = usage_example(record, adapter_alone, max_length)
        card = model_card(record, findings, run, start.outputs or manifest.labels, example, notes)
        write_atomically(folder / "README.md", card)
    return notes


def _starting_model(record: Record, run: Run) -> tuple["InitialWeights", list[str]]:
    """The model that the run's weights go into. The checkpoint is read again only for what the folder lacks."""
    model = record.spec.model
    kept_only_some_weights = model.lora or run.setting.untouched or run.setting.training_layers(record.spec.train)
    if kept_only_some_weights:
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


def _from_checkpoint(record: Record) -> "InitialWeights":
    """Loads the study's checkpoint again, and refuses it if its weights or its tokenizer have changed."""
    from raydebias.models.model_loader import load_start
    from raydebias.study.model_identity import hash_of_tokens

    manifest = record.manifest
    name = record.spec.model.name
    validation = record.sets[record.spec.data.validation].pairs
    start, tokenizer = load_start(manifest.as_started, manifest.labels, validation)
    require(start.digest() == manifest.model.hash, f"The weights of {name} are not those that the study started from.")
    for set_name, scored in record.stored_sets.items():
        recorded_hash = manifest.splits[set_name].tokens
        if recorded_hash and not manifest.conventions.scores_as_it_trains:
            require(
                hash_of_tokens(tokenizer, scored.pairs) == recorded_hash,
                f"The tokenizer of {name} no longer reads {set_name} as it did in the study. Undo the change.",
            )
    return start


def _from_folder(record: Record) -> "InitialWeights":
    from raydebias.models.model_loader import load_description

    with record.reading(record.paths.model):
        return replace(load_description(record.paths.model), outputs=record.manifest.model.outputs or ())


def _require_same_config(record: Record, start: "InitialWeights") -> None:
    """Refuses a changed config.json, since the change might not show in the few rows whose logits are checked."""
    from raydebias.plan.growth import config_changes
    from raydebias.study.model_identity import config_values, with_todays_defaults

    recorded = record.manifest.model.config
    if not recorded:
        return
    changes = config_changes(with_todays_defaults(recorded, start.config), config_values(start.config))
    in_words = "; ".join(f"{key} was {old} and is now {new}" for key, old, new in changes)
    require(not changes, f"The model has changed since the study ran: {in_words}. Undo the change, then export it.")
