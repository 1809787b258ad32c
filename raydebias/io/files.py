"""Atomic writes, stable hashes and spreadsheet-safe CSV."""

import csv
import hashlib
import io
import json
import os
import re
import urllib.parse
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from raydebias.errors import RaydebiasError

PARTIAL = ".raydebias-partial"  # ends the name of whatever is being written
# A text that already has apostrophes before a formula gets one more, so that no two texts are written alike.
_FORMULA = re.compile(r"'*[=+@\t\r-]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")


def write_atomically(path: Path, content: bytes | str) -> None:
    """Writes a file so that a reader sees the old content or the new, even after a power cut."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise RaydebiasError(f"Cannot write {path}: {error.strerror}.") from error


def write_if_changed(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        write_atomically(path, content)


def to_json_lines(values: Iterable[Any]) -> str:
    return "".join(json.dumps(value) + "\n" for value in values)


def to_json(value: Any) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, to_json(value))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RaydebiasError(f"Cannot read {path}: {error}.") from error


def digest(value: Any) -> str:
    """Hashes any value that JSON can hold. Ids and stored keys rest on this, so it cannot change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def sqlite_uri(path: Path) -> str:
    return "sqlite:///" + urllib.parse.quote(str(path.resolve()))


def to_parquet(columns: Mapping[str, Sequence[object]]) -> bytes:
    import pyarrow.parquet

    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), buffer, compression="zstd")
    return buffer.getvalue()


def to_csv(rows: Iterable[Sequence[object]], separator: str = ",") -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `unprotected` takes off again."""

    def protected(cell: object) -> object:
        is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell)
        return f"'{cell}" if is_formula else cell

    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows(map(protected, row) for row in rows)
    return buffer.getvalue()


def unprotected(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
