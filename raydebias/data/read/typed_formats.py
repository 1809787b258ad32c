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
from raydebias.data.read.file_table import FileTable, Tally
from raydebias.data.read.header import ColumnRoles, NumberedRow
from raydebias.data.read.limits import Limits, require_few_columns
from raydebias.errors import RaydebiasError, cause_of, require

_NEVER_NESTED = ("premise", "hypothesis", "text", "label")
_ABSENT = object()
_BATCH_ROWS = 4096
_EXPECTED_JSON = 'expected one JSON object a line, or one array of objects, as pandas writes with orient="records"'
_SPANNED_PER_CELL = 20  # a sheet's empty cells take time to pass over, though no memory


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turns any failure into a refusal, since a damaged file can make a library raise almost any exception."""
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


def _table_of_values(
    source: str,
    header: list[str],
    headings: dict[str, str],
    values: dict[str, list[Any]],
    lines: Sequence[int],
    unit: str,
) -> FileTable:
    columns = {role: [cell if type(cell) is str else _text(cell) for cell in cells] for role, cells in values.items()}
    rows_read = len(next(iter(columns.values())))
    table = FileTable(source, header, headings, columns, lines, Tally(len(lines), rows_read, unit))
    for role in _NEVER_NESTED:
        for row, cell in enumerate(values.get(role, ())):
            if isinstance(cell, list | dict):
                raise _several_values(table.where(row), headings[role])
    return table


def _several_values(where: str, column: str) -> RaydebiasError:
    return RaydebiasError(f"{where}: {column!r} holds several values, and not one text. Join them, or give each a row.")


def read_json(path: Path, text: str, wanted: ColumnRoles, limits: Limits) -> FileTable:
    unit, records = _json_records(path, text, limits)
    header = list(dict.fromkeys(chain.from_iterable(records.values())))
    headings = {role: header[place] for role, place in wanted.match(path, header).items()}
    limits.require_cells(len(records) * len(headings))
    values = {role: [record.get(name, _ABSENT) for record in records.values()] for role, name in headings.items()}
    table = _table_of_values(str(path), header, headings, values, list(records), unit)
    for role in table.columns:
        if role in wanted.required and _ABSENT in values[role]:
            raise RaydebiasError(f"{table.where(values[role].index(_ABSENT))}: {headings[role]!r} is missing.")
        _require_whole_characters(table, role)
    return table


def _json_records(path: Path, text: str, limits: Limits) -> tuple[str, dict[int, dict[str, Any]]]:
    """The word for a place in this file, and its records by their places."""
    limits.require_cells(sum(map(text.count, ",[{")))  # no value comes without one of these
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)  # a number stays as it was written

    def decoded(part: str, first_line: int) -> Any:
        try:
            return decoder.decode(part)
        except json.JSONDecodeError as error:
            line = first_line + error.lineno - 1
            raise RaydebiasError(f"{path}, line {line}: {error.msg}; {_EXPECTED_JSON}.") from error
        except RecursionError as error:
            raise RaydebiasError(f"{path}, line {first_line}: nested too deeply; {_EXPECTED_JSON}.") from error

    if text.lstrip().startswith("["):
        unit = "record"
        records = dict(enumerate(decoded(text, 1), 1))
        limits.require_rows(len(records))
    else:
        unit = "line"
        limits.require_rows(text.count("\n"))
        records = {number: decoded(line, number) for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    require(records, f"{path} is empty.")
    for number, record in records.items():
        if not isinstance(record, dict) or all(isinstance(value, list | dict) for value in record.values()):
            raise RaydebiasError(f"{path}, {unit} {number}: {_EXPECTED_JSON}.")
    return unit, records


def _require_whole_characters(table: FileTable, role: str) -> None:
    for row, cell in enumerate(table.columns[role]):
        try:
            cell.encode()
        except UnicodeEncodeError as error:
            raise RaydebiasError(
                f"{table.where(row)}: {table.headings[role]!r} holds {cell[error.start]!a}, which is half of a "
                "character, as when an emoji is cut in two. Remove it."
            ) from error


def _flat_columns(source: str, schema: Any, wanted: ColumnRoles) -> dict[str, str]:
    """The heading of each role's column. A column of lists or records is never read, as one cell can have any size."""
    import pyarrow

    headings = {}
    for role, place in wanted.match(source, schema.names).items():
        if not pyarrow.types.is_nested(schema.field(place).type):
            headings[role] = schema.names[place]
        elif role in wanted.required:
            raise _several_values(f"{source}, row 1", schema.names[place])
    return headings


