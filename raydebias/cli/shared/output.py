"""Prints lines, warnings, tables and JSON."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_COLUMNS = 100
_NAME_WIDTH = 44
_LEAST_NAME_WIDTH = 14
_GAP = 2  # between two columns
_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"  # they are part of Persian words and of emoji


def plain(text: str) -> str:
    """Returns the text without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() or character in _JOINERS else " " for character in text)


def say(text: str) -> None:
    print(plain(text), flush=True)


def warn(warnings: Iterable[str]) -> list[str]:
    """Prints the warnings, and returns them for the command's JSON."""
    printed = list(warnings)
    for warning in printed:
        print(f"Warning: {plain(warning)}", file=sys.stderr)
    return printed


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], figures: bool = True, text_columns: int = 1
) -> None:
    """Names and headings wrap so that the table fits 100 columns. A figure never does: a cut one is a wrong one."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    headings = list(map(plain, header))
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    if not figures:
        text_columns = len(headings)
    least_widths = [
        _least_width(headings[column], [row[column] for row in cells]) for column in range(text_columns, len(headings))
    ]
    figures_width = sum(width + _GAP for width in least_widths)
    spare_width = _COLUMNS - figures_width - text_columns * (_NAME_WIDTH + _GAP)

    table = Table(box=None, pad_edge=False)
    for heading in headings[:text_columns]:
        table.add_column(Text(heading), overflow="fold")
    for heading, least_width in zip(headings[text_columns:], least_widths, strict=True):
        extra_width = max(0, min(spare_width, len(heading) - least_width))
        spare_width -= extra_width
        table.add_column(Text(_wrapped(heading, least_width + extra_width)), justify="right", no_wrap=True)
    for row in cells:
        table.add_row(*map(Text, row))
    width = max(_COLUMNS, figures_width + text_columns * _LEAST_NAME_WIDTH)
    Console(width=width, force_jupyter=False).print(table)


def _unbreakable_pieces(heading: str) -> list[str]:
    return re.findall(r"[^ /_]+[ /_]*", heading)


def _least_width(heading: str, cells: Sequence[str]) -> int:
    return max([1, *(len(piece.strip()) for piece in _unbreakable_pieces(heading)), *map(len, cells)])


def _wrapped(heading: str, width: int) -> str:
    lines = [""]
    for piece in _unbreakable_pieces(heading):
        if lines[-1] and len((lines[-1] + piece).strip()) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(map(str.strip, lines))
