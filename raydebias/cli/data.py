"""The `data check` command, which shows how a file is read."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from raydebias.cli.shared.options import AsJson, reads_sets
from raydebias.cli.shared.output import print_json, print_table, say, warn

if TYPE_CHECKING:
    from raydebias.audit.file_summary import FileSummary
    from raydebias.data.read.layout import Layout

_LONGEST_CELL = 70


@reads_sets
def check(
    layout: "Layout",
    file: Annotated[Path, Argument(help="CSV, TSV, JSON, JSON Lines, Parquet, xlsx or a save_to_disk folder.")],
    model: Annotated[str | None, Option(help="Whose tokenizer counts the long pairs. Default: BERT's.")] = None,
    max_length: Annotated[int, Option(min=8, help="Count the pairs that have more tokens than this.")] = 128,
    as_json: AsJson = False,
) -> None:
    """Show how a file is read."""
    from raydebias.audit.file_summary import summarise_file

    summary = summarise_file(file, layout, model, max_length)
    if as_json:
        print_json(summary.as_json())
    else:
        _show_summary(summary, file, max_length)


def _show_summary(summary: "FileSummary", file: Path, max_length: int) -> None:
    from raydebias.data.groups import group_warnings

    pairs = summary.pairs
    say(f"Columns:    {', '.join(f'{role} = {column!r}' for role, column in summary.columns.items())}")
    say(f"Rows:       {summary.tally.read:,} read, of {summary.tally.in_file:,} in the file")
    say(f"Left out:   {summary.tally.reasons() or 'none'}")
    say(f"Labels:     {', '.join(f'{label} {count:,}' for label, count in pairs.label_counts().items())}")
    say(f"Duplicates: {summary.duplicates:,} rows repeat an earlier one, and are kept")
    if summary.long_share is not None:
        say(f"Long:       {summary.long_share:.1%} of {pairs.noun} are over {max_length} tokens")
    print()
    first_rows = [[cell[:_LONGEST_CELL] for cell in row.values()] for row in summary.preview]
    print_table(list(summary.preview[0]), first_rows, figures=False)
    if summary.guessing_accuracies:
        print()
        accuracies = [*summary.guessing_accuracies.items(), ("no column", summary.commonest_label_share)]
        rows = [[column, f"{100 * accuracy:.1f}"] for column, accuracy in accuracies]
        print_table(["guessing the label from", "right (%)"], rows)
    if group_sizes := pairs.group_sizes():
        print()
        print_table(["group", "rows"], [[group, f"{count:,}"] for group, count in group_sizes.items()])
        warn(group_warnings({str(file): group_sizes}))
