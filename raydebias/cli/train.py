"""The command that trains one model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, DataDir, listed, reads_sets
from raydebias.cli.shared.output import print_json, say, warn
from raydebias.cli.shared.sets import tallies

if TYPE_CHECKING:
    from raydebias.data.read.layout import Layout
    from raydebias.study.single_run import SingleRun, SingleRunResult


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
    seed: Annotated[int, Option(min=0, max=2**31 - 1)] = 0,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Such as gamma=1, train.epochs=2 or model.layers=1."),
    ] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Train one model, and write it as a Hugging Face folder."""
    from raydebias.models.config import ModelConfig
    from raydebias.spec.file import parse_overrides, with_overrides
    from raydebias.spec.validation import validate
    from raydebias.train.recipe import TrainConfig
    from raydebias.train.setting import Setting

    flags = _those_given(method=method, bias_model=bias_model, augment=augment)
    flags["model"] = _those_given(name=model, labels=listed(model_labels))
    values = with_overrides(flags, parse_overrides(changes or []))
    model_config = validate(ModelConfig, values.pop("model"), "model.")
    recipe = validate(TrainConfig, values.pop("train", {}), "train.")
    setting = Setting.of(values)

    from raydebias.analysis.scores import Scorer
    from raydebias.cli.shared.progress import training_progress
    from raydebias.scoring.evaluation import unused_label_warnings
    from raydebias.study.single_run import SingleRun, train_model

    request = SingleRun(
        train=data,
        train_rows=rows,
        validation=validation,
        held_out=held_out or [],
        layout=layout,
        data_dir=data_dir,
        model=model_config,
        recipe=recipe,
        setting=setting,
        seed=seed,
    )
    with training_progress() as show_progress:
        result = train_model(request, out, warn, show_progress)

    metrics = {}
    warnings = list(result.warnings)
    if validation and result.validation:
        scorer = Scorer(result.validation.scored, result.labels)
        metrics = scorer.of_logits(result.validation.logits)
        warnings += warn(unused_label_warnings(validation, scorer, result.validation.logits))
    if as_json:
        print_json(_summary_as_json(request, result, out, metrics, warnings))
    else:
        say(_summary_in_words(request, result, out, metrics))


def _those_given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


def _summary_as_json(
    request: "SingleRun", result: "SingleRunResult", out: Path, metrics: dict[str, float], warnings: list[str]
) -> dict[str, Any]:
    validation = result.validation
    return {
        "out": str(out),
        "config": request.setting.name,
        "rows": len(result.train),
        "seed": request.seed,
        "bias_accuracy": result.bias_accuracy,
        "lr": request.setting.training(result.spec.train).lr,
        "max_length": result.spec.model.max_length,
        "is_training_score": validation.is_training_score if validation else False,
        "validation_rows_left_out": validation.rows_left_out if validation else 0,
        "validation": metrics,
        "tally": tallies(result.sets_as_read),
        "warnings": warnings,
    }


def _summary_in_words(request: "SingleRun", result: "SingleRunResult", out: Path, metrics: dict[str, float]) -> str:
    rows = f"{len(result.train):,} {result.train.noun} of {request.train}"
    sentences = [f"Trained {request.setting.name} on {rows}, and wrote it to {out}."]
    validation = result.validation
    if validation:
        sentences.append(f"It scores {metrics['accuracy']:.1%} on {request.validation}.")
        if validation.is_training_score:
            sentences.append("That is a training score, since it trained on all those rows.")
        elif validation.rows_left_out:
            sentences.append(f"That leaves out the {validation.rows_left_out:,} rows that it trained on.")
    return " ".join(sentences)
