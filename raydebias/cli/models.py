"""Commands for one model, without a study."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raydebias.cli._added import added_pairs
from raydebias.cli._common import (
    AsJson,
    DataDir,
    GroupBy,
    Hypothesis,
    Label,
    LabelNames,
    ModelLabels,
    Premise,
    Quoting,
    Text,
    assignments,
    is_file,
    layout_of,
    listed,
    print_json,
    print_table,
    say,
    sets_named,
    tallies,
    warn,
)  # fmt: skip
from raydebias.errors import require, unknown
from raydebias.files import new_folder, to_csv, write_atomically

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

    from raydebias.analysis.scores import Scorer
    from raydebias.data.pairs import Pairs
    from raydebias.data.task import EvalSet

Model = Annotated[str, Argument(help="A folder or hub id.")]


def train(
    data: Annotated[str, Argument(help="A named set, such as snli/train, or a file.")],
    out: Annotated[Path, Option(help="A new folder for the model.")],
    model: Annotated[str | None, Option(help="A hub id, a folder, or scratch. Default: BERT-tiny.")] = None,
    method: Annotated[str, Option()] = "none",
    bias_model: Annotated[str | None, Option(help="Such as hypothesis, bow or overlap.")] = None,
    augment: Annotated[str | None, Option(help="Kinds of generated pairs to add, such as all or negation.")] = None,
    held_out: Annotated[
        list[str] | None,
        Option(help="A set whose sentences no added pair may have. Default: snli/test, hans/evaluation and panel."),
    ] = None,
    validation: Annotated[str | None, Option(help="A set to score afterwards.")] = None,
    rows: Annotated[int | None, Option(min=2, help="Train on a fixed sample of this many pairs.")] = None,
    seed: Annotated[int, Option(min=0, max=2**31)] = 0,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Such as gamma=1, train.epochs=2 or model.layers=1."),
    ] = None,
    data_dir: DataDir = None,
    premise: Premise = None,
    hypothesis: Hypothesis = None,
    text: Text = None,
    group_by: GroupBy = None,
    label: Label = None,
    label_names: LabelNames = None,
    quoting: Quoting = None,
    as_json: AsJson = False,
) -> None:
    """Train one model, and write it as a Hugging Face folder."""
    from raydebias.data import spec, splits, task
    from raydebias.methods import find_method
    from raydebias.models.config import ModelConfig
    from raydebias.spec.file import parse_overrides, validate, with_overrides
    from raydebias.train.config import Setting
    from raydebias.train.recipe import TrainConfig

    flags = {"method": method, "bias_model": bias_model, "augment": augment}
    given = {"model": {"name": model} if model else {}} | {key: value for key, value in flags.items() if value}
    values = with_overrides(given, parse_overrides(changes or []))
    encoder = validate(ModelConfig, values.pop("model"), "model.")
    recipe = validate(TrainConfig, values.pop("train", {}), "train.")
    setting = Setting.of(values)
    layout = layout_of(premise, hypothesis, label, label_names, quoting, text, group_by)
    setting.require_fits(encoder, layout if is_file(data) else spec.declared(data, {}).layout)
    require(
        not find_method(setting.method).finish, f"{method} ends with a step outside the network; run it in a study."
    )
    if not is_file(data):
        spec.require_for_training(data, {})
    sets, warnings = sets_named([data, validation] if validation else [data], data_dir, layout)
    whole = sets[data]
    pairs, labels = splits.sample(whole, rows), whole.label_set()
    task.require_trainable(pairs)
    further = splits.further(whole, len(pairs), setting.further_rows)
    held = sets[validation] if validation else pairs.take([])
    scored = task.eval_set(held, labels, {}, ())
    generated, notes = added_pairs(setting.added, pairs, labels, held, held_out, data_dir, layout)
    warnings += notes

    from raydebias.analysis.scores import Scorer
    from raydebias.cli._progress import training_progress
    from raydebias.models.coverage import coverage_warnings
    from raydebias.models.loading import load_start, require_precision, save_model, weights_of
    from raydebias.models.size import memory_bytes, require_room
    from raydebias.models.tokens import tokenise
    from raydebias.train.fit import Fitter
    from raydebias.train.hardware import best_precision, local_device
    from raydebias.train.inputs import prepare_inputs
    from raydebias.train.workers import Workers

    require_room(encoder, memory_bytes(local_device()))
    with new_folder(out) as folder, training_progress() as watch:
        start, tokenizer = load_start(encoder, labels, pairs, [held])
        precision = best_precision(local_device()) if recipe.precision == "auto" else recipe.precision
        require_precision(encoder.name, start, tokenizer, precision, local_device())
        warnings += warn(coverage_warnings(tokenizer, sets | {data: pairs}))
        inputs = prepare_inputs(start, tokenizer, labels, pairs, held, setting.bias_models, generated, further)
        fitter = Fitter(inputs, recipe, seed, Workers(local_device()), watch_earlier=watch)
        fitted = fitter.fit(setting, watch)
        logits = fitted.logits(tokenise(tokenizer, held.premise, held.hypothesis)) if held else None
        trained = fitted.classifier.model
        save_model(start.merged(weights_of(trained)) if start.lora else trained, tokenizer, folder)
    metrics = {}
    if validation and logits is not None:
        scorer = Scorer(scored, labels)
        metrics = scorer.of_logits(logits)
        warnings += warn(_outside_labels(validation, scored, scorer, logits))
    if as_json:
        about = {"config": setting.name, "rows": len(pairs), "seed": seed, "bias_accuracy": fitted.bias_accuracy}
        print_json({"out": str(out), **about, "validation": metrics, "tally": tallies(sets), "warnings": warnings})
    else:
        score = f" It scores {metrics['accuracy']:.1%} on {validation}." if metrics else ""
        say(f"Trained {setting.name} on {len(pairs):,} {pairs.noun} of {data}, and wrote it to {out}.{score}")


def predict(
    model: Model,
    data: Annotated[str, Argument(help="A file, which needs no labels, or a named set.")],
    out: Annotated[Path | None, Option(help="A CSV file to write. Default: standard output.")] = None,
    model_labels: ModelLabels = None,
    data_dir: DataDir = None,
    premise: Premise = None,
    hypothesis: Hypothesis = None,
    text: Text = None,
    quoting: Quoting = None,
    as_json: AsJson = False,
) -> None:
    """Give each pair's predicted label and probabilities, in the order read."""
    from raydebias.data.pairs import Layout, read_unlabelled

    require(not (out and out.exists()), f"{out} exists already. Remove it, or choose another --out.")
    layout = Layout(premise, hypothesis, quoting=quoting, text=text)
    if is_file(data):
        pairs = read_unlabelled(Path(data), layout)
        warn(pairs.notes(data))
    else:
        pairs = sets_named([data], data_dir, layout)[0][data]
    if empty := sum(not all(texts) for texts in zip(*pairs.text_columns().values(), strict=True)):
        warn([f"{empty:,} of the {len(pairs):,} {pairs.noun} of {data} have a missing or empty sentence."])

    from raydebias.train.trained import load_trained

    trained = load_trained(model, listed(model_labels))
    header, *rows = _predictions(pairs, trained.labels, trained.logits(pairs.premise, pairs.hypothesis))
    if out:
        write_atomically(out, to_csv([header, *rows]))
    if as_json:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    elif not out:
        sys.stdout.write(to_csv([header, *rows]))


