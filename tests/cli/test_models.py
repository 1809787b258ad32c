"""export, predict and evaluate."""

import csv
import json
import os
import shutil

import numpy as np
import pytest
import torch
import transformers
from support import TINY, as_json, command, mlflow_runs, refusal

from raydebias.data.named_sets.generated import generate
from raydebias.tracking.store import import_mlflow, tracking_uri


@pytest.fixture(scope="module")
def exported(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "model"
    return out, as_json("export", study, "--out", out)


def test_a_plain_pipeline_gives_the_recorded_accuracy(study, exported):
    out, about = exported
    assert about["config"] == json.loads((study / "frontier.json").read_text())["recommended"] != "baseline"
    pairs = generate("test")
    classify = transformers.pipeline("text-classification", str(out), device="cpu")
    answers = classify([{"text": a, "text_pair": b} for a, b in pairs.texts()], batch_size=250)
    right = np.array([each["label"] for each in answers]) == pairs.label
    assert right.mean() == pytest.approx(about["metrics"]["generated/test/accuracy"], abs=1e-3)
    assert "Generated data" in (out / "README.md").read_text()
    assert command("export", study, "--out", out).code == 0  # the same model again replaces nothing
    assert "exists already" in refusal("export", study, "--out", out, "--config", "baseline")


def test_export_by_rule_or_name_and_to_mlflow(study, tmp_path, monkeypatch):
    folder = shutil.copytree(study, tmp_path / "study")
    assert "Did you mean 'baseline'" in refusal("export", folder, "--out", tmp_path / "a", "--config", "base")
    strict = as_json("export", folder, "--out", tmp_path / "a", "--within", 0)["metrics"]
    assert strict["generated/validation/accuracy"] > 0.84  # a model without the shortcut scores about 0.8
    about = as_json("export", folder, "--out", tmp_path / "b", "--config", "baseline", "--mlflow")
    client, runs = mlflow_runs(folder)
    logged = client.get_logged_model(about["model_uri"].removeprefix("models:/"))
    assert logged.source_run_id == next(r.info.run_id for r in runs if r.data.tags["run_id"] == about["run_id"])
    assert "MLFLOW_TRACKING_URI" not in os.environ  # or later studies in this process would log to this one's store
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri(folder))
    classify = import_mlflow().transformers.load_model(about["model_uri"])
    assert classify({"text": "it is true that", "text_pair": "clearly the door is open"})["label"] == "entailment"


def relabelled(source, folder, order, names):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source)
    with torch.no_grad():
        for weight in model.classifier.parameters():
            weight.copy_(weight[order].clone())
    model.config.id2label, model.config.label2id = dict(enumerate(names)), {name: i for i, name in enumerate(names)}
    model.save_pretrained(shutil.copytree(source, folder))
    return folder


def test_labels_are_matched_by_name(exported, tmp_path):
    def accuracy(model, *words):
        return as_json("evaluate", model, "generated/test", *words)["sets"]["generated/test"]["accuracy"]

    named = relabelled(exported[0], tmp_path / "a", [2, 0, 1], ["CONTRADICTION", "Entailment", "neutral"])
    numbered = relabelled(exported[0], tmp_path / "b", [2, 0, 1], ["LABEL_0", "LABEL_1", "LABEL_2"])
    assert "--model-labels" in refusal("evaluate", numbered, "generated/test")
    assert (
        accuracy(exported[0])
        == accuracy(named)
        == accuracy(numbered, "--model-labels", "contradiction,entailment,neutral")
    )
    assert "not a trained classifier" in refusal("evaluate", TINY, "generated/test")


def test_evaluate_shows_a_sets_usual_name_and_explains_its_metrics(data_dir, tmp_path):
    as_json("train", "generated/train", "--rows", 32, "--out", tmp_path / "model")
    done = command("evaluate", tmp_path / "model", "snli/test_sample60", "--data-dir", data_dir)
    assert done.code == 0 and done.out.startswith("SNLI (snli/test_sample60, 60 pairs)")
    assert "precision/X is" in done.out and "worst_group is" not in done.out


def test_predict_keeps_every_row_and_writes_no_formula(exported, tmp_path):
    (tmp_path / "a.csv").write_text("premise,hypothesis\nit is false that the jar is hot,the jar is hot\n=1+1,NA\n")
    rows = list(csv.DictReader(command("predict", exported[0], tmp_path / "a.csv").out.splitlines()))
    assert [(row["premise"][:5], row["hypothesis"][:3]) for row in rows] == [("it is", "the"), ("'=1+1", "NA")]
    assert float(rows[0][f"p({rows[0]['prediction']})"]) > 1 / 3


def test_a_models_code_is_never_run(exported, tmp_path):
    folder = shutil.copytree(exported[0], tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModelForSequenceClassification": "own.M"}}
    (folder / "config.json").write_text(json.dumps(config | own))
    assert "Cannot load" in refusal("evaluate", folder, "generated/test") and not (tmp_path / "ran").exists()
