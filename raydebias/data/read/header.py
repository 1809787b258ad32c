"""Finds the header of a table, and the column that fills each role."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from raydebias.data.read.limits import require_few_columns
from raydebias.errors import RaydebiasError, require

HEADER_SEARCH_ROWS = 30
REST = "column "  # a column that fills no other role has this role, followed by its number

# The headings that a role's column may have, best first. Those in a tuple are equally good, so only one may be present.
Names = Sequence[str | tuple[str, ...]]
NumberedRow = tuple[int, list[str]]  # a line number and the row's cells


def key(heading: str) -> str:
    """The form in which headings are compared: without case, spaces, underscores or hyphens."""
    # Files that were joined end to end have a byte-order mark, and so stray quotes, in each later header.
    return re.sub(r'[\s_"\ufeff-]+', "", unicodedata.normalize("NFKC", heading)).casefold()


def tiers(names: Names) -> list[tuple[str, ...]]:
    """The headings as tuples of equally good ones, best first."""
    return [(name,) if isinstance(name, str) else name for name in names]


def all_names(names: Names) -> list[str]:
    return [name for tier in tiers(names) for name in tier]


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


class HeaderCandidate(NamedTuple):
    roles_filled: int
    line: int
    cells: list[str]


@dataclass(frozen=True)
class ColumnRoles:
    """The columns to look for. A role is named after the flag that chooses its column, unless `advice` has one."""

    required: Mapping[str, Names]
    optional: Mapping[str, Names] = field(default_factory=dict)
    rest: bool = False  # whether every other column is read too, each in a role of its own
    advice: Mapping[str, str] = field(default_factory=dict)  # a role -> how to name its column

    @property
    def numbers(self) -> list[int]:
        """The required columns' places, from 1, if the user gave every one as a number."""
        best_names = [all_names(names)[0] for names in self.required.values()]
        if all(re.fullmatch("[1-9][0-9]{0,3}", name) for name in best_names):
            return list(map(int, best_names))
        return []

    def roles_filled(self, cells: Sequence[str]) -> int:
        """The number of required columns that a header of these cells would give."""
        keys = set(map(key, cells))
        text_keys = {cell for cell in keys if not cell.isdigit()}
        # pandas names columns with numbers, but beside sentences a number is an id or a label.
        if self.numbers and len(text_keys - {""}) > 1:
            keys = text_keys
        return sum(any(key(name) in keys for name in all_names(names)) for names in self.required.values())

    def best_header(self, rows: Iterable[NumberedRow]) -> HeaderCandidate:
        """The row near the top that fills most roles."""
        top_rows = islice(((line, cells) for line, cells in rows if not is_blank(cells)), HEADER_SEARCH_ROWS)
        candidates = [HeaderCandidate(self.roles_filled(cells), line, cells) for line, cells in top_rows]
        return max(
            candidates,
            key=lambda candidate: (candidate.roles_filled, len(candidate.cells) > 1),
            default=HeaderCandidate(0, 0, []),
        )

    def match(self, source: object, header: Sequence[str]) -> dict[str, int]:
        """The place of each role's column in the header. Refuses a missing or doubtful column."""
        require_few_columns(source, len(header))
        keys = list(map(key, header))
        place_of = {}
        for role, names in {**self.optional, **self.required}.items():
            places = _places_of_best_name(keys, names)
            if len(places) > 1:
                headings = [header[place] for place in places]
                require(
                    len({keys[place] for place in places}) > 1,
                    f"{source} has {len(places)} columns named {headings[0]!r}. Rename all but one.",
                )
                raise RaydebiasError(
                    f"{source}: {' and '.join(map(repr, headings))} could each be the {role} column. "
                    f"{self._how_to_name(role)}"
                )
            if places:
                place_of[role] = places[0]
            elif role in self.required:
                raise RaydebiasError(
                    f"{source} has no {role.removeprefix('by ')} column: looked for "
                    f"{' or '.join(map(repr, all_names(names)))} "
                    f"among {', '.join(repr(heading[:40]) for heading in header[:50])}. {self._how_to_name(role)} "
                    "If the file has no header, give every column by its number, from 1."
                )
        if self.rest:
            taken = set(place_of.values())
            place_of |= {f"{REST}{place + 1}": place for place in range(len(header)) if place not in taken}
        return place_of

    def _how_to_name(self, role: str) -> str:
        return self.advice.get(role, f"Name the column to use with --{role}.")


def _places_of_best_name(keys: Sequence[str], names: Names) -> list[int]:
    for tier in tiers(names):
        tier_keys = set(map(key, tier))
        places = [place for place, heading in enumerate(keys) if heading in tier_keys]
        if places:
            return places
    return []