def _predictions(pairs: "Pairs", labels: "Sequence[str]", logits: "np.ndarray") -> list[list[Any]]:
    """With a header, as `import` takes them."""
    from raydebias.analysis.scores import softmax

    texts, ids = pairs.text_columns(), pairs.extra.get("id") or [str(row + 1) for row in range(len(pairs))]
    rows = [
        [*given, labels[chances.argmax()], *chances.round(6).tolist()]
        for *given, chances in zip(ids, *texts.values(), softmax(logits), strict=True)
    ]
    return [["id", *texts, "prediction", *(f"p({label})" for label in labels)], *rows]


def evaluate(
    model: Model,
    sets: Annotated[
        list[str] | None, Argument(help="Named sets, files or panel. Default: snli/test snli/hard hans/evaluation.")
    ] = None,
    model_labels: ModelLabels = None,
    collapse: Annotated[str, Option(help="How coarser labels are scored: argmax or sum.")] = "argmax",
    by: Annotated[list[str] | None, Option(help="A file's column to break scores down by.")] = None,
    prompt: Annotated[
        str | None, Option(help="Asks a language model. It has {premise} and {hypothesis}, or {text}; nli is ours.")
    ] = None,
    label_words: Annotated[
        str | None, Option(help="Each label's answer. Default: entailment=yes,neutral=maybe,contradiction=no")
    ] = None,
    out: Annotated[Path | None, Option(help="A new folder for each set's predictions, as import takes them.")] = None,
    data_dir: DataDir = None,
    premise: Premise = None,
    hypothesis: Hypothesis = None,
    text: Text = None,
    group_by: GroupBy = None,
    label: Label = None,
    label_names: LabelNames = None,
    quoting: Quoting = None,
    as_json: AsJson = False,
) -> None:
    """Score anyone's checkpoint. Its labels are matched to the data's by name."""
    from dataclasses import replace

    from raydebias.analysis.scores import Scorer
    from raydebias.data.spec import COLLAPSE_RULES, with_panel
    from raydebias.data.task import eval_set, named_eval_set
    from raydebias.report.tables import percent
    from raydebias.spec.models import folder_name

    if collapse not in COLLAPSE_RULES:
        raise unknown("--collapse rule", collapse, COLLAPSE_RULES)
    require(prompt or not label_words, "--label-words needs --prompt.")
    require(not (out and out.exists()), f"{out} exists already. Remove it, or choose another --out.")
    require(sets or not text, "With --text, name the files to score.")
    layout = replace(layout_of(premise, hypothesis, label, label_names, quoting, text, group_by), by=tuple(by or ()))
    asked = sets or ("snli/test", "snli/hard", "hans/evaluation")
    names = [each for name in asked for each in ([name] if is_file(name) else with_panel([name]))]
    loaded, warnings = sets_named(names, data_dir, layout)

    from raydebias.models.coverage import coverage_warnings
    from raydebias.train.prompted import load_prompted
    from raydebias.train.trained import load_trained

    words = assignments(label_words, "--label-words")
    trained = load_prompted(model, prompt, words) if prompt else load_trained(model, listed(model_labels))
    warnings += warn(coverage_warnings(trained.tokenizer, loaded))
    matched = {
        name: eval_set(pairs, trained.labels, {}, layout.by)
        if is_file(name)
        else named_eval_set(name, pairs, trained.labels, {})
        for name, pairs in loaded.items()
    }
    scores, files = {}, {}
    for name, scored in matched.items():
        scorer = Scorer(scored, trained.labels, collapse)
        logits = trained.logits(scored.pairs.premise, scored.pairs.hypothesis)
        scores[name] = {"n": len(scored.pairs), **scorer.of_logits(logits)}
        warnings += warn(_outside_labels(name, scored, scorer, logits))
        if out:
            files[out / f"{folder_name(name)}.csv"] = to_csv(_predictions(scored.pairs, trained.labels, logits))
    for path, content in files.items():
        write_atomically(path, content)
    if as_json:
        about = {"tally": tallies(loaded), "warnings": warnings}
        print_json({"labels": trained.labels, "collapse": collapse, "sets": scores, **about})
        return
    for name, found in scores.items():
        shown = [
            (key, value) for key, value in found.items() if key not in ("n", "degenerate") and "subcase/" not in key
        ]
        print_table(
            [f"{name} ({found['n']:,} {loaded[name].noun})", "%"], [[key, percent(value)] for key, value in shown]
        )
        print("Degenerate: 99% or more of the predictions are one class.\n" * int(found["degenerate"]))


def _outside_labels(name: str, scored: "EvalSet", scorer: "Scorer", logits: "np.ndarray") -> list[str]:
    """A two-way set may call "neutral" all that is not entailed, and then these predictions are right."""
    lacking = scorer.answers[len(scorer.classes) :]
    if not lacking:
        return []
    outside = int((scorer.predictions(logits) >= len(scorer.classes)).sum())
    warning = (
        f"{outside:,} of the {len(logits):,} predictions on {name} are {' or '.join(lacking)}, a label that it does "
        "not use. Such predictions count as wrong."
    )
    if is_file(name) and (renamed := scored.collapsing()):
        warning += ' If its {0} means {1}, pass --label-names "{0}={1}".'.format(*renamed)
    return [warning]
