"""A fair search: equal shares, a tuned baseline, and draws that a pause does not change."""

import itertools
import json
import shlex
from collections import Counter
from dataclasses import replace

import numpy as np
import optuna
import pandas
import pytest
from support import SMALL, as_json, serial

from raydebias.analysis.findings import find
from raydebias.analysis.tuning import expected_best
from raydebias.plan.jobs import search_jobs
from raydebias.plan.search import SearchPlanner, draw
from raydebias.record.folder import Record
from raydebias.spec.file import read_study
from raydebias.spec.space import Space


def searched(study, changes, pause_every=None, runs=None):
    """The runs of a search whose scores are a known function of the rate, with no training."""
    spec = read_study("demo", changes)["cpu"]
    manifest = Record.open(study).manifest
    versions = dict.fromkeys(["rubi", "rubi_log", "augmentation", "bias model overlap"], 1) | manifest.method_versions
    record = Record(study / "nowhere", replace(manifest, spec=spec, method_versions=versions))
    record.runs = dict(runs or {})
    record.stored_logits = lambda run: dict.fromkeys(spec.data.selection if run.finished else ())
    while True:
        before = len(record.runs)
        jobs = search_jobs(record, SearchPlanner(Space(spec), record).settings())
        for job in itertools.islice(jobs, pause_every):
            run = job.run
            score = 1 / (1 + abs(np.log(run.recipe["lr"] / 2e-3)))
            metrics = {f"{name}/accuracy": score for name in spec.data.selection}
            record.runs[job.id] = replace(run, status="complete", finished=1.0, metrics=metrics)
        if len(record.runs) == before:
            return record


@pytest.mark.parametrize("trials", [1, 4, 7, 23])
def test_the_trials_are_shared_equally_with_the_baseline(study, trials):
    counts = Counter(run.arm for run in searched(study, {"search.trials": trials}).where())
    shares = [counts[arm] for arm in ("baseline", "poe", "dfl", "mce", "rubi")]
    assert sum(shares) == 1 + trials and max(shares) - min(shares) <= 1 and shares[0] == max(shares)


def test_an_arm_with_nothing_left_to_vary_gives_its_share_back(study):
    def counts(ranges):
        runs = searched(study, {"search.trials": 14, "search.ranges": {"lr": None, **ranges}}).where()
        return Counter(run.arm for run in runs)

    assert counts({}) == {"baseline": 1, "poe": 4, "dfl": 4, "mce": 3, "rubi": 3}
    assert counts({"epochs": {"low": 1, "high": 2}}) == {"baseline": 2, "poe": 4, "dfl": 3, "mce": 3, "rubi": 3}


def test_augmentation_alone_is_a_method_beside_the_baseline(study):
    changes = {"search": {"trials": 11, "methods": ["none", "poe"], "augment": ["all", "none"]}}
    runs = searched(study, changes).where()
    assert Counter(run.arm for run in runs) == {"baseline": 4, "none": 4, "poe": 4}
    assert all(("augment" in run.setting.values()) == (run.arm == "none") for run in runs if run.arm != "poe")


def test_neither_a_pause_nor_growth_changes_the_draws(study):
    changes = {"search.trials": 26, "search.methods": ["poe", "dfl"]}  # nine each, so TPE draws too
    whole = [run.config for run in searched(study, changes).where()]
    assert len(set(whole)) == 27 and whole == [run.config for run in searched(study, changes, pause_every=1).where()]
    smaller = searched(study, {"search.trials": 7, "search.methods": ["poe"]})
    assert {run.config for run in searched(study, changes, runs=smaller.runs).where()} == set(whole)
    assert whole != [run.config for run in searched(study, changes | {"search.seed": 1}).where()]


