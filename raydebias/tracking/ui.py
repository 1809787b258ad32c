"""Brings MLflow up to date with one study, and shows it."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.io.storage import redact
from raydebias.record.folder import Record
from raydebias.record.lock import if_idle, reporting
from raydebias.record.paths import Paths
from raydebias.tracking import view
from raydebias.tracking.mirror import Tracker
from raydebias.tracking.server import listen, run_server
from raydebias.tracking.store import copy_store, named_uri, tracking_uri

Publish = Callable[[Tracker], object]


def serve(record: Record, port: int, say: Callable[[str], None], publish: Publish) -> None:
    """Serves the study's runs, or links to the user's own server. `publish` sends the report through a tracker."""
    uri = tracking_uri(record.folder)
    with contextlib.ExitStack() as resources:
        has_server = uri.startswith(("http://", "https://"))
        listener = None if has_server else resources.enter_context(listen(port))
        try:
            tracker = _update_in_place(record, publish) or _update_a_copy(record, publish, resources)
        except RaydebiasError:
            raise
        except Exception as error:  # MLflow passes on the errors of its many stores
            raise RaydebiasError(f"Cannot open MLflow at {redact(uri)}: {redact(cause_of(error))}") from None

        runs_table = f"/#/experiments/{tracker.experiment}/runs?{view.WORKFLOW}"
        if listener:
            run_server(listener, tracker, lambda address: say(address + runs_table))
        else:
            address = redact(uri).replace("***@", "").rstrip("/")
            say(f"{address}{runs_table}&viewStateShareKey={view.KEY}")


def _update_in_place(record: Record, publish: Publish) -> Tracker | None:
    """Returns None if the folder is read-only, or if a running command has yet to send its runs."""
    paths = record.paths
    paths_to_write = (record.folder, paths.lock, paths.mlflow, paths.artifacts)
    if not all(os.access(path, os.W_OK) for path in paths_to_write if path.exists()):
        return None
    with if_idle(record.folder) as idle:
        if idle:
            tracker = Tracker(Record.open(record.folder))  # a study may have ended since it was read
            tracker.catch_up({})
            with reporting(record.folder):
                publish(tracker)
            return tracker
    tracker = Tracker(record)
    if tracker.find_experiment():  # a running study keeps MLflow current itself
        return tracker
    require(
        not named_uri(), f"A command is running in {record.folder}, and MLflow has none of its runs yet. Try again."
    )
    return None


def _update_a_copy(record: Record, publish: Publish, resources: contextlib.ExitStack) -> Tracker:
    home = Path(resources.enter_context(tempfile.TemporaryDirectory()))
    if not named_uri():
        copy_store(record.paths, Paths(home))
        print(
            f"{record.folder} is read-only or in use, so MLflow shows a copy of the study as it is now. "
            "Notes made there are not kept.",
            file=sys.stderr,
        )
    tracker = Tracker(record, home)
    tracker.catch_up({})
    publish(tracker)
    return tracker
