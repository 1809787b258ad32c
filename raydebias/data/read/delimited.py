"""Splits delimited text into cells: which separator it has, and whether its quotation marks are syntax or text."""

import csv
import re
from itertools import islice
from pathlib import Path

from raydebias.data.read.cell_grid import Grid
from raydebias.data.read.file_table import FileTable
from raydebias.data.read.header import HEADER_SEARCH_ROWS, ColumnRoles, Row, is_blank, key
from raydebias.data.read.limits import Limits
from raydebias.errors import RaydebiasError, require, unknown

QUOTING = ("csv", "none")
_SEPARATORS = "\t,;|"
_CHOOSE = (
    "Pass --quoting none if each line is a row and quotation marks are text, or --quoting csv if they wrap cells "
    "(quoting in a study file)."
)


def check_quoting(quoting: str | None) -> None:
    if quoting not in (None, *QUOTING):
        raise unknown("quoting", str(quoting), QUOTING)


def read_delimited(path: Path, text: str, wanted: ColumnRoles, quoting: str | None, limits: Limits) -> FileTable:
    check_quoting(quoting)
    limits.require_rows(text.count("\n"))
    lines = text.split("\n")
    top = list(islice(((n, line[:10_000]) for n, line in enumerate(lines, 1) if line.strip()), 10 * HEADER_SEARCH_ROWS))
    require(top, f"{path} is empty.")
    separator, header_line, needed = _find_header(path, top, wanted)
    limits.require_cells(text.count(separator))
    above = [row for row in _each_line(top, separator) if row[0] < (header_line or 0)]

    def read(quoted: bool) -> Grid:
        return Grid(above + _split(path, lines, header_line or 1, separator, quoted), header_line)

    if separator != "\t":
        return read(True).table(path, wanted, "line")
    if quoting or not re.search(r'[\t\n] *"', f"\n{text}"):
        return read(quoting == "csv").table(path, wanted, "line")
    if header_line and lines[header_line - 1].startswith('"'):
        return read(True).table(path, wanted, "line")
    literal = read(False)
    try:
        quoted = read(True)
    except RaydebiasError:
        return literal.table(path, wanted, "line")
    return _likelier(path, literal, quoted, needed).table(path, wanted, "line", f" {_CHOOSE}")


def _each_line(top: list[tuple[int, str]], separator: str) -> list[Row]:
    """Splits each line on its own, so that a title's stray quotation mark cannot hide the header."""
    rows = [
        (n, line.split("\t") if separator == "\t" else next(csv.reader([line], delimiter=separator)))
        for n, line in ((n, line.replace(f'{separator} "', f'{separator}"')) for n, line in top)
    ]
    return [row for row in rows if not is_blank(row[1])]


def _find_header(path: Path, top: list[tuple[int, str]], wanted: ColumnRoles) -> tuple[str, int | None, int]:
    """The separator, the header's line if there is one, and how many cells a row needs."""
    rows = {separator: _each_line(top, separator) for separator in _SEPARATORS}
    headers = {separator: wanted.best_header(rows[separator]) for separator in _SEPARATORS}
    separator = max(headers, key=lambda mark: (headers[mark][0], len(headers[mark][1][1])))
    filled, (line, header) = headers[separator]
    if not filled or (wanted.numbers and filled < len(wanted.required)):
        needed = max(wanted.numbers, default=2)
        wide = {mark: sum(len(cells) >= needed for _, cells in rows[mark]) for mark in _SEPARATORS}
        separator, *others = (mark for mark in _SEPARATORS if wide[mark] == max(wide.values()))
        if wanted.numbers:
            require(wide[separator], f"{path} has no column {needed}. Columns are numbered from 1.")
            require(
                separator == "\t" or not others,
                f"{path} could be separated by {' or '.join(map(repr, (separator, *others)))}. Give it a header.",
            )
            return separator, None, needed
        _, (line, header) = headers[separator]
    places = wanted.match(path, header)
    return separator, line, max(places[role] for role in wanted.required) + 1


def _split(path: Path, lines: list[str], first: int, separator: str, quoted: bool) -> list[Row]:
    reader = csv.reader(
        (f"{line}\n" for line in islice(lines, first - 1, None)),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    rows, line = [], first
    try:
        for cells in reader:
            if not is_blank(cells):
                rows.append((line, cells))
            line = first + reader.line_num
    except csv.Error as error:
        hint = " Is a quotation mark left open?" if quoted else ""
        raise RaydebiasError(f"{path}, line {line}: {error}.{hint}") from error
    return rows


def _likelier(path: Path, literal: Grid, quoted: Grid, needed: int) -> Grid:
    """Programs quote the cells that need it. Corpora never do, and their sentences can hold a lone quotation mark."""
    corpus = key("sentence1_binary_parse") in map(key, literal.header())
    joined = [(line, cell) for line, cells in quoted.rows for cell in cells if "\t" in cell or "\n" in cell]
    if not joined:
        return quoted if _written_with_quotes(literal, corpus) else literal
    if corpus:
        return literal
    as_text, as_syntax = ((not grid.misfit(needed), grid.is_rectangular()) for grid in (literal, quoted))
    # A cell that runs over lines which could be rows. Only a program writes one, and it gives every row one width.
    swallowing = [line for line, cell in joined if "\n" in cell and (as_text[0] or cell.count("\t") >= needed - 1)]
    if swallowing and not quoted.is_rectangular():
        return literal
    if swallowing or (as_text[0] and as_syntax >= as_text):
        sizes = len(literal.body()), len(quoted.body())
        effect = f" That makes {sizes[0]:,} rows or {sizes[1]:,}." if swallowing else ""
        raise RaydebiasError(
            f"{path}, line {(swallowing or joined[0])[0]}: a quotation mark here may be text, or may open a cell that "
            f"holds tabs or line breaks.{effect} {_CHOOSE}"
        )
    return literal if as_text > as_syntax else quoted


def _written_with_quotes(literal: Grid, corpus: bool) -> bool:
    """Both readings have the same rows, and differ only in the quotation marks around whole cells."""
    cells = [cell for _, row in literal.body() for cell in row]
    wrapped = [cell for cell in cells if cell.startswith('"')]
    bare = [cell for cell in cells if not cell.startswith('"')]
    if any('""' in cell for cell in wrapped) or not any(re.search(r"[^\d\s.-]", cell) for cell in bare):
        return True
    # Excel also quotes every cell that holds a comma.
    return not corpus and all("," in cell for cell in wrapped) and not any(re.search('[",]', cell) for cell in bare)
