"""A study's runs all start from one model, which reads the rows in one way. Stored layers belong to their tokens."""

import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
from support import ROOT, as_json, command, refusal, results, serial

from raydebias.models.fast_path import packed_encoder
from raydebias.steps.stored_layers import StoredLayers

OTHER_LETTERS = {"type": "Replace", "pattern": {"String": "the"}, "content": "a"}
STUDY = """
data:
  train: generated/train
  train_rows: 100
  in_domain: {select: generated/validation_sample100, test: generated/test_sample100}
  out_of_domain: {select: generated/challenge_dev_sample100, test: generated/challenge_sample100}
model: {name: ./start}
train: {top_layers: 1, lr: 1.0e-7, precision: fp32}
confirm: {seeds: 1}
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("same-start")
    as_json("train", "generated/train", "--rows", 300, "--model", "scratch", "--out", home / "start")
    (home / "study.yaml").write_text(STUDY)
    serial(home / "out", study=home / "study.yaml")
    return home


@pytest.fixture
def home(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "home")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def forget_what_this_release_records(home):
    study = json.loads((home / "out/study.json").read_text())
    del study["model"]["config"]
    for split in study["splits"].values():
        del split["tokens"]
    (home / "out/study.json").write_text(json.dumps(study))


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("tokenizer.json", {"normalizer": OTHER_LETTERS}, "the tokenizer's output for the data in generated/train"),
        ("config.json", {"hidden_act": "relu"}, "hidden_act in the model's config.json was gelu and is now relu"),
    ],
)
def test_a_changed_tokenizer_or_configuration_is_refused(home, file, change, cause, is_older):
    serial(home / "out", study=home / "study.yaml")  # it records where the model has moved to
    if is_older:
        forget_what_this_release_records(home)
    before = results(home / "out")
    edit(home / "start" / file, **change)
    assert cause in refusal("study", home / "study.yaml", "--out", home / "out", "--serial", "--seeds", 2)
    assert results(home / "out") == before
    if not is_older:
        assert "Undo the change" in refusal("export", home / "out", "--config", "baseline", "--out", home / "model")


def test_a_change_without_effect_is_accepted(home):
    edit(home / "start/config.json", transformers_version="4.0.0", use_cache=False)
    assert len(serial(home / "out", "--seeds", 2, study=home / "study.yaml").where(config="baseline")) == 3


def test_layers_stored_before_a_kill_are_not_read_for_other_rows(home):
    words = ("study", home / "study.yaml", "--out", home / "killed", "--serial", "--seeds", 2)
    with mock.patch("raydebias.study.monitor.Monitor.announce", side_effect=[None] * 2 + [KeyboardInterrupt]):
        assert command(*words).code == 130
    assert list((home / "killed/cache").iterdir())
    grown, whole = (
        serial(home / name, "--seeds", 2, "--set", "probe=true", study=home / "study.yaml")
        for name in ("killed", "whole")
    )
    assert grown.runs.keys() == whole.runs.keys()
    for run in whole.where(stage="confirm"):
        for name, logits in whole.stored_logits(run).items():
            assert grown.logits(run, name) == pytest.approx(logits, abs=2e-3)


def test_states_too_large_for_float16_are_computed_at_every_use(home):
    weights = safetensors.numpy.load_file(path := home / "start/model.safetensors")
    weights["bert.encoder.layer.0.output.LayerNorm.bias"][0] = 1e5
    safetensors.numpy.save_file(weights, path, {"format": "pt"})
    with mock.patch.object(StoredLayers, "make", autospec=True, side_effect=StoredLayers.make) as make:
        record = serial(home / "large", study=home / "study.yaml")
    assert make.called and {run.status for run in record.where()} == {"complete"}
    assert all(np.isfinite(record.logits(run, record.spec.data.validation)).all() for run in record.where())


def test_the_original_is_exported_only_by_name(home):
    assert "nothing better than the original" in refusal("export", home / "out", "--out", home / "model")
    assert as_json("export", home / "out", "--config", "original", "--out", home / "model")["config"] == "original"


def test_a_users_edits_outlast_a_copy_without_hidden_files_and_a_resumption(home):
    (home / "out/table.tex").write_text("mine")
    edit(home / "out/model/config.json", note="mine")
    edited = (home / "out/model/config.json").read_text()
    copy = shutil.copytree(home / "out", home / "copy", ignore=shutil.ignore_patterns(".*"))
    serial(copy, study=home / "study.yaml")
    assert (copy / "table.kept-1.tex").read_text() == "mine"
    assert (copy / "model/config.kept-1.json").read_text() == edited


def test_a_users_files_beside_the_models_are_not_exported(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-3", tmp_path / "study")
    (folder / "model/notes").mkdir()
    (folder / "model/notes/a.txt").write_text("mine")
    as_json("export", folder, "--out", tmp_path / "model")
    assert sorted(path.name for path in (tmp_path / "model").iterdir()) == [
        "README.md", "config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json",
    ]  # fmt: skip


def test_no_test_works_in_the_checkout():
    assert not Path.cwd().is_relative_to(ROOT)


def test_train_runs_the_frozen_layers_once_and_gives_the_model_that_recomputing_them_does(home):
    words = ("train", "generated/train", "--rows", 96, "--model", home / "start", "--method", "poe")
    words += ("--bias-model", "hypothesis", "--set", "train={top_layers: 1, epochs: 3, precision: fp32}", "--out")
    passes = {}
    for name, can_store in (("stored", True), ("recomputed", False)):
        with (
            mock.patch("raydebias.plan.layer_storage.can_store", return_value=can_store),
            mock.patch.object(packed_encoder, "lower_states", side_effect=packed_encoder.lower_states) as lower,
        ):
            as_json(*words, home / name)
        passes[name] = sum(len(call.args[1]) for call in lower.call_args_list)
    assert 2 * 96 <= passes["stored"] < 2 * 96 + 10 and passes["recomputed"] >= 6 * 96  # the pair and its hypothesis
    stored, recomputed = (safetensors.numpy.load_file(home / name / "model.safetensors") for name in passes)
    assert stored["classifier.weight"] == pytest.approx(recomputed["classifier.weight"], abs=1e-4)
    assert all(path.is_file() for path in (home / "stored").iterdir())
