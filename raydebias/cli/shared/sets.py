"""Reads the files and named sets that a command was given."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raydebias.cli.shared.output import warn
from raydebias.errors import require

if TYPE_CHECKING:
    from raydebias.data.pairs import Pairs
    from raydebias.data.read.layout import Layout


def is_file(name: str) -> bool:
    """Says whether the name is a file's, and not a named set's. The import waits, to keep `--help` quick."""
    from raydebias.data import catalogue

    return catalogue.is_file(name)


def sets_named(
    names: Sequence[str], data_dir: Path | None, layout: Layout, others: bool = False
) -> tuple[dict[str, Pairs], list[str]]:
    """Reads files and named sets. Returns them with the warnings that it printed about how they were read.

    With `others`, a file's other columns are read too.
    """
    from raydebias.data.catalogue import Catalogue
    from raydebias.data.spec import parts_of

    catalogue = Catalogue(data_dir, options=layout)
    column_notes = catalogue.add_files(names, others)
    sets = {name: catalogue.pairs(name) for name in names}
    notes = [note for name, pairs in sets.items() for note in pairs.notes(parts_of(name, catalogue.own_sets)[0])]
    notes += column_notes
    return sets, warn(dict.fromkeys(notes))


def require_options_used(sets: dict[str, Pairs], layout: Layout) -> None:
    """Where every set is a named one, refuses the reading options that would change nothing."""
    from raydebias.data.catalogue import require_columns

    if not any(map(is_file, sets)):
        used_options = [*layout.named(), *(option for option in ("label_names", "quoting") if getattr(layout, option))]
        flags = " and ".join(f"--{option.replace('_', '-')}" for option in used_options)
        require(not used_options, f"Leave out {flags}, or give a file. A named set is always read in its own way.")
        require_columns(layout, sets.values())


def tallies(sets: dict[str, Pairs]) -> dict[str, Any]:
    """Returns, for a command's JSON, how many of each file's rows were read and how many were left out."""
    return {name: pairs.tally.as_json() for name, pairs in sets.items() if pairs.tally}
