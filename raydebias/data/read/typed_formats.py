"""Reads the formats whose cells have types: JSON, Parquet, Arrow and xlsx."""

import json
import math
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from raydebias.data.read.cell_grid import Grid
from raydebias.data.read.file_table import FileTable
from raydebias.data.read.header import ColumnRoles, Row
from raydebias.data.read.limits import Limits, require_few_columns
from raydebias.data.read.tally import Tally
from raydebias.errors import RaydebiasError, cause_of, require

_NEVER_NESTED = ("premise", "hypothesis", "text", "label")
_ABSENT = object()
_BATCH_ROWS = 4096
_SPANNED_PER_CELL = 20  # a sheet's empty cells take time to pass over, though no memory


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
) -> FileTable:
    columns = {role: [cell if type(cell) is str else _text(cell) for cell in column] for role, column in cells.items()}
    table = FileTable(source, header, found, columns, lines, Tally(len(lines), len(next(iter(columns.values()))), unit))
    for role in _NEVER_NESTED:
        for row, cell in enumerate(cells.get(role, ())):
            if isinstance(cell, list | dict):
                raise _several_values(table.where(row), found[role])
    return table


def _several_values(where: str, column: str) -> RaydebiasError:
    return RaydebiasError(f"{where}: {column!r} holds several values, and not one text. Join them, or give each a row.")


def read_json(path: Path, text: str, wanted: ColumnRoles, limits: Limits) -> FileTable:
    limits.require_cells(sum(map(text.count, ",[{")))  # no value comes without one of these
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
        limits.require_rows(len(records))
    else:
        limits.require_rows(text.count("\n"))
        unit, records = "line", {n: decoded(line, n) for n, line in enumerate(text.split("\n"), 1) if line.strip()}
    require(records, f"{path} is empty.")
    for number, record in records.items():
        if not isinstance(record, dict) or all(isinstance(value, list | dict) for value in record.values()):
            raise RaydebiasError(f"{path}, {unit} {number}: {expected}.")
    header = list(dict.fromkeys(chain.from_iterable(records.values())))
    found = {role: header[i] for role, i in wanted.match(path, header).items()}
    limits.require_cells(len(records) * len(found))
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


def _flat_columns(source: str, schema: Any, wanted: ColumnRoles) -> dict[str, str]:
    """Each role's column. One of lists or records is never unpacked, since a single row of it can be of any size."""
    import pyarrow

    found = {}
    for role, place in wanted.match(source, schema.names).items():
        if not pyarrow.types.is_nested(schema.field(place).type):
            found[role] = schema.names[place]
        elif role in wanted.required:
            raise _several_values(f"{source}, row 1", schema.names[place])
    return found


def _from_batches(source: str, schema: Any, found: dict[str, str], batches: Iterable[Any], limits: Limits) -> FileTable:
    """A text may be stored once for many rows, so the texts are measured as they are unpacked."""
    by_name, rows, characters = {name: list[Any]() for name in found.values()}, 0, 0
    for batch in batches:
        rows += len(batch)
        limits.require_rows(rows)
        limits.require_cells(rows * len(by_name))
        for name, column in by_name.items():
            column += (values := batch.column(batch.schema.names.index(name)).to_pylist())
            characters += sum(len(value) for value in values if isinstance(value, str | bytes))
            limits.require_bytes(characters)
    # Files written by `datasets` name their integer labels, so using the names is no guess.
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    cells, classes = {role: by_name[name] for role, name in found.items()}, {}
    for role, name in found.items():
        if isinstance(feature := features.get(name), dict) and isinstance(feature.get("names"), list):
            classes[role] = names = dict(enumerate(feature["names"]))
            cells[role] = [names.get(cell, cell) for cell in cells[role]]
    table = _typed(source, schema.names, found, cells, range(1, rows + 1), "row")
    return replace(table, classes=tuple(map(str, classes.get("label", {}).values())))


