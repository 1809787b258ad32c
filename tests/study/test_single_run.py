"""`train` is a study's one run: it gives the same model, and leaves nothing else behind."""

from unittest import mock

import numpy as np
import safetensors.numpy
from support import as_json, refusal, serial

from raydebias.data.seen_rows import FILE
from raydebias.record.values import Stage

STUDY = """
data:
  train: generated/train
  train_rows: 100
  in_domain: {select: generated/validation_sample100, test: generated/test_sample100}
  out_of_domain: {select: generated/challenge_dev_sample100, test: generated/challenge_sample100}
model: {name: ./start}
train: {top_layers: 1, lr: 1.0e-3, epochs: 2, precision: fp32}
grid: [{method: poe, bias_model: hypothesis_ngrams, further_rows: 32}]
confirm: {seeds: 1, controls: false}
"""


def test_train_gives_the_model_of_a_studys_run_with_that_seed(tmp_path):
    as_json("train", "generated/train", "--rows", 200, "--model", "scratch", "--out", tmp_path / "start")
    (tmp_path / "study.yaml").write_text(STUDY)
    record = serial(tmp_path / "study", study=tmp_path / "study.yaml")
    (run,) = [run for run in record.where(stage=Stage.CONFIRM) if run.setting.method == "poe"]

    words = ("train", "generated/train", "--rows", 100, "--model", tmp_path / "start", "--seed", run.seed)
    words += ("--method", "poe", "--bias-model", "hypothesis_ngrams", "--set", "further_rows=32")
    words += ("--set", "train={top_layers: 1, lr: 1.0e-3, epochs: 2, precision: fp32}")
    out = tmp_path / "alone" / "model"
    with mock.patch("raydebias.execution.ray_cluster.Cluster.session", side_effect=AssertionError):
        printed = as_json(*words, "--validation", "generated/validation_sample100", "--out", out)

    of_study = safetensors.numpy.load_file(record.weights(run))
    of_train = safetensors.numpy.load_file(out / "model.safetensors")
    untrained = safetensors.numpy.load_file(tmp_path / "start" / "model.safetensors")
    assert not np.array_equal(of_train["classifier.weight"], untrained["classifier.weight"])
    for name, weights in of_study.items():
        np.testing.assert_array_equal(of_train[name], weights, err_msg=name)
    assert printed["validation"]["accuracy"] == run.accuracy("generated/validation_sample100")
    assert printed["bias_accuracy"] == run.metrics["bias/accuracy"]
    assert sorted(path.name for path in out.parent.rglob("*")) == sorted(
        ["model", "config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", FILE]
    )


def test_a_failed_training_names_its_cause_and_writes_nothing(tmp_path):
    words = ("train", "generated/train", "--rows", 64, "--model", "scratch", "--set", "train.lr=1.0e+30")
    assert "Try a lower train.lr" in refusal(*words, "--out", tmp_path / "model")
    assert not list(tmp_path.iterdir())
