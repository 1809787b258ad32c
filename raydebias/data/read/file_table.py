"""The columns of text that were read from a file, and the account of the rows that were left out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from raydebias.errors import require

_LINES_SHOWN = 5


@dataclass(frozen=True)
class Tally:
    """The account of a file's rows: each was read, or left out for a reason. The header and empty rows do not count."""

    in_file: int
    read: int
    unit: str = "line"  # the word for a place in this kind of file
    left_out: dict[str, tuple[int, ...]] = field(default_factory=dict)  # a reason -> its rows' lines

    def __post_init__(self) -> None:
        require(
            self.read + sum(self.counts().values()) == self.in_file,
            f"{self.read:,} rows read and {self.counts()} left out do not add up to the file's {self.in_file:,}. "
            "This is a fault in raydebias: please report it.",
        )

    def leaving(self, reason: str, lines: Sequence[int], read: int) -> "Tally":
        all_lines = (*self.left_out.get(reason, ()), *lines)
        return replace(self, read=read, left_out={**self.left_out, reason: all_lines})

    def counts(self) -> dict[str, int]:
        return {reason: len(lines) for reason, lines in self.left_out.items()}

    def as_json(self) -> dict[str, Any]:
        return {"in_file": self.in_file, "read": self.read, "left_out": self.counts()}

    def listed(self, lines: Sequence[int]) -> str:
        """The lines in words, such as "lines 3, 8"."""
        plural = "s" if len(lines) > 1 else ""
        shown = ", ".join(map(str, lines[:_LINES_SHOWN]))
        more = " and more" if len(lines) > _LINES_SHOWN else ""
        return f"{self.unit}{plural} {shown}{more}"

    def reasons(self) -> str:
        return "; ".join(f"{len(lines):,} {reason} ({self.listed(lines)})" for reason, lines in self.left_out.items())

    def notes(self, name: object) -> list[str]:
        """A note for the user on the rows that were left out, if there are any."""
        if not self.left_out:
            return []
        return [f"Read {self.read:,} of the {self.in_file:,} rows of {name}. Left out {self.reasons()}."]


@dataclass(frozen=True)
class FileTable:
    """A file's columns by their roles. A role, such as "premise", is what a column is used for."""

    source: str
    header: list[str]
    headings: dict[str, str]  # a role -> the heading of its column
    columns: dict[str, list[str]]  # a role -> the cells of its column
    lines: Sequence[int]  # where each row is in the file
    tally: Tally
    ragged: frozenset[int] = frozenset()  # the lines with more or fewer cells than most have
    has_header: bool = True
    classes: tuple[str, ...] = ()  # the labels that the file itself declares

    def where(self, row: int) -> str:
        return f"{self.source}, {self.tally.unit} {self.lines[row]}"

    def without(self, rows: Collection[int], reason: str) -> "FileTable":
        """The table without these rows. All code leaves rows out through this method, so that the tally has them."""
        if not rows:
            return self
        kept = sorted(set(range(len(self.lines))).difference(rows))
        return replace(
            self,
            columns={role: [cells[row] for row in kept] for role, cells in self.columns.items()},
            lines=[self.lines[row] for row in kept],
            tally=self.tally.leaving(reason, [self.lines[row] for row in sorted(rows)], len(kept)),
        )
