"""Writes a table as Markdown, CSV or LaTeX."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from raydebias.errors import RaydebiasError, unknown
from raydebias.io.files import to_csv
from raydebias.report.formatting import NOTHING, one_line
from raydebias.report.tables.cells import Cell, NumberCell, ReportTable
from raydebias.report.tables.latex import latex

SUFFIXES = {"latex": ".tex", "markdown": ".md", "csv": ".csv"}
# An underscore inside a word is no markup, so it stays as it is.
_MARKDOWN_SYNTAX = re.compile(r"([\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_]))")


def markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\1", one_line(text))


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def markdown(table: ReportTable) -> str:
    number_columns = len(table.header) - table.text_columns
    rule = "|" + "---|" * table.text_columns + "--:|" * number_columns
    rows = [[markdown_text(cell) for cell in row] for row in table.rows]
    for row, column in table.bold_on_paper:
        rows[row][column] = f"**{rows[row][column]}**"
    header = _markdown_row(map(markdown_text, table.header))
    return "\n".join([header, rule, *map(_markdown_row, rows), "", markdown_text(table.caption), ""])


def _spreadsheet_values(cell: Cell) -> Mapping[str, object]:
    if isinstance(cell, NumberCell):
        return cell.numbers
    return {} if cell == NOTHING else {"": cell}


def spreadsheet(table: ReportTable) -> str:
    """Writes CSV, with a column for each of a cell's numbers."""
    columns = []
    for place, heading in enumerate(table.header):
        values_by_row = [_spreadsheet_values(row[place]) for row in table.cells]
        suffixes = dict.fromkeys(suffix for values in values_by_row for suffix in values)
        for suffix in suffixes or [""]:
            columns.append([heading + suffix, *(values.get(suffix) for values in values_by_row)])
    return to_csv(zip(*columns, strict=True))


def format_of(path: Path) -> str:
    for form, suffix in SUFFIXES.items():
        if path.suffix.lower() == suffix:
            return form
    raise RaydebiasError(f"{path} must end in one of {', '.join(SUFFIXES.values())}.")


def marked_up(table: ReportTable, form: str) -> str:
    writers = {"latex": latex, "markdown": markdown, "csv": spreadsheet}
    if form not in writers:
        raise unknown("format", form, writers)
    return writers[form](table)
