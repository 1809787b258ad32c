"""Reads results made elsewhere: a table of runs, and a file of HANS predictions."""

import math
import re
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from raydebias.analysis.scores import Scorer
from raydebias.data import summary_rows
from raydebias.data.columns import Names, Wanted, key
from raydebias.data.labels import MISSING
from raydebias.data.pairs import NLI_LABELS, Pairs, canonical
from raydebias.data.table import Table
from raydebias.data.tables import read_table
from raydebias.data.task import eval_set
from raydebias.errors import RaydebiasError, require, unknown

MAX_CONFIGS = 5000
UNITS = ("percent", "fraction")
_AXES = ("x", "y")
GOLD_NAMES = ("gold_label", "label")  # HANS's own script wants predictions under the first
PREDICTION_NAMES: Names = (
    "prediction",
    ("predicted_label", "prediction_label", "pred_label", "predicted", "predictions", "pred", "preds", "y_pred"),
    *GOLD_NAMES,
)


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
    wanted = Wanted({"x": (x,), "y": (y,), **({"group": (group,)} if group else {})}, rest=True)
    table = summary_rows.without_summaries(read_table(path, wanted, quoting), summaries)
    table = table.without(np.flatnonzero(np.isnan(_numbers(table)).any(axis=1)).tolist(), "lacking a score")
    require(table.lines, f"{path} has no row with both scores.")
    table, notes = summary_rows.without_repeats(table)
    scores, unit_notes = _fractions(table, units)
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
    if ragged := sorted(table.ragged.intersection(table.lines)):
        notes.append(f"Check the columns of {table.tally.listed(ragged)}: the other rows have another number of cells.")
    # A run's number may have been given after sorting by score, so only a seed pairs runs off.
    role, seeds = summary_rows.seed_role(table), None
    if role and "seed" in key(table.found[role]) and all(written := list(map(canonical, table.columns[role]))):
        seeds = {name: [written[row] for row in rows] for name, rows in arms.items()}
    notes = [*table.tally.notes(path.name), *unit_notes, *notes]
    return {name: scores[rows] for name, rows in arms.items()}, notes, seeds


def _numbers(table: Table) -> np.ndarray:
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


def _fractions(table: Table, units: tuple[str | None, str | None]) -> tuple[np.ndarray, list[str]]:
    """Scores with no % sign and no given unit share one: per cent if any is over 1."""
    values = _numbers(table)
    signed = np.array([["%" in canonical(cell) for cell in table.columns[role]] for role in _AXES]).T
    large, small = ~signed & (values > 1), ~signed & (values > 0) & (values < 1)
    in_percent = large[:, [unit != "fraction" for unit in units]].any()
    notes = []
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
            if in_percent and not over.any():
                notes.append(
                    f"{name!r} is read as per cent, like the rest of the table, though it is never over 1. "
                    f"If it holds fractions, pass {flags} fraction."
                )
            elif not in_percent and signed.any():
                notes.append(f"Scores in {name!r} with no % sign are read as fractions. If not, pass {flags} percent.")
    percent = np.array([unit == "percent" if unit else in_percent for unit in units])
    return np.where(signed | percent, values / 100, values), notes


def score_hans(
    path: Path, hans: Pairs, *, id_column: str | None = None, prediction: str | None = None, quoting: str | None = None
) -> dict[str, Any]:
    require("id" in hans.extra, f"{hans.source} lacks HANS's pairID column.")
    wanted = Wanted(
        {
            "id": (id_column,) if id_column else ("pairID", "id"),
            "prediction": (prediction,) if prediction else PREDICTION_NAMES,
        }
    )
    table = read_table(path, wanted, quoting)
    scorer = Scorer(eval_set(hans, NLI_LABELS, {}, ()), NLI_LABELS)
    given: dict[str, int] = {}
    known, column = set(hans.extra["id"]), table.found["prediction"]
    for row, (pair, written) in enumerate(zip(table.columns["id"], table.columns["prediction"], strict=True)):
        pair, label = pair.strip().lower(), re.sub(r"^no[nt][-_ ]", "non-", canonical(written))
        require(pair in known, f"{table.where(row)}: HANS has no pair {pair!r}. Its pairs are ex0, ex1 and so on.")
        require(pair not in given, f"{table.where(row)}: {pair} has a second prediction.")
        require(
            label in (*NLI_LABELS, "non-entailment"),
            f"{table.where(row)}: {written!r} in {column!r} is not entailment, non-entailment, neutral or "
            "contradiction. If another column has the predictions, name it with --prediction.",
        )
        given[pair] = scorer.classes.index("entailment" if label == "entailment" else "non-entailment")
    require(
        len(given) == len(hans),
        " ".join(
            [f"{path} has predictions for {len(given):,} of HANS's {len(hans):,} pairs.", *table.tally.notes("it")]
        ),
    )
    metrics = scorer.of_predictions(np.array([given[pair] for pair in hans.extra["id"]]))
    others = [name for name in table.header if name.strip() and name not in table.found.values()]
    require(
        prediction or not others or key(column) not in map(key, GOLD_NAMES) or metrics["accuracy"] < 1,
        f"{path}: {column!r} equals HANS's gold labels in every row. Name the column of predictions with "
        f"--prediction. The others are {', '.join(map(repr, others[:20]))}.",
    )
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
        "column": column,
        "tally": table.tally.as_json(),
        "notes": table.tally.notes(path.name),
    }
