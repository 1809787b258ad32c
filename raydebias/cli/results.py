"""The commands `score hans` and `frontier`, which read results that were made elsewhere."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, DataDir, Quoting, reads_sets
from raydebias.cli.shared.output import plain, print_json, print_table, say, warn
from raydebias.errors import require

if TYPE_CHECKING:
    from raydebias.data.read.layout import Layout


@reads_sets
def hans(
    layout: "Layout",
    predictions: Annotated[Path, Argument(help="A file with the columns pairID and prediction, or gold_label.")],
    data_dir: DataDir = None,
    prediction: Annotated[str | None, Option(help="The predictions' column, if its name is unusual.")] = None,
    id_column: Annotated[str | None, Option("--id", help="The column of ex0, ex1 and so on.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score predictions on HANS, by label, heuristic and subcase."""
    from raydebias.outside.hans import HANS, load_hans, score_hans
    from raydebias.outside.predictions import PredictionOptions

    gold = load_hans(data_dir, layout)
    scores = score_hans(predictions, gold, PredictionOptions(layout, prediction, id_column))
    warn([*gold.notes(HANS), *scores["notes"]])
    if as_json:
        print_json(scores)
    else:
        _print_hans_scores(scores)


def _print_hans_scores(scores: dict[str, Any]) -> None:
    columns = ("accuracy", "entailed", "non_entailed")
    heuristics = {"all": scores, **scores["by_heuristic"]}
    rows = [[name, *(_percent(part[column]) for column in columns)] for name, part in heuristics.items()]
    print_table(["heuristic", *columns], rows)
    print()
    for heading, accuracies in (("subcase", scores["by_subcase"]), ("rows", scores["by"])):
        if accuracies:
            print_table([heading, "accuracy"], [[name, _percent(accuracy)] for name, accuracy in accuracies.items()])
            print()
    say(f"Scored the {scores['tally']['read']:,} predictions in the column {scores['column']!r}.")
    if scores["degenerate"]:
        say("Degenerate: 99% or more of the predictions are one class.")


def _percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.2f}"


def frontier(
    runs: Annotated[Path, Argument(help="A table with a row a run.")],
    x: Annotated[str, Option(help="The column of in-domain accuracy.")],
    y: Annotated[str, Option(help="The column of out-of-domain accuracy.")],
    group: Annotated[
        str | None, Option(help="The column that names a configuration. Default: each row is one.")
    ] = None,
    baseline: Annotated[str | None, Option(help="The configuration to test the others against.")] = None,
    x_unit: Annotated[
        str | None, Option(help="percent or fraction. It is needed if only some scores are over 1.")
    ] = None,
    y_unit: Annotated[str | None, Option(help="The same, for --y.")] = None,
    summaries: Annotated[
        str | None, Option(help="For rows without a seed, or named like a mean: drop them, or keep every row.")
    ] = None,
    quoting: Quoting = None,
    as_json: AsJson = False,
) -> None:
    """Find the frontier of any table of runs, with intervals and corrected verdicts."""
    from raydebias.analysis.frontier import frontier_of_runs
    from raydebias.outside.runs_table import read_runs
    from raydebias.report.tables.standings import points_table

    require(group or not baseline, "--baseline needs --group, the column that holds its name.")
    table_of_runs = read_runs(runs, x, y, group, units=(x_unit, y_unit), summaries=summaries, quoting=quoting)
    reference = None if baseline is None else table_of_runs.config_named(baseline)
    points, paired = frontier_of_runs(table_of_runs.scores, reference, table_of_runs.seeds)
    for note in table_of_runs.notes:
        print(plain(note), file=sys.stderr)
    if as_json:
        configs = list(map(asdict, points))
        print_json(
            {"x": x, "y": y, "baseline": reference, "notes": table_of_runs.notes, "paired": paired, "configs": configs}
        )
    else:
        table = points_table(points, x, y)
        print_table(table.header, table.rows)
        say(f"{table.caption} Paired by seed: {', '.join(paired)}." if paired else table.caption)
