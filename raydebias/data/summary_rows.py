"""Finds the rows of a table of runs that are not runs: means, spreads and totals, and runs that are listed twice."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from raydebias.data.columns import key
from raydebias.data.labels import canonical
from raydebias.data.table import Table
from raydebias.errors import RaydebiasError

CHOICES = ("drop", "keep")
_WORD = (
    r"min(imum)?|max(imum)?|mean|average|avg|median|(sub|grand )?total|sum|overall"
    r"|sd|std|sem|var(iance)?|st(d|andard)?\.?[ _]?(dev(iation)?|err(or)?)"
)
_SUMMARY = re.compile(rf"\W*({_WORD})([\W_]+({_WORD}|(of|over|across) .*|n ?= ?\d+))?\W*")
_QUALIFIED = re.compile(rf"(?P<before>.+?)[\W_]+({_WORD})\W*|({_WORD})[\W_]+(of )?(?P<after>.+?)\W*")
_RUN_COLUMN = re.compile(r"(random)?(seed|run|fold|trial|rep(eat|licate)?)(id|no|number)?")


def seed_role(table: Table) -> str | None:
    """The column that tells one configuration's runs apart."""
    roles = [role for role in _describing(table) if role != "group" and _RUN_COLUMN.fullmatch(key(table.found[role]))]
    return min(roles, key=lambda role: "seed" not in key(table.found[role]), default=None)


def _describing(table: Table) -> list[str]:
    return [role for role in table.columns if role not in ("x", "y")]


def _groups(table: Table) -> list[list[int]]:
    groups = defaultdict(list)
    for row, name in enumerate(table.columns.get("group") or map(str, table.lines)):
        groups[canonical(name)].append(row)
    return list(groups.values())


def without_summaries(table: Table, choice: str | None) -> Table:
    """`choice` decides the rows that could be either, such as one whose pooling is "mean"."""
    if choice == "keep":
        return table
    sure: dict[int, str] = {}
    unsure = _unnamed_means(table)
    for role in _describing(table):
        rows, certain = _marked(table, role)
        (sure if certain else unsure).update({row: table.columns[role][row].strip() for row in sorted(rows)})
    if choice == "drop":
        sure = unsure | sure
    elif doubtful := sorted(unsure.keys() - sure.keys()):
        raise RaydebiasError(
            f"{table.where(doubtful[0])}: the row with {unsure[doubtful[0]]!r} may be a run, or a summary of other "
            "runs. Pass --summaries drop to leave such rows out, or --summaries keep to count every row as a run."
        )
    return table.without(sure, f"summarising other rows as {', '.join(list(dict.fromkeys(sure.values()))[:8])}")


def _marked(table: Table, role: str) -> tuple[set[int], bool]:
    """The rows that this column calls a summary, and whether it can mean nothing else."""
    cells = list(map(canonical, table.columns[role]))
    marked = {row for row, cell in enumerate(cells) if _SUMMARY.fullmatch(cell)}
    if role == seed_role(table):
        return marked, True
    several = [rows for rows in _groups(table) if len(rows) > 1]
    first = table.found[role] == next(name for name in table.header if name.strip())
    if role == "group":
        if any(_is_mean(table, row, _block_above(cells, row)) for row in marked):
            return marked, True
        names = set(cells)
        marked |= {row for row, cell in enumerate(cells) if _qualifies(cell) in names}
        marked = marked.difference(*several)  # a name that several rows share is a configuration's
        return marked, first and _closes(cells, marked)
    others = [cell for row, cell in enumerate(cells) if cell and row not in marked]
    numbered = bool(others) and all(re.search(r"\d", cell) for cell in others)
    # A setting, such as the pooling, is the same in all of a configuration's runs.
    marked = marked.difference(*(rows for rows in several if len({cells[row] for row in rows}) == 1))
    if first:
        return marked, numbered or _closes(cells, marked)
    if "group" in table.columns:
        return marked & {row for rows in several for row in rows}, numbered  # a row on its own is no other's seed
    return (marked if numbered else set()), False


def _closes(cells: list[str], rows: set[int]) -> bool:
    """Spreadsheets often end with one row each of Mean, Max and so on."""
    start = len(cells) - len(rows)
    words = {cell for cell in cells[start:] if _SUMMARY.fullmatch(cell)}
    return start > 0 and min(rows, default=0) == start and len(words) == len(rows)


def _qualifies(name: str) -> str | None:
    """The configuration in a name such as "poe (mean)"."""
    found = _QUALIFIED.fullmatch(name)
    return (found["before"] or found["after"]) if found else None


def _block_above(names: list[str], row: int) -> range:
    start = row
    while start and names[start - 1] == names[row - 1] != names[row]:
        start -= 1
    return range(start, row)


def _unnamed_means(table: Table) -> dict[int, str]:
    """Rows that have no seed where the others have one, and whose scores are the others' mean."""
    role, found = seed_role(table), dict[int, str]()
    if role:
        seeds = table.columns[role]
        for rows in _groups(table) if "group" in table.columns else [list(range(len(seeds)))]:
            unseeded = {row for row in rows if not re.search(r"\d", seeds[row])}
            seeded = [row for row in rows if row not in unseeded]
            found |= {
                row: f"{table.found[role]} {seeds[row] or 'empty'}" for row in unseeded if _is_mean(table, row, seeded)
            }
    return found


def _is_mean(table: Table, row: int, others: Sequence[int]) -> bool:
    if len(others) < 2:
        return False
    for role in ("x", "y"):
        cells = [table.columns[role][each].strip(" %").replace(",", ".") for each in (row, *others)]
        try:
            own, *values = map(float, cells)
        except ValueError:
            return False
        rounding = 10.0 ** -max(len(cell.partition(".")[2]) for cell in cells[1:])
        if not abs(own - np.mean(values)) <= max(rounding, 10.0 ** -len(cells[0].partition(".")[2]) / 2):
            return False
    return True


def without_repeats(table: Table) -> tuple[Table, list[str]]:
    """Leaves out a row that equals an earlier one, seed and all. The notes tell of seeds that still recur."""
    role = seed_role(table)
    if role is None:
        return table, []
    rows = [tuple(map(str.strip, cells)) for cells in zip(*table.columns.values(), strict=True)]
    table = table.without(
        [row for row in _repeats(rows) if table.columns[role][row].strip()], "repeating an earlier row"
    )
    seeds = list(map(str.strip, table.columns[role]))
    lines = sorted(
        table.lines[group[i]]
        for group in _groups(table)
        for i in _repeats([seeds[row] for row in group])
        if seeds[group[i]]
    )
    note = (
        f"A configuration has the same {table.found[role]!r} twice ({table.tally.listed(lines)}). Each row counts as "
        "an independent run, which makes the intervals too narrow if they are checkpoints of one."
    )
    return table, [note] * bool(lines)


def _repeats(values: Sequence[object]) -> list[int]:
    first: dict[object, int] = {}
    return [i for i, value in enumerate(values) if first.setdefault(value, i) != i]