def _batch_rows(limits: Limits, stored_bytes: int) -> int:
    """No row is larger than all that is stored, so this many can be unpacked without passing the limit."""
    return max(1, min(_BATCH_ROWS, limits.unpacked_bytes // max(1, stored_bytes)))


def from_dataset(source: str, dataset: Any, wanted: ColumnRoles, limits: Limits) -> FileTable:
    limits.require_rows(len(dataset))
    arrow = dataset.with_format("arrow")[:].replace_schema_metadata(dataset.features.arrow_schema.metadata)
    batches = arrow.to_batches(_batch_rows(limits, arrow.nbytes))
    return _from_batches(source, arrow.schema, _flat_columns(source, arrow.schema, wanted), batches, limits)


def read_parquet(path: Path, wanted: ColumnRoles, limits: Limits) -> FileTable:
    import pyarrow.parquet

    with reading(path, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
        limits.require_rows(file.metadata.num_rows)
        found = _flat_columns(str(path), file.schema_arrow, wanted)
        names, groups = set(found.values()), map(file.metadata.row_group, range(file.num_row_groups))
        chunks = (group.column(place) for group in groups for place in range(group.num_columns))
        stored_bytes = sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema in names)
        limits.require_bytes(stored_bytes)
        batches = file.iter_batches(_batch_rows(limits, stored_bytes), columns=list(names), use_threads=False)
        return _from_batches(str(path), file.schema_arrow, found, batches, limits)


def read_saved(path: Path, wanted: ColumnRoles) -> FileTable:
    """A folder that `datasets` wrote with save_to_disk."""
    if (path / "dataset_dict.json").is_file():
        splits = sorted(str(state.parent) for state in path.glob("*/state.json"))
        raise RaydebiasError(f"{path} holds a data set's splits. Name one: {', '.join(splits)}.")
    require((path / "state.json").is_file(), f"{path} is a folder, and not one from save_to_disk. Name a file in it.")
    limits = Limits(path, sum(file.stat().st_size for file in path.glob("*.arrow")))
    limits.require_bytes(limits.size)
    import datasets

    with reading(path, "a saved data set"):
        return from_dataset(str(path), datasets.load_from_disk(str(path.resolve())), wanted, limits)


def read_xlsx(path: Path, wanted: ColumnRoles, limits: Limits) -> FileTable:
    import openpyxl

    with reading(path, "an Excel workbook"), path.open("rb") as file:
        with zipfile.ZipFile(file) as archive:
            limits.require_bytes(sum(member.file_size for member in archive.infolist()))
            # The parser holds a whole row, or every shared text, before a cell can be counted.
            tags = (archive.read(name).count(b"<") for name in archive.namelist() if name.endswith(".xml"))
            limits.require_tags(sum(tags))
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions, which hold no text
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            filled_cells = _filled_cells(book.worksheets, limits)
    sheets = _without_empty_columns(filled_cells, max(wanted.numbers, default=0), limits)
    require(sheets, f"{path} is empty.")
    headers = {title: wanted.best_header(rows) for title, rows in sheets.items()}
    fits = [title for title, (filled, _) in headers.items() if filled == len(wanted.required)]
    headed = bool(fits) or not wanted.numbers
    if not headed:
        fits = list(sheets)
    require(len(fits) < 2, f"{path} has such a table on each of the sheets {fits}. Save one sheet as its own file.")
    title = max(headers, key=lambda sheet: headers[sheet][0])
    return Grid(sheets[title], headers[title][1][0] if headed else None).table(path, wanted, "row")


_SparseRows = dict[int, dict[int, str]]  # a row's number -> a column's place -> its text


def _filled_cells(sheets: Iterable[Any], limits: Limits) -> dict[str, _SparseRows]:
    found, spanned, cells, characters = dict[str, _SparseRows](), 0, 0, 0
    for sheet in sheets:
        sheet.reset_dimensions()  # the size that a sheet declares can be too small, which would hide rows
        for number, row in enumerate(sheet.values, 1):
            limits.require_rows(number)
            if not row:
                continue
            require_few_columns(limits.source, len(row))
            texts = {place: text for place, cell in enumerate(row) if cell is not None and (text := _text(cell))}
            spanned, cells = spanned + len(row) + 1, cells + len(texts)
            characters += sum(map(len, texts.values()))
            limits.require_cells(max(cells, spanned // _SPANNED_PER_CELL))
            limits.require_bytes(characters)
            if any(map(str.strip, texts.values())):
                found.setdefault(sheet.title, {})[number] = texts
    return found


def _without_empty_columns(sheets: Mapping[str, _SparseRows], numbered: int, limits: Limits) -> dict[str, list[Row]]:
    """So a stray cell far to the right costs one column. The first `numbered` columns keep their places."""
    found, cells = {}, 0
    for title, rows in sheets.items():
        used = set(chain.from_iterable(rows.values()))
        places = sorted(used.union(range(min(numbered, max(used)))))
        limits.require_cells(cells := cells + len(rows) * len(places))
        found[title] = [(number, [row.get(place, "") for place in places]) for number, row in rows.items()]
    return found
