"""What a study says when the result is no gain, or not the one that the search promised."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from arrays import PAIRS, findings_from
from support import ROOT, SMALL, command, serial

import raydebias
from raydebias.analysis.findings import find
from raydebias.analysis.frontier import Point
from raydebias.analysis.overlap import Overlap
from raydebias.analysis.recommendation import objection, recommended
from raydebias.data.objective import Objective
from raydebias.record.folder import Record
from raydebias.record.values import Split
from raydebias.report import details
from raydebias.report.answer import answer, picks
from raydebias.report.build import headline_table
from raydebias.report.cautions import cautions
from raydebias.report.labels import full_label, short_labels
from raydebias.report.main_table import main_table, points_table
from raydebias.report.notes import drawn_from
from raydebias.report.paper_table import paper_table
from raydebias.train.setting import Setting


def confirmed_as(pick, other=(0.89, 0.05), **more):
    """Had confirmation given these (x, y)."""
    return findings_from({"baseline": (0.89, 0.05), "poe": pick, "dfl": other}, "poe", **more)


@pytest.mark.parametrize(
    ("pick", "why"),
    [
        ((0.85, 0.9), None),
        ((0.85, 0.052), "not clearly better than the baseline"),
        ((0.85, 0.01), "is worse than the baseline"),
        ((0.85, 0.3), "does not clearly beat chance"),
        ((0.6, 0.9), "costs 29.0 points on own/easy, and 12 are allowed"),
        (([0.85], [0.9]), "has not been confirmed over two or more fresh seeds"),
    ],
)
def test_only_a_confirmed_gain_is_recommended(pick, why):
    findings = confirmed_as(pick)
    assert recommended(findings) == (None if why else "poe")
    assert why in objection(findings) if why else objection(findings) is None


def test_the_recommendation_or_its_objection_is_stated(study):
    findings = find(Record.open(study))
    assert picks(findings)[1].startswith("Recommended") and findings.results.pick in picks(findings)[1]
    unconfirmed = replace(findings, results=replace(findings.results, confirmed=False))
    assert (
        picks(unconfirmed)[1].startswith("Nothing is recommended") and objection(unconfirmed) in picks(unconfirmed)[1]
    )


def test_the_headline_leads_with_the_pick_and_counts_what_the_table_marks():
    findings = confirmed_as((0.85, 0.3), other=(0.88, 0.95))
    table = main_table(findings, findings.main)
    assert answer(findings).startswith("The search's pick, poe, gives +25.0 points")
    assert "2 of 2 configurations" in answer(findings) and "1 of them without" in answer(findings)
    assert [row[table.header.index("verdict")] for row in table.rows[1:]] == ["better (may be chance)", "better"]


@pytest.mark.parametrize("pick", [(None, 0.3), (0.5, None)])
def test_a_collapsed_model_is_no_gain_and_not_on_the_frontier(pick):
    findings = confirmed_as(pick)
    point = findings.main.point("poe")
    assert (point.verdict, point.difference, point.more_seeds, point.on_frontier) == ("collapsed", None, None, False)
    assert "Nothing beats chance" in answer(findings) and "No configuration is clearly better" in answer(findings)
    assert "collapsed" in objection(findings)
    assert paper_table([findings.differences]).records()[1]["own/hard verdict"] == "collapsed"
    assert findings.differences.between("baseline", "poe", findings.main.up).verdict == "collapsed"


@pytest.mark.parametrize(
    ("scores", "pairs", "said"),
    [
        ([0.7, 0.8], PAIRS, "Too few seeds to tell whether anything beats chance (33.3%)"),
        ([0.5, 0.5, 0.5], 18, "Too few test rows to tell whether anything beats chance"),
        ([0.33, 0.34, 0.335], PAIRS, "Nothing beats chance (33.3%)"),
    ],
)
def test_too_little_evidence_is_not_called_no_effect(scores, pairs, said):
    assert said in answer(confirmed_as((0.85, scores), pairs=pairs))


@pytest.mark.parametrize(
    ("scores", "said"),
    [
        ((0.6, 0.56), "On the mean of 2 untouched sets the pick gives +8.0: a clear gain."),
        (
            (0.6, 0.4),
            "+0.0: no clear gain, so its gain is not shown to carry over. It is clearly worse on own/3 (−10.0).",
        ),
        ((0.5, 0.4), "−5.0: a clear loss, so its gain stays on its target."),
        (([0.5, 0.6, 0.7], 0.56), "+8.0: too few seeds to tell whether that is a gain."),
    ],
)
def test_the_headline_says_how_far_the_gain_carries(scores, said):
    untouched = Objective(("own/2",)), Objective(("own/3",))
    findings = findings_from({"baseline": (0.9, 0.5, 0.5, 0.5), "poe": (0.9, 0.8, *scores)}, "poe", untouched=untouched)
    assert said in answer(findings)


def test_without_an_untouched_set_nothing_is_said(study):
    findings = find(Record.open(study))
    assert findings.transfer is None and "untouched" not in answer(findings) and not (study / "transfer.png").exists()


def test_the_frontier_column_never_says_yes_to_an_unlikely_point():
    cases = [(True, 0.9), (True, 0.29), (False, 0.77), (False, 0.1)]
    found = [Point("a", 3, 0.5, 0.5, on, frontier_probability=chance) for on, chance in cases]
    assert [row[-1] for row in points_table(found, "x", "y").rows] == ["yes", "maybe", "maybe", "no"]


def test_fixed_less_broken_is_the_difference():
    found = details.examples(confirmed_as((0.85, [0.01, 0.2, 0.3]), other=(0.9, 0.02)))
    assert [(own.fixed - own.broke) / PAIRS for own in found] == pytest.approx(
        [np.mean([0.01, 0.2, 0.3]) - 0.05, -0.03]
    )


def test_a_bias_model_at_chance_is_named(study):
    def warned(accuracy):
        record = Record.open(study)
        for run in record.where(arm="poe"):
            run.metrics["bias/accuracy"] = accuracy
        return any("at chance in" in note and f"({100 * accuracy:.1f}%)" in note for note in cautions(find(record)))

    assert warned(0.34) and not warned(0.5)


def with_settings(*values):
    settings = {setting.name: setting for setting in map(Setting.of, values)}
    arms = {name: "baseline" if name.startswith("baseline") else own.method for name, own in settings.items()}
    about = {name: {"arm": arms[name], "setting": own.values()} for name, own in settings.items()}
    return findings_from(dict.fromkeys(settings, (0.9, 0.5)), about=about, pairs=30).results


def test_short_names_keep_what_tells_two_apart():
    stage = {"augment": "all", "augment_pairs": 2850, "from_baseline": True, "further_rows": 1750}
    dfl = {"method": "dfl", "bias_model": "bow", "bias_capacity": 3}
    results = with_settings(
        {}, {"lr": 0.002}, stage, dfl | stage | {"interpolate": 0.5}, dfl | {"gamma": 1}, dfl, {"further_rows": 9}
    )
    short = ["baseline", "baseline lr=0.002", "pairs", "dfl + pairs, t=0.5", "dfl gamma=1", "dfl gamma=2", "control"]
    assert list(short_labels(results, results.configs).values()) == short


def test_tables_tell_a_frozen_bias_model_from_one_trained_alongside():
    results = with_settings(*({"method": method, "bias_model": "hypothesis"} for method in ("poe", "reweight")))
    labels = ["poe hypothesis:384", "reweight hypothesis:384 frozen"]
    assert [full_label(results, config) for config in results.configs] == labels
    assert results.config(labels[1]) == "reweight hypothesis:384"


def test_a_sample_says_what_it_was_drawn_from():
    split = Split("", 30_000, 549_367, True, 0, {}, "", drawn_from=118_920)
    assert drawn_from(split) == "drawn from a partial copy of 118,920, where the whole set has 549,367"
    assert drawn_from(replace(split, drawn_from=549_367)) == "drawn from its 549,367"


def test_overlap_stands_beside_the_score():
    findings = confirmed_as((0.85, 0.9), overlaps={"own/hard": Overlap(3300, 0, 300, 0, left_out=300)})
    said = "Of the 3,300 pairs of own/hard, 300 are selection pairs too. The score is of the other 3,000."
    captions = headline_table(findings).caption, paper_table([findings.differences]).caption
    assert all(said in text for text in (answer(findings), *captions))


def test_an_unconfirmed_pick_exports_with_a_note(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-2", tmp_path / "study")
    assert raydebias.load_study(folder).recommended is None
    assert "unconfirmed" in command("export", folder, "--out", tmp_path / "model").err
    assert "unconfirmed" in (tmp_path / "model/README.md").read_text()


def test_a_study_train_and_evaluate_warn_of_pairs_that_are_cut(tmp_path):
    said, short = "100.0% of the pairs in", ("--set", "model.max_length=12")
    record = serial(tmp_path / "study", *SMALL, *short, "--trials", 0, "--seeds", 0)
    assert all(said in path.read_text() for path in (record.paths.page, tmp_path / "study.log"))
    model = tmp_path / "model"
    assert said in command("train", "generated/train", "--rows", 60, "--model", "scratch", *short, "--out", model).err
    assert said in command("evaluate", model, "generated/validation").err
