"""What each command that reads pairs tells the user about them."""

import csv

import pytest
from support import as_json, command, refusal

from raydebias.data.labels import NLI_LABELS
from raydebias.data.task import load_task
from raydebias.spec.file import read_study


def write(path, header="premise,hypothesis,label", labels=NLI_LABELS, more=()):
    """Sixty pairs whose hypothesis gives an NLI label away, whatever `labels` calls it."""
    rows = [f"{path.stem} {row},it is {NLI_LABELS[row % 3]},{labels[row % 3]}" for row in range(60)]
    path.write_text("\n".join([header, *rows, *more]))
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train = write(folder / "train.csv", more=["a,b,NULL", "premise,hypothesis,label"])
    two_way = write(folder / "two.csv", labels=("entailment", "neutral", "neutral"))
    recipe = ("--model", "scratch", "--set", "train.epochs=20", "--set", "train.lr=0.01", "--set", "model.layers=1")
    return folder, as_json("train", train, "--validation", two_way, "--out", folder / "model", *recipe)


def test_train_evaluate_predict_and_audit_count_the_rows_left_out(trained, tmp_path):
    folder, found = trained
    path, model = folder / "train.csv", folder / "model"
    tally = {"in_file": 62, "read": 60, "left_out": {"repeating the header": 1, "unlabelled or marked NULL": 1}}
    for each in (found, as_json("evaluate", model, path), as_json("audit", path, "--out", tmp_path)):
        assert each["tally"][str(path)] == tally and "Read 60 of the 62 rows" in each["warnings"][0]
    done = command("predict", model, path)
    assert "Read 61 of the 62 rows" in done.err and len(list(csv.DictReader(done.out.splitlines()))) == 61


def test_predictions_outside_a_sets_labels_are_counted(trained):
    folder, found = trained
    words = ("evaluate", folder / "model", folder / "two.csv")
    for warning in (found["warnings"][-1], command(*words).err):
        assert "20 of the 60 predictions" in warning
    collapsed = as_json(*words, "--label-names", "neutral=non-entailment")
    assert collapsed["sets"][str(words[2])]["accuracy"] == 1 and not collapsed["warnings"]


def test_evaluate_on_files_whose_columns_differ_and_by_label(trained, tmp_path):
    files = write(tmp_path / "a.csv", "story,hypothesis,label"), write(tmp_path / "b.csv", "sentence1,sentence2,label")
    words = ("evaluate", trained[0] / "model", *files)
    found = as_json(*words, "--premise", "story", "--by", "label")
    assert [(each["n"], each["label/neutral"]) for each in found["sets"].values()] == [(60, 1), (60, 1)]
    assert found["warnings"] == [f"{files[1]} has no column 'story', so it is read by the usual names."]
    assert "--label gold: none of" in refusal(*words, "--premise", "story", "--label", "gold")


def test_init_gives_each_file_its_own_columns(tmp_path):
    train, dev = write(tmp_path / "train.csv", "", more=["a,b,-"]), write(tmp_path / "dev.csv")
    hard = write(tmp_path / "hard.csv", "context,statement,label", ("entailment", "neutral", "neutral"))
    files = ("--train", train, "--validation", dev, "--challenge", hard, "--out", tmp_path / "study.yaml")
    assert command("init", *files, "--premise", 1, "--hypothesis", 2, "--label", 3).code == 0
    changes = {"data.sets.challenge/hard.by": ["label"], "data.sets.own/train.quoting": "none", "data.train_rows": 30}
    spec = read_study(str(tmp_path / "study.yaml"), changes)["cpu"].data
    assert [own.premise for own in spec.sets.values()] == ["1", None, None]
    task = load_task(spec, None)
    assert (len(task.train), task.drawn_from) == (30, {"own/train": 60})
    assert task.warnings[0] == "Read 60 of the 61 rows of own/train. Left out 1 unlabelled (line 62)."
    assert "label_names: {neutral: non-entailment}" in task.warnings[-1]
    scored = task.sets["challenge/hard_test"]
    assert scored.by == ("label",) and scored.pairs.extra["label"] == scored.pairs.label
