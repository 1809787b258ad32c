"""Finds the header of a table, and the column that fills each role."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from raydebias.data.read.limits import require_few_columns
from raydebias.errors import RaydebiasError, require

HEADER_SEARCH_ROWS = 30
REST = "column "  # with its number, the role of a column that fills no other

Names = Sequence[str | tuple[str, ...]]  # best first; those in a tuple are equally good, so only one may be present
Row = tuple[int, list[str]]  # line number and cells


def key(name: str) -> str:
    # Files that were joined end to end have a byte-order mark, and so stray quotes, in each later header.
    return re.sub(r'[\s_"\ufeff-]+', "", unicodedata.normalize("NFKC", name)).casefold()


def tiers(names: Names) -> list[tuple[str, ...]]:
    return [(name,) if isinstance(name, str) else name for name in names]


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


@dataclass(frozen=True)
class ColumnRoles:
    """The columns to look for. A role is named after the flag that chooses its column, unless `advice` has one."""

    required: Mapping[str, Names]
    optional: Mapping[str, Names] = field(default_factory=dict)
    rest: bool = False  # also read every other column, each as a role of its own
    advice: Mapping[str, str] = field(default_factory=dict)  # a role -> how to name its column

    @property
    def numbers(self) -> list[int]:
        """The required columns' places, from 1, if each is given as a number."""
        given = [tiers(names)[0][0] for names in self.required.values()]
        return [int(name) for name in given] if all(re.fullmatch("[1-9][0-9]{0,3}", name) for name in given) else []

    def roles_filled(self, cells: Sequence[str]) -> int:
        keys = set(map(key, cells))
        # pandas names columns with numbers, but beside sentences a number is an id or a label.
        if self.numbers and sum(not name.isdigit() for name in keys - {""}) > 1:
            keys = {name for name in keys if not name.isdigit()}
        return sum(any(key(name) in keys for tier in tiers(names) for name in tier) for names in self.required.values())

    def best_header(self, rows: Iterable[Row]) -> tuple[int, Row]:
        """The row near the top that fills most roles, and how many it fills."""
        top = islice((row for row in rows if not is_blank(row[1])), HEADER_SEARCH_ROWS)
        scored = [(self.roles_filled(cells), (line, cells)) for line, cells in top]
        return max(scored, key=lambda found: (found[0], len(found[1][1]) > 1), default=(0, (0, [])))

    def match(self, source: object, header: Sequence[str]) -> dict[str, int]:
        """Each role's place in the header."""
        require_few_columns(source, len(header))
        keys, found = list(map(key, header)), {}
        for role, names in {**self.optional, **self.required}.items():
            fitting = ([i for i, name in enumerate(keys) if name in map(key, tier)] for tier in tiers(names))
            places = next(filter(None, fitting), [])
            if len(places) > 1:
                named = [header[i] for i in places]
                require(
                    len({keys[i] for i in places}) > 1,
                    f"{source} has {len(places)} columns named {named[0]!r}. Rename all but one.",
                )
                raise RaydebiasError(
                    f"{source}: {' and '.join(map(repr, named))} could each be the {role} column. {self._how(role)}"
                )
            if places:
                found[role] = places[0]
            elif role in self.required:
                raise RaydebiasError(
                    f"{source} has no {role.removeprefix('by ')} column: looked for "
                    f"{' or '.join(repr(name) for tier in tiers(names) for name in tier)} "
                    f"among {', '.join(repr(cell[:40]) for cell in header[:50])}. {self._how(role)} "
                    "If the file has no header, give every column by its number, from 1."
                )
        if self.rest:
            taken = set(found.values())
            found |= {f"{REST}{i + 1}": i for i in range(len(header)) if i not in taken}
        return found

    def _how(self, role: str) -> str:
        return self.advice.get(role, f"Name the column to use with --{role}.")
