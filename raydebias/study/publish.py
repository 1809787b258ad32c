"""Writes a record's report, and sends it to MLflow."""

from rich.console import Console

from raydebias.analysis.findings import Findings, find
from raydebias.errors import cause_of
from raydebias.io.storage import redact
from raydebias.record.folder import Record
from raydebias.report.prose.answer import answer
from raydebias.study.report_writing import write_report
from raydebias.tracking.mirror import Tracker


def publish(record: Record, console: Console, tracker: Tracker | None) -> Findings:
    findings = find(record)
    if tracker and tracker.home != record.folder:  # A read-only folder's report is sent as it is.
        files = [path for path in record.paths.report if path.is_file()]
    else:
        files = write_report(findings)
    if tracker:
        try:
            tracker.summarise(findings, answer(findings), files)
        except Exception as error:  # The results are on disk, whatever MLflow does.
            console.print(
                f"Warning: MLflow does not have every run ({redact(cause_of(error))}). "
                f"`raydebias report {record.folder}` sends the rest."
            )
    return findings
