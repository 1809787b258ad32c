"""Chooses the reader for a file by its name, and makes the checks that hold for every format."""

import gzip
import io
from pathlib import Path

from raydebias.data.read import typed_formats
from raydebias.data.read.delimited import read_delimited
from raydebias.data.read.file_table import FileTable
from raydebias.data.read.header import ColumnRoles, key
from raydebias.data.read.limits import MAX_CELL_CHARACTERS, MAX_FILE_BYTES, MAX_GZIP_BYTES, Limits
from raydebias.errors import RaydebiasError, require

SUFFIXES = (".parquet", ".jsonl", ".csv", ".tsv", ".txt", ".xlsx")
RARER_SUFFIXES = (".json", ".ndjson", ".jsonl.gz", ".json.gz", ".ndjson.gz", ".csv.gz", ".tsv.gz", ".txt.gz")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_KINDS_READ = "CSV, TSV, JSON, JSON Lines, Parquet or xlsx"
_KINDS_NOT_READ = {
    "an archive. Unpack it": (".zip", ".tar", ".tgz", ".7z", ".rar"),
    "compressed, and not with gzip. Unpack it": (".bz2", ".xz", ".zst", ".lz4"),
    "a spreadsheet. Save it as .xlsx or CSV": (".xls", ".xlsb", ".xlsm", ".ods", ".numbers"),
    "a pickle, which could run code. Save it as Parquet": (".pkl", ".pickle", ".pt", ".joblib"),
    "an Arrow file. Name the save_to_disk folder, or save it as Parquet": (".arrow", ".feather"),
    f"a document. Save its table as {_KINDS_READ}": (".pdf", ".doc", ".docx", ".html", ".xml"),
}


def read_table(path: Path, wanted: ColumnRoles, quoting: str | None = None) -> FileTable:
    return checked(_read(path, wanted, quoting), wanted)


def _read(path: Path, wanted: ColumnRoles, quoting: str | None) -> FileTable:
    if path.is_dir():
        return typed_formats.read_saved(path, wanted)
    require(path.is_file(), f"There is no file {path}.")
    require(path.stat().st_size <= MAX_FILE_BYTES, f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB.")
    with typed_formats.reading(path, "a file"), path.open("rb") as file:
        require(
            file.read(len(_LFS_POINTER)) != _LFS_POINTER,
            f"{path} is a Git LFS pointer, and not the data. Fetch the data with `git lfs pull`.",
        )
    limits = Limits(path, path.stat().st_size)
    is_gzip = path.suffix.lower() == ".gz"
    suffix = Path(path.stem if is_gzip else path.name).suffix.lower()
    for kind, suffixes in _KINDS_NOT_READ.items():
        require(suffix not in suffixes, f"{path} is a {suffix} file, which is {kind}.")
    if suffix in (".parquet", ".xlsx"):
        require(not is_gzip, f"{path} is a {suffix} file inside gzip. Unpack it.")
        read = typed_formats.read_parquet if suffix == ".parquet" else typed_formats.read_xlsx
        return read(path, wanted, limits)
    text = _text_of(path, suffix, is_gzip, limits)
    if suffix in JSON_SUFFIXES:
        return typed_formats.read_json(path, text, wanted, limits)
    return read_delimited(path, text, wanted, quoting, limits)


def is_read_as_text(path: Path) -> bool:
    """Whether a file of this name is read as plain delimited text or JSON."""
    refused = (suffix for suffixes in _KINDS_NOT_READ.values() for suffix in suffixes)
    return path.suffix.lower() not in (".gz", ".parquet", ".xlsx", *refused)


def _text_of(path: Path, suffix: str, is_gzip: bool, limits: Limits) -> str:
    with typed_formats.reading(path, "gzip" if is_gzip else "text"):
        try:
            return _unpacked(path, limits) if is_gzip else path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            require(
                suffix in (*SUFFIXES, *RARER_SUFFIXES),
                f"{path} is not UTF-8 text, and {suffix!r} names no kind that is read. Save it as {_KINDS_READ}.",
            )
            line = error.object.count(b"\n", 0, error.start) + 1
            raise RaydebiasError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error


def _unpacked(path: Path, limits: Limits) -> str:
    with gzip.open(path) as file:
        content = file.read(min(MAX_GZIP_BYTES, limits.unpacked_bytes) + 1)
    limits.require_bytes(len(content), MAX_GZIP_BYTES)
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()


def checked(table: FileTable, wanted: ColumnRoles) -> FileTable:
    """The table without repeats of its header. Refuses one that has no rows, or has too long a cell."""
    table = table.without(_repeated_headers(table, wanted), "repeating the header")
    require(table.lines, f"{table.source} has a header and no rows.")
    for cells in table.columns.values():
        longest = max(cells, key=len)
        if len(longest) > MAX_CELL_CHARACTERS:
            where = table.where(cells.index(longest))
            raise RaydebiasError(f"{where}: a cell is over the limit of {MAX_CELL_CHARACTERS:,} characters.")
    return table


def _repeated_headers(table: FileTable, wanted: ColumnRoles) -> list[int]:
    """The rows that repeat the header, as happens when files are joined end to end."""
    if not table.has_header:
        return []
    header_keys = set(map(key, table.header)) - {""}
    required_keys = [key(table.headings[role]) for role in wanted.required]
    required_columns = [table.columns[role] for role in wanted.required]
    longest_heading = 2 * max(map(len, table.header)) + 3  # with room for spaces, quotes and a byte-order mark
    rows = []
    for row, first_cell in enumerate(required_columns[0]):
        if len(first_cell) > longest_heading:
            continue
        cell_keys = [key(column[row]) for column in required_columns]
        if cell_keys == required_keys:
            # One cell alone may be a text that happens to be its column's heading.
            if len(required_keys) > 1 or _repeats_every_heading(table, row):
                rows.append(row)
        elif header_keys.issuperset(cell_keys) and len(set(cell_keys)) == len(cell_keys) > 1:
            raise RaydebiasError(
                f"{table.where(row)}: a second header, with its columns in other places. Save each table as its "
                "own file, or give them the same columns."
            )
    return rows


def _repeats_every_heading(table: FileTable, row: int) -> bool:
    return all(key(table.columns[role][row]) == key(heading) for role, heading in table.headings.items())