def test_every_part_of_the_recipe_can_be_searched_for_every_arm():
    ranges = {"epochs": [1, 3], "batch_size": [8, 64], "weight_decay": [0, 0.1], "warmup": [0, 0.2], "lr": [1e-4, 1e-3]}
    changes = {"search.ranges": {name: {"low": low, "high": high} for name, (low, high) in ranges.items()}}
    space, study = Space(read_study("demo", changes)["cpu"]), optuna.create_study()
    study.sampler = optuna.samplers.RandomSampler(0)
    for arm in ("baseline", "dfl"):
        recipes = [draw(space, arm, study.ask()).training(space.spec.train) for _ in range(30)]
        for name, (low, high) in ranges.items():
            values = {getattr(recipe, name) for recipe in recipes}
            assert len(values) > 2 and low <= min(values) and max(values) <= high


def test_a_settings_recipe_is_the_one_that_trains(tmp_path):
    words = (*SMALL, "--trials", 0, "--seeds", 0)
    grid = "grid=[{lr: [0.003, 0.01]}, {lr: 0.01, epochs: 2, batch_size: 50}, {method: mce_ci, bias_model: bow}]"
    record = serial(tmp_path / "a", *words, "--set", grid)
    runs = {run.config: run for run in record.where()}
    assert list(runs)[:3] == ["baseline", "baseline lr=0.01", "baseline lr=0.01 epochs=2 batch_size=50"]
    assert [run.curve[-1]["step"] for run in runs.values()] == [5, 5, 12, 2]
    other = serial(tmp_path / "b", *words, "--set", "train.lr=0.01")
    name = "generated/validation"
    assert np.array_equal(other.logits(*other.where(), name), record.logits(runs["baseline lr=0.01"], name))
    trials = pandas.read_csv(tmp_path / "a/trials.csv")
    assert trials.lr.tolist() == [0.003, 0.01, 0.01, 0.003] and trials.batch_size.tolist() == [64, 64, 50, 256]
    assert "independent ensemble: batch_size 256" in (tmp_path / "a/report.html").read_text()
    assert "The baseline was not tuned" in (tmp_path / "b/report.html").read_text()
    assert not json.loads((tmp_path / "b/frontier.json").read_text())["baseline_tuned"]


def test_the_expected_best_equals_the_mean_over_every_draw():
    scores = [0.5, 0.9, 0.6, 0.6]
    exact = [np.mean([max(drawn) for drawn in itertools.product(scores, repeat=n)]) for n in (1, 2, 3, 4)]
    assert expected_best(scores) == pytest.approx(exact) and expected_best([]) == []


def test_the_report_gives_each_methods_trials_and_curve(study):
    found, trials = json.loads((study / "frontier.json").read_text()), pandas.read_csv(study / "trials.csv")
    assert {arm: each["trials"] for arm, each in found["search"].items()} == dict.fromkeys(
        ["baseline", "poe", "dfl", "mce"], 3
    )
    scores = trials[(trials.stage == "search") & (trials.method == "dfl")]["generated/challenge_dev/accuracy"]
    assert found["search"]["dfl"]["expected_best"]["generated/challenge_dev"] == pytest.approx(expected_best([*scores]))


def test_verdicts_are_against_the_tuned_baseline_and_the_reports_command_repeats_the_study(tmp_path):
    poor = ("--set", "train.lr=3.0e-4", "--set", "search.ranges.lr.low=5.0e-3", "--set", "data.train_rows=2000")
    words = (
        "--trials",
        2,
        "--seeds",
        2,
        "--set",
        "search.methods=[poe]",
        "--set",
        "train.batch_size=32",
        "--set",
        "model.layers=1",
    )
    record = serial(tmp_path / "a", *poor, *words)
    findings = find(record)
    assert (
        findings.results.reference.startswith("baseline lr=")
        and findings.main.points[0].name == findings.results.reference
    )
    untuned = findings.main.point("baseline")
    assert untuned.x_difference == pytest.approx(untuned.x - findings.main.points[0].x) and untuned.x_difference < -0.05
    assert "against the tuned baseline: the best on" in (tmp_path / "a/report.html").read_text()

    again = as_json("study", *shlex.split(record.manifest.command)[3:], "--out", tmp_path / "b", "--serial")
    assert again == json.loads((tmp_path / "a/frontier.json").read_text())
    assert list(Record.open(tmp_path / "b").runs) == list(record.runs)
