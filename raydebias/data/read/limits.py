"""How much a file may hold. The limits grow with its size on disk, so that a small file cannot exhaust memory."""

from dataclasses import dataclass

from raydebias.errors import RaydebiasError, require

MAX_FILE_BYTES = 4 * 2**30
MAX_GZIP_BYTES = 2**29  # lower than a file's limit, since only unpacking tells the size
MAX_ROWS = 10_000_000
MAX_COLUMNS = 16_384  # a spreadsheet's own limit
MAX_CELL_CHARACTERS = 131_072  # the csv module's own limit
# A file of any size may hold this much. A spreadsheet has 1,048,576 rows, and sometimes saves the empty ones.
_ANY_BYTES = 64 * 2**20
_ANY_ROWS = 1_200_000
_ANY_CELLS = 5_000_000
_ANY_TAGS = 1_500_000


@dataclass(frozen=True)
class Limits:
    """The limits on one file. Each `require_` method refuses a count that is over its limit."""

    source: object
    size: int = MAX_FILE_BYTES  # in bytes on disk

    @property
    def unpacked_bytes(self) -> int:
        return min(MAX_FILE_BYTES, max(_ANY_BYTES, 100 * self.size))

    @property
    def cells(self) -> int:
        return max(_ANY_CELLS, self.size)

    def require_bytes(self, count: int, at_most: int = MAX_FILE_BYTES) -> None:
        limit = min(at_most, self.unpacked_bytes)
        if count > limit:
            raise self._refusal(f"unpacks to more than the limit of {limit >> 20:,} MiB")

    def require_rows(self, count: int) -> None:
        limit = min(MAX_ROWS, max(_ANY_ROWS, self.size // 4))
        if count > limit:
            raise self._refusal(f"has more than the limit of {limit:,} rows")

    def require_cells(self, count: int) -> None:
        if count > self.cells:
            raise self._refusal(f"has more than the limit of {self.cells:,} cells")

    def require_tags(self, count: int) -> None:
        limit = max(_ANY_TAGS, 10 * self.size)
        if count > limit:
            raise self._refusal(f"has more than the limit of {limit:,} XML tags")

    def _refusal(self, excess: str) -> RaydebiasError:
        return RaydebiasError(
            f"{self.source} {excess} for a file of its size. Save the rows and columns that you need as plain CSV or "
            "JSON Lines."
        )


def require_few_columns(source: object, count: int) -> None:
    require(count <= MAX_COLUMNS, f"{source} has {count:,} columns, and the limit is {MAX_COLUMNS:,}.")
