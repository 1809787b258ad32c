"""Reads a user's table with a row for each run, for `raydebias frontier`.

A row that may not be a run, and a score whose unit is unclear, are refused until a flag says what they are.
"""

import math
import re
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from raydebias.data.labels import MISSING, canonical
from raydebias.data.read.any_file import read_table
from raydebias.data.read.file_table import FileTable
from raydebias.data.read.header import ColumnRoles, key
from raydebias.errors import RaydebiasError, require, unknown

MAX_CONFIGS = 5000
UNITS = ("percent", "fraction")
SUMMARY_CHOICES = ("drop", "keep")
_AXES = ("x", "y")
_SCORE = re.compile(r"\+?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_RUN_HEADING = re.compile(r"(random)?(seed|run|fold|trial|rep(eat|licate)?)(id|no|number)?")
_RUN_NUMBER = re.compile(r"(seed|run|fold|trial|rep|[sr])?[ _#=-]?\d+(\.0*)?")
_STATISTIC = re.compile(
    r"(?<![^\W_])(min(imum)?|max(imum)?|means?|averaged?|avg|median|(sub)?total|sum|overall"
    r"|sd|std|sem|var(iance)?|st(d|andard)?\.?[ _]?(dev(iation)?|err(or)?))(?![^\W_])"
)


class Runs(NamedTuple):
    scores: dict[str, np.ndarray]  # a configuration -> its runs' scores as fractions, in an array of [runs, 2]
    notes: list[str]  # for the user, such as which rows were left out
    seeds: dict[str, list[str]] | None  # a configuration -> its runs' seeds, if the table gives them all

    def config_named(self, baseline: str) -> str:
        """The table's own spelling of the baseline's name."""
        spellings = {canonical(name): name for name in self.scores}
        if canonical(baseline) not in spellings:
            raise unknown("baseline", baseline, self.scores)
        return spellings[canonical(baseline)]


def read_runs(
    path: Path,
    x: str,
    y: str,
    group: str | None,
    *,
    units: tuple[str | None, str | None] = (None, None),
    summaries: str | None = None,
    quoting: str | None = None,
) -> Runs:
    """Reads the scores in the columns `x` and `y`. Without `group`, each row is a configuration of its own."""
    for unit in units:
        if unit not in (None, *UNITS):
            raise unknown("unit", str(unit), UNITS)
    if summaries not in (None, *SUMMARY_CHOICES):
        raise unknown("--summaries choice", str(summaries), SUMMARY_CHOICES)
    required = {"x": (x,), "y": (y,)}
    if group:
        required["group"] = (group,)
    table = read_table(path, ColumnRoles(required, rest=True), quoting)
    if summaries != "keep":
        table = _without_doubtful_rows(table, may_drop=summaries == "drop")
    lacks_score = np.isnan(_written_scores(table)).any(axis=1)
    table = table.without(np.flatnonzero(lacks_score).tolist(), "lacking a score")
    require(table.lines, f"{path} has no row with both scores.")
    _require_even_rows(table)
    table = _without_repeats(table, may_share_seeds=summaries == "keep")
    fractions = _fractions(table, units)
    rows_of = _rows_by_config(table, group)
    scores = {name: fractions[rows] for name, rows in rows_of.items()}
    notes = table.tally.notes(path.name)
    if all(len(rows) == 1 for rows in rows_of.values()):
        notes.append("Every configuration is a single run, so this frontier may be seed noise alone.")
    return Runs(scores, notes, _seeds_by_config(table, rows_of))


def _run_roles(table: FileTable) -> list[str]:
    """The columns that are headed seed, run, fold or the like. Those headed seed come first."""
    others = (role for role in table.columns if role not in (*_AXES, "group"))
    roles = [role for role in others if _RUN_HEADING.fullmatch(key(table.headings[role]))]
    return sorted(roles, key=lambda role: "seed" not in key(table.headings[role]))


def _config_of_each_row(table: FileTable) -> list[str]:
    return list(map(canonical, table.columns.get("group") or map(str, table.lines)))


def _without_doubtful_rows(table: FileTable, may_drop: bool) -> FileTable:
    """Refuses, or leaves out, the rows that may summarise other runs. A mean must never count as a further seed."""
    role_of = _rows_naming_a_statistic(table) | _rows_without_a_seed(table)
    if not role_of:
        return table
    rows = sorted(role_of)
    cells = [table.columns[role_of[row]][row].strip() for row in rows]
    marks = ", ".join(list(dict.fromkeys(cell or "no seed" for cell in cells))[:8])
    require(
        may_drop,
        f"{table.where(rows[0])}: the row whose {table.headings[role_of[rows[0]]]!r} is {cells[0]!r} may be a summary "
        "of other runs. Pass --summaries keep to count every row as a run, or --summaries drop to leave out the rows "
        f"with {marks} ({table.tally.listed([table.lines[row] for row in rows])}). If only some of those are "
        "summaries, delete them and pass --summaries keep.",
    )
    return table.without(rows, f"summarising other rows as {marks}")


def _rows_without_a_seed(table: FileTable) -> dict[int, str]:
    """The rows that lack a seed, or a number for one, where other rows have it. Each maps to the seeds' role."""
    for role in _run_roles(table)[:1]:
        seeds = list(map(canonical, table.columns[role]))
        if any(map(_RUN_NUMBER.fullmatch, seeds)):
            return {row: role for row, seed in enumerate(seeds) if not _RUN_NUMBER.fullmatch(seed)}
        if any(seeds):
            return {row: role for row, seed in enumerate(seeds) if not seed}
    return {}


def _rows_naming_a_statistic(table: FileTable) -> dict[int, str]:
    """The rows with a word such as mean or std, each with the role of the column that has it.

    A cell that several numbered seeds of one configuration share, as "max pooling" may be, is a setting.
    """
    run_roles = _run_roles(table)
    seeds = list(map(canonical, table.columns[run_roles[0]])) if run_roles else [""] * len(table.lines)
    configs = _config_of_each_row(table)
    role_of: dict[int, str] = {}
    for role, cells in table.columns.items():
        if role in _AXES or len(set(cells)) == 1:  # a cell that every row has sets none of them apart
            continue
        rows_sharing = defaultdict(list)
        for row, cell in enumerate(map(canonical, cells)):
            if _STATISTIC.search(cell):
                rows_sharing[configs[row], cell].append(row)
        for rows in rows_sharing.values():
            if len({seeds[row] for row in rows if _RUN_NUMBER.fullmatch(seeds[row])}) < 2:
                role_of |= dict.fromkeys(rows, role)
    return role_of


def _require_even_rows(table: FileTable) -> None:
    ragged = sorted(table.ragged.intersection(table.lines))
    require(
        not ragged,
        f"{table.source}, {table.tally.listed(ragged)}: the other rows have another number of cells, so a score may "
        "be in the wrong column. Give every row a cell for each column.",
    )


def _without_repeats(table: FileTable, may_share_seeds: bool) -> FileTable:
    """Leaves out a row that equals an earlier one, seed and all, and refuses a seed that recurs with other cells."""
    run_roles = _run_roles(table)
    if not run_roles:
        return table
    first_row_of: dict[tuple[str, ...], int] = {}
    seen_cells = set()
    repeats = []
    for row, config in enumerate(_config_of_each_row(table)):
        if not table.columns[run_roles[0]][row].strip():
            continue
        cells = tuple(column[row].strip() for column in table.columns.values())
        if cells in seen_cells:
            repeats.append(row)
            continue
        seen_cells.add(cells)
        run = (config, *(table.columns[role][row].strip() for role in run_roles))
        first_row = first_row_of.setdefault(run, row)
        if first_row != row and not may_share_seeds:
            raise RaydebiasError(
                f"{table.where(row)}: {table.tally.unit} {table.lines[first_row]} has the same configuration and "
                f"{table.headings[run_roles[0]]!r}. Keep one row for each run, or pass --summaries keep if these runs "
                "are independent."
            )
    return table.without(repeats, "repeating an earlier row")


def _written_scores(table: FileTable) -> np.ndarray:
    """The scores as they are written, in an array of [rows, 2], with NaN for a missing one."""
    scores = np.full((len(table.lines), 2), math.nan)
    for axis, role in enumerate(_AXES):
        for row, written in enumerate(table.columns[role]):
            cell = canonical(written)
            if cell in ("", "none", "-") or MISSING.fullmatch(cell):
                continue
            number = cell.removesuffix("%").strip().replace(",", ".")  # no score has a thousands separator
            if not _SCORE.fullmatch(number) or float(number) > 100:
                raise RaydebiasError(f"{table.where(row)}: {written!r} in {table.headings[role]!r} is not an accuracy.")
            scores[row, axis] = float(number)
    return scores


def _fractions(table: FileTable, units: tuple[str | None, str | None]) -> np.ndarray:
    """The scores as fractions. In a table with any percentage, a bare score of at most 1 needs its unit given."""
    scores = _written_scores(table)
    has_sign = np.array([["%" in canonical(cell) for cell in table.columns[role]] for role in _AXES]).T
    is_over_one = ~has_sign & (scores > 1)
    could_be_either = ~has_sign & (scores > 0) & (scores <= 1)
    has_percentages = has_sign.any() or is_over_one.any()
    for axis, (role, unit) in enumerate(zip(_AXES, units, strict=True)):
        heading = table.headings[role]
        if unit == "fraction" and is_over_one[:, axis].any():
            row = int(is_over_one[:, axis].argmax())
            raise RaydebiasError(f"{table.where(row)}: {heading!r} is over 1, so it is not a fraction.")
        if unit is None and has_percentages and could_be_either[:, axis].any():
            row = int(could_be_either[:, axis].argmax())
            if is_over_one[:, axis].any():
                advice = f"Write the whole column in one unit, and pass --{role}-unit percent if it already is."
            else:
                advice = f"Pass --{role}-unit fraction or --{role}-unit percent."
            raise RaydebiasError(
                f"{table.where(row)}: {heading!r} has {scores[row, axis]:g}, which may be a fraction, though other "
                f"scores are per cent. {advice}"
            )
    is_percent = np.array([unit == "percent" if unit else has_percentages for unit in units])
    return np.where(has_sign | is_percent, scores / 100, scores)


def _rows_by_config(table: FileTable, group: str | None) -> dict[str, list[int]]:
    rows_of: dict[str, list[int]] = {}
    for row, line in enumerate(table.lines):
        name = table.columns["group"][row].strip() if group else f"{table.tally.unit} {line}"
        require(name, f"{table.where(row)}: {group!r} is empty, so the run belongs to no configuration.")
        rows_of.setdefault(unicodedata.normalize("NFC", name), []).append(row)
    require(
        len(rows_of) <= MAX_CONFIGS,
        f"{table.source} has {len(rows_of):,} configurations; the limit is {MAX_CONFIGS:,}.",
    )
    spellings: dict[str, str] = {}
    for name in rows_of:
        first = spellings.setdefault(canonical(name), name)
        require(first == name, f"{table.source} has both {first!r} and {name!r}. Spell one configuration one way.")
    return rows_of


def _seeds_by_config(table: FileTable, rows_of: dict[str, list[int]]) -> dict[str, list[str]] | None:
    run_roles = _run_roles(table)
    # A run's number may have been given after sorting by score, so only a seed pairs runs off.
    if not run_roles or "seed" not in key(table.headings[run_roles[0]]):
        return None
    seeds = list(map(canonical, table.columns[run_roles[0]]))
    if not all(seeds):
        return None
    return {name: [seeds[row] for row in rows] for name, rows in rows_of.items()}
