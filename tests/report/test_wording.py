"""What a study says when the result is no gain, or not the one that the search promised."""

import shutil
from dataclasses import replace
from unittest import mock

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
from raydebias.report.prose.answer import answer, lead
from raydebias.report.prose.cautions import cautions
from raydebias.report.prose.limits import how_far_it_carries
from raydebias.report.prose.origins import drawn_from
from raydebias.report.sections.breakdowns import breakdown_tables, example_folds
from raydebias.report.tables.scores_by_set import scores_by_set
from raydebias.report.tables.standings import full_table, headline_table, points_table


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
        ((0.6, 0.9), "costs 29.0 points on own/easy, and the limit is 12"),
        (([0.85], [0.9]), "has not been confirmed over two or more fresh seeds"),
    ],
)
def test_only_a_confirmed_gain_is_recommended(pick, why):
    findings = confirmed_as(pick)
    assert recommended(findings) == (None if why else "poe")
    assert why in objection(findings) if why else objection(findings) is None


def test_the_first_screen_has_the_start_the_choice_and_both_intervals():
    had, use = lead(confirmed_as((0.85, 0.9)))
    assert had == "The baseline, which is plain training, scores 89.0 on own/easy and 5.0 on own/hard."
    assert use.startswith(
        "Use “poe”. It gives +85.0 points on own/hard (95% interval +83.7 to +86.3), "
        "and −4.0 on own/easy (−4.8 to −3.2)."
    )


def test_the_headline_leads_with_the_pick_and_counts_what_the_table_marks():
    findings = confirmed_as((0.85, 0.3), other=(0.88, 0.95))
    table = full_table(findings, findings.main)
    assert "pick, “poe”, does not clearly beat chance on own/hard. The pick gives +25.0 points" in answer(findings)
    assert "2 of 2 configurations" in answer(findings) and "1 of them without" in answer(findings)
    assert [row[table.header.index("verdict")] for row in table.rows[1:]] == [
        "better, not clearly above guessing",
        "better",
    ]


@pytest.mark.parametrize("pick", [(None, 0.3), (0.5, None)])
def test_a_collapsed_model_is_no_gain_and_not_on_the_frontier(pick):
    findings = confirmed_as(pick)
    point = findings.main.point("poe")
    assert (point.verdict, point.difference, point.more_seeds, point.on_frontier) == ("collapsed", None, None, False)
    assert "Nothing beats chance" in answer(findings) and "No configuration is clearly better" in answer(findings)
    assert "collapsed" in objection(findings)
    assert scores_by_set([findings.differences]).records()[1]["own/hard verdict"] == "collapsed"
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


def test_the_score_on_subcases_unlike_the_generated_rows_follows_the_gain():
    study = mock.Mock(imitated_hans="own/hard")
    findings = confirmed_as((0.85, 0.9), about={"poe": {"setting": {"method": "none", "augment": "all"}}}, study=study)
    vars(findings)["by_resemblance"] = [
        {"resembles": True, "label": "no", "subcases": ["a"], "accuracy": {"baseline": 0.0, "poe": 0.1}},
        {"resembles": False, "label": "yes", "subcases": ["b"], "accuracy": {"baseline": 0.99, "poe": 0.97}},
        {"resembles": False, "label": "no", "subcases": ["c", "d"], "accuracy": {"baseline": 0.12, "poe": 0.189}},
    ]
    assert how_far_it_carries(findings).endswith(
        "On the 2 no subcases that they do not imitate, the pick scores 18.9, and the baseline 12.0."
    )


def test_how_far_the_gain_carries_is_the_paragraph_after_it():
    scores = {"baseline": (0.9, 0.5, 0.5), "poe": (0.9, 0.8, 0.5)}
    _, gain, limit = lead(findings_from(scores, "poe", untouched=(Objective(("own/2",)),)))
    assert gain.startswith("Use “poe”") and limit.startswith("On the untouched set own/2 the pick gives +0.0")


