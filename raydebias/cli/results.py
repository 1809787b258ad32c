"""Commands for results made elsewhere."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, DataDir, Quoting, reads_sets
from raydebias.cli.shared.output import plain, print_json, print_table, say, warn
from raydebias.errors import require, unknown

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
    from raydebias.data.catalogue import Catalogue, require_columns
    from raydebias.outside.predictions import PredictionOptions
    from raydebias.outside.runs_table import score_hans

    require(not layout.text, "HANS has two sentences a row. Name their columns with --premise and --hypothesis.")
    gold = Catalogue(data_dir, options=layout).pairs("hans/evaluation")
    require_columns(layout, [gold])
    scores = score_hans(predictions, gold, PredictionOptions(layout, prediction, id_column))
    warn([*gold.notes("hans/evaluation"), *scores["notes"]])
    if as_json:
        print_json(scores)
        return
    columns = ("accuracy", "entailed", "non_entailed")
    parts = {"all": scores, **scores["by_heuristic"]}
    rows = [
        [name, *("" if part[c] is None else f"{100 * part[c]:.2f}" for c in columns)] for name, part in parts.items()
    ]
    print_table(["heuristic", *columns], rows)
    print()
    print_table(["subcase", "accuracy"], [[name, f"{100 * value:.2f}"] for name, value in scores["by_subcase"].items()])
    print()
    if scores["by"]:
        print_table(["rows", "accuracy"], [[name, f"{100 * value:.2f}"] for name, value in scores["by"].items()])
        print()
    say(f"Scored the {scores['tally']['read']:,} predictions in the column {scores['column']!r}.")
    if scores["degenerate"]:
        say("Degenerate: 99% or more of the predictions are one class.")


def frontier(
    runs: Annotated[Path, Argument(help="A table with a row a run.")],
    x: Annotated[str, Option(help="The column of in-domain accuracy.")],
    y: Annotated[str, Option(help="The column of out-of-domain accuracy.")],
    group: Annotated[
        str | None, Option(help="The column that names a configuration. Default: each row is one.")
    ] = None,
    baseline: Annotated[str | None, Option(help="The configuration to test the others against.")] = None,
    x_unit: Annotated[str | None, Option(help="percent or fraction. Default: per cent if any score is over 1.")] = None,
    y_unit: Annotated[str | None, Option(help="The same, for --y.")] = None,
    summaries: Annotated[
        str | None, Option(help="For rows without a seed, or named like a mean: drop them, or keep every row.")
    ] = None,
    quoting: Quoting = None,
    as_json: AsJson = False,
) -> None:
    """Find the frontier of any table of runs, with intervals and corrected verdicts."""
    from raydebias.analysis.frontier import frontier_of_runs
    from raydebias.data.labels import canonical
    from raydebias.outside.runs_table import read_runs
    from raydebias.report.main_table import points_table

    require(group or not baseline, "--baseline needs --group, the column that holds its name.")
    arms, notes, seeds = read_runs(runs, x, y, group, units=(x_unit, y_unit), summaries=summaries, quoting=quoting)
    names = {canonical(name): name for name in arms}
    if baseline is not None and canonical(baseline) not in names:
        raise unknown("baseline", baseline, arms)
    reference = None if baseline is None else names[canonical(baseline)]
    points, paired = frontier_of_runs(arms, reference, seeds)
    if all(point.n == 1 for point in points):
        notes.append("Every configuration is a single run, so this frontier may be seed noise alone.")
    for note in notes:
        print(plain(note), file=sys.stderr)
    if as_json:
        print_json(
            {
                "x": x,
                "y": y,
                "baseline": reference,
                "notes": notes,
                "paired": paired,
                "configs": list(map(asdict, points)),
            }
        )
    else:
        table = points_table(points, x, y)
        print_table(table.header, table.rows)
        say(f"{table.caption} Paired by seed: {', '.join(paired)}." if paired else table.caption)
