"""Reads the formats whose cells have types: JSON, Parquet, Arrow and xlsx."""

import json
import math
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from raydebias.data.columns import Row, Wanted, is_blank
from raydebias.data.grid import Grid
from raydebias.data.table import Table
from raydebias.data.tally import Tally
from raydebias.errors import RaydebiasError, cause_of, require

MAX_FILE_BYTES = 4 * 2**30
_NEVER_NESTED = ("premise", "hypothesis", "text", "label")
_ABSENT = object()


def require_small(path: Path, size: int, limit: int = MAX_FILE_BYTES) -> None:
    require(size <= limit, f"{path} unpacks to more than the limit of {limit >> 20:,} MiB.")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """These libraries have no common exception class, and a damaged file can raise almost any."""
    try:
        yield
    except RaydebiasError:
        raise
    except Exception as error:
        raise RaydebiasError(f"Cannot read {path} as {kind} ({cause_of(error)}).") from error


def _text(cell: object) -> str:
    if cell is None or cell is _ABSENT or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    return cell.decode() if isinstance(cell, bytes) else str(cell)


def _typed(
    source: str, header: list[str], found: dict[str, str], cells: dict[str, list[Any]], lines: Sequence[int], unit: str
) -> Table:
    columns = {role: [cell if type(cell) is str else _text(cell) for cell in each] for role, each in cells.items()}
    table = Table(source, header, found, columns, lines, Tally(len(lines), len(next(iter(columns.values()))), unit))
    for role in _NEVER_NESTED:
        for row, cell in enumerate(cells.get(role, ())):
            if isinstance(cell, list | dict):
                raise RaydebiasError(
                    f"{table.where(row)}: {found[role]!r} holds several values, and not one text. Join them, or "
                    "give each a row."
                )
    return table


def read_json(path: Path, text: str, wanted: Wanted) -> Table:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)  # a number stays as it was written
    expected = 'expected one JSON object a line, or one array of objects, as pandas writes with orient="records"'

    def decoded(part: str, first_line: int) -> Any:
        try:
            return decoder.decode(part)
        except json.JSONDecodeError as error:
            raise RaydebiasError(f"{path}, line {first_line + error.lineno - 1}: {error.msg}; {expected}.") from error
        except RecursionError as error:
            raise RaydebiasError(f"{path}, line {first_line}: nested too deeply; {expected}.") from error

    if text.lstrip().startswith("["):
        unit, records = "record", dict(enumerate(decoded(text, 1), 1))
    else:
        unit, records = "line", {n: decoded(line, n) for n, line in enumerate(text.split("\n"), 1) if line.strip()}
    require(records, f"{path} is empty.")
    for number, record in records.items():
        if not isinstance(record, dict) or all(isinstance(value, list | dict) for value in record.values()):
            raise RaydebiasError(f"{path}, {unit} {number}: {expected}.")
    header = list(dict.fromkeys(chain.from_iterable(records.values())))
    found = {role: header[i] for role, i in wanted.match(path, header).items()}
    cells = {role: [record.get(column, _ABSENT) for record in records.values()] for role, column in found.items()}
    table = _typed(str(path), header, found, cells, list(records), unit)
    for role, texts in table.columns.items():
        if role in wanted.required and _ABSENT in cells[role]:
            raise RaydebiasError(f"{table.where(cells[role].index(_ABSENT))}: {found[role]!r} is missing.")
        for row, cell in enumerate(texts):
            try:
                cell.encode()
            except UnicodeEncodeError as error:
                raise RaydebiasError(
                    f"{table.where(row)}: {found[role]!r} holds {cell[error.start]!a}, which is half of a character, "
                    "as when an emoji is cut in two. Remove it."
                ) from error
    return table


def from_arrow(source: str, arrow: Any, wanted: Wanted) -> Table:
    places = wanted.match(source, arrow.column_names)
    found = {role: arrow.column_names[i] for role, i in places.items()}
    # Files written by `datasets` name their integer labels, so using the names is no guess.
    features = json.loads((arrow.schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    cells, classes = {}, {}
    for role, place in places.items():
        feature = features.get(found[role])
        cells[role] = arrow.column(place).to_pylist()
        if isinstance(feature, dict) and isinstance(feature.get("names"), list):
            classes[role] = names = dict(enumerate(feature["names"]))
            cells[role] = [names.get(cell, cell) for cell in cells[role]]
    table = _typed(source, arrow.column_names, found, cells, range(1, len(arrow) + 1), "row")
    return replace(table, classes=tuple(map(str, classes.get("label", {}).values())))


def from_dataset(source: str, dataset: Any, wanted: Wanted) -> Table:
    arrow = dataset.with_format("arrow")[:].replace_schema_metadata(dataset.features.arrow_schema.metadata)
    return from_arrow(source, arrow, wanted)


def read_parquet(path: Path, wanted: Wanted) -> Table:
    import pyarrow.parquet

    with reading(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
        require_small(path, sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)))
        return from_arrow(str(path), file.read(), wanted)


def read_saved(path: Path, wanted: Wanted) -> Table:
    """A folder that `datasets` wrote with save_to_disk."""
    if (path / "dataset_dict.json").is_file():
        splits = sorted(str(state.parent) for state in path.glob("*/state.json"))
        raise RaydebiasError(f"{path} holds a data set's splits. Name one: {', '.join(splits)}.")
    require((path / "state.json").is_file(), f"{path} is a folder, and not one from save_to_disk. Name a file in it.")
    require_small(path, sum(file.stat().st_size for file in path.glob("*.arrow")))
    import datasets

    with reading(path, "a saved data set"):
        return from_dataset(str(path), datasets.load_from_disk(str(path.resolve())), wanted)


def read_xlsx(path: Path, wanted: Wanted) -> Table:
    import openpyxl

    with reading(path, "an Excel workbook"), path.open("rb") as file:
        with zipfile.ZipFile(file) as archive:
            require_small(path, sum(member.file_size for member in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions, which hold no text
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            sheets = {sheet.title: rows for sheet in book.worksheets if (rows := _sheet_rows(sheet))}
    require(sheets, f"{path} is empty.")
    headers = {title: wanted.best_header(rows) for title, rows in sheets.items()}
    fits = [title for title, (filled, _) in headers.items() if filled == len(wanted.required)]
    headed = bool(fits) or not wanted.numbers
    if not headed:
        fits = list(sheets)
    require(len(fits) < 2, f"{path} has such a table on each of the sheets {fits}. Save one sheet as its own file.")
    title = max(headers, key=lambda each: headers[each][0])
    return Grid(sheets[title], headers[title][1][0] if headed else None).table(path, wanted, "row")


def _sheet_rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # the size that a sheet declares can be too small, which would hide rows
    rows = [(n, cells) for n, row in enumerate(sheet.values, 1) if not is_blank(cells := list(map(_text, row)))]
    width = max((place + 1 for _, cells in rows for place, cell in enumerate(cells) if cell), default=0)
    return [(n, cells[:width] + [""] * (width - len(cells))) for n, cells in rows]
