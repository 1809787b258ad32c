"""Options and output that several commands share."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raydebias.errors import require

if TYPE_CHECKING:
    from raydebias.data.pairs import Pairs
    from raydebias.data.read.layout import Layout

_COLUMNS, _NAME_WIDTH, _LEAST_NAME_WIDTH = 100, 44, 14
_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"  # they are part of Persian words and of emoji

AsJson = Annotated[bool, Option("--json", help="Write only JSON to standard output.")]
DataDir = Annotated[
    Path | None, Option(envvar="RAYDEBIAS_DATA", help="Holds DATASET/SPLIT.ext; else data is downloaded.")
]
Storage = Annotated[
    str | None,
    Option(
        envvar="RAYDEBIAS_STORAGE", help="A shared folder or bucket URI, for checkpoints and a copy of the results."
    ),
]
Folder = Annotated[Path, Argument(help="A study's folder.")]
Quoting = Annotated[
    str | None,
    Option(help="Where a tab-separated file could be either: csv if quotes wrap cells, none if they are text."),
]
ModelLabels = Annotated[str | None, Option(help="The model's outputs in order, if it calls them LABEL_0 and so on.")]
ShortcutWords = Annotated[
    str | None,
    Option(help="What should not matter: words or phrases as WORD,WORD, re:PATTERN, a file of them, or a column."),
]


def listed(text: str | None) -> list[str]:
    return [part.strip() for part in text.split(",")] if text else []


def assignments(text: str | None, flag: str) -> dict[str, str]:
    parts = [part.partition("=") for part in listed(text)]
    found = {name.strip(): value.strip() for name, _, value in parts}
    require(all(found.values()) and len(found) == len(parts), f"{flag} looks like A=B,C=D, with each left side once.")
    return found


def is_file(name: str) -> bool:
    from raydebias.data import catalogue as with_columns

    return with_columns.is_file(name)


def sets_named(
    names: Sequence[str], data_dir: Path | None, layout: Layout, others: bool = False
) -> tuple[dict[str, Pairs], list[str]]:
    """Files and named sets, and the warnings that were printed about how they were read.

    With `others`, a file's other columns are read too.
    """
    from raydebias.data.catalogue import NamedSets
    from raydebias.data.pairs import read_each
    from raydebias.data.spec import parts_of

    files = read_each([Path(name) for name in names if is_file(name)], layout, others)
    catalogue, sets, notes = NamedSets(data_dir, layout), {}, []
    for name in names:
        if is_file(name):
            sets[name], own = files[Path(name)]
            notes += sets[name].notes(name)
            if lacking := [repr(column) for role, column in layout.named().items() if role not in own.named()]:
                notes.append(f"{name} has no column {' or '.join(lacking)}, so it is read by the usual names.")
        else:
            sets[name] = catalogue.with_columns(name)
            notes += sets[name].notes(parts_of(name, {})[0])
    return sets, warn(dict.fromkeys(notes))


def require_options_used(sets: dict[str, Pairs], layout: Layout) -> None:
    """Where every set is a named one, refuses the reading options that would change nothing."""
    from raydebias.data.catalogue import require_columns

    if not any(map(is_file, sets)):
        given = [*layout.named(), *(option for option in ("label_names", "quoting") if getattr(layout, option))]
        flags = " and ".join(f"--{option.replace('_', '-')}" for option in given)
        require(not given, f"Leave out {flags}, or give a file. A named set is always read in its own way.")
        require_columns(layout, sets.values())


def tallies(sets: dict[str, Pairs]) -> dict[str, Any]:
    return {name: pairs.tally.as_json() for name, pairs in sets.items() if pairs.tally}


def warn(warnings: Iterable[str]) -> list[str]:
    said = list(warnings)
    for warning in said:
        print(f"Warning: {plain(warning)}", file=sys.stderr)
    return said


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))


def plain(text: str) -> str:
    """Text from a file, without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() or character in _JOINERS else " " for character in text)


def say(text: str) -> None:
    print(plain(text), flush=True)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], figures: bool = True, text_columns: int = 1
) -> None:
    """Names and headings wrap so that it fits 100 columns. A figure never does, since a cut one is a wrong one."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[plain(str(cell)) for cell in row] for row in rows]
    names = text_columns if figures else len(header)
    pieces = [re.findall(r"[^ /_]+[ /_]*", plain(name)) for name in header]  # a heading wraps between these
    widths = [
        max([1, *(len(piece.strip()) for piece in pieces[column]), *(len(row[column]) for row in cells)])
        for column in range(names, len(header))
    ]
    spare = _COLUMNS - sum(width + 2 for width in widths) - names * (_NAME_WIDTH + 2)
    table = Table(box=None, pad_edge=False)
    for column, name in enumerate(map(plain, header)):
        if column < names:
            table.add_column(Text(name), overflow="fold")
            continue
        wider = max(0, min(spare, len(name) - widths[column - names]))
        spare -= wider
        lines = [""]
        for piece in pieces[column]:
            if lines[-1] and len((lines[-1] + piece).strip()) > widths[column - names] + wider:
                lines.append("")
            lines[-1] += piece
        table.add_column(Text("\n".join(map(str.strip, lines))), justify="right", no_wrap=True)
    for row in cells:
        table.add_row(*map(Text, row))
    least = sum(width + 2 for width in widths) + names * _LEAST_NAME_WIDTH
    Console(width=max(_COLUMNS, least), force_jupyter=False).print(table)
