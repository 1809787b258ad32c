"""What a chart is made of, whichever library draws it. Coordinates are in the units that a reader sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raydebias.report.formatting import sentences

GREY = "#8a8a8a"
BLUE = "#0072b2"
# Each shape's name in Plotly, with its name in Matplotlib.
SHAPES = {
    "circle": "o", "square": "s", "triangle-up": "^", "diamond": "D", "triangle-down": "v", "cross": "P", "x": "X",
    "triangle-left": "<", "triangle-right": ">", "pentagon": "p",
}  # fmt: skip
Interval = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    title: str = ""
    name: str = ""  # a shorter title, for tooltips
    limits: Interval | None = None  # a plot that has labels needs them
    categories: Sequence[str] = ()  # the names of the places 0, 1, 2 and so on
    step: int | None = None  # between ticks, on an axis of whole numbers


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    x_interval: Interval | None = None
    y_interval: Interval | None = None
    is_filled: bool = True
    name: str = ""  # shown in its tooltip
    label: str = ""  # always shown
    tags: Mapping[str, Any] = field(default_factory=dict)  # what the page's filters read

    @property
    def is_on_request(self) -> bool:
        """The page shows such a mark only when asked to, and print never does."""
        return bool(self.tags.get("on_request"))


@dataclass(frozen=True)
class Series:
    """Marks that look alike. A series with a name has an entry in the legend."""

    marks: Sequence[Mark]
    name: str = ""
    colour: str = BLUE
    shape: str = "circle"
    is_joined: bool = False


@dataclass(frozen=True)
class Line:
    places: np.ndarray  # [places, 2]
    colour: str = GREY
    dash: str = "solid"  # or "dot", "dash" or "dashdot"
    label: str = ""  # at its last place. A line with a label is drawn heavier, with its places marked


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    series: Sequence[Series]
    lines: Sequence[Line] = ()
    title: str = ""
    is_crowded: bool = False  # its marks are then small, so that the lines show

    @property
    def marks(self) -> list[Mark]:
        return [mark for series in self.series for mark in series.marks]


@dataclass(frozen=True)
class Grid:
    """A heat map, with text in each cell. Its axes have categories, and its first row is at the top."""

    x: Axis
    y: Axis
    values: np.ndarray  # [rows, columns]
    texts: Sequence[Sequence[str]]
    title: str = ""
    column_groups: Sequence[str] = ()  # a heading for each column, which its neighbours may share
    gain_at_full_colour: float | None = None  # if given, gains are blue and losses are red


@dataclass(frozen=True)
class Chart:
    panels: Sequence[Plot | Grid]
    key: str = ""  # how to read the chart
    notes: Sequence[str] = ()  # where its model and rows came from
    page_height: int = 300  # of a panel, in pixels
    print_height: float = 2.3  # of a panel, in inches
    print_width: float | None = None  # in inches, for a chart that is too broad for a paper's columns

    @property
    def caption(self) -> str:
        return sentences(self.key, *self.notes)


def in_percent(interval: Interval | None) -> Interval | None:
    """Turns a score's interval into a mark's, which ends where a score must."""
    if interval is None:
        return None
    low, high = 100 * np.clip(interval, 0, 1)
    return float(low), float(high)
