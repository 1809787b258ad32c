"""Repairing a trained model: a whole study, from `init --model` to the export."""

import json
import shutil
from collections import Counter
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
import transformers
from architectures import save_small
from support import as_json, assert_records_agree, command, refusal, serial

from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.data.pairs import words as words_of
from raydebias.execution import trial
from raydebias.io.files import to_json_lines
from raydebias.plan.estimate.forecast import Forecast
from raydebias.record.folder import Record
from raydebias.spec.file import read_study
from raydebias.steps.stored_layers import TRAINING, StoredLayers
from raydebias.study.study_data import gather_data


def test_the_rows_on_which_the_bias_model_is_most_confident_are_mixed_in_first(data_dir):
    def full_overlap(**changes):
        changes |= {
            "search.augment": [],
            "search.mix": ["wanli/train"],
            "search.ranges.mix_pairs": {"low": 9, "high": 500},
        }
        changes |= {"search.ranges.augment_pairs": None, "data.train": "snli/train_sample3000"}
        added = gather_data(read_study("hans_repair", changes)["cpu"], data_dir, None).added
        return np.mean([set(words_of(claim)) <= set(words_of(premise)) for premise, claim in added.texts()])

    assert full_overlap() > 0.8 > 0.3 > full_overlap(**{"data.confident_first": {"wanli/train": None}})


@pytest.fixture(scope="module")
def repair(tmp_path_factory):
    """The study that `init --model` writes for a model that has learnt the generated task's shortcut."""
    home = tmp_path_factory.mktemp("repair")
    as_json("train", "generated/train", "--model", "scratch", "--set", "train.lr=0.003", "--out", home / "model")
    for split, rows in {"train": 2000, "test": 600, "challenge": 600}.items():
        (home / f"{split}.jsonl").write_text(to_json_lines(generate(split).records()[:rows]))
    files = (
        "--train",
        home / "train.jsonl",
        "--validation",
        home / "test.jsonl",
        "--challenge",
        home / "challenge.jsonl",
    )
    assert command("init", "--model", home / "model", *files, "--out", home / "repair.yaml").code == 0
    grid = [{"method": "poe", "bias_model": "hypothesis", "from_baseline": True, "interpolate": 0.5, "epochs": 1}]
    changes = {"search.methods": ["poe_distil"], "search.deeper": {"top_layers": 2}, "grid": grid, "confirm.within": 50}
    changes |= {"train.lr": 0.01, "train.epochs": 2, "confirm.pareto": 0, "search.ranges.lr.high": 0.02}
    words = ["--trials", 1, "--seeds", 2, *(x for k, v in changes.items() for x in ("--set", f"{k}={json.dumps(v)}"))]
    made, work = Counter(), trial.work

    def damaging_once(load, job, *rest):
        work(load, job, *rest)
        made[job.step] += 1
        if isinstance(job.step, StoredLayers) and job.step.texts == TRAINING and made[job.step] == 1:
            path = load.results.store.folder / load.results.name_of(job.step)
            path.write_bytes(path.read_bytes()[:-2] + b"??")

    with mock.patch.object(trial, "work", damaging_once):
        serial(home / "study", *words, study=home / "repair.yaml")
    return home, words, made


def test_stored_layers_are_made_once_and_again_if_damaged(repair):
    made = {step.texts: count for step, count in repair[2].items() if isinstance(step, StoredLayers)}
    assert made == {TRAINING: 2, "hypothesis": 1, "selection": 1, "tests": 1}
    assert not (repair[0] / "study/cache").exists()


def test_the_original_is_scored_untouched_and_is_the_reference(repair):
    record = assert_records_agree(repair[0] / "study", tracked=False)
    found = json.loads(record.paths.summary.read_text())
    original, *others = found["configs"]
    (test_set,) = record.spec.data.test_objectives[1].sets
    (repair[0] / "part.jsonl").write_text(to_json_lines(record.sets[test_set].pairs.records()))
    (scores,) = as_json("evaluate", repair[0] / "model", repair[0] / "part.jsonl")["sets"].values()
    assert (original["name"], original["n"], original["y"]) == ("original", 1, pytest.approx(scores["accuracy"]))
    assert all(config["difference"] == pytest.approx(config["y"] - original["y"]) for config in others)
    assert "poe_distil" in found["search_pick"] and not found["missing"]
    assert [run.setting.recipe["top_layers"] for run in record.where(origin="deeper")] == [2]


