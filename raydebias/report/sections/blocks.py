"""What a section is made of. templates/blocks.html draws each kind of block, and knows nothing of any section."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from raydebias.analysis.findings import Findings, FrontierView
from raydebias.report.charts.description import Chart
from raydebias.report.row_choice import drawn_views
from raydebias.report.tables.cells import ReportTable


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str  # an empty one is left out
    is_note: bool = False  # a note is in smaller type


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    is_warning: bool = False


@dataclass(frozen=True)
class Fold:
    """Blocks that a reader can open and close."""

    title: str
    blocks: Sequence["Block"]
    is_open: bool = False


@dataclass(frozen=True)
class ByView:
    """The blocks for each out-of-domain set. The page shows those for the set that the reader has chosen."""

    blocks_by_view: Sequence[Sequence["Block"]]


@dataclass(frozen=True)
class PairPicker:
    """Two menus of names, and a table for the two that the reader has chosen."""

    names: Sequence[str]
    tables: Mapping[tuple[int, int], ReportTable]  # by the places of the two names


Block = Heading | Paragraph | Bullets | ReportTable | Chart | Fold | ByView | PairPicker


@dataclass(frozen=True)
class Section:
    id: str  # its address on the page, and the name of any table that is saved from it
    title: str
    blocks: Sequence[Block]
    is_folded: bool = True


def for_each_view(findings: Findings, blocks_of: Callable[[Findings, FrontierView], Sequence[Block]]) -> ByView:
    return ByView([blocks_of(findings, view) for view in drawn_views(findings)])
