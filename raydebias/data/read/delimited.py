"""Splits delimited text, such as CSV, into cells.

Tab-separated text comes in two kinds. Spreadsheets and CSV libraries wrap some cells in quotation marks, while corpora
use those marks only as text. A file that could be of either kind is refused until the user gives `--quoting`.
"""

import csv
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from raydebias.data.read.cell_grid import Grid
from raydebias.data.read.file_table import FileTable
from raydebias.data.read.header import HEADER_SEARCH_ROWS, ColumnRoles, NumberedRow, is_blank
from raydebias.data.read.limits import Limits
from raydebias.errors import RaydebiasError, require, unknown

QUOTING = ("csv", "none")
_SEPARATORS = "\t,;|"
_CELL_STARTS_WITH_MARK = re.compile(r'(?:^|[\t\n]) *"')
_NOT_A_NUMBER = re.compile(r"[^\d\s.-]")
_CHOOSE_QUOTING = (
    "Pass --quoting none if each line is a row and quotation marks are text, or --quoting csv if they wrap cells "
    "(quoting in a study file)."
)


class _Structure(NamedTuple):
    separator: str
    header_line: int | None
    cells_needed: int  # for a row to reach the last required column


def check_quoting(quoting: str | None) -> None:
    if quoting not in (None, *QUOTING):
        raise unknown("quoting", str(quoting), QUOTING)


def read_delimited(path: Path, text: str, wanted: ColumnRoles, quoting: str | None, limits: Limits) -> FileTable:
    check_quoting(quoting)
    limits.require_rows(text.count("\n"))
    lines = text.split("\n")
    filled_lines = ((number, line[:10_000]) for number, line in enumerate(lines, 1) if line.strip())
    top_lines = list(islice(filled_lines, 10 * HEADER_SEARCH_ROWS))
    require(top_lines, f"{path} is empty.")
    separator, header_line, cells_needed = _find_structure(path, top_lines, wanted)
    limits.require_cells(text.count(separator))
    title_rows = [(line, cells) for line, cells in _split_each_line(top_lines, separator) if line < (header_line or 0)]

    def grid(marks_wrap_cells: bool) -> Grid:
        return Grid(title_rows + _split(path, lines, header_line or 1, separator, marks_wrap_cells), header_line)

    if separator != "\t" or quoting == "csv":
        return grid(True).table(path, wanted, "line")
    if quoting == "none" or not _CELL_STARTS_WITH_MARK.search(text):
        return grid(False).table(path, wanted, "line")
    if header_line and lines[header_line - 1].startswith('"'):
        return grid(True).table(path, wanted, "line")
    as_text = grid(False)
    try:
        as_csv = grid(True)
    except RaydebiasError:  # the marks do not pair up, so they are text
        return as_text.table(path, wanted, "line")
    return _only_reading(path, as_text, as_csv, cells_needed).table(path, wanted, "line", f" {_CHOOSE_QUOTING}")


def _split_each_line(lines: list[tuple[int, str]], separator: str) -> list[NumberedRow]:
    """Splits each line on its own, so that a title's stray quotation mark cannot hide the header."""
    rows = []
    for number, line in lines:
        line = line.replace(f'{separator} "', f'{separator}"')
        cells = line.split("\t") if separator == "\t" else next(csv.reader([line], delimiter=separator))
        if not is_blank(cells):
            rows.append((number, cells))
    return rows


def _find_structure(path: Path, top_lines: list[tuple[int, str]], wanted: ColumnRoles) -> _Structure:
    """Chooses the separator under which some row has most of the wanted headings."""
    rows = {separator: _split_each_line(top_lines, separator) for separator in _SEPARATORS}
    headers = {separator: wanted.best_header(rows[separator]) for separator in _SEPARATORS}
    separator = max(headers, key=lambda mark: (headers[mark].roles_filled, len(headers[mark].cells)))
    roles_filled = headers[separator].roles_filled
    if wanted.numbers and roles_filled < len(wanted.required):
        return _structure_without_header(path, rows, max(wanted.numbers))
    if not roles_filled:  # the file will be refused, and the message should list its real headings
        separator = max(_SEPARATORS, key=lambda mark: _count_wide_rows(rows[mark], 2))
    header = headers[separator]
    places = wanted.match(path, header.cells)
    return _Structure(separator, header.line, max(places[role] for role in wanted.required) + 1)


