"""The `predict` command, which gives a trained model's answer for each row."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, DataDir, ModelLabels, TrainedModel, listed, reads_sets
from raydebias.cli.shared.output import print_json, warn
from raydebias.cli.shared.sets import is_file, require_options_used, sets_named
from raydebias.errors import require
from raydebias.io.ownership import require_new, write_new

if TYPE_CHECKING:
    from raydebias.data.read.layout import Layout


@reads_sets
def predict(
    layout: "Layout",
    model: TrainedModel,
    data: Annotated[str, Argument(help="A file, which needs no labels, or a named set.")],
    out: Annotated[
        Path | None, Option(help="A new .csv, .tsv, .json or .jsonl file. Default: standard output.")
    ] = None,
    model_labels: ModelLabels = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Give each pair's predicted label and probabilities, in the order read."""
    from raydebias.data.pairs import read_unlabelled
    from raydebias.data.read.any_file import is_read_as_text
    from raydebias.scoring.prediction_table import complete_rows, predict_rows

    if out:
        require(is_read_as_text(out), f"--out takes a .csv, .tsv, .json or .jsonl file, and not {out.suffix}.")
        require_new(out)
    if is_file(data):
        pairs = read_unlabelled(Path(data), layout)
        warn(pairs.notes(data))
    else:
        sets, _ = sets_named([data], data_dir, layout)
        require_options_used(sets, layout)
        pairs = sets[data]
    skipped = len(pairs) - len(complete_rows(pairs))
    require(skipped < len(pairs), f"Every row of {data} has a missing or empty sentence.")
    if skipped:
        rows = f"{skipped:,} of the {len(pairs):,} rows of {data}"
        warn([f"{rows} have a missing or empty sentence, and get no prediction."])

    table = predict_rows(model, listed(model_labels), pairs, layout.other_columns)
    if out:
        write_new(out, table.text_for(out))
    if as_json:
        print_json(table.records())
    elif not out:
        sys.stdout.write(table.csv())
