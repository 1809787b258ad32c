"""What a setting does, from runs that differ in it alone."""

import json

import numpy as np
import pytest
from arrays import configuration, logits_of, scorer_of, table
from support import SMALL, as_json, assert_records_agree, command, refusal, serial

from raydebias.analysis.effects import effects, heat_maps
from raydebias.analysis.findings import Findings
from raydebias.analysis.results import Results
from raydebias.analysis.selection import Candidate, SearchOutcome
from raydebias.report.charts.requested_figure import effect_named
from raydebias.report.prose.setting_effects import finding
from raydebias.spec.ablation import Ablations
from raydebias.spec.file import read_study
from raydebias.spec.space import Space

DFL = {"method": "dfl", "bias_model": "bow", "bias_capacity": 3}


def grid_of(rows, pairs=3000):
    """From (setting, out-of-domain accuracies)."""
    about = {str(i): {"arm": "dfl", "setting": DFL | setting} for i, (setting, _) in enumerate(rows)}
    search = SearchOutcome([Candidate(name, "dfl", 0.9, 0.5, in_grid=True) for name in about], 1)
    return table({str(i): (0.9, y) for i, (_, y) in enumerate(rows)}, about=about, pairs=pairs, search=search)


@pytest.mark.parametrize(
    ("scores", "verdict", "said"),
    [
        (
            (0.5, 0.7, 0.6),
            "matters",
            "Raising gamma from 0 to 1 raises the score on own/hard by 20.0 points (95% interval 18.",
        ),
        ((0.5, 0.7, 0.5), "matters", "It then turns back, and at 2 the change is +0.0."),
        ((0.7, 0.7, 0.5), "matters", "Raising gamma from 0 to 2 lowers the score on own/hard by 20.0 points"),
        ((0.5, 0.501, 0.5), "no_effect", "From 0 to 2, gamma has no effect larger than 0.5 points on either set."),
        ((0.5, [0.4, 0.7, 0.6], 0.5), "unclear", "The study cannot tell what gamma does: no change is clear"),
        (([0.5], [0.9], [0.6]), "unclear", "each value has only one run"),
    ],
)
def test_an_effect_has_a_verdict_and_a_sentence(scores, verdict, said):
    findings = Findings(grid_of([({"gamma": gamma}, y) for gamma, y in enumerate(scores)]))
    (effect,) = findings.effects
    found = effect.as_json()
    assert (found["method"], found["parameter"], found["values"], found["verdict"]) == (
        "dfl",
        "gamma",
        [0, 1, 2],
        verdict,
    )
    assert found["y"] == pytest.approx(list(map(np.mean, scores))) and said in finding(findings, effect)


def test_runs_that_differ_in_two_settings_show_no_effect_of_either():
    assert effects(grid_of([({"gamma": 0}, 1.0), ({"gamma": 2, "bias_model": "overlap"}, 0.1)]), ()) == []


def test_at_most_one_study_in_twenty_says_that_an_idle_setting_matters():
    random, axes = np.random.RandomState(0), grid_of([({}, 0.5)]).axes
    scorers = {axis.only_set: scorer_of(np.arange(300) % 3) for axis in axes}

    def run():
        return {name: logits_of(own, random.rand(300) < 0.7 + 0.03 * random.randn()) for name, own in scorers.items()}

    def verdict():
        configs = {
            str(g): configuration(str(g), scorers, [run() for _ in range(3)], setting=DFL | {"gamma": g})
            for g in range(5)
        }
        return effects(Results({}, {}, {}, (), one_at_a_time=Results(scorers, configs, {}, axes)), ["gamma"])[0].verdict

    assert [verdict() for _ in range(60)].count("matters") <= 3


def test_a_full_grid_of_two_settings_is_a_heat_map():
    cells = [({"gamma": g, "bias_capacity": c}, 0.5 + g / 10 + c / 100) for g in (0, 1, 2) for c in (0, 3)]
    found = effect_named(Findings(grid_of(cells)), "gamma, bias_capacity")
    assert found.parameters == ("bias_capacity", "gamma") and found.values == ([0, 3], [0, 1, 2])
    assert found.means[1] == pytest.approx(np.array([[0.5, 0.53], [0.6, 0.63], [0.7, 0.73]]))
    assert heat_maps(grid_of(cells[1:])) == []


@pytest.mark.parametrize(
    ("name", "values"),
    [("gamma", [0, 1.25, 2.5, 3.75, 5]), ("bias_capacity", [4, 8, 16, 32, 64]), ("epochs", [1, 2, 3, 4, 5])],
)
def test_a_parameter_takes_five_values_and_nothing_else_moves(name, values):
    space = Space(spec := read_study("demo", {"search.ablate": [name]})["cpu"])
    found = [vars(spec.train) | own.values() for own in Ablations(space).around(space.default("dfl"), name)]
    assert [own.pop(name) for own in found] == values and all(own == found[0] for own in found)


@pytest.mark.parametrize(
    ("given", "said"), [("gama", "Did you mean 'gamma'"), ("poe.gamma", "'gamma'"), ("top_layers", "give it a range")]
)
def test_a_parameter_that_cannot_be_varied_is_refused(given, said):
    assert said in refusal("study", "demo", "--dry-run", "--set", f"search.ablate=[{given}]")


def test_a_study_ablates_a_users_parameters_and_chooses_as_before(tmp_path):
    words = (*SMALL, "--trials", 1, "--seeds", 0, "--set", "search.methods=['faulty_methods:ignoring']")
    words += ("--set", "train={epochs: 6, lr: 0.01}", "--set", "model.width=32", "--set", "search.ranges.lr=null")
    before = json.loads(serial(folder := tmp_path / "study", *words).paths.summary.read_text())
    assert before["effects"] == [] and "cannot say what any setting does" in (folder / "report.html").read_text()
    words += ("--set", "search.ablate=[scale, idle]")
    assert as_json("study", "demo", "--out", folder, "--serial", *words, "--dry-run")["missing"]["ablation_runs"] == 27
    record = assert_records_agree(serial(folder, *words).folder, tracked=False)
    after = json.loads(record.paths.summary.read_text())
    assert all(after[key] == before[key] for key in ("configs", "search", "search_pick"))
    verdicts = {
        effect["parameter"]: (effect["verdict"], len(effect["values"]), effect["seeds"]) for effect in after["effects"]
    }
    assert verdicts == {"scale": ("matters", 5, 3), "idle": ("no_effect", 5, 3)}
    assert not any(record.weights(run) or run.has_score("generated/test") for run in record.where(stage="ablate"))
    assert command("figure", folder, "--effect", "scale", "--width", "one", "--out", tmp_path / "scale").code == 0
    caption = (tmp_path / "scale.txt").read_text()
    assert "scale is what the loss is multiplied by." in caption and "Raising scale from 0 to" in caption
    without_ablate = serial(folder, *words[:-2])
    assert json.loads(without_ablate.paths.summary.read_text())["effects"] == after["effects"]
