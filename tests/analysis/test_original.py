"""A study whose reference is the untouched model, from arrays."""

from dataclasses import replace

import numpy as np
import pytest
from arrays import PAIRS, X, Y, findings_from, scorer_of

from raydebias.analysis.findings import Findings
from raydebias.analysis.recommendation import recommended
from raydebias.analysis.selection import Candidate, SearchOutcome
from raydebias.analysis.threshold import ALPHAS, less_bias
from raydebias.data.named_sets.published import known_as
from raydebias.models.checkpoints.files import data_sets_on_card
from raydebias.report.prose.answer import lead
from raydebias.report.tables.before_after import before_and_after

ORIGINAL = {"original": {"arm": "original", "fixed": True}, "poe": {"arm": "poe", "control": "baseline"}}


def repaired(x, y, pairs=PAIRS):
    scores = {"original": ([0.9], [0.6]), "baseline": (0.88, 0.5), "poe": (x, y)}
    candidates = [Candidate("original", "original", 0.9, 0.6), Candidate("baseline", "baseline", 0.95, 0.5)]
    search = SearchOutcome([*candidates, Candidate("poe", "poe", 0.897, 0.8)], within=0.5)
    return findings_from(scores, about=ORIGINAL, pairs=pairs, search=search)


def test_the_cost_and_the_gain_are_against_the_original_and_not_against_further_training():
    findings = repaired(0.896, 0.8)
    point, (cost, gain) = findings.main.point("poe"), findings.main.controls["poe"].from_control
    assert (point.x_difference, point.difference) == pytest.approx((-0.004, 0.2))
    assert (cost.difference, gain.difference) == pytest.approx((0.016, 0.3))
    assert recommended(findings) == "poe" and lead(findings)[0].startswith("The original model scores 90.0 on own/easy")
    assert recommended(repaired(0.885, 0.8)) is None
    assert before_and_after(findings, "poe").rows[1][:4] == ["own/hard", "60.0", "80.0", "+20.0"]


def test_seeds_that_agree_do_not_hide_the_error_of_few_pairs():
    assert [repaired(0.9, 0.65, pairs).main.point("poe").verdict for pairs in (40, 3000)] == ["unclear", "better"]


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    scorer = scorer_of(np.array([0] * 6 + [1] * 4 + [1] * 10))
    logits = np.log([[0.9, 0.1]] * 10 + [[0.3, 0.7]] * 10)
    assert scorer.calibration_error(logits) == pytest.approx(((0.9 - 0.6) + (1 - 0.7)) / 2)


def test_taking_a_bias_model_off_the_logits_flips_the_rows_that_it_explains():
    results = repaired(0.9, 0.8).results
    own = {axis.only_set: results.configs["original"].rows[0].logits(axis.only_set) for axis in (X, Y)}
    wrong = np.arange(PAIRS)[:, None] >= 0.6 * PAIRS
    bias = {
        X.only_set: 0 * own[X.only_set],
        Y.only_set: own[Y.only_set] * wrong / 0.95 - 1e-3 * np.eye(3)[results.scorers[Y.only_set].gold],
    }
    curve = less_bias(replace(results, bias_logits=bias.get), X, Y)
    assert curve[:, 0] == pytest.approx(0.9) and curve[:, 1] == pytest.approx(np.where(np.array(ALPHAS) < 0.95, 0.6, 1))
    assert Findings(results).main.less_bias is None


def test_a_card_says_what_its_model_was_trained_on(tmp_path):
    (tmp_path / "README.md").write_text("---\ndatasets:\n- stanfordnlp/snli\n- nyu-mll/multi_nli\n---\n")
    assert {name for given in data_sets_on_card(str(tmp_path), None) for name in known_as(given)} >= {"snli", "mnli"}
