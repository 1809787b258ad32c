"""The table in trials.csv, which has a row for each finished run."""

from collections.abc import Iterable
from typing import Any

from raydebias.io.files import to_csv
from raydebias.io.ownership import write_report_file
from raydebias.record.folder import Record
from raydebias.record.values import Run, Status
from raydebias.train.recipe import TUNABLE

_FIRST_COLUMNS = (
    "run_id", "stage", "status", "config", "seed", "method", "gamma", "w", "bias_model", "bias_capacity", "seconds",
)  # fmt: skip


def trial_rows(runs: Iterable[Run]) -> tuple[list[str], list[list[Any]]]:
    """The table's header and rows."""
    rows = [
        {**run.recipe, **run.setting.values(), **run.metrics, "seconds": round(run.seconds, 2), "cause": run.cause}
        | {name: getattr(run, name) for name in ("run_id", "stage", "status", "config", "seed")}
        for run in runs
        if run.status != Status.UNFINISHED
    ]
    others = {*TUNABLE, *(name for row in rows for name in row)} - set(_FIRST_COLUMNS)
    header = [*_FIRST_COLUMNS, *sorted(others, key=lambda name: ("/" in name, not name.endswith("/accuracy"), name))]
    return header, [[row.get(name) for name in header] for row in rows]


def trials_csv(runs: Iterable[Run]) -> str:
    header, rows = trial_rows(runs)
    return to_csv([header, *rows])


def write_trials(record: Record) -> None:
    write_report_file(record.paths.trials, trials_csv(record.where()))
