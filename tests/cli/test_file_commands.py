"""What each command that reads pairs tells the user about them."""

import csv
import io
import json

import pytest
import torch
import transformers
from support import TINY, as_json, command, refusal

from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.data.task import load_task
from raydebias.io.files import to_json_lines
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
    write(folder / "two.csv", labels=("entailment", "neutral", "neutral"))
    recipe = ("--model", "scratch", "--set", "train.epochs=20", "--set", "train.lr=0.01", "--set", "model.layers=1")
    return folder, as_json("train", train, "--out", folder / "model", *recipe)


def test_train_evaluate_predict_and_audit_count_the_rows_left_out(trained, tmp_path):
    folder, found = trained
    path, model = folder / "train.csv", folder / "model"
    tally = {"in_file": 62, "read": 60, "left_out": {"repeating the header": 1, "unlabelled or marked NULL": 1}}
    for each in (found, as_json("evaluate", model, path), as_json("audit", path, "--out", tmp_path)):
        assert each["tally"][str(path)] == tally and "Read 60 of the 62 rows" in each["warnings"][0]
    done = command("predict", model, path)
    assert "Read 61 of the 62 rows" in done.err and len(list(csv.DictReader(done.out.splitlines()))) == 61


def test_a_two_way_set_says_what_its_neutral_means(trained):
    folder, _ = trained
    words = ("evaluate", folder / "model", folder / "two.csv")
    assert "--label-names neutral=non-entailment" in refusal(*words)
    strict = as_json(*words, "--label-names", "neutral=neutral")
    assert strict["sets"][str(words[2])]["accuracy"] == 2 / 3 and "20 of the 60 predictions" in strict["warnings"][0]
    collapsed = as_json(*words, "--label-names", "neutral=non-entailment")
    assert collapsed["sets"][str(words[2])]["accuracy"] == 1 and not collapsed["warnings"]


def test_evaluate_on_files_whose_columns_differ_and_by_label(trained, tmp_path):
    files = write(tmp_path / "a.csv", "story,hypothesis,label"), write(tmp_path / "b.csv", "sentence1,sentence2,label")
    words = ("evaluate", trained[0] / "model", *files)
    found = as_json(*words, "--premise", "story", "--by", "label")
    assert [(each["n"], each["label/neutral"]) for each in found["sets"].values()] == [(60, 1), (60, 1)]
    assert found["warnings"] == [f"{files[1]} has no column 'story', so it is read by the usual names."]
    assert "--label gold: none of" in refusal(*words, "--premise", "story", "--label", "gold")


def test_a_named_column_is_not_passed_over_for_a_usual_one(trained, tmp_path):
    first = write(tmp_path / "a.csv", "premise,hypothesis,checked_label")
    (second := tmp_path / "b.csv").write_text("premise,hypothesis,label,checked_labels\na,b,neutral,entailment\n")
    said = refusal("evaluate", trained[0] / "model", first, second, "--label", "checked_label")
    assert "either 'checked_labels' or 'label' could be meant" in said


def untrained(folder, labels, texts):
    """A model that reads English, with a random head that gives these texts various labels."""
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY)
    names = {"id2label": dict(enumerate(labels)), "label2id": {label: i for i, label in enumerate(labels)}}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(TINY, **names).eval()
    with torch.no_grad():
        model.classifier.bias -= model(**tokenizer(texts, padding=True, return_tensors="pt")).logits.mean(dim=0)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_a_named_set_is_broken_down_as_asked(tmp_path, data_dir):
    words = (
        "evaluate",
        untrained(tmp_path, NLI_LABELS, ["The doctor saw the lawyer."]),
        "hans/test_sample60",
        "--data-dir",
        data_dir,
    )
    assert "heuristic/" in (shown := command(*words).out) and "subcase/" not in shown
    assert len({line.split()[0] for line in command(*words, "--by", "subcase").out.split("subcase/")[1:]}) == 30
    plain, grouped = (as_json(*words, *more)["sets"][words[2]] for more in ((), ("--group-by", "heuristic,label")))
    halves = [value for name, value in plain.items() if name.startswith("heuristic/") and name.count("/") == 2]
    assert (grouped["accuracy"], grouped["worst_group"]) == (plain["accuracy"], min(halves))
    assert "--by site: no set" in refusal(*words, "--by", "site")
    assert "Leave out --label, or give a file" in refusal(*words, "--label", "gold")


def test_predict_needs_no_labels_and_answers_no_empty_row(trained, tmp_path):
    (path := tmp_path / "a.csv").write_text("story,hypothesis,site\na,it is neutral,x\nb,,y\n")
    words = ("--premise", "story", "--label", "gold", "--group-by", "site,gold")
    first, second = as_json("predict", trained[0] / "model", path, *words)
    assert (first["prediction"], first["site"]) == ("neutral", "x")
    assert (second["id"], second["prediction"], second["p(neutral)"]) == ("2", None, None)
    assert "not .parquet" in refusal("predict", trained[0] / "model", path, *words, "--out", tmp_path / "p.parquet")


