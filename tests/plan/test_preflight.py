"""Before and around a study: its estimate, the doctor, its time budget, its memory and its copy in the storage."""

import json
import os
import shutil
import subprocess
import sys
from collections import namedtuple
from unittest import mock

import pytest
import torch
from support import ROOT, SMALL, as_json, assert_records_agree, command, free_port, refusal, results, serial

from raydebias.execution import worker_checks
from raydebias.execution.job_fault import Fault
from raydebias.execution.ray_cluster import Cluster
from raydebias.execution.trial import holding
from raydebias.models.classifier import PackedClassifier
from raydebias.record.folder import Record
from raydebias.spec.fields import Resources
from raydebias.study.budget import Budget

FIXED = (*SMALL, "--trials", 0, "--seeds", 2, "--set", "grid=[{epochs: 2, batch_size: 20}]")
FIXED += ("--set", "confirm.controls=false")


def test_a_dry_run_counts_the_steps_that_the_study_then_takes(tmp_path):
    plan = as_json("study", "demo", "--out", tmp_path / "out", *FIXED, "--dry-run", "--price", 3)
    assert not list(tmp_path.iterdir()) and "timed trial" in plan["hours_basis"] and not plan["notes"]
    runs = serial(tmp_path / "out", *FIXED).where()
    assert (plan["total_runs"], plan["total_steps"]) == (len(runs), sum(run.curve[-1]["step"] for run in runs))
    assert plan["cost"] == pytest.approx(3 * plan["hours"]) and plan["gpu_bytes"] is None
    assert plan["disk_bytes"] > sum(path.stat().st_size for path in tmp_path.rglob("model.safetensors"))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_gpu_profile_is_priced_without_a_gpu_or_its_data(tmp_path):
    words = ("study", "hans_second_stage", "--profile", "gpu", "--data-dir", tmp_path, "--set", "model={name: scratch}")
    one = ("--trials", 0, "--seeds", 0, "--dry-run")
    plan = as_json(*words, *one)
    assert plan["total_steps"] == 3 * -(-549_367 // 32) and plan["hours_basis"].startswith("not measured")
    assert plan["hours"] == pytest.approx(plan["total_steps"] * 0.03 / 3600, rel=0.05)
    assert "no GPU here" in plan["notes"][0] and "data was not read" in plan["notes"][1]
    assert as_json(*words, *one, "--set", "resources.pieces=4")["gpu_bytes"] < plan["gpu_bytes"]
    assert "not measured" in command(*words, "--dry-run").out
    assert "--profile cpu" in refusal(*words, "--out", tmp_path / "out")


@pytest.mark.parametrize("words", [("--price", 1), ("--dry-run", "--price", -1), ("--hours", 0), ("--hours", "nan")])
def test_a_senseless_price_or_budget_is_refused(words):
    assert words[-2] in refusal("study", "demo", *words)


def test_the_doctor_passes_a_sound_machine_and_leaves_nothing(tmp_path):
    found = as_json("doctor", "demo", *SMALL, "--out", tmp_path / "out")
    assert found["passed"] and not list(tmp_path.iterdir())
    assert [check["name"].removesuffix(" on this machine") for check in found["checks"]] == [
        "room", "data and model", "tracking", "memory", "disk", "storage", "versions", "disk", "device", "training",
    ]  # fmt: skip


def usage(free):
    return mock.patch("shutil.disk_usage", return_value=namedtuple("Usage", "free")(free))


def other_versions():
    own = worker_checks.versions()
    return mock.patch.object(worker_checks, "versions", side_effect=[own, own | {"torch": "1.0"}])


def a_card():
    return mock.patch("torch.cuda.device_count", return_value=1)


FAULTS = {
    "room": (("--workers", 999), mock.MagicMock, "Lower --workers"),
    "data and model": (("--set", "data.train=snli/train", "--data-dir", ROOT / "docs"), mock.MagicMock, "has no snli"),
    "tracking": (
        (),
        lambda: mock.patch.dict(os.environ, MLFLOW_TRACKING_URI=f"http://me:hunter2@127.0.0.1:{free_port()}"),
        "unset MLFLOW_TRACKING_URI",
    ),
    "disk": ((), lambda: usage(1000), "--keep-weights first"),
    "storage": (("--storage", ROOT / "README.md/inside"), mock.MagicMock, "The storage at"),
    "versions on this machine": ((), other_versions, "torch 1.0 against"),
    "disk on this machine": ((), lambda: usage(10**9), "TMPDIR"),
    "device on this machine": (("--set", "resources.gpus=1"), a_card, "resources.gpus=0"),
    "training on this machine": (
        (),
        lambda: mock.patch.object(PackedClassifier, "forward", side_effect=torch.OutOfMemoryError()),
        "Raise resources.pieces",
    ),
    "gradient exchange": (
        ("--workers", 2),
        lambda: mock.patch.object(Cluster, "ask_together", return_value=Fault("error", "Connection refused.")),
        "--workers 1",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_doctor_names_each_fault_and_its_mend(tmp_path, name):
    if name.startswith("device") and torch.cuda.is_available():
        pytest.skip("needs a machine without a GPU")
    words, provoked, mend = FAULTS[name]
    with provoked():
        done = command("doctor", "demo", *SMALL, "--profile", "cpu", "--out", tmp_path / "out", *words, "--json")
    failed = {check["name"]: check["detail"] for check in json.loads(done.out)["checks"] if not check["passed"]}
    assert done.code == 1 and mend in failed[name] and "hunter2" not in done.out + done.err


@pytest.mark.slow
def test_the_doctor_really_exchanges_gradients(tmp_path):
    interface = {"GLOO_SOCKET_IFNAME": "none0"}  # workers that share a node use loopback, whatever this says
    words = [sys.prefix + "/bin/raydebias", "doctor", "demo", "--profile", "cpu", "--workers", "2"]
    done = subprocess.run(words, cwd=tmp_path, env=os.environ | interface, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1].startswith("ok     gradient exchange")


def test_a_budget_ends_the_search_in_time_to_confirm_and_the_same_command_goes_on(tmp_path):
    words, folder = (*SMALL, "--trials", 5, "--seeds", 1, "--set", "search.methods=[poe, dfl]"), tmp_path / "out"
    asked = []

    def allows(_, seconds):
        asked.append(seconds)
        return len(asked) < 3

    with mock.patch.object(Budget, "allows", allows):
        cut = serial(folder, *words, "--hours", 1)
    assert len(cut.searched()) == 3 and cut.where(stage="confirm", status="complete") and all(asked)
    assert "ended the search after 3 of 6 runs" in (folder / "report.html").read_text()
    before, whole = results(folder), serial(folder, *words, "--hours", 1)
    assert len(whole.searched()) == 6 and before.items() < results(folder).items()
    assert "ended the search" not in (folder / "report.html").read_text()
    assert Budget(1).allows(2800) and not Budget(1).allows(2900) and Budget(None).allows(10**9)


def test_a_spent_budget_stops_a_running_trial(tmp_path, monkeypatch):
    words = (*SMALL, "--trials", 0, "--seeds", 0, "--set", "grid=[{method: 'faulty_methods:slow'}]")
    monkeypatch.setenv("STEP_SECONDS", "600")
    assert "is spent" in refusal("study", "demo", "--out", tmp_path / "out", "--serial", *words, "--hours", 0.002)
    monkeypatch.setenv("STEP_SECONDS", "0")
    assert (
        len(assert_records_agree(serial(tmp_path / "out", *words, tracked=True).folder).where(status="complete")) == 2
    )


def test_out_of_memory_is_retried_in_smaller_pieces_with_the_same_result(tmp_path):
    words, forward, refused = (*FIXED, "--seeds", 0, "--set", "model.dropout=0"), PackedClassifier.forward, []

    def on_a_small_card(self, tokens):
        if torch.is_grad_enabled() and len(tokens) > 16:
            refused.append(len(tokens))
            raise torch.OutOfMemoryError
        return forward(self, tokens)

    words += ("--set", "train.batch_size=64", "--set", "train.precision=fp32")
    with mock.patch.object(PackedClassifier, "forward", on_a_small_card):
        small = serial(tmp_path / "small", *words)
    large = serial(tmp_path / "large", *words)
    assert refused == [64, 32] and small.runs.keys() == large.runs.keys()
    for run in large.where():
        logits = [record.logits(run, "generated/validation") for record in (small, large)]
        torch.testing.assert_close(*logits, atol=1e-3, rtol=0)


def test_a_share_of_a_card_caps_its_memory_and_frees_it_afterwards():
    cuda = dict.fromkeys(["set_per_process_memory_fraction", "empty_cache", "is_initialized"], mock.DEFAULT)
    with mock.patch.multiple(torch.cuda, **cuda) as called, mock.patch("raydebias.train.hardware.gpu_device") as card:
        with holding(Resources(gpus=0.25)):
            called["set_per_process_memory_fraction"].assert_called_once_with(0.25, card())
            called["empty_cache"].assert_not_called()
        called["empty_cache"].assert_called_once()


def test_a_lost_folder_comes_back_from_the_storage_and_another_study_starts_afresh(tmp_path, monkeypatch):
    folder, words = tmp_path / "out", (*FIXED, "--storage", tmp_path / "bucket")
    with mock.patch("raydebias.study.monitor.Monitor.announce", side_effect=[None] * 3 + [KeyboardInterrupt]):
        assert command("study", "demo", "--out", folder, "--serial", *words).code == 130
    before, first = results(folder), Record.open(folder)
    shutil.rmtree(folder)
    assert "has a copy" in as_json("study", "demo", "--out", folder, *words, "--dry-run")["notes"][0]
    record = assert_records_agree(serial(folder, *words, tracked=True).folder)
    assert len(before) == 4 and before.items() < results(folder).items() and record.manifest.id == first.manifest.id
    assert all(map(record.weights, record.where(stage="confirm")))
    copy = tmp_path / "bucket" / record.manifest.id / "record"
    assert Record.open(copy).runs == record.runs and (copy / "report.html").exists()

    shutil.rmtree(folder)
    other = serial(folder, *words, "--seeds", 0, "--set", "train.lr=0.001")
    assert other.manifest.id != record.manifest.id and Record.open(copy).runs == record.runs


def test_a_copied_folder_has_its_own_place_in_the_storage(tmp_path):
    words = (*SMALL, "--trials", 0, "--storage", tmp_path / "bucket", "--seeds")
    source = serial(tmp_path / "source", *words, 1)
    copy = serial(shutil.copytree(source.folder, tmp_path / "copy"), *words, 2)
    for record in (source, copy):
        shutil.rmtree(record.folder)
        assert serial(record.folder, *words, 1).runs == record.runs
    assert len(copy.runs) > len(source.runs)


@pytest.mark.slow
def test_gpu_check_needs_no_network_and_none_of_the_studys_libraries(tmp_path):
    absent = ["ray", "optuna", "mlflow", "datasets", "typer", "pydantic", "matplotlib", "openpyxl", "lemminflect"]
    absent.append("icu4py")
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({absent}))")
    env = {k: v for k, v in os.environ.items() if k != "RAYDEBIAS_DATA"} | {"HF_HOME": str(tmp_path)}
    words = ["make", "gpu-check", f"PYTHON={sys.executable}", "DEVICE=cpu", "ARGS=--patience 10"]
    done = subprocess.run(words, cwd=ROOT, env=env | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0 and "times the tuned Trainer" in done.stdout, done.stdout + done.stderr
    assert done.stdout.count("| ok |") == 7 and "| tests that need icu4py | skipped |" in done.stdout
