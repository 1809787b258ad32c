"""Loads sets by name. Every study and command reads its sets through a `Catalogue`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from raydebias.data.groups import GROUP, groups_of
from raydebias.data.named_sets import splits
from raydebias.data.named_sets.sources import load_hub, load_named
from raydebias.data.pairs import Pairs, read_each, read_pairs
from raydebias.data.read.layout import Layout
from raydebias.data.shortcuts.editing import Shortcut
from raydebias.data.spec import HANS_PARTS, OwnSet, declared, edit_of, parts_of, sample_of
from raydebias.errors import RaydebiasError, require


def is_file(name: str) -> bool:
    """Whether a name is a path. Named sets have no suffix, so a name with one is a file even when it is missing."""
    is_saved_set = any(Path(name, mark).is_file() for mark in ("state.json", "dataset_dict.json"))  # by save_to_disk
    return is_saved_set or Path(name).is_file() or bool(Path(name).suffix)


def is_hans(pairs: Pairs) -> bool:
    return "subcase" in pairs.extra and "lexical_overlap" in pairs.extra.get("heuristic", ())


class Catalogue:
    """Turns the names of sets into pairs, and reads each source once.

    `own_sets` holds the sets that a study file declares. `options` are a command's reading options: they say how its
    files are read, and which further columns a named set comes with.
    """

    def __init__(
        self,
        data_dir: Path | None,
        own_sets: dict[str, OwnSet] | None = None,
        options: Layout | None = None,
        id_column: str | None = None,
    ) -> None:
        self.data_dir = data_dir
        self.own_sets = dict(own_sets or {})
        self.options = options or Layout()
        self.id_column = id_column
        self.shortcut: Shortcut | None = None  # It is set once the training set has been read.
        self._stored: dict[str, Pairs] = {}

    def add_files(self, names: Sequence[str], other_columns: bool = False) -> list[str]:
        """Reads those of the names that are files, which then count as sets under those names. Returns warnings."""
        files = [name for name in names if is_file(name)]
        contents = read_each([Path(name) for name in files], self.options, other_columns)
        warnings = []
        for name in files:
            pairs, layout = contents[Path(name)]
            self._stored[name] = pairs
            self.own_sets[name] = OwnSet(**vars(layout), path=name)
            lacking = [repr(column) for role, column in self.options.named().items() if role not in layout.named()]
            if lacking:
                warnings.append(f"{name} has no column {' or '.join(lacking)}, so it is read by the usual names.")
        return warnings

    def stored(self, name: str) -> Pairs:
        """A whole file or published set, before any cut, sample or edit."""
        if name not in self._stored:
            self._stored[name] = self._read(name)
        return self._stored[name]

    def pairs(self, name: str, train: Pairs | None = None) -> Pairs:
        """The set of that name. `train` is the training set, on which a `_hard` cut depends."""
        pairs = self._cut(name, train)
        was_read_by_options = name in self.own_sets and self.own_sets[name].path == name
        if was_read_by_options or not self.options.other_columns:
            return pairs
        return self._with_columns(name, pairs)

    def _read(self, name: str) -> Pairs:
        if name not in self.own_sets:
            return load_named(name, self.data_dir, self.options.other_columns)
        source = self.own_sets[name]
        if source.hub:
            return load_hub(source.hub, source)
        return read_pairs(Path(str(source.path)), source, self.id_column)

    def _cut(self, name: str, train: Pairs | None) -> Pairs:
        """The set with the cuts, sample and edit that its name asks for."""
        unsampled, sample_rows = sample_of(name, self.own_sets)
        edit = edit_of(name, self.own_sets)
        if edit:  # it follows any sample, so that every version has the same rows
            if not self.shortcut:
                raise RaydebiasError(f"{name} exists only in a study with data.shortcut. Use evaluate's --shortcut.")
            unedited = self._cut(unsampled.removesuffix(f"_{edit}") + name.removeprefix(unsampled), train)
            return self.shortcut.edited(self.shortcut.marked(unedited), edit)
        if sample_rows:
            pairs = self._cut(unsampled, train)
            return splits.stratified(pairs, sample_rows, is_hans(pairs))
        base, cuts = parts_of(name, self.own_sets)
        pairs = self.stored(base)
        require(
            base != "hans/evaluation" or is_hans(pairs), f"{pairs.source} lacks HANS's heuristic and subcase columns."
        )
        for cut in cuts:
            is_kept = self._rows_kept_by(cut, name, pairs, train)
            if not is_kept.any():
                cause = f"none of its {len(pairs):,} pairs is hard" if cut == "hard" else splits.why_uncut(pairs)
                raise RaydebiasError(f"{name} cannot be cut from {base}: {cause}. Name another set in its place.")
            pairs = pairs.take(np.flatnonzero(is_kept).tolist())
        return pairs

    def _rows_kept_by(self, cut: str, name: str, pairs: Pairs, train: Pairs | None) -> np.ndarray:
        if cut in splits.THREE_WAYS:
            return splits.three_way_rows(pairs, cut)
        if cut == "hard":
            require(
                train is not None or "hard" in pairs.extra,
                f"{name} depends on a training set. Write it with `raydebias audit --hard-set`.",
            )
            return splits.hard_rows(pairs, train or pairs)
        if declared(name, self.own_sets).no_development_split:
            is_for_selection = splits.related_selection_rows(pairs)
        else:
            is_for_selection = splits.selection_rows(pairs, by_subcase=name in HANS_PARTS)
        return is_for_selection if cut == "select" else ~is_for_selection

    def _with_columns(self, name: str, pairs: Pairs) -> Pairs:
        """Adds those of the options' `by` and `group_by` columns that the set has.

        Groups are made after any cut, so that they do not change which rows a sample has.
        """
        columns = {**pairs.extra, **pairs.text_columns(), "label": pairs.label}
        extra = pairs.extra | {column: columns[column] for column in self.options.by if column in columns}
        if self.options.group_by and set(self.options.group_by) <= set(columns):
            values = {column: columns[column] for column in self.options.group_by}
            extra[GROUP] = groups_of(name, values, lambda row: f"{name}, row {row + 1}")
        return replace(pairs, extra=extra)


def require_columns(layout: Layout, sets: Iterable[Pairs]) -> None:
    """Refuses a column to break scores down by that none of the sets has."""
    columns_of_sets = [{*pairs.extra, *pairs.text_columns(), "label"} for pairs in sets]
    for column in layout.by:
        require(any(column in columns for columns in columns_of_sets), f"--by {column}: no set here has that column.")
    require(
        any(set(layout.group_by) <= columns for columns in columns_of_sets),
        f"--group-by {','.join(layout.group_by)}: no set here has those columns.",
    )
