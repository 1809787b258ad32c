"""A loss is credited only with what it adds to its twin, and only if its bias model learnt something."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from arrays import findings_from
from fitting import LocalFitter
from support import results, serial

from raydebias.analysis.findings import findings_of
from raydebias.analysis.selection import Candidate, SearchOutcome
from raydebias.analysis.twins import is_at_chance, twin_of
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets.generated import generate
from raydebias.io.files import to_json_lines
from raydebias.models.config import ModelConfig
from raydebias.models.model_loader import load_start
from raydebias.record.folder import Record
from raydebias.report.charts.draw_for_print import print_figure
from raydebias.report.charts.trade_off import paper_chart
from raydebias.report.prose.answer import answer
from raydebias.report.prose.loss_gains import losses_in_words
from raydebias.report.sections.what_losses_buy import losses_table
from raydebias.report.tables.appendix import appendix
from raydebias.spec.file import read_study
from raydebias.spec.space import Space
from raydebias.train import bias_quality
from raydebias.train.inputs import converging_bias_models, prepare_inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting


def plain(name, x, y, **more):
    return Candidate(name, "baseline", x, y, **more)


def search_with(*candidates, rows=1000):
    return SearchOutcome([plain("baseline", 0.9, 0.5), *candidates], within=1, each_method=True, selection_rows=rows)


@pytest.mark.parametrize(
    ("twin_x", "twin_y", "pick"),
    [
        (0.9, 0.78, "twin"),  # two points behind, where 1,000 rows have an error of 2.5
        (0.9, 0.85, "twin"),
        (0.9, 0.77, "poe"),
        (0.888, 0.8, "twin"),  # just under the floor, and no clearly worse than the loss
        (0.87, 0.8, "poe"),
    ],
)
def test_a_twin_that_ties_is_the_pick(twin_x, twin_y, pick):
    search = search_with(Candidate("poe", "poe", 0.891, 0.8, twin=Candidate("twin", "none", twin_x, twin_y)))
    assert search.pick == pick and "the search's pick" in search.to_confirm()[pick]


@pytest.mark.parametrize(
    ("rows", "swap_x", "pick"),
    [
        (56, 0.9, "swap"),  # the loss leads by one row
        (5000, 0.9, "dfr"),  # the same lead is clear on so many rows
        (56, 0.85, "dfr"),  # the edit costs too much in domain
    ],
)
def test_an_edit_of_the_shortcut_that_ties_with_a_loss_is_the_pick(rows, swap_x, pick):
    edits = [("remove", 0.9, 0.643), ("swap", swap_x, 0.821)]
    edited = [Candidate(name, "none", x, y, is_plain_edit=True) for name, x, y in edits]
    with_loss = Candidate("dfr", "dfr", 0.9, 0.839, twin=plain("baseline", 0.9, 0.5))
    assert search_with(with_loss, *edited, rows=rows).pick == pick


def test_a_run_whose_bias_model_is_at_chance_is_never_chosen():
    idle = [Candidate(f"idle {arm}", arm, 0.95, 0.9, bias_at_chance=True) for arm in ("poe", "dfl")]
    search = replace(search_with(Candidate("poe", "poe", 0.9, 0.6), *idle), pareto=4)
    assert (search.pick, search.best_of("poe"), search.best_of("dfl")) == ("poe", "poe", None)
    assert search.preferred(["idle poe", "poe"]) == "poe" and search.untried_methods == ["dfl"]
    assert set(search.to_confirm()) == {"baseline", "poe"}


def test_a_methods_best_keeps_to_the_cost_that_the_pick_may_have():
    costly, blend = Candidate("costly", "dfl", 0.8, 0.9), Candidate("blend", "dfl", 0.9, 0.7, is_follow_up=True)
    search = search_with(costly, Candidate("cheap", "dfl", 0.895, 0.6), blend)
    assert search.best_of("dfl") == "cheap" and search.to_confirm()["cheap"] == ["its method's best"]
    assert search_with(costly).best_of("dfl") == "costly"


@pytest.mark.parametrize(
    ("given", "twin"),
    [
        ({"method": "none", "augment": "all"}, None),
        ({"method": "poe", "bias_model": "bow", "lr": 0.01, "bias_lr": 0.1}, {"lr": 0.01}),
        ({"method": "mce_ci", "bias_model": "bow"}, {"batch_size": 256}),
        (
            {"method": "mce", "bias_model": "bow", "augment": "all", "anchor": 2, "top_layers": 3, "interpolate": 0.8},
            {"augment": "all", "anchor": 2, "top_layers": 3, "interpolate": 0.8},
        ),
        ({"method": "jtt", "from_baseline": True, "further_rows": 9}, {"from_baseline": True, "further_rows": 9}),
    ],
)
def test_a_twin_differs_in_the_loss_alone(study, given, twin):
    record = Record.open(study)
    setting = Setting.of(given)
    recipe = {"batch_size": setting.training(record.spec.train).batch_size}
    assert twin_of(record, replace(record.where()[0], setting=setting, recipe=recipe)) == (twin and Setting.of(twin))


def with_twins(scores, pick="poe", setting=None, metrics=None, **about):
    """`scores` has the baseline, "twin", "poe" and perhaps "control"."""
    loss = {"arm": "poe", "setting": {"method": "poe"} | (setting or {}), "twin": "twin", **about}
    twin = {"arm": "none", "setting": {"method": "none"} | (setting or {}), "control": about.get("control")}
    findings = findings_from(scores, pick, about={"poe": loss, "twin": twin, "baseline": {"arm": "baseline"}})
    for row in findings.results.configs["poe"].rows:
        row.metrics.update(metrics or {})
    return findings


def test_a_losss_gain_is_measured_from_its_twin_and_not_from_the_reference():
    findings = with_twins({"baseline": (0.9, 0.7), "twin": (0.91, 0.6), "poe": (0.905, 0.8)})
    (loss,) = (gain.as_json() for gain in findings.main.losses)
    assert (loss["difference"], loss["x_difference"]) == pytest.approx((0.2, -0.005))
    assert loss["low"] < 0.2 < loss["high"] and loss["verdict"] == "better" and loss["beyond_threshold"] is True
    assert (loss["method"], loss["config"], loss["twin"], loss["added_rows"]) == ("poe", "poe", "twin", False)
    assert losses_table(findings, findings.main).rows[0][1:6] == ["90.5", "−0.5", "80.0", "60.0", "+20.0"]
    assert "The gain comes from the loss." in answer(findings)
    assert "twin's threshold" not in losses_in_words(findings)


def test_a_gain_that_a_shift_of_the_twin_matches_says_so():
    findings = with_twins({"baseline": (0.9, 0.7), "twin": (0.91, 0.6), "poe": (0.905, 0.8)})
    (loss,) = findings.main.losses
    findings.main.losses[0] = replace(loss, from_threshold=replace(loss.from_threshold, verdict="unclear"))
    assert losses_in_words(findings).endswith("more than moving the twin's threshold would give.")


def test_added_rows_get_the_credit_that_the_loss_has_not_earned():
    scores = {"baseline": (0.9, 0.7), "control": (0.9, 0.7), "twin": (0.9, 0.891), "poe": (0.9, 0.89)}
    findings = with_twins(scores, setting={"augment": "all"}, control="control")
    steps = [part for part in findings.contributions if part.config != part.against]
    assert [part.difference for part in steps] == pytest.approx([0, 0.191, -0.001])
    assert findings.main.losses[0].added_rows and not findings.main.losses[0].is_clear
    assert "The gain comes from the added rows." in answer(findings)
    assert "−0.1 from the loss (unclear)" in answer(findings)
    assert "+0.0 from the control's plain training" in answer(findings)


FLAT = {"baseline": (0.9, 0.7), "twin": (0.9, 0.7), "poe": (0.9, 0.7)}
CAUSES = ("learnt nothing", "already fitted", "Few rows go against")


@pytest.mark.parametrize(
    ("about", "cause"),
    [
        ({"bias_at_chance": True}, "learnt nothing"),
        ({"setting": {"from_baseline": True}}, "already fitted"),
        ({"metrics": {"bias/rows_against": 4}}, "Few rows go against"),
        ({"metrics": {"bias/rows_against": 400}}, None),
    ],
)
def test_where_no_loss_gains_the_failed_condition_is_named(about, cause):
    said = losses_in_words(with_twins(FLAT, **about))
    assert [known for known in CAUSES if known in said] == [cause] * bool(cause)


@pytest.mark.parametrize(("after_training", "is_fitted"), [(0.9, True), (0.92, False)])
def test_a_model_that_plain_training_does_not_improve_had_fitted_the_rows(after_training, is_fitted):
    scores = {"original": ([0.9], [0.7]), "twin": (after_training, 0.7), "poe": (after_training, 0.7)}
    about = {"original": {"arm": "original"}, "twin": {"arm": "baseline"}}
    about["poe"] = {"arm": "poe", "setting": {"method": "poe"}, "twin": "twin"}
    assert ("already fitted" in losses_in_words(findings_from(scores, about=about))) == is_fitted


def test_no_curve_is_drawn_through_a_bias_model_at_chance():
    about = {str(w): {"arm": "mce", "setting": {"method": "mce", "w": w}, "bias_at_chance": w == 0} for w in (0, 1, 2)}
    search = SearchOutcome([Candidate(name, "mce", 0.9, 0.5, in_grid=True) for name in about], 1)
    findings = findings_from(dict.fromkeys(about, (0.9, 0.5)), about=about, search=search)
    assert [effect.values for effect in findings.effects] == [[1, 2]]


def test_a_shortcut_that_never_outweighs_the_commonest_label_is_not_chance(study):
    labels = np.r_[np.zeros(900, int), np.ones(100, int)]
    has_mark = np.r_[np.arange(900) < 100, np.arange(100) < 80]
    informed = np.log(np.where(has_mark[:, None], [100, 80], [800, 20]))
    record = Record.open(study)
    name = record.spec.data.validation
    split = replace(record.manifest.splits[name], rows=1000, labels={"a": 900, "b": 100})
    record.manifest = replace(record.manifest, splits={name: split})

    def at_chance(logits):
        metrics = bias_quality.on_validation_rows(logits, labels)
        assert metrics["bias/accuracy"] == 0.9
        return is_at_chance(record, [replace(record.where()[0], metrics=metrics)])

    assert not at_chance(informed) and at_chance(np.log(np.tile([9.0, 1], (1000, 1))))
    assert bias_quality.share_against(informed, labels) == 0.02


@pytest.mark.parametrize("method", [{"method": "poe"}, {"method": "mce", "w": 0.05}])
@pytest.mark.parametrize("capacity", [0, 64])
def test_a_bias_model_has_learnt_the_shortcut_however_short_the_run(method, capacity):
    whole = generate("train").take(range(2000))
    train, held = whole.take(range(32)), generate("validation").take(range(300))
    setting = Setting.of(method | {"bias_model": "hypothesis_ngrams", "bias_capacity": capacity})
    start = load_start(ModelConfig("scratch", width=8, layers=1), NLI_LABELS, train)

    def bias_accuracy(recipe):
        names = converging_bias_models([setting], recipe)
        inputs = prepare_inputs(*start, NLI_LABELS, train, held, setting.bias_models, bias_rows=whole, converging=names)
        return LocalFitter(inputs, recipe, 0).fit(setting).bias_accuracy

    assert bias_accuracy(TrainConfig()) > 0.8 and bias_accuracy(TrainConfig(bias_lr=1e-3)) < 0.6


@pytest.mark.parametrize("profile", ["cpu", "gpu"])
def test_hans_sweep_searches_the_six_published_losses_without_added_rows(profile):
    space = Space(read_study("hans_sweep")[profile])
    assert set(space.methods) == {"poe", "dfl", "mce", "rubi", "rubi_log", "rubi_norm"} and not space.adding
    assert {setting.method for setting in space.grid if setting.added} == {"none"}


@pytest.fixture(scope="module")
def twinned(tmp_path_factory):
    """A search of two losses alone, with mixed-in rows as their rival in the grid."""
    folder = tmp_path_factory.mktemp("twinned")
    (folder / "more.jsonl").write_text(to_json_lines(generate("train").records()[-200:]))
    changes = {
        "data": f"{{train_rows: 1500, sets: {{own/more: {{path: {folder / 'more.jsonl'}}}}}}}",
        "model.layers": 1,
        "train": "{bias_lr: null, epochs: 2}",
        "search": "{trials: 5, methods: [poe, dfl], bias_models: [hypothesis_ngrams], ablate: [gamma]}",
        "grid": "[{method: none, mix: own/more, mix_pairs: 50}]",
        "confirm": "{seeds: 2, within: 50, pareto: 0}",
    }
    words = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    return serial(folder / "study", *words), words


def test_every_confirmed_loss_has_a_twin_on_the_same_seeds_and_steps(twinned):
    record, _ = twinned
    confirmed, summary = record.by_config("confirm"), json.loads(record.paths.summary.read_text())
    with_loss = {name for name, runs in confirmed.items() if runs[0].setting.method != "none"}
    assert {loss["config"] for loss in summary["losses"]} == with_loss and len(with_loss) == 3
    for loss in summary["losses"]:
        pairs = list(zip(confirmed[loss["config"]], confirmed[loss["twin"]], strict=True))
        for run, twin in pairs:
            assert (run.seed, run.recipe, run.curve[-1]["step"]) == (twin.seed, twin.recipe, twin.curve[-1]["step"])
            assert run.metrics["bias/explained"] > 0.3 and 50 < run.metrics["bias/rows_against"] < 250
            assert twin.setting.method == "none" and twin.setting.added == run.setting.added
        gains = [run.accuracy("generated/challenge") - twin.accuracy("generated/challenge") for run, twin in pairs]
        assert loss["difference"] == pytest.approx(np.mean(gains))
    assert sum(name.startswith("control") for name in confirmed) <= 1 and not summary["missing"]
    assert "What each loss buys" in record.paths.page.read_text()


def test_the_best_loss_is_tried_on_the_rivals_rows_and_the_leader_against_its_twin(twinned):
    record, _ = twinned
    (combined,), (rival,) = record.where(origin="combined"), record.where(origin="grid")
    assert twin_of(record, combined) == rival.setting and combined.setting.bias_augmented
    leader = findings_of(record.folder).results.search.front_runner
    assert leader.arm in ("poe", "dfl") and leader.twin


def test_the_appendix_lists_the_values_and_counts_behind_the_scores(twinned):
    findings = findings_of(twinned[0].folder)
    rows = {row[0]: row for row in appendix(findings).rows}
    (best,) = (loss.config for loss in findings.main.losses if loss.method == "dfl" and not loss.added_rows)
    assert f"gamma: {findings.results.configs[best].setting['gamma']:g};" in rows["focal loss"][2]
    assert rows["focal loss"][3] == str(findings.efforts["dfl"].trials)


def test_gamma_is_a_path_among_the_trials_and_never_among_the_test_scores(twinned):
    findings = findings_of(twinned[0].folder)
    plot, (effect,) = paper_chart(findings, findings.main), findings.effects
    (path,) = plot.panels[1].lines
    assert path.label == "gamma 5" and path.places.T.tolist() == (100 * np.array(effect.means)).tolist()
    assert not any(line.label for line in plot.panels[0].lines)
    assert all(len(print_figure(plot, width).axes) == 2 for width in ("one", "two"))


def test_a_finished_study_has_nothing_more_to_run(twinned, tmp_path):
    record, words = twinned
    folder = shutil.copytree(record.folder, tmp_path / "study")
    assert results(serial(folder, *words).folder) == results(record.folder)
