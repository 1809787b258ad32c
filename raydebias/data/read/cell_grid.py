"""Rows of cells under a header, as a delimited file or a spreadsheet has them."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from raydebias.data.read.file_table import FileTable, Tally
from raydebias.data.read.header import ColumnRoles, NumberedRow, is_blank, key
from raydebias.data.read.limits import Limits
from raydebias.errors import RaydebiasError

_GLUE_FURTHER_LABELS = 4


@dataclass(frozen=True)
class Grid:
    rows: list[NumberedRow]  # every row that is not empty, the header and any title included
    header_line: int | None  # without a header, the columns are named 1, 2 and so on

    def header(self) -> list[str]:
        if self.header_line is None:
            return [str(place + 1) for place in range(_usual_width(self.rows))]
        return next(cells for line, cells in self.rows if line == self.header_line)

    def body(self) -> list[NumberedRow]:
        rows = [(line, cells) for line, cells in self.rows if line > (self.header_line or 0)]
        headings = [key(heading) for heading in self.header() if heading.strip()]
        if headings[:1] + headings[-2:] == ["index", "label1", "goldlabel"]:
            return [(line, _without_further_labels(cells, len(headings))) for line, cells in rows]
        return rows

    def misfit(self, cells_needed: int) -> NumberedRow | None:
        """The first row that has too few cells, or has text beyond the header's last column."""
        width = len(self.header())
        for line, cells in self.body():
            if len(cells) < cells_needed or not is_blank(cells[width:]):
                return line, cells
        return None

    def _shifted(self) -> NumberedRow | None:
        """The first row whose extra separator may be inside a text, which has then spilt into an empty column."""
        header_width = len(self.header())
        full_rows = [(line, cells) for line, cells in self.body() if len(cells) >= header_width]
        least_width = min((len(cells) for _, cells in full_rows), default=0)
        wider_rows = [(line, cells) for line, cells in full_rows if len(cells) > least_width]
        if not wider_rows:
            return None
        least_filled = min(_filled_width(cells) for _, cells in full_rows if len(cells) == least_width)
        return next(((line, cells) for line, cells in wider_rows if _filled_width(cells) > least_filled), None)

    def table(self, path: Path, wanted: ColumnRoles, unit: str, advice: str = "") -> FileTable:
        """The wanted columns. `advice` is added to the refusal of a row that does not fit the header."""
        header = self.header()
        body = self.body()
        places = wanted.match(path, header)
        Limits(path, path.stat().st_size).require_cells(len(body) * len(places))
        bad_row = self.misfit(max(places[role] for role in wanted.required) + 1)
        if not bad_row and unit == "line":  # a spreadsheet's cells cannot shift
            bad_row = self._shifted()
        if bad_row:
            line, cells = bad_row
            raise RaydebiasError(
                f"{path}, {unit} {line}: {len(cells)} cells in a table of {len(header)} columns. "
                f"Is a cell missing, or does a sentence hold the separator without quotes?{advice}"
            )
        has_header = self.header_line is not None
        usual_width = _usual_width(body)
        title_lines = tuple(line for line, _ in self.rows if line < (self.header_line or 0))
        left_out = {"above the header": title_lines} if title_lines else {}
        return FileTable(
            source=str(path),
            header=header,
            headings={role: header[place] for role, place in places.items()},
            columns={role: _column(body, place) for role, place in places.items()},
            lines=[line for line, _ in body],
            tally=Tally(len(self.rows) - has_header, len(body), unit, left_out),
            ragged=frozenset(line for line, cells in body if len(cells) != usual_width),
            has_header=has_header,
        )


def _without_further_labels(cells: list[str], width: int) -> list[str]:
    """Some rows of GLUE list every annotator's label before the gold one, under a header with room for one."""
    return [*cells[: width - 1], cells[-1]] if len(cells) == width + _GLUE_FURTHER_LABELS else cells


def _column(rows: list[NumberedRow], place: int) -> list[str]:
    return [cells[place] if place < len(cells) else "" for _, cells in rows]


def _filled_width(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _usual_width(rows: list[NumberedRow]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=widths.__getitem__, default=0)
