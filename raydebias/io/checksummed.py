"""Files of arrays or JSON that carry their own checksum, so that a damaged one counts as missing and is made again.

They stay plain safetensors and JSON. A file without a checksum is taken if it parses.
"""

import functools
import json
import mmap
import re
import tempfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.numpy

_KEY = "raydebias_checksum"
_MARK = "crc32:"
_BLANK = "00000000"
_HEAD_BYTES = 96  # both safetensors and JSON put the checksum within this many bytes of the start
UNSEALED = {_KEY: _MARK + _BLANK}  # the metadata that leaves room for `seal` to write a checksum


def _checksum(content: Any, place: int) -> bytes:
    """Returns the checksum of all the content apart from the digits at `place`."""
    with memoryview(content) as view:
        of_start = zlib.crc32(view[:place])
        return b"%08x" % zlib.crc32(view[place + len(_BLANK) :], of_start)


def seal(content: bytes) -> bytes:
    """Writes the checksum into content that has the `UNSEALED` metadata."""
    place = content.index(_MARK.encode(), 0, _HEAD_BYTES) + len(_MARK)
    return b"".join([content[:place], _checksum(content, place), memoryview(content)[place + len(_BLANK) :]])


def is_intact(content: Any) -> bool:
    head = content[:_HEAD_BYTES]
    stored = re.search(_MARK.encode() + b"(.{8})", head)
    if stored:
        return stored[1] == _checksum(content, stored.start(1))
    return bool(head) and _KEY.encode() not in head


def file_is_intact(path: Path) -> bool:
    status = path.stat()
    return status.st_size > 0 and _file_is_intact(path, status.st_ino, status.st_ctime_ns)


@functools.lru_cache(maxsize=1024)  # planning asks about each run's weights several times
def _file_is_intact(path: Path, _inode: int, _changed_at: int) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return is_intact(content)


def from_arrays(arrays: dict[str, np.ndarray]) -> bytes:
    return seal(safetensors.numpy.save(arrays, UNSEALED))


def arrays_in(content: bytes | None) -> dict[str, np.ndarray] | None:
    """Returns None if the content is missing or damaged, as the other readers here do."""
    try:
        return safetensors.numpy.load(content) if content and is_intact(content) else None
    except safetensors.SafetensorError:
        return None


def mapped(path: Path) -> dict[str, np.ndarray] | None:
    """Returns the float16 arrays of a file, without reading them into memory."""
    if not (path.is_file() and file_is_intact(path)):
        return None
    with path.open("rb") as file:
        return _views_of(file)


def spilled(content: bytes | None) -> dict[str, np.ndarray] | None:
    """Returns the content's float16 arrays, mapped from a temporary file that lasts as long as they do."""
    if not (content and is_intact(content)):
        return None
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.flush()
        return _views_of(file)


def _views_of(file: IO[bytes]) -> dict[str, np.ndarray] | None:
    """safetensors' own readers copy an array, so this follows the file's header: a length, and then JSON."""
    content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if _MARK.encode() not in content[:_HEAD_BYTES]:
        return None
    header_end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:header_end])
    return {
        name: np.ndarray(entry["shape"], np.float16, content, header_end + entry["data_offsets"][0])
        for name, entry in header.items()
        if name != "__metadata__"
    }


def from_values(values: dict[str, Any]) -> bytes:
    return seal(json.dumps(UNSEALED | values).encode())


def values_in(content: bytes | None) -> dict[str, Any] | None:
    try:
        values = json.loads(content) if content and is_intact(content) else None
    except ValueError:
        return None
    if not isinstance(values, dict):
        return None
    return {key: value for key, value in values.items() if key != _KEY}
