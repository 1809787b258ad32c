"""Labelled text pairs, and how a table becomes them."""

import difflib
import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from raydebias.data.groups import GROUP, SHORTCUT, groups_of
from raydebias.data.labels import FEVER_LABELS, MISSING, NLI_LABELS, canonical, labels_of
from raydebias.data.phrases import Phrases
from raydebias.data.read.any_file import read_table
from raydebias.data.read.file_table import FileTable, Tally
from raydebias.data.read.header import HEADER_SEARCH_ROWS, REST, key
from raydebias.data.read.layout import Layout, is_usual_name
from raydebias.data.word_breaks import folded, pieces
from raydebias.errors import RaydebiasError, require

OTHER = "other "  # starts the name of a file's other column, among a set's extra ones
_INNER_MARKS = str.maketrans("'.,;_", "     ")


@dataclass(frozen=True)
class Pairs:
    """Where a row has one text, that is in `hypothesis`, and every premise is empty."""

    source: str
    premise: list[str]
    hypothesis: list[str]
    label: list[str]
    extra: dict[str, list[str]] = field(default_factory=dict)
    unlabelled: int = 0
    tally: Tally | None = field(default=None, compare=False)  # of the whole file that these rows are from
    # The premise, hypothesis and id of that file's unlabelled rows, which may have predictions all the same.
    unlabelled_rows: tuple[tuple[str, str, str], ...] = field(default=(), compare=False, repr=False)

    def __len__(self) -> int:
        return len(self.premise)

    @property
    def is_single(self) -> bool:
        return bool(self.premise) and not any(self.premise)

    @property
    def noun(self) -> str:
        return "texts" if self.is_single else "pairs"

    @property
    def subjects(self) -> list[str]:
        """Rows that have the same one stay on one side of a cut."""
        return self.hypothesis if self.is_single else self.premise

    def text_columns(self) -> dict[str, list[str]]:
        return {"text": self.hypothesis} if self.is_single else {"premise": self.premise, "hypothesis": self.hypothesis}

    def group_sizes(self) -> dict[str, int]:
        return dict(sorted(Counter(self.extra.get(GROUP, ())).items()))

    def shortcut_columns(self) -> dict[str, list[str]]:
        return {name.removeprefix(SHORTCUT): cells for name, cells in self.extra.items() if name.startswith(SHORTCUT)}

    def other_columns(self) -> dict[str, list[str]]:
        """Those of its file beside the texts and the label, if they were asked for."""
        return {name.removeprefix(OTHER): cells for name, cells in self.extra.items() if name.startswith(OTHER)}

    def take(self, rows: Iterable[int]) -> "Pairs":
        chosen = list(rows)
        premise, hypothesis, label, *extra = (
            [column[row] for row in chosen]
            for column in (self.premise, self.hypothesis, self.label, *self.extra.values())
        )
        return replace(
            self, premise=premise, hypothesis=hypothesis, label=label, extra=dict(zip(self.extra, extra, strict=True))
        )

    def texts(self) -> list[tuple[str, str]]:
        return list(zip(self.premise, self.hypothesis, strict=True))

    def records(self) -> list[dict[str, str]]:
        columns = {**self.text_columns(), "label": self.label}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def label_counts(self) -> dict[str, int]:
        return dict(sorted(Counter(self.label).items()))

    def label_set(self) -> tuple[str, ...]:
        """The labels present, in the field's usual order where there is one."""
        present = set(self.label)
        usual = next((labels for labels in (NLI_LABELS, FEVER_LABELS) if present <= set(labels)), sorted(present))
        return tuple(label for label in usual if label in present)

    def digest(self) -> str:
        """Covers the rows and their order, but not the file's name or format."""
        hashed = hashlib.sha256()
        trained_with = [cells for name, cells in self.extra.items() if name == GROUP or name.startswith(SHORTCUT)]
        for column in (self.premise, self.hypothesis, self.label, self.extra.get("premise_parse", []), *trained_with):
            hashed.update("\0".join(column).encode(errors="replace") + b"\1")
        return hashed.hexdigest()[:16]

    def notes(self, name: object) -> list[str]:
        return self.tally.notes(name) if self.tally else []


def words(text: str) -> list[str]:
    """The folded words, without marks, for a bag of words. It has the two parts of "can't" and of "3.5"."""
    return [piece for piece in pieces(folded(text).translate(_INNER_MARKS)) if piece[0].isalnum()]


def read_pairs(path: Path, layout: Layout | None = None, id_column: str | None = None) -> Pairs:
    layout = layout or Layout()
    return pairs_of(read_table(path, layout.wanted(id_column=id_column), layout.quoting), layout)


def read_each(paths: Sequence[Path], layout: Layout, others: bool = False) -> dict[Path, tuple[Pairs, Layout]]:
    """Each file's pairs, and the layout that reads it. One that lacks a named column uses the usual names."""
    paths = list(dict.fromkeys(paths))
    wanted = replace(layout.wanted(or_usual=len(paths) > 1), rest=others)
    tables = {path: read_table(path, wanted, layout.quoting) for path in paths}
    layouts = {path: layout.as_found(table) for path, table in tables.items()}
    for role, name in layout.named().items():
        require(  # else a misspelt name would be ignored
            not paths or any(role in own.named() for own in layouts.values()),
            f"--{role} {name}: none of {', '.join(map(str, paths))} has that column.",
        )
        for path, table in tables.items():
            if role not in layouts[path].named():
                _require_no_near_miss(table, role, name)
    tables = {path: _naming_others(table, layout) if others else table for path, table in tables.items()}
    return {path: (pairs_of(table, layout), layouts[path]) for path, table in tables.items()}


