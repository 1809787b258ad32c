"""The command that trains one model, without a study."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from raydebias.cli._added import added_pairs
from raydebias.cli.shared.options import AsJson, DataDir, listed, reads_sets
from raydebias.cli.shared.output import print_json, say, warn
from raydebias.cli.shared.sets import is_file, sets_named, tallies
from raydebias.errors import require
from raydebias.io.ownership import new_folder

if TYPE_CHECKING:
    from raydebias.data.read.layout import Layout


@reads_sets
def train(
    layout: "Layout",
    data: Annotated[str, Argument(help="A named set, such as snli/train, or a file.")],
    out: Annotated[Path, Option(help="A new folder for the model.")],
    model: Annotated[str | None, Option(help="A hub id, a folder, or scratch. Default: BERT-tiny.")] = None,
    model_labels: Annotated[
        str | None, Option(help="The names of a trained model's outputs, in order; or new, to replace its head.")
    ] = None,
    method: Annotated[str, Option()] = "none",
    bias_model: Annotated[str | None, Option(help="Such as hypothesis, bow or overlap.")] = None,
    augment: Annotated[str | None, Option(help="Kinds of generated pairs to add, such as all or negation.")] = None,
    held_out: Annotated[
        list[str] | None,
        Option(help="A set to keep out of the added pairs, or none. Default: snli/test, hans/evaluation and panel."),
    ] = None,
    validation: Annotated[str | None, Option(help="A set to score afterwards.")] = None,
    rows: Annotated[int | None, Option(min=2, help="Train on a fixed sample of this many pairs.")] = None,
    seed: Annotated[int, Option(min=0, max=2**31)] = 0,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Such as gamma=1, train.epochs=2 or model.layers=1."),
    ] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Train one model, and write it as a Hugging Face folder."""
    from raydebias.data import spec, task
    from raydebias.data.leaks import SeenPairs
    from raydebias.data.named_sets import splits
    from raydebias.data.seen_rows import SeenRows
    from raydebias.methods import find_method
    from raydebias.models.config import ModelConfig
    from raydebias.spec.file import parse_overrides, with_overrides
    from raydebias.spec.validation import validate
    from raydebias.train.compatibility import require_fits
    from raydebias.train.recipe import TrainConfig
    from raydebias.train.setting import Setting

    flags = {"method": method, "bias_model": bias_model, "augment": augment}
    named = {key: value for key, value in {"name": model, "labels": list(listed(model_labels))}.items() if value}
    given = {"model": named} | {key: value for key, value in flags.items() if value}
    values = with_overrides(given, parse_overrides(changes or []))
    encoder = validate(ModelConfig, values.pop("model"), "model.")
    recipe = validate(TrainConfig, values.pop("train", {}), "train.")
    setting = Setting.of(values)
    require_fits(setting, encoder, recipe, layout if is_file(data) else spec.declared(data, {}).layout)
    require(
        not find_method(setting.method).finish, f"{method} ends with a step outside the network; run it in a study."
    )
    if not is_file(data):
        spec.require_for_training(data, {})
    sets, warnings = sets_named([data, validation] if validation else [data], data_dir, layout)
    whole = sets[data]
    pairs, labels = splits.sample(whole, rows), whole.label_set()
    task.require_trainable(pairs)
    setting.training(recipe).require_few_steps(len(pairs))
    further = splits.further(whole, len(pairs), setting.further_rows)
    held = sets[validation] if validation else pairs.take([])
    scored = task.eval_set(held, labels, {}, layout.by if held else (), layout.label_names.values())
    seen = SeenPairs([pairs, further, SeenRows.of(encoder.name).among(held)]).rows_of(scored) if held else frozenset()
    is_training_score = bool(held) and len(seen) == len(held)
    left_out = frozenset() if is_training_score else seen
    scored = scored.without(left_out)
    generated, notes = added_pairs(setting.added, pairs, labels, held, held_out, data_dir, layout, whole)
    warnings += notes

    from raydebias.analysis.scores import Scorer
    from raydebias.cli.shared.progress import training_progress
    from raydebias.models.checkpoints.text_coverage import coverage_warnings
    from raydebias.scoring.evaluation import unused_label_warnings
    from raydebias.study.single_run import OneModel, logits_on

    one = OneModel(labels, pairs, splits.sample(whole, recipe.bias_rows), further, generated, held)
    with new_folder(out) as folder, training_progress() as watch:
        ready = one.ready(encoder, recipe, setting)
        warnings += warn(coverage_warnings(ready.tokenizer, sets | {data: pairs}))
        fitted = one.train_into(folder, ready, setting, seed, watch)
    metrics = {}
    if validation:
        logits = logits_on(scored.pairs, fitted, ready)
        scorer = Scorer(scored, labels)
        metrics = scorer.of_logits(logits)
        warnings += warn(unused_label_warnings(validation, scorer, logits))
    if as_json:
        about = {"config": setting.name, "rows": len(pairs), "seed": seed, "bias_accuracy": fitted.bias_accuracy}
        about |= {"lr": setting.training(ready.recipe).lr, "max_length": ready.model.max_length}
        about |= {"is_training_score": is_training_score, "validation_rows_left_out": len(left_out)}
        print_json({"out": str(out), **about, "validation": metrics, "tally": tallies(sets), "warnings": warnings})
    else:
        score = f" It scores {metrics['accuracy']:.1%} on {validation}." if metrics else ""
        if is_training_score:
            score += " That is a training score, since it trained on all those rows."
        elif left_out:
            score += f" That leaves out the {len(left_out):,} rows that it trained on."
        say(f"Trained {setting.name} on {len(pairs):,} {pairs.noun} of {data}, and wrote it to {out}.{score}")
