"""Reads results made elsewhere: a table of runs, and a file of HANS predictions."""

import math
import re
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from raydebias.analysis.scores import Scorer
from raydebias.data.groups import GROUP, WORST_GROUP
from raydebias.data.labels import MISSING, canonical
from raydebias.data.pairs import Pairs
from raydebias.data.read.any_file import read_table
from raydebias.data.read.file_table import FileTable
from raydebias.data.read.header import ColumnRoles, key
from raydebias.data.task import eval_set
from raydebias.errors import RaydebiasError, require, unknown
from raydebias.outside import summary_rows
from raydebias.outside.predictions import PredictionFile, PredictionOptions, labels_for

MAX_CONFIGS = 5000
UNITS = ("percent", "fraction")
_AXES = ("x", "y")


def read_runs(
    path: Path,
    x: str,
    y: str,
    group: str | None,
    *,
    units: tuple[str | None, str | None] = (None, None),
    summaries: str | None = None,
    quoting: str | None = None,
) -> tuple[dict[str, np.ndarray], list[str], dict[str, list[str]] | None]:
    """Each configuration's [runs, 2] scores as fractions, notes on how the table was read, and the runs' seeds."""
    for unit in units:
        if unit not in (None, *UNITS):
            raise unknown("unit", str(unit), UNITS)
    if summaries not in (None, *summary_rows.CHOICES):
        raise unknown("--summaries choice", str(summaries), summary_rows.CHOICES)
    wanted = ColumnRoles({"x": (x,), "y": (y,), **({"group": (group,)} if group else {})}, rest=True)
    table = summary_rows.without_summaries(read_table(path, wanted, quoting), summaries)
    table = table.without(np.flatnonzero(np.isnan(_numbers(table)).any(axis=1)).tolist(), "lacking a score")
    require(table.lines, f"{path} has no row with both scores.")
    if ragged := sorted(table.ragged.intersection(table.lines)):
        raise RaydebiasError(
            f"{path}, {table.tally.listed(ragged)}: the other rows have another number of cells, so a score may be in "
            "the wrong column. Give every row a cell for each column."
        )
    table = summary_rows.without_repeats(table, summaries)
    scores = _fractions(table, units)
    arms: dict[str, list[int]] = {}
    for row in range(len(scores)):
        name = table.columns["group"][row].strip() if group else f"{table.tally.unit} {table.lines[row]}"
        require(name, f"{table.where(row)}: {group!r} is empty, so the run belongs to no configuration.")
        arms.setdefault(unicodedata.normalize("NFC", name), []).append(row)
    require(len(arms) <= MAX_CONFIGS, f"{path} has {len(arms):,} configurations; the limit is {MAX_CONFIGS:,}.")
    spellings: dict[str, str] = {}
    for name in arms:
        first = spellings.setdefault(canonical(name), name)
        require(first == name, f"{path} has both {first!r} and {name!r}. Spell one configuration one way.")
    # A run's number may have been given after sorting by score, so only a seed pairs runs off.
    role, seeds = summary_rows.seed_role(table), None
    if role and "seed" in key(table.found[role]) and all(written := list(map(canonical, table.columns[role]))):
        seeds = {name: [written[row] for row in rows] for name, rows in arms.items()}
    return {name: scores[rows] for name, rows in arms.items()}, table.tally.notes(path.name), seeds


def _numbers(table: FileTable) -> np.ndarray:
    """[rows, 2] scores as written, with NaN for none. A comma in a score can only be a decimal comma."""
    values = np.full((len(table.lines), 2), math.nan)
    for axis, role in enumerate(_AXES):
        for row, written in enumerate(table.columns[role]):
            cell = canonical(written)
            if cell not in ("", "none", "-") and not MISSING.fullmatch(cell):
                number = cell.removesuffix("%").strip().replace(",", ".")
                if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", number) or float(number) > 100:
                    raise RaydebiasError(
                        f"{table.where(row)}: {written!r} in {table.found[role]!r} is not an accuracy."
                    )
                values[row, axis] = float(number)
    return values


def _fractions(table: FileTable, units: tuple[str | None, str | None]) -> np.ndarray:
    """Scores with no % sign and no given unit share one: per cent if any is over 1. A doubtful one is refused."""
    values = _numbers(table)
    signed = np.array([["%" in canonical(cell) for cell in table.columns[role]] for role in _AXES]).T
    large, small = ~signed & (values > 1), ~signed & (values > 0) & (values < 1)
    in_percent = large[:, [unit != "fraction" for unit in units]].any()
    for axis, (role, unit) in enumerate(zip(_AXES, units, strict=True)):
        name, over, under = table.found[role], large[:, axis], small[:, axis]
        flags = f"--{role}-unit"
        if unit == "fraction" and over.any():
            raise RaydebiasError(f"{table.where(int(over.argmax()))}: {name!r} is over 1, so it is not a fraction.")
        if unit is None and under.any():
            # A score near zero has neighbours near zero, and an in-domain score beside it.
            stray = under & (small.all(axis=1) | (values[over, axis].min(initial=100) > 10)) & over.any()
            if stray.any():
                raise RaydebiasError(
                    f"{table.where(int(stray.argmax()))}: {name!r} has {values[stray.argmax(), axis]:g} here and "
                    f"{values[over.argmax(), axis]:g} elsewhere. Use fractions throughout, or write % after each "
                    f"percentage, or pass {flags} percent if all are."
                )
        doubtful = ~signed[:, axis] & (values[:, axis] > 0)
        if unit is None and doubtful.any() and not over.any() and (in_percent or signed.any()):
            raise RaydebiasError(
                f"{table.where(int(doubtful.argmax()))}: {name!r} is never over 1, though other scores are per cent. "
                f"Pass {flags} fraction or {flags} percent."
            )
    percent = np.array([unit == "percent" if unit else in_percent for unit in units])
    return np.where(signed | percent, values / 100, values)


def score_hans(path: Path, hans: Pairs, options: PredictionOptions | None = None) -> dict[str, Any]:
    options = options or PredictionOptions()
    require("id" in hans.extra, f"{hans.source} lacks HANS's pairID column.")
    file = PredictionFile.read(path, hans, options)
    labels = labels_for(hans, [file])
    scored = eval_set(hans, labels, {}, tuple(dict.fromkeys(("heuristic", "subcase", *options.layout.by))))
    # HANS's own ids cannot be another program's row numbers, so they decide even beside the sentences.
    by_id = not set(hans.extra["id"]).isdisjoint(file.table.columns.get("id", ()))
    scorer, table = Scorer(scored, labels), file.table
    metrics = scorer.of_predictions(scorer.predictions(file.on(scored, hans, labels, by_id).answers))
    asked = tuple(f"{column}/" for column in (*options.layout.by, GROUP))
    halves = ("entailed", "non_entailed")
    return {
        **{name: metrics[name] for name in ("accuracy", *halves)},
        "degenerate": bool(metrics["degenerate"]),
        "by_heuristic": {
            name: {
                "accuracy": metrics[f"heuristic/{name}"],
                **{h: metrics.get(f"heuristic/{name}/{h}") for h in halves},
            }
            for name in dict.fromkeys(hans.extra["heuristic"])
        },
        "by_subcase": {name: metrics[f"subcase/{name}"] for name in dict.fromkeys(hans.extra["subcase"])},
        "by": {name: value for name, value in metrics.items() if name.startswith(asked) or name == WORST_GROUP},
        "column": table.found["prediction"],
        "tally": table.tally.as_json(),
        "notes": table.tally.notes(path.name),
    }