def _naming_others(table: FileTable, layout: Layout) -> FileTable:
    """Only a column that an option could name counts: it has a heading, and no other column has the same."""
    barred = {"", "label", *(key(table.headings[role]) for role in layout.roles)}
    free = {name for name, count in Counter(map(key, table.header)).items() if count == 1} - barred
    found = table.headings.items() if table.has_header else ()
    others = {OTHER + name: table.columns[role] for role, name in found if key(name) in free}
    return replace(table, columns=table.columns | others)


def _require_no_near_miss(table: FileTable, role: str, name: str) -> None:
    """A usual name stands in for a named column, unless the file may have that column under another spelling."""
    read = {column for own, column in table.headings.items() if not own.startswith(REST)}
    unread = {key(column): column for column in table.header if column not in read}
    if near := difflib.get_close_matches(key(name), unread, n=1, cutoff=0.7):
        raise RaydebiasError(
            f"--{role} {name}: {table.source} has no such column, and either {unread[near[0]]!r} or "
            f"{table.headings[role]!r} could be meant. Rename the right one to {name!r}."
        )


def read_unlabelled(path: Path, layout: Layout) -> Pairs:
    """Every row, whatever its label. Of the columns that scores would be broken down by, it has all but the label."""
    columns_asked = tuple(
        name for name in layout.other_columns if name not in layout.roles and not layout.is_label(name)
    )
    layout = replace(layout, by=columns_asked, group_by=(), shortcut=())
    wanted = layout.wanted(labelled=False)
    gold = {"gold": (layout.label or "label", "gold_label")}  # read only to tell a repeated header from a row
    table = read_table(path, replace(wanted, optional={**wanted.optional, **gold}), layout.quoting)
    _require_no_header(table)
    columns = {role: [cell.strip() for cell in cells] for role, cells in table.columns.items()}
    premise, hypothesis = as_pair({role: columns.pop(role) for role in layout.roles if role != "label"})
    columns = {role.removeprefix("by "): cells for role, cells in columns.items() if role not in gold}
    return Pairs(table.source, premise, hypothesis, [""] * len(premise), columns, tally=table.tally)


def as_pair(columns: Mapping[str, list[str]]) -> tuple[list[str], list[str]]:
    if "text" in columns:
        return [""] * len(columns["text"]), columns["text"]
    return columns["premise"], columns["hypothesis"]


def pairs_of(whole: FileTable, layout: Layout) -> Pairs:
    _require_no_header(whole)
    labels = labels_of(whole, layout.label_names)
    table = replace(whole, columns={**whole.columns, "label": labels})
    unlabelled = [row for row, label in enumerate(labels) if not label]
    table = table.without(unlabelled, _why_unlabelled(whole, unlabelled))
    columns = {role: [cell.strip() for cell in cells] for role, cells in table.columns.items()}
    own, read = {role: columns.pop(role) for role in layout.roles}, {}
    premise, hypothesis = as_pair(own)
    for name in layout.other_columns:
        cells, column = columns.pop(f"by {name}", None), table.headings.get(f"by {name}")
        if column == table.headings["label"]:
            cells = own["label"]
        elif name == "label" and column:  # scores by label already have that name
            raise RaydebiasError(
                f"{table.source}: by label could mean {column!r} or the labels in {table.headings['label']!r}. "
                f"Give {table.headings['label']!r} for the labels, or rename the other column."
            )
        read[name] = own[name] if cells is None else cells
    for name, cues in layout.cues.items():
        read[name] = ["yes" if has_cue else "no" for has_cue in map(Phrases(cues).is_in, hypothesis)]
    for row, texts in enumerate(zip(*own.values(), strict=True)):
        if not all(texts):
            what = "row has a missing or empty text" if layout.text else "pair has a missing or empty sentence"
            raise RaydebiasError(f"{table.where(row)}: a labelled {what}. Fill it or remove the row.")
    columns |= {name: read[name] for name in layout.by}
    columns |= (
        {GROUP: groups_of(table.source, {name: read[name] for name in layout.group_by}, table.where)}
        if layout.group_by
        else {}
    )
    shortcuts = (name for name in layout.shortcut_columns if read[name] is not own["label"])
    columns |= {SHORTCUT + name: list(map(canonical, read[name])) for name in shortcuts}
    described = (*as_pair(whole.columns), whole.columns.get("id") or [""] * len(labels))
    left_out = tuple(
        (described[0][row].strip(), described[1][row].strip(), described[2][row].strip()) for row in unlabelled
    )
    return Pairs(table.source, premise, hypothesis, own["label"], columns, len(unlabelled), table.tally, left_out)


def _why_unlabelled(table: FileTable, rows: list[int]) -> str:
    """Names the marks that could also be classes."""
    marks = sorted(mark for mark in {table.columns["label"][row].strip() for row in rows} if _could_be_class(mark))
    return f"unlabelled or marked {', '.join(marks)}" if marks else "unlabelled"


def _could_be_class(mark: str) -> bool:
    return bool(MISSING.fullmatch(canonical(mark)))


def _require_no_header(table: FileTable) -> None:
    """Refuses a row that is a header by the usual names, which would otherwise become a class."""
    suspects = set(filter(is_usual_name, set(table.columns.get("label", ()))))
    rows = [row for row, label in enumerate(table.columns.get("label", ())) if label in suspects]
    if not table.has_header:
        rows += range(min(HEADER_SEARCH_ROWS, len(table.lines)))
    advice = "Remove it." if table.has_header else "Give the columns by name, and not by number."
    for row in rows:
        if all(
            is_usual_name(table.columns[role][row])
            for role in ("premise", "hypothesis", "text")
            if role in table.headings
        ):
            raise RaydebiasError(f"{table.where(row)}: this row is a header. {advice}")
