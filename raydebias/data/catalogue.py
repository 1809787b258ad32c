"""Named sets as a command reads them: with the columns that it was asked to break scores down by."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from raydebias.data.groups import GROUP, groups_of
from raydebias.data.named_sets.sources import load_hub, load_named
from raydebias.data.pairs import Pairs, read_pairs
from raydebias.data.read.layout import Layout
from raydebias.data.spec import OwnSet
from raydebias.data.task import Catalogue
from raydebias.errors import require


def is_file(name: str) -> bool:
    """Named sets have no suffix, so a name with one is a file even when it is missing."""
    saved = any(Path(name, mark).is_file() for mark in ("state.json", "dataset_dict.json"))  # by save_to_disk
    return saved or Path(name).is_file() or bool(Path(name).suffix)


class NamedSets(Catalogue):
    """A set that lacks one of the layout's `by` or `group_by` columns comes without it."""

    def __init__(
        self, data_dir: Path | None, layout: Layout, own: dict[str, OwnSet] | None = None, id_column: str | None = None
    ) -> None:
        super().__init__(data_dir, own)
        self.layout, self.id_column = layout, id_column

    def _read(self, name: str) -> Pairs:
        if name not in self.own:
            return load_named(name, self.data_dir, self.layout.other_columns)
        own = self.own[name]
        return load_hub(own.hub, own) if own.hub else read_pairs(Path(str(own.path)), own, self.id_column)

    def with_columns(self, name: str) -> Pairs:
        """Groups are made after any cut, so that they do not change which rows a sample has."""
        pairs = self.pairs(name)
        columns = {**pairs.extra, **pairs.text_columns(), "label": pairs.label}
        extra = pairs.extra | {column: columns[column] for column in self.layout.by if column in columns}
        if self.layout.group_by and set(self.layout.group_by) <= set(columns):
            values = {column: columns[column] for column in self.layout.group_by}
            extra[GROUP] = groups_of(name, values, lambda row: f"{name}, row {row + 1}")
        return replace(pairs, extra=extra)


def require_columns(layout: Layout, sets: Iterable[Pairs]) -> None:
    """Refuses a column to break scores down by that none of the sets has."""
    present = [{*pairs.extra, *pairs.text_columns(), "label"} for pairs in sets]
    for column in layout.by:
        require(any(column in own for own in present), f"--by {column}: no set here has that column.")
    require(
        any(set(layout.group_by) <= own for own in present),
        f"--group-by {','.join(layout.group_by)}: no set here has those columns.",
    )
