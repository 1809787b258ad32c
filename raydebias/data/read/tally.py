"""The account of a file's rows: each was read, or left out for a reason."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from raydebias.errors import require

_LINES_SHOWN = 5


@dataclass(frozen=True)
class Tally:
    """The header and empty rows are not counted."""

    in_file: int
    read: int
    unit: str = "line"
    left_out: dict[str, tuple[int, ...]] = field(default_factory=dict)  # a reason -> its rows' lines

    def __post_init__(self) -> None:
        require(
            self.read + sum(map(len, self.left_out.values())) == self.in_file,
            f"{self.read:,} rows read and {self.counts()} left out do not add up to the file's {self.in_file:,}. "
            "This is a fault in raydebias: please report it.",
        )

    def leaving(self, reason: str, lines: Sequence[int], read: int) -> "Tally":
        if not lines:
            return replace(self, read=read)
        return replace(self, read=read, left_out={**self.left_out, reason: (*self.left_out.get(reason, ()), *lines)})

    def counts(self) -> dict[str, int]:
        return {reason: len(lines) for reason, lines in self.left_out.items()}

    def as_json(self) -> dict[str, Any]:
        return {"in_file": self.in_file, "read": self.read, "left_out": self.counts()}

    def listed(self, lines: Sequence[int]) -> str:
        shown = ", ".join(map(str, lines[:_LINES_SHOWN]))
        more = " and more" if len(lines) > _LINES_SHOWN else ""
        return f"{self.unit}{'s' if len(lines) > 1 else ''} {shown}{more}"

    def reasons(self) -> str:
        return "; ".join(f"{len(lines):,} {reason} ({self.listed(lines)})" for reason, lines in self.left_out.items())

    def notes(self, name: object) -> list[str]:
        """What to tell the user, which is nothing if every row was read."""
        if not self.left_out:
            return []
        return [f"Read {self.read:,} of the {self.in_file:,} rows of {name}. Left out {self.reasons()}."]
