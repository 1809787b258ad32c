"""Which row and which label each prediction is for, and what `import` does to its folder."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import as_json, command, refusal

import raydebias
from raydebias.data.named_sets.generated import generate
from raydebias.io.files import to_csv
from raydebias.record import lock
from raydebias.record.folder import Record

TEXT = ("--text", "text")
MOODS = "text,label\nMonday 😍,happy\nMonday 😡,angry\nThanks :),happy\nThanks :(,angry\nA view.,happy\nLate,angry"
TWO_WAY = "index\tsentence1\tsentence2\tlabel\n0\ta\tb\tentailment\n1\tc\td\tnot_entailment\n2\te\tf\tnot_entailment"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("raydebias.study.report_writing.write_report", lambda results: [])


def importing(gold, *predicted, name="A", folder="new"):
    Path("set.csv").write_text(gold, encoding="utf-8")
    for number, text in enumerate(predicted):
        Path(f"{name}{number}.csv").write_text(text, encoding="utf-8")
    return ("import", folder, "--name", name, "--on", "set.csv", *(f"{name}{n}.csv" for n in range(len(predicted))))


def scores(folder="new"):
    return [row["file/set mean"] for row in as_json("table", folder)["rows"]]


def reversed_as_predictions(gold):
    return "\n".join(["text,prediction", *gold.splitlines()[:0:-1]])


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("gold", "predicted", "words", "score"),
    [
        (MOODS, reversed_as_predictions(MOODS), TEXT, 1),
        (MOODS, reversed_as_predictions(MOODS).upper().replace("A VIEW.", "a  view"), TEXT, 1),
        ("text,label\nUS,a\nus,b", "text,prediction\nus,b\nUS,a", TEXT, 1),
        ("text,label\nx,a\nx,a\ny,b", "text,prediction\nx,b\ny,b\nx,a", TEXT, 2 / 3),
        ("id,text,label\n1,x,a\n2,x,b", "id,text,prediction\n2,x,b\n1,x,a", TEXT, 1),
        ("text,label\nx,a\nx,b", "text,label,prediction\nx,b,b\nx,a,a", TEXT, 1),
        ("text,label\nx,spam\ny,not spam", "text,prediction\nx,Spam\ny,NON_SPAM", TEXT, 1),
        (TWO_WAY, "premise,hypothesis,prediction\na,b,entailment\nc,d,neutral\ne,f,contradiction", (), 1),
        (TWO_WAY, "index\tprediction\n2\tentailment\n0\tentailment\n1\tnon-entailment", ("--id", "index"), 2 / 3),
        (
            "id,premise,hypothesis,label\n1,a,b,entailment\n2,c,d,contradiction",
            "id,pred\n2.0,neutral\n1.0,entailment",
            (),
            0.5,
        ),
        ("id,text,label\n1,x,a\n01,y,b\nQ,z,a\nq,w,b", "id,pred\nq,b\nQ,a\n01,b\n1,a", TEXT, 1),
        (
            "x\ty\tyes\nz\tw\tno",
            "premise,hypothesis,pred\nz,w,no\nx,y,no",
            ("--premise", 1, "--hypothesis", 2, "--label", 3),
            0.5,
        ),
    ],
)
def test_each_prediction_goes_to_its_own_row(no_report, gold, predicted, words, score):
    as_json(*importing(gold, predicted), *words)
    assert scores() == [pytest.approx(score)]


@pytest.mark.parametrize(
    ("gold", "predicted", "message"),
    [
        (MOODS, reversed_as_predictions(MOODS).replace(" :)", "").replace(" :(", ""), "line 4: this row could be"),
        ("text,label\nMonday 😍,a\ny,b", "text,prediction\nMonday 😡,a\ny,b", "1 rows are unknown"),
        ("text,label\n5 > 3,a\n5 < 3,b", "text,prediction\n5 > 3,a\n5 > 3,b", "missing; 1 rows are repeated"),
        ("text,label\nx,a\nx,b", "text,prediction\nx,b\nx,a", "same text and different predictions"),
        (
            "text,label\nx,a\ny,b",
            "text,prediction,p(label_0),p(label_1)\nx,label_0,1,0\ny,label_1,0,1",
            "is not one of",
        ),
    ],
)
def test_a_row_is_never_placed_by_its_position(gold, predicted, message):
    assert message in refusal(*importing(gold, predicted), *TEXT) and not Path("new").exists()


def test_one_file_is_both_the_set_and_the_predictions_once_its_advice_is_followed(no_report):
    text = "story,hypothesis,gold,predicted_label,site\na,b,0,0,x\nc,d,1,1,x\ne,f,2,1,y\ng,h,0,0,y"
    words = importing(text, text)
    for flag, value in [
        ("--premise", "story"),
        ("--label", "gold"),
        ("--label-names", "0=entailment,1=neutral,2=contradiction"),
    ]:
        assert f"with {flag} " in refusal(*words).replace("as in", "with")
        words += (flag, value)
    as_json(*words)
    options = {
        "premise": "story",
        "label": "gold",
        "label_names": dict(enumerate(["entailment", "neutral", "contradiction"])),
    }
    raydebias.import_predictions("new", "B", "set.csv", "A0.csv", by="site", group_by=["site"], **options)
    assert scores() == [0.75, 0.75]
    by = as_json("compare", "new", "A", "B")["sets"]["file/set"]["by"]
    assert [by["site"][site]["a"] for site in "xy"] == [1, 0.5] and by["group_by"]["site=y"]["b"] == 0.5


def test_models_with_different_labels_share_a_set(no_report):
    gold = "text,label\nx,good\ny,bad"
    as_json(*importing(gold, "text,prediction\nx,good\ny,bad"), *TEXT)
    three = "text,prediction,p(mixed),p(bad),p(good)\nx,mixed,.8,.1,.1\ny,bad,.1,.8,.1"
    for _ in range(2):
        as_json(*importing(gold, three, name="B"), *TEXT)
    assert scores() == [1, 0.5]


def test_two_copies_of_a_run_are_not_two_seeds(no_report):
    gold = "text,label\nx,a\ny,b"
    assert "look like one run" in refusal(*importing(gold, "text,pred\nx,a\ny,a", "text,pred\ny,a\nx,a"), *TEXT)
    seeded = (f"text,pred,seed\nx,a,{seed}\ny,a,{seed}" for seed in (1, 2))
    assert as_json(*importing(gold, *seeded), *TEXT)["files"] == 2


@pytest.mark.parametrize("own", ["imported/notes.txt", "imported/model/weights.safetensors", "table.tex", "study.json"])
def test_somebody_elses_folder_is_left_as_it_is(own):
    Path("proj/imported/model").mkdir(parents=True)
    Path("proj", own).write_text("mine")
    before = contents("proj")
    refusal(*importing(MOODS, reversed_as_predictions(MOODS), folder="proj"), *TEXT)
    refusal("import", "proj", "--name", "A", "--remove")
    refusal("name", "proj", "proj", "Mine")
    assert contents("proj") == before


def test_removing_deletes_only_our_files():
    as_json(*importing(MOODS, reversed_as_predictions(MOODS)), *TEXT)
    mine = [next(Path("new/imported").iterdir()) / "notes.txt", Path("new/table.tex"), Path("new/frontier.pdf")]
    for path in mine:
        path.write_text("mine")
    raydebias.remove_import("new", "A")
    assert {path for path in contents("new") if not path.name.startswith(".")} == set(mine)


def test_every_change_waits_for_the_lock(no_report, monkeypatch):
    words = (*importing(MOODS, reversed_as_predictions(MOODS)), *TEXT)
    as_json(*words)
    monkeypatch.setattr(lock, "_WAIT_SECONDS", 0)
    before = contents("new")
    with lock.writing_to(Path("new")):
        for change in (words, ("import", "new", "--name", "A", "--remove"), ("name", "new", "A", "B")):
            assert "another command is running" in refusal(*change)
    assert contents("new") == before


def test_of_two_imports_at_once_under_one_name_only_one_succeeds():
    right = reversed_as_predictions(MOODS)
    importing(MOODS, right, right.replace("happy", "angry"))

    def succeeds(file):
        try:
            raydebias.import_predictions("new", "A", "set.csv", file, text="text")
        except raydebias.RaydebiasError:
            return False
        return True

    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(succeeds, ["A0.csv", "A1.csv"]))
    assert (outcomes, scores()) in [([True, False], [1]), ([False, True], [0.5])]


# Forks for each change to the file system, and kills the child just before it.
KILLER = """
import itertools, os, shutil, signal, sys
import raydebias.outside.importing, raydebias.outside.renaming
from raydebias import cli

