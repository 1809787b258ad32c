"""The steps that importing and renaming share: checking a folder, and bringing its report and backup up to date."""

from pathlib import Path

from raydebias.analysis.findings import findings_of
from raydebias.errors import require
from raydebias.io.ownership import others_in
from raydebias.io.storage import Store
from raydebias.record import imported, model_studies
from raydebias.record.backup import Backup
from raydebias.record.folder import Record
from raydebias.record.lock import reporting, writing_to
from raydebias.record.paths import Paths
from raydebias.record.report_files import replace_report
from raydebias.study import report_writing

MAX_NAME = 200


def require_name(name: str) -> None:
    is_valid = name == name.strip() and 0 < len(name) <= MAX_NAME and name.isprintable()
    require(is_valid, f"A name is one line of 1 to {MAX_NAME} characters, with no space at its ends, not {name!r:.80}.")


def study_in(folder: Path) -> Record | None:
    """The folder's study, or None if the folder is new or holds only imports. Refuses a folder of other files."""
    if Paths(folder).manifest.exists() or model_studies.load(folder):
        return Record.open(folder)
    require(
        imported.has_any(folder) or not others_in(folder),
        f"{folder} holds other files, and no study or import. Choose a new folder.",
    )
    return None


def rebuild_report(folder: Path) -> None:
    """Writes the report again, or removes it from a folder that has no study and no import left."""
    with reporting(folder):
        if Paths(folder).manifest.exists() or imported.has_any(folder):
            report_writing.write_report(findings_of(folder))
        else:
            replace_report(folder, {})
            Paths(folder).names.unlink(missing_ok=True)


def back_up(folder: Path, storage: str | None) -> None:
    """Brings the storage's copy of a study up to date, if it has one."""
    record = study_in(folder) if storage else None
    if not (storage and record):
        return
    backup = Backup.last_made_of(folder, Store.at(storage))
    if backup:
        with writing_to(folder):
            if backup.corner.startswith(record.manifest.id):
                backup.send_study()
