"""Rows of cells under a header, as a delimited file or a sheet has them."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from raydebias.data.read.file_table import FileTable
from raydebias.data.read.header import ColumnRoles, Row, is_blank, key
from raydebias.data.read.limits import Limits
from raydebias.data.read.tally import Tally
from raydebias.errors import RaydebiasError


@dataclass(frozen=True)
class Grid:
    rows: list[Row]  # all that are not empty
    header_line: int | None  # None: there is no header, and the columns are named 1, 2 and so on

    def header(self) -> list[str]:
        if self.header_line is None:
            return [str(place + 1) for place in range(_usual_width(self.rows))]
        return next(cells for line, cells in self.rows if line == self.header_line)

    def body(self) -> list[Row]:
        header, rows = self.header(), [row for row in self.rows if row[0] > (self.header_line or 0)]
        named = [key(name) for name in header if name.strip()]
        if named[:1] + named[-2:] == ["index", "label1", "goldlabel"]:
            # Some GLUE rows list every annotator's label before the gold one, under a header with room for one.
            width = len(named)
            return [(n, [*cells[: width - 1], cells[-1]] if len(cells) == width + 4 else cells) for n, cells in rows]
        return rows

    def is_rectangular(self) -> bool:
        width = len(self.header())
        return all(len(cells) == width for _, cells in self.body())

    def misfit(self, needed: int) -> Row | None:
        """The first row that ends before its `needed` cells, or goes on past the header."""
        width = len(self.header())
        return next((row for row in self.body() if len(row[1]) < needed or not is_blank(row[1][width:])), None)

    def _shifted(self) -> Row | None:
        """The first row whose extra separator may be inside a text, which has then spilt into an empty column."""
        columns = len(self.header())
        rows = [row for row in self.body() if len(row[1]) >= columns]
        width = min((len(cells) for _, cells in rows), default=0)
        if all(len(cells) == width for _, cells in rows):
            return None
        filled = min((_filled_width(cells) for _, cells in rows if len(cells) == width), default=0)
        return next((row for row in rows if len(row[1]) > width and _filled_width(row[1]) > filled), None)

    def table(self, path: Path, wanted: ColumnRoles, unit: str, advice: str = "") -> FileTable:
        header, body = self.header(), self.body()
        places = wanted.match(path, header)
        Limits(path, path.stat().st_size).require_cells(len(body) * len(places))
        row = self.misfit(max(places[role] for role in wanted.required) + 1)
        if not row and unit == "line":  # a sheet's cells cannot shift
            row = self._shifted()
        if row:
            raise RaydebiasError(
                f"{path}, {unit} {row[0]}: {len(row[1])} cells in a table of {len(header)} columns. "
                f"Is a cell missing, or does a sentence hold the separator without quotes?{advice}"
            )
        headed, width = self.header_line is not None, _usual_width(body)
        above = tuple(line for line, _ in self.rows if line < (self.header_line or 0))
        return FileTable(
            str(path),
            header,
            {role: header[i] for role, i in places.items()},
            {role: [cells[i] if i < len(cells) else "" for _, cells in body] for role, i in places.items()},
            [line for line, _ in body],
            Tally(len(self.rows) - headed, len(body), unit, {"above the header": above} if above else {}),
            frozenset(line for line, cells in body if len(cells) != width),
            headed,
        )


def _filled_width(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=widths.__getitem__, default=0)
