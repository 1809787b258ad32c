"""Rows that a study trains or selects on count towards no score, and a set's labels mean one thing."""

import json

import numpy as np
import pytest
import safetensors.numpy
from support import SMALL, as_json, refusal, serial

from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.io.files import to_json_lines

TRAIN, SELECT, FRESH = (generate(split).records()[:300] for split in ("train", "challenge_dev", "challenge"))
ONE_RUN = (*SMALL, "--trials", 0, "--seeds", 1)


def with_files(folder, **files):
    """The words for the demo on these files, where own/test is the out-of-domain test set."""
    for name, rows in ({"train": TRAIN} | files).items():
        (folder / f"{name}.jsonl").write_text(to_json_lines(rows))
    sets = {f"own/{path.stem}": {"path": str(path)} for path in folder.glob("*.jsonl")}
    data = {"sets": sets, "train": "own/train", "out_of_domain": {"test": "own/test"}}
    return *ONE_RUN, "--set", f"data={json.dumps(data)}"


def test_shared_rows_are_left_out_of_every_score(tmp_path):
    shouted = [row | {"premise": row["premise"].upper() + "!"} for row in TRAIN[:60]]
    record = serial(tmp_path / "study", *with_files(tmp_path, test=[*shouted, *SELECT[:45], *FRESH[:150]]))
    (run,) = record.where(stage="confirm")
    logits = safetensors.numpy.load_file(record.folder / "trials" / run.run_id / "logits.safetensors")["own/test"]
    answers = np.array(NLI_LABELS)[logits[105:].argmax(1)]
    right = np.mean(answers == [row["label"] for row in FRESH[:150]])
    found = json.loads(record.paths.summary.read_text())
    assert found["configs"][0]["y"] == pytest.approx(right)
    assert found["overlap"]["own/test"].items() >= {"in_training": 60, "in_selection": 45, "left_out": 105}.items()
    assert "The score is of the other 150." in record.paths.tables[0].read_text()

    # An import that knows only the shared rows gains nothing from them.
    wrong = [row | {"label": NLI_LABELS[NLI_LABELS.index(row["label"]) - 1]} for row in FRESH[:150]]
    rows = [{**row, "prediction": row["label"]} for row in (*shouted, *SELECT[:45], *wrong)]
    (tmp_path / "rival.json").write_text(json.dumps(rows))
    as_json("import", record.folder, "--name", "Rival", "--on", "own/test", tmp_path / "rival.json")
    compared = as_json("compare", record.folder, "baseline", "Rival")["sets"]["own/test"]
    assert (compared["a"], compared["b"], compared["pairs"]) == (pytest.approx(right), 0, 150)


@pytest.mark.parametrize("mode", ["--serial", "--dry-run"])
def test_a_copy_of_the_training_set_is_refused(tmp_path, mode):
    words = with_files(tmp_path, test=[*TRAIN, *FRESH[:12]])
    said = refusal("study", "demo", *words, mode, "--out", tmp_path / "study")
    assert "300 are in the training set" in said and "the 12 that remain are too few" in said
    assert not (tmp_path / "study").exists()


def test_a_published_set_keeps_its_published_score(data_dir, tmp_path):
    data = {
        "train": "fever/train",
        "in_domain": {"select": "fever/validation_select_sample100", "test": "fever/validation_test_sample100"},
        "out_of_domain": {"select": "fever/symmetric_v2_dev", "test": "fever/symmetric_v2_test"},
        "also": ["fever/symmetric"],
    }
    words = ("--data-dir", data_dir, "--set", f"data={json.dumps(data)}")
    record = serial(tmp_path / "study", *words, *ONE_RUN, "--set", "data.train_rows=3000")
    assert len(record.sets["fever/symmetric"].pairs) == 717 and len(record.sets["fever/symmetric_v2_test"].pairs) < 712
    (run,) = record.where(stage="confirm")
    right = 712 * run.metrics["fever/symmetric_v2_test/accuracy_on_all_rows"]
    assert right == pytest.approx(round(right)) and "so it is no held-out score" in record.paths.page.read_text()


@pytest.mark.parametrize(("meaning", "answers"), [("non-entailment", NLI_LABELS[1:]), ("neutral", ("neutral",))])
def test_the_user_says_what_a_two_way_sets_neutral_means(tmp_path, meaning, answers):
    words = with_files(tmp_path, test=[row for row in FRESH if row["label"] != "contradiction"])
    assert f"neutral={meaning}" in refusal("study", "demo", *words, "--serial", "--out", tmp_path / "study")
    record = serial(tmp_path / "study", *words, "--set", f"data.sets.own/test.label_names.neutral={meaning}")
    assert record.sets["own/test"].classes[meaning] == answers
