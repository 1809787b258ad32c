"""Finds MLflow's store: a server that the user names, or a database in the study's folder."""

import contextlib
import logging
import os
import sqlite3
import tempfile
from pathlib import Path
from typing import Any

from raydebias.errors import RaydebiasError, cause_of
from raydebias.files import sqlite_uri
from raydebias.record.paths import Paths
from raydebias.storage import redact

ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # the next catching up is the retry
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # a kept connection would outlive a deleted database
}


def import_mlflow() -> Any:
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow

    logging.getLogger("alembic").setLevel(logging.ERROR)
    return mlflow


def tracking_uri(folder: Path) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or sqlite_uri(Paths(folder).mlflow)


def check_server() -> str:
    if not (uri := os.environ.get("MLFLOW_TRACKING_URI")):
        return "a database in the study's folder"
    try:
        import_mlflow().MlflowClient(uri).search_experiments(max_results=1)
    except Exception as error:  # MLflow passes on the errors of its many stores
        mend = "Start it, or unset MLFLOW_TRACKING_URI to keep the runs in the study's folder."
        raise RaydebiasError(f"MLflow at {redact(uri)} does not answer ({cause_of(error):.150}). {mend}") from None
    return f"{redact(uri)} answers"


def prepare_database(paths: Paths) -> str | None:
    """Returns where artifacts go, unless a server decides that."""
    if os.environ.get("MLFLOW_TRACKING_URI"):
        return None
    if not _is_whole(paths.mlflow):
        # A database whose creation was cut short cannot be opened, so it gets its name only when whole.
        paths.scratch.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=paths.scratch) as scratch:
            new = Path(scratch, paths.mlflow.name)
            import_mlflow().MlflowClient(sqlite_uri(new)).search_experiments()
            if paths.mlflow.exists():  # it may hold a user's notes
                paths.mlflow.replace(f"{paths.mlflow}.damaged")
            new.replace(paths.mlflow)
    # MLflow stores absolute paths, and a study's folder may have been copied from a cluster.
    artifacts = paths.artifacts.resolve().as_uri()
    with contextlib.closing(sqlite3.connect(paths.mlflow, timeout=20)) as database, database:
        database.execute("UPDATE experiments SET artifact_location = ?", [artifacts])
        database.execute("UPDATE runs SET artifact_uri = ? || '/' || run_uuid || '/artifacts'", [artifacts])
    return artifacts


def _is_whole(path: Path) -> bool:
    if not path.exists() or not path.stat().st_size:
        return False
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=20)) as database:
            return database.execute("PRAGMA quick_check").fetchone() == ("ok",)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return False
        raise