for step in itertools.count(1):
    folder = f"killed-{step}"
    shutil.copytree("start", f"{folder}/new")
    if not (child := os.fork()):
        changes = itertools.count(1)
        def hook(event, _):
            if event in ("os.rename", "os.remove", "os.rmdir") and next(changes) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(hook)
        sys.argv[2] = f"{folder}/new"
        cli.main()
    if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        sys.exit(code)
"""


@pytest.mark.slow
@pytest.mark.parametrize("change", ["import", "remove", "name"])
def test_a_killed_command_is_finished_by_the_same_words(change):
    first = (*importing(MOODS, reversed_as_predictions(MOODS), folder="start"), *TEXT)
    Path("start").mkdir()
    if change != "import":
        as_json(*first)
        raydebias.set_name("start", "A", "Old")
    words = {
        "import": first,
        "remove": ("import", "start", "--name", "A", "--remove"),
        "name": ("name", "start", "Old", "New"),
    }[change]
    subprocess.run([sys.executable, "-c", KILLER, *words], check=True, capture_output=True, timeout=200)
    ends = []
    for folder in Path().glob("killed-*/new"):
        done = command(words[0], folder, *words[2:])
        assert done.code == 0, done.err
        files = sorted(str(path.relative_to(folder)) for path in contents(folder) if not path.name.startswith("."))
        ends.append((files, [path.read_text() for path in folder.glob("table.md")]))
    assert len(ends) > 4 and all(end == ends[0] for end in ends)
    files, tables = ends[0]
    assert not files if change == "remove" else f"| {'New' if change == 'name' else 'A'} (imported)" in tables[0]


def test_an_import_is_not_given_a_trained_configurations_name(study, no_report):
    folder, pairs = shutil.copytree(study, Path("study")), generate("test")
    Path("p.csv").write_text(
        to_csv([["premise", "hypothesis", "prediction"], *((*texts, "neutral") for texts in pairs.texts())])
    )
    for name in (Record.open(folder).where(arm="poe")[0].config, "baseline", "pick"):
        assert "Choose another --name" in refusal("import", folder, "--name", name, "--on", "generated/test", "p.csv")
    for name in ("jtt", "poe hypothesis_ngrams:77", "bert lr=2e-5"):
        assert as_json("import", folder, "--name", name, "--on", "generated/test", "p.csv")["name"] == name
