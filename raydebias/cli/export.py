"""The commands for a study's kept weights: `export` writes a model from them, and `prune` deletes them."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from raydebias.cli.shared.options import AsJson, Folder
from raydebias.cli.shared.output import plain, print_json, say
from raydebias.errors import require


def export(
    folder: Folder,
    out: Annotated[Path, Option(help="A new folder for the model.")],
    config: Annotated[str | None, Option(help="A confirmed configuration's name. Default: the search's pick.")] = None,
    within: Annotated[
        float | None,
        Option(min=0, help="Take the best out of domain within this many points of the reference in domain."),
    ] = None,
    mlflow: Annotated[bool, Option("--mlflow", help="Also log it to MLflow as a model.")] = False,
    adapter: Annotated[
        bool, Option("--adapter", help="Write a LoRA run's adapter and head, and not merge them.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a confirmed configuration's model as a Hugging Face folder."""
    from raydebias.analysis.findings import find
    from raydebias.record.folder import Record
    from raydebias.record.lock import writing_to
    from raydebias.study import export as exporting
    from raydebias.study import model_card
    from raydebias.tracking.mirror import Tracker

    record = Record.open(folder)
    run = exporting.choose(record, config, within)
    require(not (adapter and mlflow), "--mlflow logs a whole model, so it takes no --adapter.")
    findings = find(record)
    departures = exporting.export(record, findings, run, out, adapter)
    test_scores = list(model_card.scores_on_axes(findings, run).values())
    note = " ".join(filter(None, [model_card.unconfirmed_note(findings, run.config), *departures]))
    if note:
        print(plain(note), file=sys.stderr)
    model_uri = None
    if mlflow:
        with writing_to(folder):
            model_uri = Tracker(record).log_model(run, out)
    if as_json:
        of_run = {"config": run.config, "run_id": run.run_id, "seed": run.seed, "metrics": run.metrics}
        print_json(
            {"out": str(out), **of_run, "test_scores": test_scores, "model_uri": model_uri, "note": note or None}
        )
        return
    in_mlflow = f" In MLflow it is {model_uri}." if model_uri else ""
    say(f"Wrote “{findings.results.label(run.config)}”, seed {run.seed}, to {out}.{in_mlflow}")
    for line in model_card.scores_in_words(findings, run):
        say(line)


def prune(
    folder: Folder,
    keep: Annotated[str, Option(help="first: each configuration's first seed, which export uses. Or none.")] = "first",
    as_json: AsJson = False,
) -> None:
    """Delete a study's kept weights. Its scores stay, and a new set then needs those runs trained again."""
    from raydebias.study.maintenance import prune_weights

    require(keep in ("first", "none"), f"--keep takes first or none, not {keep!r}.")
    freed_bytes, runs = prune_weights(folder, seeds_to_keep=1 if keep == "first" else 0)
    run_names = [f"{run.config}, seed {run.seed}" for run in runs]
    if as_json:
        print_json({"bytes": freed_bytes, "runs": run_names})
    else:
        consequence = f" A new set would train these again: {'; '.join(run_names)}." if runs else ""
        say(f"Freed {freed_bytes / 1e6:,.1f} MB.{consequence}")
