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
    """Labelled rows, held as columns. Where a row has one text, that is in `hypothesis`, and every premise is empty."""

    source: str
    premise: list[str]
    hypothesis: list[str]
    label: list[str]
    extra: dict[str, list[str]] = field(default_factory=dict)  # further columns, such as ids and groups
    unlabelled: int = 0  # the number of rows that were left out for having no label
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
        """Each row's premise, or its only text. Rows with the same subject stay on one side of a cut."""
        return self.hypothesis if self.is_single else self.premise

    def text_columns(self) -> dict[str, list[str]]:
        return {"text": self.hypothesis} if self.is_single else {"premise": self.premise, "hypothesis": self.hypothesis}

    def group_sizes(self) -> dict[str, int]:
        return dict(sorted(Counter(self.extra.get(GROUP, ())).items()))

    def shortcut_columns(self) -> dict[str, list[str]]:
        return {name.removeprefix(SHORTCUT): cells for name, cells in self.extra.items() if name.startswith(SHORTCUT)}

    def other_columns(self) -> dict[str, list[str]]:
        """The file's columns beside the texts and the label, if they were asked for."""
        return {name.removeprefix(OTHER): cells for name, cells in self.extra.items() if name.startswith(OTHER)}

    def take(self, rows: Iterable[int]) -> "Pairs":
        chosen = list(rows)

        def cells_of(column: list[str]) -> list[str]:
            return [column[row] for row in chosen]

        return replace(
            self,
            premise=cells_of(self.premise),
            hypothesis=cells_of(self.hypothesis),
            label=cells_of(self.label),
            extra={name: cells_of(column) for name, column in self.extra.items()},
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
        order = next((labels for labels in (NLI_LABELS, FEVER_LABELS) if present <= set(labels)), sorted(present))
        return tuple(label for label in order if label in present)

    def digest(self) -> str:
        """A hash of the rows and their order, which the file's name and format do not change."""
        hashed = hashlib.sha256()
        trained_with = [cells for name, cells in self.extra.items() if name == GROUP or name.startswith(SHORTCUT)]
        for column in (self.premise, self.hypothesis, self.label, self.extra.get("premise_parse", []), *trained_with):
            hashed.update("\0".join(column).encode(errors="replace") + b"\1")
        return hashed.hexdigest()[:16]

    def notes(self, name: object) -> list[str]:
        return self.tally.notes(name) if self.tally else []


def words(text: str) -> list[str]:
    """The folded words of a text, without marks, for a bag of words. "can't" and "3.5" give two words each."""
    return [piece for piece in pieces(folded(text).translate(_INNER_MARKS)) if piece[0].isalnum()]


def read_pairs(path: Path, layout: Layout | None = None, id_column: str | None = None) -> Pairs:
    layout = layout or Layout()
    return pairs_of(read_table(path, layout.wanted(id_column=id_column), layout.quoting), layout)


def read_each(paths: Sequence[Path], layout: Layout, others: bool = False) -> dict[Path, tuple[Pairs, Layout]]:
    """Each file's pairs, and the layout that reads it. A file that lacks a named column is read by the usual names.

    With `others`, the pairs keep the file's other columns too.
    """
    paths = list(dict.fromkeys(paths))
    wanted = replace(layout.wanted(or_usual=len(paths) > 1), rest=others)
    tables = {path: read_table(path, wanted, layout.quoting) for path in paths}
    layouts = {path: layout.as_found(table) for path, table in tables.items()}
    for role, name in layout.named().items():
        lacking = [path for path in paths if role not in layouts[path].named()]
        require(  # a misspelt name would otherwise be ignored
            not paths or lacking != paths, f"--{role} {name}: none of {', '.join(map(str, paths))} has that column."
        )
        for path in lacking:
            _require_no_near_miss(tables[path], role, name)
    if others:
        tables = {path: _with_other_columns(table, layout) for path, table in tables.items()}
    return {path: (pairs_of(table, layout), layouts[path]) for path, table in tables.items()}


def _with_other_columns(table: FileTable, layout: Layout) -> FileTable:
    """Adds the columns that an option could name, which are those with a heading that no other column has."""
    if not table.has_header:
        return table
    unique = {heading for heading, count in Counter(map(key, table.header)).items() if count == 1}
    nameable = unique - {"", "label", *(key(table.headings[role]) for role in layout.roles)}
    others = {OTHER + name: table.columns[role] for role, name in table.headings.items() if key(name) in nameable}
    return replace(table, columns=table.columns | others)


def _require_no_near_miss(table: FileTable, role: str, name: str) -> None:
    """Refuses to read a usual column in place of a named one, if the file may have that under another spelling."""
    in_use = {heading for other_role, heading in table.headings.items() if not other_role.startswith(REST)}
    unused = {key(heading): heading for heading in table.header if heading not in in_use}
    similar = difflib.get_close_matches(key(name), unused, n=1, cutoff=0.7)
    if similar:
        raise RaydebiasError(
            f"--{role} {name}: {table.source} has no such column, and either {unused[similar[0]]!r} or "
            f"{table.headings[role]!r} could be meant. Rename the right one to {name!r}."
        )


def read_unlabelled(path: Path, layout: Layout) -> Pairs:
    """Every row of a file, each with an empty label, and with the columns that scores would be broken down by."""
    breakdowns = tuple(name for name in layout.other_columns if name not in layout.roles and not layout.is_label(name))
    layout = replace(layout, by=breakdowns, group_by=(), shortcut=())
    wanted = layout.wanted(labelled=False)
    gold = {"gold": (layout.label or "label", "gold_label")}  # it is read only to tell a repeated header from a row
    table = read_table(path, replace(wanted, optional={**wanted.optional, **gold}), layout.quoting)
    _require_no_header_row(table)
    columns = _stripped(table.columns)
    premise, hypothesis = as_pair({role: columns.pop(role) for role in layout.roles if role != "label"})
    extra = {role.removeprefix("by "): cells for role, cells in columns.items() if role not in gold}
    return Pairs(table.source, premise, hypothesis, [""] * len(premise), extra, tally=table.tally)


def as_pair(columns: Mapping[str, list[str]]) -> tuple[list[str], list[str]]:
    """The premises and hypotheses among these columns. A single text is a hypothesis."""
    if "text" in columns:
        return [""] * len(columns["text"]), columns["text"]
    return columns["premise"], columns["hypothesis"]


def pairs_of(whole: FileTable, layout: Layout) -> Pairs:
    """The labelled rows of a table."""
    _require_no_header_row(whole)
    labels = labels_of(whole, layout.label_names)
    unlabelled = [row for row, label in enumerate(labels) if not label]
    table = replace(whole, columns={**whole.columns, "label": labels})
    table = table.without(unlabelled, _why_unlabelled(whole, unlabelled))
    columns = _stripped(table.columns)
    premise, hypothesis = as_pair(columns)
    named = {name: _named_column(name, table, columns) for name in layout.other_columns}
    for name, cues in layout.cues.items():
        named[name] = ["yes" if has_cue else "no" for has_cue in map(Phrases(cues).is_in, hypothesis)]
    for row, cells in enumerate(zip(*(columns[role] for role in layout.roles), strict=True)):
        if not all(cells):
            fault = "row has a missing or empty text" if layout.text else "pair has a missing or empty sentence"
            raise RaydebiasError(f"{table.where(row)}: a labelled {fault}. Fill it or remove the row.")

    used_roles = {*layout.roles, *(f"by {name}" for name in layout.other_columns)}
    extra = {role: cells for role, cells in columns.items() if role not in used_roles}
    extra |= {name: named[name] for name in layout.by}
    if layout.group_by:
        extra[GROUP] = groups_of(table.source, {name: named[name] for name in layout.group_by}, table.where)
    for name in layout.shortcut_columns:
        if named[name] is not columns["label"]:
            extra[SHORTCUT + name] = list(map(canonical, named[name]))
    return Pairs(
        source=table.source,
        premise=premise,
        hypothesis=hypothesis,
        label=columns["label"],
        extra=extra,
        unlabelled=len(unlabelled),
        tally=table.tally,
        unlabelled_rows=_texts_and_ids(whole, unlabelled),
    )


def _stripped(columns: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {role: [cell.strip() for cell in cells] for role, cells in columns.items()}


def _named_column(name: str, table: FileTable, columns: Mapping[str, list[str]]) -> list[str]:
    """The cells of a column that `by`, `group_by` or `shortcut` names, by its heading or by its role."""
    heading = table.headings.get(f"by {name}")
    label_heading = table.headings["label"]
    if heading is None:
        return columns[name]
    if heading == label_heading:
        return columns["label"]
    require(  # the scores by label already have that name
        name != "label",
        f"{table.source}: by label could mean {heading!r} or the labels in {label_heading!r}. "
        f"Give {label_heading!r} for the labels, or rename the other column.",
    )
    return columns[f"by {name}"]


def _texts_and_ids(table: FileTable, rows: Sequence[int]) -> tuple[tuple[str, str, str], ...]:
    premises, hypotheses = as_pair(table.columns)
    ids = table.columns.get("id") or [""] * len(premises)
    return tuple((premises[row].strip(), hypotheses[row].strip(), ids[row].strip()) for row in rows)


def _why_unlabelled(table: FileTable, rows: list[int]) -> str:
    """The reason for the tally. It lists the marks, such as NA, that the user may have meant as classes."""
    cells = {table.columns["label"][row].strip() for row in rows}
    marks = sorted(cell for cell in cells if MISSING.fullmatch(canonical(cell)))
    return f"unlabelled or marked {', '.join(marks)}" if marks else "unlabelled"


def _require_no_header_row(table: FileTable) -> None:
    """Refuses a row that is a header by the usual names, which would otherwise become a class."""
    labels = table.columns.get("label", [])
    headings_among_labels = set(filter(is_usual_name, set(labels)))
    rows = [row for row, label in enumerate(labels) if label in headings_among_labels]
    if not table.has_header:
        rows += range(min(HEADER_SEARCH_ROWS, len(table.lines)))
    advice = "Remove it." if table.has_header else "Give the columns by name, and not by number."
    text_columns = [table.columns[role] for role in ("premise", "hypothesis", "text") if role in table.columns]
    for row in rows:
        if all(is_usual_name(cells[row]) for cells in text_columns):
            raise RaydebiasError(f"{table.where(row)}: this row is a header. {advice}")
