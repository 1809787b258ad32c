"""A study from its command to its files, with real Optuna and MLflow."""

import json
import os
import subprocess
import sys

import pandas
import pytest
import safetensors.numpy
from support import SMALL, assert_records_agree, free_port, mlflow_runs, refusal, serial

import raydebias
from raydebias.record.folder import Record


def test_the_records_agree_and_the_search_sees_no_test_set(study):
    record = assert_records_agree(study)
    searched = record.where(stage="search")
    assert [run.origin for run in searched] == ["baseline", *["default"] * 3, *["sampled"] * 8]
    for run in searched:
        assert set(safetensors.numpy.load_file(study / "trials" / run.run_id / "logits.safetensors")) == set(
            record.spec.data.selection
        )
        assert not any(name.startswith(("generated/test/", "generated/challenge/")) for name in run.metrics)
    assert {run.seed for run in record.where(stage="confirm")} == {1, 2, 3} and {run.seed for run in searched} == {0}
    assert len(list(study.rglob("model.safetensors"))) == len(record.where(stage="confirm"))
    assert not list(study.glob("trials/*/work"))


def test_the_frontier_is_made_of_the_means_in_trials_csv(study):
    found, trials = json.loads((study / "frontier.json").read_text()), pandas.read_csv(study / "trials.csv")
    means = trials[trials.stage == "confirm"].groupby("config")[[found["x"], found["y"]]].mean()
    assert found["confirmed"] and found["generated"] and found["x"] == "generated/test/accuracy"
    for config in found["configs"]:
        assert [config["x"], config["y"]] == pytest.approx(means.loc[config["name"]].tolist())
    poe = next(config for config in found["configs"] if config["name"].startswith("poe"))
    assert poe["verdict"] == "better" and poe["beyond_threshold"]
    assert trials[trials.method != "dfl"].gamma.isna().all() and trials[trials.method == "mce"].w.notna().all()


def test_a_progress_line_has_the_short_name_and_names_its_scores_as_mlflow_does(study):
    lines, record = study.with_suffix(".log").read_text().splitlines(), Record.open(study)
    run = record.where(stage="confirm")[0]
    in_domain, out_of_domain = map(run.accuracy, record.spec.data.selection)
    scores = f"In domain select {in_domain:.1%}, Out of domain select {out_of_domain:.1%}"
    confirmed = {line.partition("] confirm: ")[2].partition(", seed ")[0] for line in lines} - {""}
    names = json.loads((study / "frontier.json").read_text())["short_names"]
    assert any(line.endswith(f"confirm: {names[run.config]}, seed 1: {scores}") for line in lines)
    assert confirmed == {names[run.config] for run in record.where(stage="confirm")}
    assert any(line.startswith("This study ran on generated data.") for line in lines)


def test_mlflow_has_curves_tags_data_sets_and_the_report(study):
    client, runs = mlflow_runs(study)
    (summary,) = [run for run in runs if run.data.tags["stage"] == "summary"]
    assert "report.html" in [each.path for each in client.list_artifacts(summary.info.run_id)]
    run = next(run for run in runs if run.data.tags["stage"] == "confirm" and run.data.params["method"] == "dfl")
    assert {"bias/accuracy", "generated/test/accuracy", "generated/challenge/accuracy"} <= set(run.data.metrics)
    assert [point.step for point in client.get_metric_history(run.info.run_id, "train/loss")] == [
        *range(10, 91, 10),
        94,
    ]
    assert "generated/train" in {each.dataset.name for each in client.get_run(run.info.run_id).inputs.dataset_inputs}
    on = {each["name"] for each in json.loads((study / "frontier.json").read_text())["configs"] if each["on_frontier"]}
    assert {run.data.tags["config"] for run in runs if run.data.tags.get("on_frontier") == "true"} == on


@pytest.mark.slow
def test_serial_imports_no_ray_and_takes_one_worker(tmp_path):
    words = [sys.executable, "-X", "importtime", "-m", "raydebias.study", "demo", "--serial", *map(str, SMALL)]
    env = {**os.environ, "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{free_port()}"}
    done = subprocess.run([*words, "--trials=0", "--seeds=0"], capture_output=True, text=True, cwd=tmp_path, env=env)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "torch" in imported and "ray" not in imported
    assert "Lower --workers" in refusal("study", "demo", "--serial", "--workers", 2, "--dry-run")


@pytest.mark.slow
def test_hans_tiny_on_real_data(data_dir, tmp_path):
    words = ("--trials", 1, "--seeds", 0, "--set", "data.train_rows=8000", "--profile", "cpu")
    folder = serial(tmp_path / "study", *words, study="hans_tiny").folder
    found, baseline = json.loads((folder / "frontier.json").read_text()), Record.open(folder).where()[0]
    assert (
        baseline.accuracy("snli/validation") > 0.55 and "hans/select/heuristic/constituent/entailed" in baseline.metrics
    )
    assert not found["confirmed"] and "Nothing beats chance" in found["answer"] and "Unconfirmed" in found["answer"]
    assert "no confirmed configuration" in refusal("export", folder, "--out", tmp_path / "model")


def test_the_public_names():
    assert all(getattr(raydebias, name) for name in raydebias.__all__)


def test_every_mlflow_run_has_each_axis_of_the_chart_and_its_own_loss(study):
    client, logged = mlflow_runs(study)
    runs = Record.open(study).runs
    for theirs in (each for each in logged if each.data.tags["stage"] != "summary"):
        run, params = runs[theirs.data.tags["run_id"]], theirs.data.params
        assert [float(params[key]) for key in ("gamma", "w", "bias_capacity")] == [
            run.setting.values().get(key, -1) for key in ("gamma", "w", "bias_capacity")
        ]
        assert theirs.data.metrics["select_out_of_domain"] == run.accuracy("generated/challenge_dev")
        assert theirs.info.run_name.startswith("search: ") == ("test_in_domain" not in theirs.data.metrics)
        own = run.curve[-1]["loss"] - (run.curve[-1]["bias_loss"] if run.arm in ("poe", "dfl") else 0)
        assert theirs.data.metrics["train/loss"] == pytest.approx(own, abs=1e-5)


def test_mlflows_experiment_can_be_given_a_path(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Shared/nli")
    record = serial(tmp_path / "out", *SMALL, "--trials", 0, "--seeds", 0, tracked=True)
    client, runs = mlflow_runs(record.folder)
    assert client.get_experiment(runs[0].info.experiment_id).name == f"/Shared/nli {record.manifest.id}"
