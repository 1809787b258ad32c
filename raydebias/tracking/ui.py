"""Serves MLflow's UI for one study, on loopback."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable

from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.record.folder import Record
from raydebias.record.lock import if_idle
from raydebias.storage import redact
from raydebias.tracking import view
from raydebias.tracking.mirror import Tracker
from raydebias.tracking.store import ENVIRONMENT, tracking_uri

# Without the workflow, the link opens a page for LLM traces.
_RUNS_TABLE = "{}/#/experiments/{}/runs?workflowType=machine_learning&viewStateShareKey=" + view.KEY


def serve(record: Record, port: int, say: Callable[[str], None], publish: Callable[[Tracker], object]) -> None:
    """`publish` sends the summary and the frontier's tags to a store that lacks them."""
    uri, tracker = tracking_uri(record.folder), Tracker(record)
    try:
        tracker.connect()
        with if_idle(record.folder) as idle:  # a running study keeps MLflow current itself
            if idle:
                tracker.catch_up({})
                if not tracker.has_summary:
                    publish(tracker)
    except Exception as error:  # MLflow passes on the errors of its many stores
        raise RaydebiasError(f"Cannot open MLflow at {redact(uri)}: {redact(cause_of(error))}") from None
    if uri.startswith(("http://", "https://")):
        say(_RUNS_TABLE.format(redact(uri).replace("***@", "").rstrip("/"), tracker.experiment))
        return
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise RaydebiasError(f"Cannot listen on port {port} ({error.strerror}). Choose another with --port.") from error
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--no-serve-artifacts", "--default-artifact-root", record.paths.artifacts.resolve().as_uri()]
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    address = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(command, env={**ENVIRONMENT, **os.environ, **settings}, stdout=log, stderr=log)
        try:
            while server.poll() is None and not _answers(address):
                time.sleep(0.3)
            if server.poll() is None:
                say(_RUNS_TABLE.format(address, tracker.experiment))
            server.wait()
        finally:
            server.terminate()
        log.seek(0)
        require(server.returncode <= 0, f"MLflow's server stopped: {redact(log.read()[-500:])}")


def _answers(address: str) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"{address}/health", timeout=2):
        return True
    return False
