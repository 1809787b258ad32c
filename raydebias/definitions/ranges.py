"""The range over which a number is searched."""

import math
from dataclasses import dataclass

from raydebias.errors import require


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        require(
            0 <= self.low <= self.high < math.inf, f"A range needs 0 <= low <= high, not {self.low} to {self.high}."
        )
        require(self.low > 0 or not self.log, "A log range needs low above 0.")

    def nearest_to(self, number: float) -> float:
        return min(max(number, self.low), self.high)

    def rounded(self, number: float) -> float:
        """A number of this range to three figures, which keep a configuration's name both short and exact."""
        return self.nearest_to(float(f"{number:.3g}"))
