"""A folder or bucket that the driver and every worker can reach."""

import contextlib
import re
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.io.files import write_atomically


class StorageError(RaydebiasError):
    """The storage failed, which says nothing about the run that was using it."""


def redact(text: str) -> str:
    """Hides the credentials in any URI within the text."""
    text = re.sub(r"(?<=://)[^\s/:@]*(:\S*)?@", "***@", text)
    return re.sub(r"(?i)([?&;][\w-]*(?:password|pwd|secret|token|key|sig)[\w-]*=)[^\s&;'\"]+", r"\1***", text)


@dataclass(frozen=True)
class Store:
    """A place in the storage. `store / name` is a place within it."""

    uri: str = field(repr=False)
    prefix: str = ""

    @staticmethod
    def at(place: str) -> "Store":
        """`place` is a bucket's URI, or a folder's path or `file:` URI."""
        if place.startswith("file:"):
            parts = urllib.parse.urlsplit(place)
            require(parts.netloc in ("", "localhost"), "A folder's URI has three slashes, as in file:///mnt/shared.")
            place = urllib.parse.unquote(parts.path)
        return Store(place if "://" in place else str(Path(place).expanduser().resolve()))

    def __str__(self) -> str:
        return f"{redact(self.uri)} ({self.prefix})" if self.prefix else redact(self.uri)

    def __truediv__(self, name: str) -> "Store":
        return Store(self.uri, f"{self.prefix}/{name}".lstrip("/"))

    @property
    def folder(self) -> Path | None:
        """The local folder, or None for a bucket."""
        return None if "://" in self.uri else Path(self.uri, self.prefix)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[Any, str]]:
        """Yields the file system and this place's path in it. Any fault becomes a StorageError without credentials."""
        import pyarrow.fs

        try:
            if self.folder:
                yield pyarrow.fs.LocalFileSystem(), str(self.folder)
            else:
                filesystem, root = pyarrow.fs.FileSystem.from_uri(self.uri)
                yield filesystem, f"{root}/{self.prefix}".rstrip("/")
        except (OSError, ValueError, RaydebiasError) as error:
            raise StorageError(f"The storage at {self} failed: {redact(cause_of(error))}") from None

    def write(self, name: str, content: bytes) -> None:
        with self._opened() as (filesystem, root):
            if self.folder:
                write_atomically(self.folder / name, content)
            else:
                with filesystem.open_output_stream(f"{root}/{name}") as stream:  # an object appears whole or not at all
                    stream.write(content)

    def read(self, name: str) -> bytes | None:
        with (
            self._opened() as (filesystem, root),
            contextlib.suppress(FileNotFoundError),
            filesystem.open_input_stream(f"{root}/{name}") as stream,
        ):
            return stream.read()
        return None

    def names(self) -> list[str]:
        from pyarrow.fs import FileSelector

        with self._opened() as (filesystem, root):
            return sorted(info.base_name for info in filesystem.get_file_info(FileSelector(root, allow_not_found=True)))

    def remove(self, name: str) -> None:
        with self._opened() as (filesystem, root), contextlib.suppress(FileNotFoundError):
            filesystem.delete_file(f"{root}/{name}")

    def clear(self) -> None:
        with self._opened() as (filesystem, root), contextlib.suppress(FileNotFoundError):
            filesystem.delete_dir(root)