def test_a_breakdown_gives_scores_and_has_the_pick_beside_the_reference():
    findings = findings_from({"baseline": (0.9, 0.2), "dfl": (0.9, 0.1), "poe": (0.9, 0.8)}, "poe")
    table = breakdown_tables(findings, "own/hard")["label"]
    assert table.header[2:] == ["baseline (reference)", "poe (pick)", "dfl"]
    assert table.rows[0] == ["a", "1,000", "20.0", "80.0 (+60.0)", "10.0 (−10.0)"]


def test_all_subsets_share_one_caution():
    findings = find(Record.open(ROOT / "tests/fixtures/format-4"))
    splits = findings.study.manifest.splits
    splits.update({name: replace(split, subset=True, full_rows=10**6) for name, split in splits.items()})
    (caution,) = (note for note in cautions(findings) if "subset" in note)
    assert len(splits) > 1 and all(f"{name} (" in caution for name in splits)


def test_without_an_untouched_set_nothing_is_said(study):
    findings = find(Record.open(study))
    assert findings.transfer is None and "untouched" not in answer(findings) and not (study / "transfer.png").exists()


def test_the_frontier_column_never_says_yes_to_an_unlikely_point():
    cases = [(True, 0.9), (True, 0.29), (False, 0.77), (False, 0.1)]
    found = [Point("a", 3, 0.5, 0.5, on, frontier_probability=chance) for on, chance in cases]
    assert [row[-1] for row in points_table(found, "x", "y").rows] == ["yes", "maybe", "maybe", "no"]


def test_fixed_less_broken_is_the_difference():
    findings = confirmed_as((0.85, [0.01, 0.2, 0.3]), other=(0.9, 0.02))
    # The means differ from the baseline's by +0.12 and -0.03, which are 360 and -90 of the 3,000 pairs.
    titles = [fold.title for fold in example_folds(findings, "own/hard")]
    assert titles == ["poe (pick): fixed 400.0, broke 40.0", "dfl: fixed 0.0, broke 90.0"]


def test_a_bias_model_at_chance_is_named(study):
    def warned(accuracy):
        record = Record.open(study)
        for run in record.where(arm="poe"):
            run.metrics.update({"bias/accuracy": accuracy, "bias/explained": 0})
        findings = find(record)
        assert findings.results.pick.startswith("poe") == (accuracy > 0.4)
        return any("at chance in product of experts" in note for note in cautions(findings))

    assert warned(0.34) and not warned(0.5)


@pytest.mark.parametrize(
    ("scores", "said"),
    [
        ({"baseline": (0.34, 0.33), "poe": (0.34, 0.33)}, "near chance on own/easy, so it has not learnt the task"),
        ({"baseline": (0.02, 0.33), "poe": (0.02, 0.33)}, "far below chance on own/easy"),
        ({"baseline": (0.9, 0.4), "poe": ([0.9], [0.8])}, "again with --seeds 3"),
        ({"baseline": (0.9, 0.4), "poe": (0.9, [0.45, 0.8, 0.6])}, "too few seeds to tell. Run the study's command"),
        ({"baseline": (0.9, 0.4), "poe": (0.6, 0.9)}, "“poe” gains clearly, with +50.0 points on own/hard"),
        ({"baseline": (0.9, 0.4), "poe": (0.9, 0.4)}, "Try more trials, another bias model"),
    ],
)
def test_when_nothing_wins_the_first_screen_says_why_and_what_to_try(scores, said):
    _, why, advice = lead(findings_from(scores, "poe"))
    assert why.startswith("Nothing is recommended") and said in advice


def test_a_sample_says_what_it_was_drawn_from():
    split = Split("", 30_000, 549_367, True, 0, {}, "", drawn_from=118_920)
    assert drawn_from(split) == "drawn from a partial copy of 118,920, where the whole set has 549,367"
    assert drawn_from(replace(split, drawn_from=549_367)) == "drawn from its 549,367"


def test_overlap_stands_beside_the_score():
    findings = confirmed_as((0.85, 0.9), overlaps={"own/hard": Overlap(3300, 0, 300, 0, left_out=300)})
    said = "Of the 3,300 pairs of own/hard, 300 are selection pairs too. The score is of the other 3,000."
    captions = headline_table(findings).caption, scores_by_set([findings.differences]).caption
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
