"""Outside predictions, display names, and the table and figure that they end in."""

import csv
import io
import json
import shutil
import subprocess
from unittest import mock

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from support import as_json, command, refusal

import raydebias
from raydebias.analysis.findings import find
from raydebias.data.named_sets.generated import generate
from raydebias.data.named_sets.sources import load_named
from raydebias.io.files import to_csv
from raydebias.record.folder import Record

X, Y = "generated/test", "generated/challenge"
AWKWARD = r"my_loss 50% & a\b"


@pytest.fixture
def folder(study, tmp_path):
    return shutil.copytree(study, tmp_path / "study")


@pytest.fixture
def no_report():
    with mock.patch("raydebias.study.report_writing.write_report"):
        yield


def rows_for(split, wrong_every):
    """Shuffled, shouted, and wrong in every so many rows."""
    pairs, other = generate(split), {"entailment": "neutral", "neutral": "contradiction", "contradiction": "entailment"}
    rows = [
        [*texts, (pairs.label[i] if i % wrong_every else other[pairs.label[i]]).upper()]
        for i, texts in enumerate(pairs.texts())
    ]
    return [
        ["Premise", "Hypothesis", "Prediction"],
        *(rows[i] for i in np.random.default_rng(0).permutation(len(rows))),
    ]


def written(path, rows):
    path.write_text(to_csv(rows))
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_import_joins_the_frontier_and_leaves_again(folder, tmp_path):
    before = json.loads((folder / "frontier.json").read_text())
    for name, split in ((X, "test"), (Y, "challenge")):
        files = [written(tmp_path / f"{split}{n}.csv", rows_for(split, n)) for n in (10, 20, 25)]
        raydebias.import_predictions(folder, "rival", name, files)
    rival = json.loads((folder / "frontier.json").read_text())["configs"][-1]
    assert (rival["name"], rival["n"], rival["imported"], rival["verdict"]) == ("rival", 3, True, "better")
    assert rival["y"] == pytest.approx(1 - (0.1 + 0.05 + 0.04) / 3, abs=0.001)
    assert "rival (imported)" in (folder / "table.md").read_text()
    assert not as_json("compare", folder, "baseline", "rival")["paired"]
    assert "--remove it first" in refusal("import", folder, "--name", "rival", "--on", Y, *files[::-1])
    assert command("import", folder, "--name", "rival", "--remove").code == 0
    assert json.loads((folder / "frontier.json").read_text()) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:-7], "7 of the set's 600 pairs are missing"),
        (lambda rows: rows + rows[1:4], "3 rows are repeated, from line 602"),
        (
            lambda rows: [*rows[:-1], ["A.", "B.", "neutral"]],
            "1 of the set's 600 pairs are missing; 1 rows are unknown",
        ),
        (lambda rows: [*rows[:-1], [*rows[-1][:2], "2"]], "--label-names"),
        (lambda rows: [[i, row[2]] for i, row in zip(["id", *range(600)], rows, strict=True)], "have no ids"),
        (lambda rows: [[*row, "p(neutral)" if row is rows[0] else "40"] for row in rows], "not a probability"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_and_changes_nothing(folder, tmp_path, change, message):
    rows, before = rows_for("challenge", 10), contents(folder)
    files = written(tmp_path / "good.csv", rows), written(tmp_path / "bad.csv", change(rows))
    assert message in refusal("import", folder, "--name", "rival", "--on", Y, *files)
    assert contents(folder) == before


def test_published_predictions_start_a_folder(data_dir, tmp_path):
    folder, on = tmp_path / "new", ("--on", "hans/evaluation", "--data-dir", data_dir)
    for name, file in (("ESIM", "esim_heur_preds.txt"), ("BERT", "bert_preds.txt")):
        assert command("import", folder, "--name", name, *on, data_dir / "published" / file).code == 0
    found = as_json("compare", folder, "ESIM", "BERT")
    own = found["sets"]["hans/evaluation"]
    assert (own["a"], own["b"]) == pytest.approx((0.5001, 0.5480), abs=1e-4) and own["verdict"] == "better"
    assert own["by"]["heuristic"]["lexical_overlap"]["b"] == pytest.approx((0.9464 + 0.1640) / 2)
    assert "these two models only" in found["basis"] and own["seeds_low"] is None
    assert "ESIM 50.0, BERT 54.8 (+4.8, better)" in as_json("report", folder)["answer"]
    assert "ln_passive" in (folder / "report.html").read_text()
    for name in ("ESIM", "BERT"):
        raydebias.remove_import(folder, name)
    assert not list(folder.glob("[!.]*"))


def test_probabilities_give_the_auc_and_a_part_takes_its_rows_from_the_whole(data_dir, tmp_path, no_report):
    from raydebias.analysis.loading import results_of

    hans = load_named("hans/evaluation", data_dir)
    entailed = np.array(hans.label) == "entailment"
    chances = (0.3 * entailed + 0.7 * np.random.default_rng(0).random(len(hans))).round(4)
    rows = [
        [i, "Entailment" if p > 0.5 else "not_entailment", p] for i, p in zip(hans.extra["id"], chances, strict=True)
    ]
    file = written(tmp_path / "own.csv", [["id", "prediction", "p(entailment)"], *rows[::-1]])
    raydebias.import_predictions(tmp_path / "new", "own", "hans/evaluation", file, data_dir=data_dir)
    notes = raydebias.import_predictions(tmp_path / "new", "own", "hans/test", file, data_dir=data_dir)
    metrics = results_of(tmp_path / "new").configs["own"].rows[0].metrics
    assert metrics["hans/evaluation/auc"] == pytest.approx(roc_auc_score(entailed, chances), abs=1e-4)
    assert metrics["hans/evaluation/accuracy"] == pytest.approx(((chances > 0.5) == entailed).mean())
    assert notes[0].startswith("6,000 rows")


def test_a_table_has_chosen_rows_in_order_and_bolds_by_the_reports_test(study):
    findings = find(Record.open(study))
    pick, words = (
        findings.results.pick,
        ("table", study, "--row", "pick", "--row", "baseline", "--column", Y, "--column", X),
    )
    first, second = csv.DictReader(io.StringIO(command(*words, "--format", "csv").out))
    scores = [run.accuracy(Y) for run in findings.study.confirmed_runs if run.config == pick]
    assert [first["configuration"], second["configuration"], first["n"]] == [pick, findings.results.reference, "3"]
    assert [float(first[f"{Y} {part}"]) for part in ("mean", "sd")] == pytest.approx(
        [np.mean(scores), np.std(scores, ddof=1)]
    )
    verdicts = raydebias.table(study).set_index("configuration")[f"{Y} verdict"]
    assert all(verdicts[p.name] == p.verdict for p in findings.main.points if p.verdict in ("better", "unclear"))
    lines = command(*words).out.splitlines()
    assert lines[0] == f"| configuration | n | {Y} | {X} |" and [line.count("**") for line in lines[2:4]] == [2, 0]
    assert "Unknown row" in refusal("table", study, "--row", "nothing")


def test_a_display_name_holds_everywhere_and_compiles(study, folder, tmp_path):
    pick = find(Record.open(folder)).results.pick
    with mock.patch("raydebias.study.report_writing.write_report"):
        raydebias.set_name(folder, Y, "Hard_set #1")
        raydebias.set_name(folder, "demo", "Small & quick")
    assert command("name", folder, "pick", AWKWARD).code == 0
    assert "already names" in refusal("name", folder, "baseline", AWKWARD)
    for name in ("frontier.svg", "report.html", "table.md"):
        text = (folder / name).read_text().replace("&amp;", "&").replace("\\", "")
        assert (
            AWKWARD.replace("\\", "") in text and "Hard_set #1" in text and (pick not in text or name == "report.html")
        ), name
    assert json.loads((folder / "frontier.json").read_text())["search_pick"] == pick
    assert as_json("compare", folder, "baseline", AWKWARD)["b"] == pick

    assert command("table", folder, study, "--out", tmp_path / "both.tex").code == 0
    assert r"Small \& quick & my\_loss 50\% \& a\textbackslash{}b & 3 &" in (tmp_path / "both.tex").read_text()
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(start + r"\input{both}\input{study/table}\end{document}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, text=True, input=""
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(("width", "inches"), [("one", 3.05), ("two", 6.3)])
def test_the_figure_fits_its_column_and_needs_no_colour(study, tmp_path, width, inches):
    import matplotlib.text

    figure = raydebias.figure(study, width=width, out=tmp_path / "figure.v1")
    assert sorted(path.suffix for path in tmp_path.glob("figure.v1.*")) == [".pdf", ".png", ".svg", ".txt"]
    assert figure.get_figwidth() == inches and figure._repr_png_().startswith(b"\x89PNG")
    assert min(text.get_fontsize() for text in figure.findobj(matplotlib.text.Text)) >= 8
    (legend,) = figure.legends
    shapes, box = [handle.get_marker() for handle in legend.legend_handles], legend.get_window_extent()
    assert len(set(shapes)) == len(shapes) > 2 and box.x0 >= 0 and box.width <= inches * 300
    assert "95% intervals" in (tmp_path / "figure.v1.txt").read_text() and not figure.texts


def test_the_checklist_says_what_was_run(study):
    text, record = raydebias.load_study(study).checklist, Record.open(study)
    assert text + "\n" == (study / "checklist.txt").read_text()
    assert "For focal loss, 3 trials," in text and "fresh seeds 1, 2, 3" in text and "gamma: " in text
    assert f"The {len(record.runs)} runs took" in text and record.manifest.versions["torch"] in text
