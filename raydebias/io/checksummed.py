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

_KEY, _MARK, _BLANK = "raydebias_checksum", "crc32:", "00000000"
_HEAD = 96  # bytes, within which both formats put the checksum
UNSEALED = {_KEY: _MARK + _BLANK}  # the metadata of a safetensors file that `seal` is to be given


def _checksum(content: Any, at: int) -> bytes:
    with memoryview(content) as view:
        return b"%08x" % zlib.crc32(view[at + len(_BLANK) :], zlib.crc32(view[:at]))


def seal(content: bytes) -> bytes:
    at = content.index(_MARK.encode(), 0, _HEAD) + len(_MARK)
    return b"".join([content[:at], _checksum(content, at), memoryview(content)[at + len(_BLANK) :]])


def is_intact(content: Any) -> bool:
    if found := re.search(_MARK.encode() + b"(.{8})", head := content[:_HEAD]):
        return found[1] == _checksum(content, found.start(1))
    return bool(head) and _KEY.encode() not in head


def file_is_intact(path: Path) -> bool:
    about = path.stat()
    return about.st_size > 0 and _file_is_intact(path, about.st_ino, about.st_ctime_ns)


@functools.lru_cache(maxsize=1024)  # planning asks about each run's weights several times
def _file_is_intact(path: Path, _inode: int, _changed: int) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return is_intact(content)


def from_arrays(arrays: dict[str, np.ndarray]) -> bytes:
    return seal(safetensors.numpy.save(arrays, UNSEALED))


def arrays_in(content: bytes | None) -> dict[str, np.ndarray] | None:
    try:
        return safetensors.numpy.load(content) if content and is_intact(content) else None
    except safetensors.SafetensorError:
        return None


def mapped(path: Path) -> dict[str, np.ndarray] | None:
    """The float16 arrays of a file, without reading them into memory."""
    if not (path.is_file() and file_is_intact(path)):
        return None
    with path.open("rb") as file:
        return _views_of(file)


def spilled(content: bytes | None) -> dict[str, np.ndarray] | None:
    """As `mapped`, from a temporary file that lasts as long as the arrays do."""
    if not (content and is_intact(content)):
        return None
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.flush()
        return _views_of(file)


def _views_of(file: IO[bytes]) -> dict[str, np.ndarray] | None:
    """safetensors' own readers copy an array, so this follows its header: a length, and then JSON."""
    content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if _MARK.encode() not in content[:_HEAD]:
        return None
    start = 8 + int.from_bytes(content[:8], "little")
    arrays = {name: about for name, about in json.loads(content[8:start]).items() if name != "__metadata__"}
    return {
        name: np.ndarray(about["shape"], np.float16, content, start + about["data_offsets"][0])
        for name, about in arrays.items()
    }


def from_values(values: dict[str, Any]) -> bytes:
    return seal(json.dumps(UNSEALED | values).encode())


def values_in(content: bytes | None) -> dict[str, Any] | None:
    try:
        values = json.loads(content) if content and is_intact(content) else None
    except ValueError:
        return None
    return {key: value for key, value in values.items() if key != _KEY} if isinstance(values, dict) else None
