"""What a study says when the result is no gain, or not the one that the search promised."""

import json
from dataclasses import replace

import pytest
from support import SMALL, command, serial

from raydebias.analysis.findings import find
from raydebias.analysis.frontier import Point
from raydebias.analysis.recommendation import objection, recommended
from raydebias.data.generated import generate
from raydebias.files import to_json_lines
from raydebias.record.folder import Record
from raydebias.record.values import Split
from raydebias.report import details, tables
from raydebias.report.answer import answer, cautions, picks

X, Y = "generated/test", "generated/challenge"


def confirmed_as(study, pick, others=(0.89, 0.05), baseline=(0.89, 0.05), **metrics):
    """The study's findings, had confirmation given these (x, y). `metrics` are the pick's."""
    record, usual = Record.open(study), find(Record.open(study))
    for run in record.where(stage="confirm"):
        x, y = {usual.search_pick: pick, usual.baseline: baseline}.get(run.config, others)
        run.metrics.update({f"{X}/accuracy": x, f"{Y}/accuracy": y, f"{X}/degenerate": 0, f"{Y}/degenerate": 0})
        run.metrics.update(metrics if run.config == usual.search_pick else {})
    return find(record)


@pytest.mark.parametrize(
    ("pick", "why"),
    [
        ((0.85, 0.9), None),
        ((0.85, 0.052), "not clearly better than the baseline"),
        ((0.85, 0.01), "is worse than the baseline"),
        ((0.85, 0.3), "does not clearly beat chance"),
        ((0.6, 0.9), "costs 29.0 points on generated/test, and 12 are allowed"),
    ],
)
def test_only_a_confirmed_gain_is_recommended(study, pick, why):
    findings = confirmed_as(study, pick)
    assert recommended(findings) == (None if why else findings.search_pick)
    assert (
        why in objection(findings) and why in picks(findings)[1]
        if why
        else picks(findings)[1].startswith("Recommended")
    )


def test_the_headline_leads_with_the_pick_and_counts_what_the_table_marks(study):
    findings = confirmed_as(study, (0.85, 0.3), others=(0.88, 0.95))
    table = tables.main_table(findings, findings.main)
    verdicts = [row[table.header.index("verdict")] for row in table.rows[1:]]
    assert f"data. The search's pick, {findings.search_pick}, gives +25.0 points" in answer(findings)
    assert f"{len(verdicts)} of {len(verdicts)} configurations" in answer(findings) and "1 of them without" in answer(
        findings
    )
    assert (
        sorted(set(verdicts)) == ["better", "better (may be chance)"] and verdicts.count("better (may be chance)") == 1
    )


@pytest.mark.parametrize("one_answer_on", [X, Y])
def test_a_collapsed_model_is_no_gain_and_not_on_the_frontier(study, one_answer_on):
    findings = confirmed_as(study, (0.5, 1 / 3), **{f"{one_answer_on}/degenerate": 1})
    point = findings.main.point(findings.search_pick)
    assert (point.verdict, point.difference, point.more_seeds, point.on_frontier) == ("collapsed", None, None, False)
    assert "Nothing beats chance" in answer(findings) and "No configuration is clearly better" in answer(findings)
    assert "collapsed" in objection(findings)


def test_the_frontier_column_never_says_yes_to_an_unlikely_point():
    cases = [(True, 0.9), (True, 0.29), (False, 0.77), (False, 0.1)]
    found = [Point("a", 3, 0.5, 0.5, on, frontier_probability=chance) for on, chance in cases]
    assert [row[-1] for row in tables.points_table(found, "x", "y").rows] == ["yes", "maybe", "maybe", "no"]


def test_fixed_less_broken_is_the_difference(study):
    findings = find(Record.open(study))
    for each, point in zip(details.examples(findings), findings.main.points[1:], strict=True):
        assert (each.fixed - each.broke) / 2000 == pytest.approx(point.y - findings.main.points[0].y)


def test_a_bias_model_at_chance_is_named(study):
    def warned(accuracy):
        findings = confirmed_as(study, (0.85, 0.9), **{"bias/accuracy": accuracy})
        return any("at chance in" in note and f"{findings.search_pick} (" in note for note in cautions(findings))

    assert warned(0.34) and not warned(0.5)


def test_a_sample_says_what_it_was_drawn_from():
    split = Split("", 30_000, 549_367, True, 0, {}, "", drawn_from=118_920)
    assert tables.drawn_from(split) == "drawn from a partial copy of 118,920, where the whole set has 549,367"
    assert tables.drawn_from(replace(split, drawn_from=549_367)) == "drawn from its 549,367"


def test_overlap_stands_beside_the_score_and_an_unconfirmed_pick_exports_with_a_note(tmp_path):
    rows = [*generate("challenge_dev").records()[:30], *generate("challenge").records()[:60]]
    (tmp_path / "mixed.jsonl").write_text(to_json_lines([*rows, *generate("train").records()]))
    (tmp_path / "test.jsonl").write_text(to_json_lines(rows))
    sets = {name: {"path": str(tmp_path / f"{name[4:]}.jsonl")} for name in ("own/mixed", "own/test")}
    data = json.dumps({"sets": sets, "also": ["own/mixed"], "out_of_domain": {"test": "own/test"}})
    folder = serial(tmp_path / "study", *SMALL, "--trials", 0, "--seeds", 1, "--set", f"data={data}").folder
    found = json.loads((folder / "frontier.json").read_text())
    assert found["overlap"]["own/mixed"] == {"rows": 6090, "in_training": 300, "in_selection": 30}
    said = "Of the 90 pairs of own/test, 30 are selection pairs too."
    assert said in found["answer"] and all(said in (folder / name).read_text() for name in ("table.md", "table.tex"))
    assert "300 are training pairs too" in (folder / "report.html").read_text()
    assert found["recommended"] is None and found["search_pick"] == "baseline" and found["not_recommended_because"]
    assert "unconfirmed" in command("export", folder, "--out", tmp_path / "model").err
    assert "unconfirmed" in (tmp_path / "model/README.md").read_text()


def test_a_study_train_and_evaluate_warn_of_pairs_that_are_cut(tmp_path):
    said, short = "100.0% of the pairs in", ("--set", "model.max_length=12")
    record = serial(tmp_path / "study", *SMALL, *short, "--trials", 0, "--seeds", 0)
    assert all(said in path.read_text() for path in (record.paths.page, tmp_path / "study.log"))
    model = tmp_path / "model"
    assert said in command("train", "generated/train", "--rows", 60, "--model", "scratch", *short, "--out", model).err
    assert said in command("evaluate", model, "generated/validation").err
