"""Columns of text from a file, with the account of its rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from raydebias.data.read.tally import Tally


@dataclass(frozen=True)
class FileTable:
    source: str
    header: list[str]
    found: dict[str, str]  # role -> the column that fills it
    columns: dict[str, list[str]]  # role -> cells
    lines: Sequence[int]
    tally: Tally
    ragged: frozenset[int] = frozenset()  # lines with more or fewer cells than most have
    headed: bool = True
    classes: tuple[str, ...] = ()  # the labels that the file itself declares

    def where(self, row: int) -> str:
        return f"{self.source}, {self.tally.unit} {self.lines[row]}"

    def without(self, rows: Collection[int], reason: str) -> "FileTable":
        """The one way to leave rows out, so that none goes uncounted."""
        if not rows:
            return self
        kept = sorted(set(range(len(self.lines))).difference(rows))
        return replace(
            self,
            columns={role: [cells[row] for row in kept] for role, cells in self.columns.items()},
            lines=[self.lines[row] for row in kept],
            tally=self.tally.leaving(reason, [self.lines[row] for row in sorted(rows)], len(kept)),
        )
