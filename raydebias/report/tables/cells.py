"""A report's table, and its cells. A cell keeps its numbers beside its text, so that nothing has to parse the text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from raydebias.report.formatting import NOTHING, percent, points, sentences, span


@dataclass(frozen=True)
class NumberCell:
    text: str
    # A spreadsheet gives each number a column, and adds the key to that column's heading.
    numbers: Mapping[str, float | None]

    def __str__(self) -> str:
        return self.text


Cell = str | NumberCell
Position = tuple[int, int]  # a row and a column


@dataclass(frozen=True)
class ReportTable:
    header: Sequence[str]
    cells: Sequence[Sequence[Cell]]
    key: str = ""  # how to read the table
    notes: Sequence[str] = ()  # where its model and rows came from, which many tables have in common
    text_columns: int = 1  # how many of the first columns hold names, and are set flush left
    is_text: bool = False  # every column holds words
    strong_rows: Sequence[bool] = ()
    bold: frozenset[Position] = frozenset()
    shaded: Mapping[Position, str] = field(default_factory=dict)  # by the verdict that gives the shade
    row_tags: Sequence[Mapping[str, Any]] = ()  # what the page's filters read

    @cached_property
    def rows(self) -> list[list[str]]:
        """The cells as a reader sees them."""
        return [[str(cell) for cell in row] for row in self.cells]

    @property
    def caption(self) -> str:
        return sentences(self.key, *self.notes)

    @property
    def bold_on_paper(self) -> set[Position]:
        """Paper has no shade, so a shaded cell is bold there."""
        return {*self.bold, *self.shaded}


Column = tuple[str, Sequence[Cell]]


def filled_columns(columns: Sequence[Column]) -> tuple[list[str], list[list[Cell]]]:
    """Returns the header and the rows of these columns, without any column that has nothing in it."""
    filled = [(heading, cells) for heading, cells in columns if set(map(str, cells)) != {NOTHING}]
    header = [heading for heading, _ in filled]
    rows = zip(*(cells for _, cells in filled), strict=True)
    return header, [list(row) for row in rows]


def _as_shown(fraction: float | None) -> float | None:
    return None if fraction is None else round(100 * float(fraction), 1) + 0


def amount(value: float, decimals: int = 0) -> NumberCell:
    """A number that is no score, such as a count of rows."""
    return NumberCell(f"{value:,.{decimals}f}", {"": round(value, decimals) if decimals else round(value)})


def score(mean: float | None, sd: float | None = None) -> NumberCell:
    """In every table, ± is the standard deviation over runs. An interval is written out."""
    if sd is None:
        return NumberCell(percent(mean), {"": _as_shown(mean)})
    return NumberCell(f"{percent(mean)} ± {percent(sd)}", {"": _as_shown(mean), " sd": _as_shown(sd)})


def change(difference: float | None) -> NumberCell:
    return NumberCell(points(difference), {"": _as_shown(difference)})


def change_interval(low: float | None, high: float | None) -> NumberCell:
    return NumberCell(span(low, high), {" from": _as_shown(low), " to": _as_shown(high)})


def score_and_change(mean: float, difference: float) -> NumberCell:
    text = f"{percent(mean)} ({points(difference)})"
    return NumberCell(text, {"": _as_shown(mean), " change": _as_shown(difference)})


def score_and_interval(mean: float, low: float, high: float) -> NumberCell:
    text = f"{percent(mean)} ({percent(low)} to {percent(high)})"
    return NumberCell(text, {"": _as_shown(mean), " from": _as_shown(low), " to": _as_shown(high)})


def from_score_to_score(before: float | None, after: float | None) -> NumberCell:
    text = NOTHING if before is None else f"{percent(before)} to {percent(after)}"
    return NumberCell(text, {" from": _as_shown(before), " to": _as_shown(after)})


def score_and_published(ours: float | None, published_percent: float | None) -> NumberCell:
    published = NOTHING if published_percent is None else f"{published_percent:.1f}"
    return NumberCell(f"{percent(ours)} / {published}", {"": _as_shown(ours), " published": published_percent})
