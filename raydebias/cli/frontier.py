"""The `frontier` command, which finds the frontier of a table of runs that were made elsewhere."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, Quoting
from raydebias.cli.shared.output import plain, print_json, print_table, say
from raydebias.errors import require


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
