"""Puts a study's run into MLflow's terms: a name, parameters, metrics, data sets and a description."""

import json
from collections.abc import Mapping
from typing import Any

from raydebias.data.augment import kinds_in
from raydebias.record.folder import Record
from raydebias.record.values import Run, Stage
from raydebias.tracking import view
from raydebias.tracking.names import mlflow_name


def name(run: Run, config_name: str) -> str:
    """The seed comes first, since MLflow cuts the end off a long name."""
    prefixes = {Stage.SEARCH: "search", Stage.CONFIRM: f"seed {run.seed}", Stage.ABLATE: f"ablation {run.seed}"}
    return f"{prefixes[run.stage]}: {config_name}"


def params(record: Record, run: Run) -> dict[str, str]:
    training = vars(record.spec.train) | run.recipe | {"precision": record.manifest.precision}
    values = {f"model.{key}": value for key, value in vars(record.spec.model).items()}
    values |= {f"train.{key}": value for key, value in training.items()}
    values |= {"lr": run.recipe["lr"], **run.setting.values(), "seed": run.seed}
    return {mlflow_name(key): str(value) for key, value in values.items() if value is not None}


def scores(record: Record, run: Run) -> dict[str, float]:
    if not run.finished:
        return {}
    values = run.metrics | view.axis_scores(record, run) | {"seconds": run.seconds}
    return {mlflow_name(key): value for key, value in values.items()}


def losses(point: dict[str, float]) -> dict[str, float]:
    """A curve's point as it is logged. `loss` is the main model's alone, so that all methods' curves compare."""
    terms = {key: value for key, value in point.items() if key not in ("step", "main_loss")}
    return terms | {"loss": point.get("main_loss", point["loss"])}


def datasets(record: Record, run: Run) -> list[Any]:
    """The sets that the run trained on or was scored on, as MLflow's inputs."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    data = record.spec.data
    training_sets = [data.train, *kinds_in(run.setting.added, "mix")]
    roles = dict.fromkeys(training_sets, "training") | dict.fromkeys(data.selection, "selection")
    inputs = []
    for set_name, split in record.manifest.splits.items():
        if set_name in roles or run.has_score(set_name):
            source = json.dumps({"source": split.source})
            profile = json.dumps({"num_rows": split.rows})
            dataset = Dataset(set_name, split.hash, "raydebias", source, profile=profile)
            inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", roles.get(set_name, "test"))]))
    return inputs


def blend_description(blend: Run, curve_pages: Mapping[int, str]) -> str:
    """`curve_pages` has, by seed, the address of each run with the blend's setting but for the blending."""
    definition = (
        f"This run is a blend: its weights lie {100 * blend.setting.interpolate:g}% of the way from the starting "
        "model's to a trained model's, so it has no training curves of its own."
    )
    if not curve_pages:
        return f"{definition} The trained model is not a run here."
    seed = blend.seed if blend.seed in curve_pages else next(iter(curve_pages))
    link = f"[Open the training curves]({curve_pages[seed]})"
    if seed == blend.seed:
        return f"{definition} {link} of that model."
    return f"{definition} {link} of the same training with seed {seed}; seed {blend.seed}'s are not kept."