def _from_batches(
    source: str, schema: Any, headings: dict[str, str], batches: Iterable[Any], limits: Limits
) -> FileTable:
    by_heading: dict[str, list[Any]] = {heading: [] for heading in headings.values()}
    row_count = character_count = 0
    for batch in batches:
        row_count += len(batch)
        limits.require_rows(row_count)
        limits.require_cells(row_count * len(by_heading))
        for heading, column in by_heading.items():
            cells = batch.column(batch.schema.names.index(heading)).to_pylist()
            column.extend(cells)
            # A text may be stored once for many rows, so the texts are measured as they are unpacked.
            character_count += sum(len(cell) for cell in cells if isinstance(cell, str | bytes))
            limits.require_bytes(character_count)
    values = {}
    for role, heading in headings.items():
        names = _class_names(schema, heading)
        values[role] = [names.get(cell, cell) for cell in by_heading[heading]] if names else by_heading[heading]
    table = _table_of_values(source, schema.names, headings, values, range(1, row_count + 1), "row")
    classes = _class_names(schema, headings["label"]) if "label" in headings else {}
    return replace(table, classes=tuple(map(str, classes.values())))


def _class_names(schema: Any, heading: str) -> dict[int, Any]:
    """The names of a column's integer labels, in a file that `datasets` wrote."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    feature = metadata.get("info", {}).get("features", {}).get(heading)
    if isinstance(feature, dict) and isinstance(feature.get("names"), list):
        return dict(enumerate(feature["names"]))
    return {}


def _batch_rows(limits: Limits, stored_bytes: int) -> int:
    """The number of rows that can be unpacked at once within the limit. No row is larger than all that is stored."""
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
        headings = _flat_columns(str(path), file.schema_arrow, wanted)
        names = set(headings.values())
        row_groups = map(file.metadata.row_group, range(file.num_row_groups))
        chunks = (group.column(place) for group in row_groups for place in range(group.num_columns))
        stored_bytes = sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema in names)
        limits.require_bytes(stored_bytes)
        batches = file.iter_batches(_batch_rows(limits, stored_bytes), columns=list(names), use_threads=False)
        return _from_batches(str(path), file.schema_arrow, headings, batches, limits)


def read_saved(path: Path, wanted: ColumnRoles) -> FileTable:
    """Reads a folder that `datasets` wrote with save_to_disk."""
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
    fitting = [title for title, header in headers.items() if header.roles_filled == len(wanted.required)]
    has_header = bool(fitting) or not wanted.numbers
    if not has_header:
        fitting = list(sheets)
    require(
        len(fitting) < 2, f"{path} has such a table on each of the sheets {fitting}. Save one sheet as its own file."
    )
    title = max(headers, key=lambda sheet: headers[sheet].roles_filled)
    return Grid(sheets[title], headers[title].line if has_header else None).table(path, wanted, "row")


_SparseRows = dict[int, dict[int, str]]  # a row's number -> a column's place -> its text


def _filled_cells(sheets: Iterable[Any], limits: Limits) -> dict[str, _SparseRows]:
    by_title: dict[str, _SparseRows] = {}
    spanned_count = cell_count = character_count = 0
    for sheet in sheets:
        sheet.reset_dimensions()  # the size that a sheet declares can be too small, which would hide rows
        for number, row in enumerate(sheet.values, 1):
            limits.require_rows(number)
            if not row:
                continue
            require_few_columns(limits.source, len(row))
            texts = {place: text for place, cell in enumerate(row) if cell is not None and (text := _text(cell))}
            spanned_count += len(row) + 1
            cell_count += len(texts)
            character_count += sum(map(len, texts.values()))
            limits.require_cells(max(cell_count, spanned_count // _SPANNED_PER_CELL))
            limits.require_bytes(character_count)
            if any(map(str.strip, texts.values())):
                by_title.setdefault(sheet.title, {})[number] = texts
    return by_title


def _without_empty_columns(
    sheets: Mapping[str, _SparseRows], numbered: int, limits: Limits
) -> dict[str, list[NumberedRow]]:
    """Each sheet's rows, where a stray cell far to the right costs one column. The first `numbered` columns stay."""
    by_title = {}
    cell_count = 0
    for title, rows in sheets.items():
        used = set(chain.from_iterable(rows.values()))
        places = sorted(used.union(range(min(numbered, max(used)))))
        cell_count += len(rows) * len(places)
        limits.require_cells(cell_count)
        by_title[title] = [(number, [row.get(place, "") for place in places]) for number, row in rows.items()]
    return by_title
