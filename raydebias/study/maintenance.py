"""Work on an existing study's folder that trains nothing: rebuilding its report, and deleting its weights."""

import os
import sys
from pathlib import Path

from raydebias.analysis.findings import Findings, findings_of
from raydebias.errors import require
from raydebias.record.folder import Record
from raydebias.record.ledger import delete_weights
from raydebias.record.lock import if_idle, reporting, writing_to
from raydebias.record.paths import Paths
from raydebias.record.values import Run


def rebuild_report(folder: Path) -> Findings:
    """Writes the report of a study or of a folder of imports, and sends MLflow whatever it lacks."""
    from raydebias.study.launch import terminal
    from raydebias.study.publish import publish
    from raydebias.study.report_writing import write_report
    from raydebias.tracking.mirror import Tracker

    findings = findings_of(folder)  # This refuses any other folder before a lock is put in it.
    if not os.access(folder, os.W_OK):
        print(f"{folder} is read-only, so its files are left as they are.", file=sys.stderr)
        return findings
    if Paths(folder).manifest.exists():
        with if_idle(folder) as is_idle, reporting(folder):
            record = Record.open(folder)
            tracker = Tracker(record) if is_idle else None  # A running study keeps MLflow current itself.
            return publish(record, terminal(), tracker)
    with writing_to(folder):
        findings = findings_of(folder)
        write_report(findings)
    return findings


def prune_weights(folder: Path, seeds_to_keep: int) -> tuple[int, list[Run]]:
    """Deletes all weights but those of each confirmed configuration's first seeds. Returns the bytes and the runs."""
    Record.open(folder)  # This refuses any other folder before a lock is put in it.
    with if_idle(folder) as is_idle:
        require(is_idle, f"A study is running in {folder}. Wait for it.")
        record = Record.open(folder)
        runs = []
        for confirmed_runs in record.by_config("confirm").values():
            runs += sorted(confirmed_runs, key=lambda run: run.seed)[seeds_to_keep:]
        runs += record.where(stage="search")
        runs_with_weights = [run for run in runs if record.weights(run)]
        return delete_weights(record, runs_with_weights), runs_with_weights