def test_a_run_keeps_what_changed_and_exports_a_whole_model(repair, tmp_path):
    home = repair[0]
    before = safetensors.numpy.load_file(home / "model/model.safetensors")
    for config in ("baseline", "poe hypothesis:384 from_baseline epochs=1 interpolate=0.5", "original"):
        exported = as_json("export", home / "study", "--config", config, "--out", out := tmp_path / config[:4])
        after = safetensors.numpy.load_file(out / "model.safetensors")
        changed = {name for name in before if not np.array_equal(before[name], after[name])}
        if config == "original":
            assert not changed
        else:
            kept = safetensors.numpy.load_file(home / "study/trials" / exported["run_id"] / "model.safetensors")
            assert changed <= kept.keys() == {name for name in before if "embed" not in name and ".0." not in name}
    assert all(
        words in (tmp_path / "poe /README.md").read_text() for words in ("| before | after |", "calibration error")
    )
    classify = transformers.pipeline("text-classification", str(out))
    assert classify({"text": "it is hot", "text_pair": "it is hot"})["label"] in NLI_LABELS


def test_layers_that_would_not_fit_the_disk_are_recomputed_to_the_same_result(repair, tmp_path):
    home, words, _ = repair
    words = [*words, "--trials", 0, "--seeds", 0, "--set", "grid=[]", "--set", "search.deeper=null"]
    dry = ("study", home / "repair.yaml", "--serial", *words, "--dry-run", "--out", tmp_path / "study")
    with mock.patch("raydebias.execution.this_machine.Machine.has_room_now", return_value=False):
        assert as_json(*dry)["stores_layers"]
        with mock.patch("raydebias.plan.layer_storage._free_bytes", return_value=10**6):
            plan, record = as_json(*dry), serial(tmp_path / "study", *words, study=home / "repair.yaml")
    assert not plan["stores_layers"] and 10**6 < plan["stored_layers_bytes"] < 10**7
    stored = Record.open(home / "study")
    for run in record.where():
        name = record.spec.data.validation
        assert record.logits(run, name) == pytest.approx(stored.logits(run, name), abs=0.1)


def test_a_new_set_is_scored_without_training(repair, tmp_path):
    home, words, _ = repair
    folder = shutil.copytree(home / "study", tmp_path / "study")
    with mock.patch("raydebias.train.fit.optimise", side_effect=AssertionError):
        record = serial(
            folder, *words, "--set", "data.also=[generated/validation_sample60]", study=home / "repair.yaml"
        )
    assert all(run.has_score("generated/validation_sample60") for run in record.where(stage="confirm"))


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (["train.top_layers=1"], "pretrained transformer"),
        (["grid=[{anchor: 1}]"], "is not trained for these labels"),
        (["grid=[{method: poe_distil, bias_model: bow}]"], "is not trained for these labels"),
    ],
)
def test_what_needs_a_trained_model_is_refused_without_one(tmp_path, changes, said):
    words = [word for change in changes for word in ("--set", change)]
    assert said in refusal("study", "demo", "--serial", "--dry-run", "--out", tmp_path / "study", *words)


def test_init_writes_a_study_of_snli_and_hans_for_a_model_alone(tmp_path):
    save_small("bert", tmp_path / "nli")
    assert command("init", "--model", tmp_path / "nli", "--out", tmp_path / "s.yaml").code == 0
    spec = read_study(str(tmp_path / "s.yaml"))["cpu"]
    assert (spec.model.name, spec.data.train, spec.train.top_layers) == (str(tmp_path / "nli"), "snli/train", 1)
    save_small("bert", tmp_path / "moods", labels=("sad", "glad"))
    assert "sad, glad" in refusal("init", "--model", tmp_path / "moods", "--out", tmp_path / "t.yaml")


def test_the_forecast_counts_a_deeper_trys_confirmation_before_that_try_ends(repair):
    whole = Record.open(repair[0] / "study")
    record = Record(whole.folder, whole.manifest)
    record.runs = {run.run_id: run for run in whole.where(stage="search") if run.origin != "deeper"}
    deep_runs = Forecast(record.spec, record, scoring=lambda _, setting: setting.recipe.get("top_layers") == 2)
    assert deep_runs.left(len(record.searched())) == 1 + 2 * 2  # the try, and two seeds of it and of its control
