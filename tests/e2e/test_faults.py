"""Real processes, really killed."""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from fitting import LocalFitter
from support import (
    QUICK,
    ROOT,
    SMALL,
    WITH_FEW_ROWS,
    alive,
    as_json,
    assert_records_agree,
    family,
    finished_study,
    free_port,
    kill,
    listening,
    refusal,
    results,
    run_study,
    start_study,
    wait_for,
)  # fmt: skip

from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.models.model_loader import load_start
from raydebias.models.tokens import tokenise
from raydebias.record.folder import Record
from raydebias.spec.file import read_study
from raydebias.tracking.store import ENVIRONMENT
from raydebias.train.inputs import prepare_inputs
from raydebias.train.setting import Setting

pytestmark = pytest.mark.usefixtures("whole_sets")
ONE_LONG_RUN = ("--trials", 0, "--seeds", 0, "--set", "train.epochs=6", "--set", "model.dropout=0.1")
ONE_LONG_RUN += ("--set", "resources.checkpoint_seconds=0.2")
LOOPBACK = {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def listeners(processes):
    """Each listening address, with its process's title."""
    found = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            title = " ".join(process.cmdline())[:80]
            found |= {(title, socket.laddr.ip) for socket in process.net_connections() if socket.status == "LISTEN"}
    return found


@pytest.mark.slow
def test_kill_9_at_random_moments(tmp_path, request, kills=6):
    folder, draw, before = tmp_path / "study", random.Random(kills), {}
    words = ("--trials", 2 * kills, "--seeds", 2, "--set", "model.layers=1")
    for turn in range(1, kills + 1):
        process = start_study(folder, *words)
        if turn % 3:
            wait_for(lambda p=process, n=len(before): len(results(folder)) > n or p.poll() is not None)  # noqa: B008
            time.sleep(draw.uniform(0, 1.5))
        else:  # while it starts, or while the first trial does
            wait_for((folder / ".lock").exists)
            time.sleep(draw.uniform(2, 15))
        everything = family(process)
        kill(everything[: 1 if turn % 2 else None])
        process.wait()
        request.addfinalizer(lambda left=everything: kill(left))  # the next start does not wait for orphans
        assert before.items() <= results(folder).items()
        before = results(folder)
    record = assert_records_agree(finished_study(folder, *words))
    assert before and before.items() <= results(folder).items()
    assert len(record.where(stage="search", status="complete")) == 1 + 2 * kills
    assert not record.where(status="failed") and not json.loads((folder / "frontier.json").read_text())["missing"]
    lines = folder.with_suffix(".log").read_text().splitlines()
    assert all(line.startswith(("[", "  ", "Study ")) for line in lines[: lines.index("")]), lines  # none of Ray's logs


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_second_driver_is_refused_and_a_signal_leaves_nothing(tmp_path, stop):
    (long := tmp_path / ("t" * 57)).mkdir()
    folder, words = tmp_path / "study", ("--set", "train.epochs=500")
    process = start_study(
        folder, *words, env={"TMPDIR": str(long)}, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_for(lambda: list(folder.glob("trials/*/work/progress.json")), process)
    everything = family(process)
    try:
        assert "Another study is running" in refusal("study", "demo", "--out", folder, *words)
        addresses = {address for _, address in listeners(everything)}
        assert addresses and addresses <= LOOPBACK
        assert not any("dashboard.py" in " ".join(each.cmdline()) for each in alive(everything))  # asks cloud metadata
        os.killpg(process.pid, stop)
        assert process.wait(60) == 130
        wait_for(lambda: not alive(everything), seconds=30)
    finally:
        kill(everything)
    assert "To resume, run the same command" in process.output() and "Traceback" not in process.output()
    assert "The search has finished 0 of its 15 runs." in as_json("report", folder)["missing"]
    assert not list(long.glob("raydebias*")) and not (folder / ".scratch").exists()


def checkpointed_worker(folder, process, beyond=0):
    """The pid of the worker, once it has a checkpoint past that step."""
    wait_for(
        lambda: any(int(p.stem) > beyond for p in folder.glob("trials/*/work/checkpoints/0*.safetensors")), process
    )
    return json.loads(next(folder.glob("trials/*/work/progress.json")).read_text())["pid"]


def only_run(folder):
    record = Record.open(folder)
    (run,) = record.where()
    assert run.status == "complete", run.cause
    return run, record.logits(run, "generated/validation")


def undisturbed():
    """The logits of ONE_LONG_RUN, trained here without a pause."""
    spec = read_study("demo", {"train.epochs": 6, "model.dropout": 0.1})["cpu"]
    train, held = generate("train"), generate("validation")
    start, tokenizer = load_start(spec.model, NLI_LABELS, train)
    fitted = LocalFitter(prepare_inputs(start, tokenizer, NLI_LABELS, train, held, []), spec.train, 0).fit(Setting())
    return fitted.logits(tokenise(tokenizer, held.premise, held.hypothesis))


@pytest.mark.slow
def test_a_trial_outlives_its_node_on_a_cluster_that_starts_empty_and_refuses_other_versions(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", os.urandom(16).hex())
    nodes = subprocess.Popen(
        [sys.executable, ROOT / "tests/lab/two_nodes.py"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
    )
    (other := tmp_path / "other/transformers-5.0.1.dist-info").mkdir(parents=True)
    (other / "METADATA").write_text("Name: transformers\nVersion: 5.0.1\n")
    folder, words, process = tmp_path / "study", (*ONE_LONG_RUN, "--set", "resources.gpus=0"), None
    try:
        # As `ray up` leaves them on a head whose workers scale from zero.
        kinds = {"head": {"resources": {"CPU": 0}}, "worker": {"resources": {"CPU": 1, "GPU": 1}, "max_workers": 1}}
        launched = {"max_workers": 1, "head_node_type": "head", "available_node_types": kinds}
        launched["head_start_ray_commands"] = [f"ray start --head --temp-dir={tmp_path}"]
        (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(launched))
        (tmp_path / "ray_current_cluster").write_text(nodes.stdout.readline())
        env = {"HOME": str(tmp_path)}
        plan = run_study(folder, "--dry-run", "--json", env=env).output()
        assert '"profile": "cpu"' in plan and '"gpu_bytes": null' not in plan  # the usual study, on the one card
        process = start_study(folder, *words, env=env)
        wait_for(lambda: "Waiting for a node" in process.output(), process)
        nodes.stdin.write("\n")
        checkpointed_worker(folder, process)
        nodes.stdin.write(f"{other.parent}\n")
        assert process.wait(400) == 2 and "transformers 5.0.1 against" in process.output(), process.output()
        assert [run.status for run in Record.open(folder).where()] == ["unfinished"]
        at_the_start = run_study(folder, *words, env=env)
        assert at_the_start.returncode == 2 and "transformers 5.0.1 against" in at_the_start.output()
        nodes.stdin.write("\n")
        process = start_study(folder, *words, env=env)
        assert process.wait(400) == 0, process.output()
    finally:
        kill([*family(nodes), *(family(process) if process else [])])
    run, logits = only_run(folder)
    assert run.resumed_at[0] > 0 and np.allclose(logits, undisturbed(), atol=1e-5, rtol=0)


@pytest.mark.slow
def test_two_workers_under_ray_train_listen_on_loopback_only_and_outlive_a_death(tmp_path):
    # As `ray down` or a crash leaves a head, with the settings that its network needed.
    (tmp_path / "ray_bootstrap_config.yaml").write_text(f"head_start_ray_commands: [ray start --temp-dir={tmp_path} ]")
    (tmp_path / "ray_current_cluster").write_text(f"127.0.0.1:{free_port()}")
    env = {"HOME": str(tmp_path), "GLOO_SOCKET_IFNAME": "none0"}
    folder, seen = tmp_path / "study", set()
    process = start_study(folder, *ONE_LONG_RUN, "--set", "train.epochs=2", "--workers", 2, env=env)

    def ended():
        seen.update(listeners(family(process)))
        time.sleep(0.3)
        return process.poll() is not None

    try:
        psutil.Process(checkpointed_worker(folder, process)).kill()
        wait_for(ended, seconds=400)
        assert process.returncode == 0, process.output()
    finally:
        kill(family(process))
    assert any("RayTrainWorker" in title for title, _ in seen)
    assert {(title, address) for title, address in seen if address not in LOOPBACK} == set()
    run, _ = only_run(folder)
    assert "raylet" not in process.output()
    assert run.workers == 2 and run.resumed_at and run.accuracy("generated/validation") > 0.85


def test_a_moved_study_grows_in_an_open_ray_session_and_a_passing_error_gets_a_new_process(study, tmp_path):
    folder = shutil.copytree(study, tmp_path / "moved")
    (tmp_path / "faults").write_text("x")
    changes = {"grid": [{"method": ["faulty_methods:nan", "faulty_methods:passing"]}], "confirm.pareto": 0}
    changes["resources"] = {"checkpoint_seconds": 0.01, "max_concurrent": 1}
    changes["search.methods"] = ["poe", "dfl", "mce"]
    code = f"""
{WITH_FEW_ROWS}
import ray, ray._private.node, raydebias
ray._private.node.Node.start_api_server = lambda *_, **__: None
ray.init("local", include_dashboard=False, num_cpus=2, num_gpus=0)
study = raydebias.run_study("demo", out={str(folder)!r}, trials=13, seeds=0, profile="cpu", overrides={changes})
print((study.trials.stage == "search").sum(), ray.is_initialized())
"""
    env = {**os.environ, "FAULTS": str(tmp_path / "faults")}
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT / "tests", env=env)
    assert printed.split()[-2:] == ["16", "True"]
    record = assert_records_agree(folder)
    assert Record.open(study).runs.items() <= record.runs.items()
    diverged, retried = record.where(origin="grid")
    assert diverged.status == "failed" and "NaN" in diverged.cause
    assert retried.resumed_at[0] > 0 and len(set((tmp_path / "faults.pids").read_text().split())) == 2
    # A worker under Tune gives what --serial gave for the baseline.
    assert np.array_equal(*(record.logits(run, "generated/validation") for run in (retried, record.where()[0])))


@pytest.mark.slow
def test_a_trial_whose_process_keeps_dying_fails_and_the_study_goes_on(tmp_path):
    words = (*SMALL, "--trials", 1, "--seeds", 0, "--set", "grid=[{method: 'faulty_methods:fatal'}]")
    record = assert_records_agree(finished_study(tmp_path / "study", *words, cwd=ROOT / "tests"))
    assert [run.status for run in record.where()] == ["complete", "failed", "complete"]
    assert "died 4 times" in record.where()[1].cause


@pytest.mark.slow
def test_a_study_under_tune_stops_when_its_first_trials_all_fail_alike(tmp_path):
    # A search of the rate could draw one that works before the third failure.
    process = run_study(tmp_path / "study", "--set", "train.lr=1e30", "--set", "search.ranges.lr=null")
    assert process.returncode == 2 and "all failed" in process.output() and "NaN" in process.output()
    assert len(Record.open(tmp_path / "study").where(status="failed")) == 3 and "Traceback" not in process.output()


@pytest.mark.slow
def test_a_bucket_and_an_mlflow_server_that_is_down_for_a_while(tmp_path):
    import boto3

    s3_port, port, folder = free_port(), free_port(), tmp_path / "study"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": tmp_path}
    servers = [subprocess.Popen([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(s3_port)], **quiet)]
    try:
        wait_for(lambda: listening(s3_port))
        keys = {"aws_access_key_id": "me", "aws_secret_access_key": "hunter2", "region_name": "us-east-1"}
        s3 = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{s3_port}", **keys)
        s3.create_bucket(Bucket="work")
        storage = f"s3://me:hunter2@work/a?scheme=http&region=us-east-1&endpoint_override=127.0.0.1:{s3_port}"
        uri = f"http://me:hunter2@127.0.0.1:{port}"
        words = (*ONE_LONG_RUN, "--trials", 1, "--storage", storage, "--set", "resources.max_concurrent=1")
        servers.append(process := start_study(folder, *words, env={"MLFLOW_TRACKING_URI": uri}))
        wait_for(
            lambda: any("checkpoints/0" in o["Key"] for o in s3.list_objects_v2(Bucket="work").get("Contents", [])),
            process,
        )
        wait_for(lambda: results(folder), process)
        assert "MLflow is not taking runs" in process.output()
        for each in (paused := family(process)[:1]):  # so that the study cannot end before the server is up
            each.suspend()
        serve = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
        env = {**os.environ, **ENVIRONMENT, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        servers.append(subprocess.Popen(serve, env=env, **quiet))
        wait_for(lambda: listening(port))
        paused[0].resume()
        assert process.wait(400) == 0, process.output()
        assert len(assert_records_agree(folder, uri).where(status="complete")) == 2
        left = [each["Key"] for each in s3.list_objects_v2(Bucket="work")["Contents"] if each["Size"]]
        assert all("/record/" in key or "/folders/" in key for key in left) and any(
            "report.html" in key for key in left
        )
    finally:
        kill([each for server in servers for each in family(server)])
    assert not (folder / "mlflow.db").exists() and "hunter2" not in process.output()
    assert not any(b"hunter2" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.slow
def test_a_full_disk_gives_a_message_and_keeps_earlier_results(study, tmp_path):
    (tmp_path / "disk").mkdir()
    script = """mount -t tmpfs -o size=64m full disk || exit 77
        cp -r "$0" disk/study; cat /dev/zero > disk/filler 2> /dev/null; truncate -s -30K disk/filler
        "$@"; code=$?; cp -r disk/study after; exit $code"""
    # The first check must find room, as when the disk fills only after the study has started.
    had_room = "import shutil; roomy = shutil.disk_usage('.'); shutil.disk_usage = lambda path: roomy"
    program = f"{had_room}; {WITH_FEW_ROWS}; import raydebias.cli; raydebias.cli.study_main()"
    words = [
        sys.executable,
        "-c",
        program,
        "demo",
        "--out",
        "disk/study",
        "--serial",
        *map(str, QUICK),
        "--trials",
        "15",
    ]
    private = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    done = subprocess.run([*private, "sh", "-c", script, study, *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    assert "No space left" in done.stderr or "disk is full" in done.stderr
    assert results(study).items() <= results(tmp_path / "after").items()
    assert not Record.open(tmp_path / "after").where(status="failed")
