"""Tables as text: how figures are written, Markdown and CSV."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from raydebias.io.files import to_csv

NOTHING = "–"
_NUMBER = r"([+−]?\d[\d,]*(?:\.\d+)?)"
_CELLS_OF_NUMBERS = {  # each form, with what a spreadsheet's columns add to the heading
    "{0}": ("",), "{0} ± {0}": ("", " sd"), "{0} to {0}": (" from", " to"), r"{0} \({0} to {0}\)": ("", " from", " to"),
    "{0} / {0}": ("", " published"),
}  # fmt: skip


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    strong: list[bool] = field(default_factory=list)  # the rows on the frontier
    bold: frozenset[tuple[int, int]] = frozenset()  # cells, by row and column
    shaded: dict[tuple[int, int], str] = field(default_factory=dict)  # with their verdicts
    text_columns: int = 1  # the first ones, which are set flush left
    is_text: bool = False
    tags: list[dict[str, Any]] = field(default_factory=list)  # of each row, for the page's filters

    def marked(self, text: Callable[[str], str], bold: str) -> list[list[str]]:
        """Its rows in a markup. Paper has no shade, so such a cell is bold too."""
        clear = {*self.bold, *self.shaded}
        return [
            [bold.format(text(cell)) if (i, j) in clear else text(cell) for j, cell in enumerate(row)]
            for i, row in enumerate(self.rows)
        ]


def percent(value: float | None) -> str:
    return NOTHING if value is None else f"{100 * value:.1f}"


def points(difference: float | None) -> str:
    if difference is None:
        return NOTHING
    return f"{round(100 * difference, 1) + 0:+.1f}".replace("-", "−")


def with_sd(mean: float, sd: float | None) -> str:
    """In every table, ± is the standard deviation over runs. An interval is written out."""
    return percent(mean) if sd is None else f"{percent(mean)} ± {percent(sd)}"


def span(low: float | None, high: float | None) -> str:
    """A difference's interval."""
    return NOTHING if low is None else f"{points(low)} to {points(high)}"


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def one_line(text: str) -> str:
    return " ".join(text.split())


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", one_line(text))


def markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = "|" + "---|" * table.text_columns + "--:|" * (len(table.header) - table.text_columns)
    header, rows = line(list(map(markdown_text, table.header))), table.marked(markdown_text, "**{}**")
    return "\n".join([header, rule, *map(line, rows), "", markdown_text(table.caption), ""])


def _as_numbers(heading: str, cells: Sequence[str]) -> list[list[Any]]:
    """A column as one or more of numbers, each under its heading, or else as the text that it is."""
    blanks = ("", NOTHING)
    for form, suffixes in _CELLS_OF_NUMBERS.items():
        pattern = re.compile(form.format(f"(?:{_NUMBER}|{NOTHING})"))
        found = [pattern.fullmatch(cell) or re.fullmatch(_NUMBER, cell) for cell in cells]
        if all(match or cell in blanks for match, cell in zip(found, cells, strict=True)):
            parts = [(*(match.groups() if match else ()), None, None, None) for match in found]
            return [[heading + suffix, *(_number(own[i]) for own in parts)] for i, suffix in enumerate(suffixes)]
    return [[heading, *("" if cell in blanks else cell for cell in cells)]]


def _number(text: str | None) -> float | None:
    return None if text is None else (float if "." in text else int)(text.replace("−", "-").replace(",", ""))


def spreadsheet(table: Table) -> str:
    columns: list[list[Any]] = []
    for place, (heading, *cells) in enumerate(zip(table.header, *table.rows, strict=True)):
        columns += [[heading, *cells]] if place < table.text_columns else _as_numbers(heading, cells)
    return to_csv(zip(*columns, strict=True))
