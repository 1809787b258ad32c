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

# Without the workflow, the link opens a page for LLM traces.
_RUNS_TABLE = "{}/#/experiments/{}/runs?workflowType=machine_learning"
Publish = Callable[[Tracker], object]


def serve(record: Record, port: int, say: Callable[[str], None], publish: Publish) -> None:
    """`publish` sends the summary of its tracker's record, and the frontier's tags."""
    uri = tracking_uri(record.folder)
    with contextlib.ExitStack() as held:
        listener = None if uri.startswith(("http://", "https://")) else held.enter_context(listen(port))
        try:
            tracker = _in_place(record, publish) or _in_a_copy(record, publish, held)
        except RaydebiasError:
            raise
        except Exception as error:  # MLflow passes on the errors of its many stores
            raise RaydebiasError(f"Cannot open MLflow at {redact(uri)}: {redact(cause_of(error))}") from None

        def announce(address: str) -> None:
            say(_RUNS_TABLE.format(address, tracker.experiment))

        if listener:
            store = tracking_uri(tracker.home), Paths(tracker.home).artifacts
            run_server(listener, *store, tracker.experiment, tracker.opening_view(), announce)
        else:
            address = redact(uri).replace("***@", "").rstrip("/")
            say(f"{_RUNS_TABLE.format(address, tracker.experiment)}&viewStateShareKey={view.KEY}")


def _in_place(record: Record, publish: Publish) -> Tracker | None:
    """Nothing if the store would need a write that is not ours to make."""
    paths = record.paths
    written = (record.folder, paths.lock, paths.mlflow, paths.artifacts)
    if not all(os.access(path, os.W_OK) for path in written if path.exists()):
        return None
    with if_idle(record.folder) as idle:
        if idle:
            tracker = Tracker(Record.open(record.folder))  # a study may have ended since it was read
            tracker.catch_up({})
            with reporting(record.folder):
                publish(tracker)
            return tracker
    if (tracker := Tracker(record)).find_experiment():  # a running study keeps MLflow current itself
        return tracker
    require(
        not named_uri(), f"A command is running in {record.folder}, and MLflow has none of its runs yet. Try again."
    )
    return None


def _in_a_copy(record: Record, publish: Publish, held: contextlib.ExitStack) -> Tracker:
    home = Path(held.enter_context(tempfile.TemporaryDirectory()))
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
