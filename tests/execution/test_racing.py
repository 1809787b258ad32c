"""Successive halving stops the worse half of each method's trials, and changes no run that it lets finish."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from support import assert_records_agree, serial

from raydebias.execution.race import in_worse_half
from raydebias.models.classifier import classifier_for
from raydebias.train.used_words import only_used_words

WORDS = ("--trials", 7, "--seeds", 0, "--set", "search.methods=[poe]", "--set", "data.train_rows=2560")
WORDS += ("--set", "model={layers: 1, dropout: 0.1}", "--set", "search.ranges.lr={low: 1.0e-4, high: 1.0e-2}")
WORDS += ("--set", "data.in_domain.select=generated/validation_sample200")
WORDS += ("--set", "data.out_of_domain.select=generated/challenge_dev_sample200")


@pytest.mark.parametrize(
    ("own", "rivals", "stops"),
    [
        ((1, 1), [], False),
        ((1, 1), [(1, 1)], False),
        ((1, 1), [(2, 1)], True),
        ((1, 3), [(2, 1), (3, 0)], False),
        ((2, 2), [(3, 3), (1, 1)], False),
        ((1, 1), [(3, 3), (2, 2), (0, 0)], True),
        ((2, 2), [(3, 3), (2, 4), (0, 0), (1, 1)], False),
    ],
)
def test_a_run_stops_only_behind_half_of_the_field(own, rivals, stops):
    assert in_worse_half(own, rivals) == stops


def test_a_set_that_is_scored_during_training_keeps_its_own_words(generated):
    inputs = generated[0]
    classifier, tokens = classifier_for(inputs.start.build()).eval(), inputs.tokens.take(np.arange(50))
    with torch.no_grad():
        expected = classifier(tokens)["logits"]
        with only_used_words(classifier, [inputs.tokens[0][:, 0]], 1.0):
            assert torch.equal(classifier(tokens)["logits"], expected)


@pytest.mark.slow
def test_a_race_stops_some_trials_and_leaves_the_others_as_they_were(tmp_path):
    whole = serial(tmp_path / "whole", *WORDS)
    raced = assert_records_agree(serial(tmp_path / "raced", *WORDS, "--set", "search.racing=true", tracked=True).folder)
    assert list(raced.runs) == list(whole.runs)
    assert Counter(run.arm for run in raced.where()) == {
        "baseline": 4,
        "poe": 4,
    }
    stopped = raced.where(status="stopped")
    assert stopped and {run.origin for run in stopped} == {"sampled"}
    for run in stopped:
        assert run.curve[-1]["step"] == 10 * len(run.rungs) < 40 and not run.metrics
        rung, earlier = len(run.rungs) - 1, [each for each in raced.where(arm=run.arm) if each.number < run.number]
        assert in_worse_half(run.rungs[rung], [each.rungs[rung] for each in earlier if len(each.rungs) > rung])
    assert all(run.metrics == whole.runs[run.run_id].metrics for run in raced.where(status="complete"))
    found = json.loads(raced.paths.summary.read_text())
    assert sum(each["stopped"] for each in found["search"].values()) == len(stopped) and not found["missing"]

    listed = ("--set", "search.racing=true", "--set", f"grid=[{json.dumps(stopped[0].setting.values())}]")
    grown = serial(raced.folder, *WORDS, *listed)
    assert grown.runs[stopped[0].run_id].metrics == whole.runs[stopped[0].run_id].metrics
    assert len(grown.where(status="stopped")) == len(stopped) - 1