def _structure_without_header(path: Path, rows: dict[str, list[NumberedRow]], cells_needed: int) -> _Structure:
    wide_rows = {separator: _count_wide_rows(rows[separator], cells_needed) for separator in _SEPARATORS}
    most = max(wide_rows.values())
    require(most, f"{path} has no column {cells_needed}. Columns are numbered from 1.")
    separators = [separator for separator in _SEPARATORS if wide_rows[separator] == most]
    require(
        separators[0] == "\t" or len(separators) == 1,
        f"{path} could be separated by {' or '.join(map(repr, separators))}. Give it a header.",
    )
    return _Structure(separators[0], None, cells_needed)


def _count_wide_rows(rows: list[NumberedRow], least_cells: int) -> int:
    return sum(len(cells) >= least_cells for _, cells in rows)


def _split(path: Path, lines: list[str], first_line: int, separator: str, marks_wrap_cells: bool) -> list[NumberedRow]:
    reader = csv.reader(
        (f"{line}\n" for line in islice(lines, first_line - 1, None)),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if marks_wrap_cells else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    rows = []
    line = first_line
    try:
        for cells in reader:
            if not is_blank(cells):
                rows.append((line, cells))
            line = first_line + reader.line_num
    except csv.Error as error:
        hint = " Is a quotation mark left open?" if marks_wrap_cells else ""
        raise RaydebiasError(f"{path}, line {line}: {error}.{hint}") from error
    return rows


def _only_reading(path: Path, as_text: Grid, as_csv: Grid, cells_needed: int) -> Grid:
    """The reading of a tab-separated file's quotation marks that the file allows. Refuses one that allows both."""
    joined = [(line, cell) for line, cells in as_csv.rows for cell in cells if "\t" in cell or "\n" in cell]
    if not joined:
        return _only_reading_of_same_rows(path, as_text, as_csv)
    fits_as_text = not as_text.misfit(cells_needed)
    if as_csv.misfit(cells_needed):
        return as_text if fits_as_text else as_csv
    may_hide_rows = any("\n" in cell and cell.count("\t") >= cells_needed - 1 for _, cell in joined)
    if not fits_as_text and not may_hide_rows:
        return as_csv
    text_rows = len(as_text.body())
    csv_rows = len(as_csv.body())
    effect = f" That makes {text_rows:,} rows or {csv_rows:,}." if text_rows != csv_rows else ""
    raise RaydebiasError(
        f"{path}, line {joined[0][0]}: a quotation mark here may be text, or may open a cell that holds tabs or line "
        f"breaks.{effect} {_CHOOSE_QUOTING}"
    )


def _only_reading_of_same_rows(path: Path, as_text: Grid, as_csv: Grid) -> Grid:
    """Chooses between readings that differ only in the marks around whole cells."""
    cells = [(line, cell) for line, row in as_text.body() for cell in row]
    wrapped = [(line, cell) for line, cell in cells if cell.startswith('"')]
    bare = [cell for _, cell in cells if not cell.startswith('"')]
    if not wrapped or any('""' in cell for _, cell in wrapped):  # only CSV doubles a mark
        return as_csv
    if any('"' in cell for cell in bare):  # CSV would have wrapped that cell
        return as_text
    every_text_is_wrapped = not any(map(_NOT_A_NUMBER.search, bare))
    is_as_excel_wraps = all("," in cell for _, cell in wrapped) and not any("," in cell for cell in bare)
    if every_text_is_wrapped or is_as_excel_wraps:
        return as_csv
    line, cell = wrapped[0]
    raise RaydebiasError(
        f"{path}, line {line}: the quotation marks around {cell[1:-1][:40]!r} may be part of the text, or may only "
        f"wrap its cell. {_CHOOSE_QUOTING}"
    )
