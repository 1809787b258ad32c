"""What several test files share."""

import contextlib
import io
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import psutil

from raydebias import cli
from raydebias.data.named_sets.generated import SPLIT_ROWS
from raydebias.record.folder import Record

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ["RAYDEBIAS_DATA"]).resolve() if os.environ.get("RAYDEBIAS_DATA") else None
TINY = "google/bert_uncased_L-2_H-128_A-2"
QUICK = ("--trials", 11, "--set", "search.methods=[poe, dfl, mce]", "--set", "confirm.pareto=0")
SMALL = ("--set", "data.train_rows=300", "--set", "model={width: 8, layers: 1}")
STUDY = (sys.executable, "-m", "raydebias.study")
WHOLE_ROWS, FEW_ROWS = dict(SPLIT_ROWS), {"validation": 300, "test": 600, "challenge_dev": 300, "challenge": 600}
WITH_FEW_ROWS = (
    f"import raydebias.data.named_sets.generated as task; task.SPLIT_ROWS.update({FEW_ROWS})"  # for another process
)

# Tests talk to loopback only, whatever this machine is set up to use.
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "RAYDEBIAS_STORAGE"):
    os.environ.pop(name, None)
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def command(*words):
    """Runs `raydebias` in this process."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["raydebias", *map(str, words)]),
        mock.patch.object(cli, "signal"),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            cli.main()
        except SystemExit as stop:
            return SimpleNamespace(code=stop.code, out=out.getvalue(), err=err.getvalue())


def as_json(*words):
    done = command(*words, "--json")
    assert done.code == 0, done.err
    return json.loads(done.out)


def refusal(*words):
    done = command(*words)
    assert done.code == 2 and "Traceback" not in done.err, done
    return done.err


def serial(folder, *words, study="demo", figure=False, tracked=False):
    """Runs a study in this process, and returns its record. The figure and MLflow take longer than its runs do."""

    def blank(findings, paths):
        return dict.fromkeys(paths, b"")

    def untracked(record):
        return mock.Mock(home=record.folder)

    with contextlib.ExitStack() as patches:
        if not figure:
            patches.enter_context(mock.patch("raydebias.study.report_writing.frontier_files", blank))
        if not tracked:
            patches.enter_context(mock.patch("raydebias.study.monitor.Tracker", untracked))
        done = command("study", study, "--out", folder, "--serial", *words)
    assert done.code == 0, done.err
    folder.with_suffix(".log").write_text(done.err + done.out)
    return Record.open(folder)


def results(folder):
    return {path.parent.name: path.read_bytes() for path in folder.glob("trials/*/result.json")}


def start_study(folder, *words, study="demo", env=None, before=(), **options):
    log = folder.with_suffix(".log")
    with log.open("w") as file:
        process = subprocess.Popen(
            [*before, *STUDY, str(study), "--out", str(folder), *map(str, words)],
            stdout=file,
            stderr=file,
            env={**os.environ, **(env or {})},
            start_new_session=True,
            **options,
        )
    process.output = log.read_text
    return process


def run_study(folder, *words, **options):
    process = start_study(folder, *words, **options)
    try:
        process.wait(600)
    finally:
        kill(family(process))
    return process


def finished_study(folder, *words, **options):
    process = run_study(folder, *words, **options)
    assert process.returncode == 0, process.output()
    return folder


def family(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            parent = psutil.Process(process.pid)
            return [parent, *parent.children(recursive=True)]
    return []


def kill(processes):
    for each in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            each.kill()


def alive(processes):
    def running(each):
        with contextlib.suppress(psutil.NoSuchProcess):
            return each.is_running() and each.status() != psutil.STATUS_ZOMBIE

    return [each for each in processes if running(each)]


def wait_for(condition, process=None, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert process is None or process.poll() is None, process.output()
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def mlflow_runs(folder, uri=None):
    from raydebias.tracking.store import import_mlflow, tracking_uri

    client = import_mlflow().MlflowClient(uri or tracking_uri(folder))
    study = Record.open(folder).manifest.id
    return client, client.search_runs([e.experiment_id for e in client.search_experiments() if e.name.endswith(study)])


def assert_records_agree(folder, uri=None, tracked=True):
    """The results, trials.csv, Optuna and MLflow hold the same runs, once each, and none is running."""
    import optuna
    import pandas

    from raydebias.io.files import sqlite_uri

    record = Record.open(folder)
    runs = record.where()
    assert {run.status for run in runs} <= {"complete", "failed", "stopped"}
    assert len({(run.config, run.seed) for run in runs}) == len(runs)
    assert sorted(pandas.read_csv(folder / "trials.csv", dtype=str).run_id) == sorted(record.runs)
    trials = optuna.load_study(study_name=None, storage=sqlite_uri(folder / "optuna.db")).trials
    assert "RUNNING" not in {trial.state.name for trial in trials}
    searched = [run for run in runs if run.origin in ("baseline", "default", "sampled") and run.status == "complete"]
    told = [t for t in trials if t.state.name == "COMPLETE" and record.runs[t.user_attrs["run_id"]].origin != "grid"]
    assert sorted((t.user_attrs["run_id"], t.values) for t in told) == sorted(
        (run.run_id, list(map(run.score, record.spec.data.objectives))) for run in searched
    )
    if not tracked:
        return record
    logged = [run for run in mlflow_runs(folder, uri)[1] if run.data.tags["stage"] != "summary"]
    assert sorted((run.data.tags["run_id"], run.info.status) for run in logged) == sorted(
        (run.run_id, {"complete": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}[run.status]) for run in runs
    )
    return record
