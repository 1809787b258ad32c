"""Finds MLflow's store: a server that the user names, or a database in the study's folder."""

import contextlib
import itertools
import logging
import os
import shutil
import sqlite3
import tempfile
from pathlib import Path
from typing import Any

from raydebias.errors import RaydebiasError, cause_of
from raydebias.io.files import sqlite_uri
from raydebias.io.storage import redact
from raydebias.record.paths import Paths

STUDY_TAG = "raydebias.study"  # marks an experiment as ours
ACTIVE_AND_DELETED = 3  # MLflow's ViewType.ALL, which takes seconds to import
_VERSION_TABLE = "alembic_version"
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


def named_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI")


def tracking_uri(folder: Path) -> str:
    return named_uri() or sqlite_uri(Paths(folder).mlflow)


def check_server() -> str:
    """Says where runs will be sent, and refuses a named server that does not answer."""
    uri = named_uri()
    if not uri:
        return "a database in the study's folder"
    try:
        import_mlflow().MlflowClient(uri).search_experiments(max_results=1)
    except Exception as error:  # MLflow passes on the errors of its many stores
        advice = "Start it, or unset MLFLOW_TRACKING_URI to keep the runs in the study's folder."
        raise RaydebiasError(f"MLflow at {redact(uri)} does not answer ({cause_of(error):.150}). {advice}") from None
    return f"{redact(uri)} answers"


def prepare_database(paths: Paths) -> str | None:
    """Makes the folder's database usable. Returns where artifacts go, or None if a named server decides that."""
    if named_uri():
        return None
    if not is_usable(paths.mlflow):
        _rebuild(paths)
    # MLflow stores absolute paths, and a study's folder may have been copied from a cluster.
    artifacts = paths.artifacts.resolve().as_uri()
    of_study = "experiment_id IN (SELECT experiment_id FROM experiment_tags WHERE key = :tag)"
    with contextlib.closing(sqlite3.connect(paths.mlflow, timeout=20)) as database, database:
        for change in (
            "experiments SET artifact_location = :root",
            "runs SET artifact_uri = :root || '/' || run_uuid || '/artifacts'",
            "logged_models SET artifact_location = :root || '/models/' || model_id || '/artifacts'",
        ):
            database.execute(f"UPDATE {change} WHERE {of_study}", {"root": artifacts, "tag": STUDY_TAG})
    return artifacts


def _rebuild(paths: Paths) -> None:
    """A database whose creation was cut short cannot be opened, so the new one gets its name only when whole."""
    paths.scratch.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=paths.scratch) as scratch:
        new = Path(scratch, paths.mlflow.name)
        import_mlflow().MlflowClient(sqlite_uri(new)).search_experiments()
        is_other_version = is_whole(paths.mlflow)
        if is_other_version:
            _copy_rows(paths.mlflow, new)
        if paths.mlflow.exists():  # it may hold a user's notes
            backup = f"{paths.mlflow}.{'other-version' if is_other_version else 'damaged'}"
            names = itertools.chain([backup], (f"{backup}-{number}" for number in itertools.count(2)))
            shutil.copyfile(paths.mlflow, next(name for name in names if not os.path.lexists(name)))
        new.replace(paths.mlflow)


def _copy_rows(old: Path, new: Path) -> None:
    """Copies all that both schemas have a place for, notes included. MLflow itself cannot go back a version."""
    with contextlib.closing(sqlite3.connect(new)) as database, database:
        database.execute("ATTACH ? AS old", [str(old)])
        tables = database.execute("SELECT name FROM main.sqlite_master WHERE type = 'table'").fetchall()
        for (table,) in tables:
            shared_columns = database.execute(
                "SELECT name FROM pragma_table_info(:table, 'main') "
                "INTERSECT SELECT name FROM pragma_table_info(:table, 'old')",
                {"table": table},
            )
            columns = ", ".join(f'"{name}"' for (name,) in shared_columns)
            if columns and table != _VERSION_TABLE:
                database.execute(
                    f'INSERT OR IGNORE INTO main."{table}" ({columns}) SELECT {columns} FROM old."{table}"'
                )


def is_usable(path: Path) -> bool:
    """Whether the database is whole, and has the schema of the MLflow that is installed."""
    if not is_whole(path):
        return False
    from alembic.script import ScriptDirectory

    migrations = ScriptDirectory(str(Path(import_mlflow().__file__).parent / "store" / "db_migrations"))
    with contextlib.closing(sqlite3.connect(path, timeout=20)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [_VERSION_TABLE]).fetchone():
            return False
        version = database.execute(f"SELECT version_num FROM {_VERSION_TABLE}").fetchone()
    return version == (migrations.get_current_head(),)


def copy_store(source: Paths, target: Paths) -> None:
    """Makes a writable copy of the database and artifacts. Logged models are large, so they are only linked."""
    models = source.artifacts / "models"
    files = (path for path in source.artifacts.rglob("*") if path.is_file() and not path.is_relative_to(models))
    target.artifacts.mkdir()
    for path in files:
        copy = target.artifacts / path.relative_to(source.artifacts)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    if models.is_dir():
        (target.artifacts / models.name).symlink_to(models.resolve())
    if source.mlflow.exists():
        shutil.copyfile(source.mlflow, target.mlflow)


def is_whole(path: Path) -> bool:
    if not path.exists() or not path.stat().st_size:
        return False
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=20)) as database:
            return database.execute("PRAGMA quick_check").fetchone() == ("ok",)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return False
        raise
