"""Running and reading studies from Python."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Study:
    """A study's results. Accuracies are fractions."""

    folder: Path
    answer: str
    confirmed: bool
    recommended: str | None
    trials: DataFrame = field(repr=False)  # one row for each finished run, as in trials.csv
    frontier: DataFrame = field(repr=False)  # one row for each configuration, as in frontier.json's configs
    checklist: str = field(default="", repr=False)  # as in checklist.txt


def load_study(folder: StrPath) -> Study:
    """Reads a study's folder, finished or not. It writes nothing and runs no code from it."""
    from pandas import DataFrame

    from raydebias.analysis.findings import find
    from raydebias.analysis.recommendation import recommended
    from raydebias.record.folder import Record
    from raydebias.record.trials_table import trial_rows
    from raydebias.report.prose.answer import answer
    from raydebias.report.prose.checklist import checklist

    findings = find(Record.open(Path(folder)))
    header, rows = trial_rows(findings.study.runs)
    return Study(
        folder=Path(folder),
        answer=answer(findings),
        confirmed=findings.results.confirmed,
        recommended=recommended(findings),
        trials=DataFrame(rows, columns=header),
        frontier=DataFrame(findings.rows(findings.main)),
        checklist=checklist(findings),
    )


def run_study(
    study: StrPath,
    *,
    out: StrPath | None = None,
    data_dir: StrPath | None = None,
    profile: str | None = None,
    trials: int | None = None,
    seeds: int | None = None,
    workers: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    storage: str | None = None,
    retry_failed: bool = False,
    serial: bool = False,
    keep_weights: str | None = None,
    whole_tests: bool = False,
    model: str | None = None,
) -> Study:
    """Runs or resumes a study, as `python -m raydebias.study` does; `overrides` is its --set.

    A Ray session that is already open is used, and left open.
    """
    from raydebias.errors import require
    from raydebias.study.launch import launch, terminal
    from raydebias.study.request import Request

    data_dir = data_dir or os.environ.get("RAYDEBIAS_DATA")
    request = Request(
        study=os.fspath(study),
        out=Path(out) if out else None,
        data_dir=Path(data_dir) if data_dir else None,
        profile=profile,
        trials=trials,
        seeds=seeds,
        workers=workers,
        keep_weights=keep_weights,
        overrides=overrides or {},
        address=address,
        storage=storage or os.environ.get("RAYDEBIAS_STORAGE"),
        retry_failed=retry_failed,
        serial=serial,
        whole_tests=whole_tests,
        model=model,
    )
    require(not request.members, f"This study has several models. Give one as model: {', '.join(request.members)}.")
    findings = launch(request, terminal())
    return load_study(findings.results.folder)