AWKWARD = [
    "=)",
    "'=)",
    "''=)",
    "-1",
    "+1",
    "@a",
    "'tis",
    "a\nb",
    "a\r\nb c",
    'a "b", c; d',
    "same",
    "same",
    "Same",
    "text",
]


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    """A model whose labels a spreadsheet would run, and a set that lacks one of them."""
    folder, labels = tmp_path_factory.mktemp("signed"), ["+pos", "-pos", "=mixed"]
    texts = [*AWKWARD, *(f"{text} word{row % 3}" for row, text in enumerate(AWKWARD))]
    untrained(folder / "model", labels, texts)
    rows = [{"id": f"-{row}", "text": text, "label": labels[row % 2]} for row, text in enumerate(texts)]
    rows += [{"id": "blank", "text": "", "label": None}, {"id": "open", "text": "word1", "label": "-"}]
    (folder / "set.jsonl").write_text(to_json_lines(rows))
    return folder


@pytest.mark.parametrize("by_id", [(), ("--id", "id")])
def test_whatever_predict_and_evaluate_write_is_imported(signed, tmp_path, by_id, monkeypatch):
    monkeypatch.setattr("raydebias.study.report_writing.write_report", lambda results: [])
    data = signed / "set.jsonl"
    words = (signed / "model", data, "--text", "text")
    scores = as_json("evaluate", *words, "--out", tmp_path / "scored")["sets"][str(data)]
    (tmp_path / "piped.csv").write_bytes(command("predict", *words).out.encode())
    (tmp_path / "piped.json").write_text(json.dumps(as_json("predict", *words)))
    named = [tmp_path / f"named.{suffix}" for suffix in ("csv", "tsv", "json", "jsonl")]
    assert [command("predict", *words, "--out", path).code for path in named] == [0] * 4
    assert "=mixed" in {row["prediction"] for row in json.loads(named[2].read_text())}
    for number, path in enumerate([*tmp_path.glob("scored/*.csv"), *tmp_path.glob("piped.*"), *named]):
        as_json("import", tmp_path / "new", "--name", f"A{number}", "--on", data, path, "--text", "text", *by_id)
    rows = as_json("table", tmp_path / "new")["rows"]
    assert [row["file/set mean"] for row in rows] == pytest.approx([scores["accuracy"]] * 7)


def test_each_set_of_evaluate_gets_its_own_file_and_nothing_is_replaced(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sets = [write(tmp_path / name).name for name in ("a b.csv", "a-b.csv", "A+b.csv")]
    words = ("evaluate", trained[0] / "model", *sets, "--out", "out")
    assert command(*words).code == command(*words).code == 0
    firsts = {next(csv.DictReader(io.StringIO(path.read_text())))["premise"] for path in tmp_path.glob("out/*")}
    assert firsts == {"a b 0", "a-b 0", "A+b 0"}
    (own := tmp_path / "out/a-b.csv.csv").write_text("mine")
    assert "exists already" in refusal(*words) and own.read_text() == "mine"


def test_audit_matches_the_test_sets_labels_to_the_datas(tmp_path):
    rows = generate("train").records()[:300]
    coarse = [row | {"label": "entailment" if row["label"] == "entailment" else "Not_Entailment"} for row in rows]
    for name, records in (("train", rows), ("test", coarse)):
        (tmp_path / f"{name}.jsonl").write_text(to_json_lines(records))
    found = as_json("audit", tmp_path / "train.jsonl", "--test", tmp_path / "test.jsonl", "--out", tmp_path)
    assert found["shortcuts"]["hypothesis_only"] > 0.9


def test_init_gives_each_file_its_own_columns(tmp_path):
    train, dev = write(tmp_path / "train.csv", "", more=["a,b,-"]), write(tmp_path / "dev.csv")
    hard = write(tmp_path / "hard.csv", "context,statement,label")
    files = ("--train", train, "--validation", dev, "--challenge", hard, "--out", tmp_path / "study.yaml")
    assert command("init", *files, "--premise", 1, "--hypothesis", 2, "--label", 3).code == 0
    changes = {"data.sets.challenge/hard.by": ["label"], "data.sets.own/train.quoting": "none", "data.train_rows": 30}
    spec = read_study(str(tmp_path / "study.yaml"), changes)["cpu"].data
    assert [own.premise for own in spec.sets.values()] == ["1", None, None]
    task = load_task(spec, None)
    assert (len(task.train), task.drawn_from) == (30, {"own/train": 60})
    assert task.warnings[0] == "Read 60 of the 61 rows of own/train. Left out 1 unlabelled (line 62)."
    scored = task.sets["challenge/hard_test"]
    assert scored.by == ("label",) and scored.pairs.extra["label"] == scored.pairs.label
