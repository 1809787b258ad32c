"""Keeps what is no run out of a table of runs: a row without a seed, one named like a mean, and a run listed twice."""

import re
from collections import defaultdict

from raydebias.data.labels import canonical
from raydebias.data.read.file_table import FileTable
from raydebias.data.read.header import key
from raydebias.errors import RaydebiasError

CHOICES = ("drop", "keep")
_SUMMARY_WORD = re.compile(
    r"(?<![^\W_])(min(imum)?|max(imum)?|means?|averaged?|avg|median|(sub)?total|sum|overall"
    r"|sd|std|sem|var(iance)?|st(d|andard)?\.?[ _]?(dev(iation)?|err(or)?))(?![^\W_])"
)
_RUN_COLUMN = re.compile(r"(random)?(seed|run|fold|trial|rep(eat|licate)?)(id|no|number)?")
_SEED = re.compile(r"(seed|run|fold|trial|rep|[sr])?[ _#=-]?\d+(\.0*)?")


def _run_roles(table: FileTable) -> list[str]:
    others = (role for role in table.columns if role not in ("x", "y", "group"))
    return [role for role in others if _RUN_COLUMN.fullmatch(key(table.found[role]))]


def seed_role(table: FileTable) -> str | None:
    """The column that tells one configuration's runs apart."""
    return min(_run_roles(table), key=lambda role: "seed" not in key(table.found[role]), default=None)


def _configurations(table: FileTable) -> list[str]:
    return list(map(canonical, table.columns.get("group") or map(str, table.lines)))


def without_summaries(table: FileTable, choice: str | None) -> FileTable:
    if choice == "keep":
        return table
    doubtful = {row: role for role in table.columns if role not in ("x", "y") for row in _no_runs(table, role)}
    if doubtful and choice is None:
        row = min(doubtful)
        raise RaydebiasError(
            f"{table.where(row)}: the row whose {table.found[doubtful[row]]!r} is "
            f"{table.columns[doubtful[row]][row].strip()!r} may be a summary of other runs. Pass --summaries drop to "
            f"leave out such rows ({table.tally.listed([table.lines[row] for row in sorted(doubtful)])}), or "
            "--summaries keep to count every row as a run."
        )
    marks = dict.fromkeys(table.columns[role][row].strip() or "no seed" for row, role in sorted(doubtful.items()))
    return table.without(doubtful, f"summarising other rows as {', '.join(list(marks)[:8])}")


def _no_runs(table: FileTable, role: str) -> list[int]:
    """The rows that this column does not show to be runs."""
    cells = list(map(canonical, table.columns[role]))
    marked = [row for row, cell in enumerate(cells) if _SUMMARY_WORD.search(cell)]
    if role in _run_roles(table):
        numbered = any(map(_SEED.fullmatch, cells))
        if numbered and role == seed_role(table):
            return [row for row, cell in enumerate(cells) if not _SEED.fullmatch(cell)]
        return [
            *marked,
            *(row for row, cell in enumerate(cells) if not cell and any(cells) and role == seed_role(table)),
        ]
    # "Mean of 3" and "poe (mean)" beside "poe" name summaries, and "mean pooling" does not.
    names = {"", *(" ".join(re.findall(r"[^\W_]+", cell)) for cell in cells)}
    marked = [row for row in marked if _rest(cells[row]) in names]
    if role == "group" or "group" not in table.columns:
        return marked
    # A setting, such as the pooling, is the same in all of a configuration's rows.
    values, configurations = defaultdict(set), _configurations(table)
    for name, cell in zip(configurations, cells, strict=True):
        values[name].add(cell)
    return [row for row in marked if len(values[configurations[row]]) > 1]


def _rest(cell: str) -> str:
    rest = re.sub(
        r"\b(grand|(of|over|across)( all| \d.*| seeds| runs)?|n ?= ?\d+)\b", " ", _SUMMARY_WORD.sub(" ", cell)
    )
    return " ".join(re.findall(r"[^\W_]+", rest))


def without_repeats(table: FileTable, choice: str | None) -> FileTable:
    """Leaves out a row that equals an earlier one, seed and all, and refuses a seed that recurs with other cells."""
    if (role := seed_role(table)) is None:
        return table
    rows = [tuple(map(str.strip, cells)) for cells in zip(*table.columns.values(), strict=True)]
    runs = zip(_configurations(table), *(map(str.strip, table.columns[own]) for own in _run_roles(table)), strict=True)
    first: dict[object, int] = {}
    repeats, seen = [], set[object]()
    for row, run in enumerate(runs):
        if not table.columns[role][row].strip():
            continue
        if rows[row] in seen:
            repeats.append(row)
        elif first.setdefault(run, row) != row and choice != "keep":
            raise RaydebiasError(
                f"{table.where(row)}: {table.tally.unit} {table.lines[first[run]]} has the same configuration and "
                f"{table.found[role]!r}. Keep one row for each run, or pass --summaries keep if these runs are "
                "independent."
            )
        seen.add(rows[row])
    return table.without(repeats, "repeating an earlier row")
