"""Second stages from a shared baseline, their controls and interpolations, and samples of the sets."""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
from fitting import LocalFitter
from support import SMALL, as_json, assert_records_agree, command, refusal, results, serial

from raydebias.analysis.controls import control_of
from raydebias.analysis.frontier import undominated
from raydebias.data.catalogue import Catalogue
from raydebias.data.labels import NLI_LABELS
from raydebias.data.named_sets import splits
from raydebias.data.named_sets.generated import generate
from raydebias.data.task import load_task
from raydebias.io.files import to_json_lines
from raydebias.models.config import ModelConfig
from raydebias.models.initial_weights import weights_of
from raydebias.models.model_loader import load_start
from raydebias.plan.estimate.forecast import Forecast
from raydebias.plan.estimate.time_left import Clock
from raydebias.plan.sizes import StudySizes
from raydebias.record.folder import Record
from raydebias.train import fit
from raydebias.train.inputs import prepare_inputs
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting

STAGED = {
    "data.train_rows": 3000,
    "data.in_domain": "{select: generated/validation_sample300, test: generated/test_sample300}",
    "data.out_of_domain.test": "generated/challenge_sample150",
    "search": "{trials: 5, methods: [poe, dfl], bias_models: [hypothesis_ngrams], stage_rows: 2000, interpolate: 0.5}",
    "train.bias_lr": 0.1,
    "model.layers": 1,
    "confirm": "{seeds: 2, within: 50, pareto: 0, each_method: false}",
}
WORDS = [word for key, value in STAGED.items() for word in ("--set", f"{key}={value}")]
CONTROL = "control from_baseline further_rows=2000"


class Trainings(list):
    """The (configuration, seed, steps) of every main model that goes through the loop."""

    def watching(self):
        def noting(learner, main, batches, *rest, **more):
            self.append((learner.setting.name, batches.seed, len(batches)))
            return optimise(learner, main, batches, *rest, **more)

        optimise = fit.optimise
        return mock.patch.object(fit, "optimise", noting)


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("staged") / "study"
    with (trainings := Trainings()).watching():
        serial(folder, *WORDS)
    return SimpleNamespace(folder=folder, record=assert_records_agree(folder, tracked=False), trainings=trainings)


def summary(folder):
    return json.loads((folder / "frontier.json").read_text())


def second_stages(runs):
    return [run for run in runs if run.setting.from_baseline and run.setting.interpolate == 1]


def test_each_stage_is_trained_once_and_an_interpolation_never(staged):
    runs = [run for run in staged.record.where() if "interpolate" not in run.setting.values()]
    assert Counter(staged.trainings) == {(r.config, r.seed, 32 if r.setting.from_baseline else 47): 1 for r in runs}
    assert {run.seed for run in staged.record.where(config="baseline")} == {0, 1, 2}
    assert not (staged.folder / "cache").exists() and not summary(staged.folder)["missing"]


def test_the_frontiers_second_stages_are_interpolated_outside_the_shares(staged):
    record = staged.record
    stages = second_stages(record.searched())
    kept = undominated(np.array([[run.accuracy(name) for name in record.spec.data.selection] for run in stages]))
    wanted = {f"{run.config} interpolate=0.5" for run, on in zip(stages, kept, strict=True) if on}
    assert {run.config for run in record.where(origin="interpolated")} == wanted
    assert {(each["trials"], each["grid"]) for each in summary(staged.folder)["search"].values()} == {(2, 0)}


def test_an_interpolation_lies_between_its_own_seeds_stages_and_exports(staged, tmp_path):
    record = staged.record
    mixed = [run for run in record.where(stage="confirm") if "interpolate" in run.setting.values()]
    assert {run.seed for run in mixed} == {1, 2}
    for run in mixed:
        names = run.config, "baseline", run.config.removesuffix(" interpolate=0.5")
        own, start, end = (
            safetensors.numpy.load_file(record.weights(*record.where(config=name, seed=run.seed))) for name in names
        )
        assert all(np.allclose(own[key], (start[key] + end[key]) / 2, atol=1e-6) for key in own)
        assert not np.allclose(start["classifier.weight"], end["classifier.weight"])
    as_json("export", staged.folder, "--config", mixed[0].config, "--out", tmp_path / "model")
    scored = as_json("evaluate", tmp_path / "model", "generated/challenge_sample150")
    assert f'"accuracy": {mixed[0].accuracy("generated/challenge_sample150")}' in json.dumps(scored)


def test_a_second_stages_control_is_its_twin(staged):
    found = summary(staged.folder)
    configs = {each["name"]: each for each in found["configs"]}
    assert configs[CONTROL]["n"] == 2 and configs[CONTROL]["control"] is None
    for name, each in configs.items():
        if name.startswith(("poe", "dfl")):
            twin = configs[CONTROL + " interpolate=0.5" * name.endswith("interpolate=0.5")]
            assert each["control"] == twin["name"]
            assert each["x_difference_from_control"] == pytest.approx(each["x"] - twin["x"])
            assert each["difference_from_control"] == pytest.approx(each["y"] - twin["y"])
    assert {loss["twin"] for loss in found["losses"]} == {name for name in configs if name.startswith(CONTROL)}
    assert "diff. from control" in (staged.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("setting", "recipe", "control"),
    [
        ({"method": "poe"}, {}, None),
        ({"method": "none", "epochs": 3}, {"epochs": 3}, None),
        ({"method": "poe", "epochs": 3}, {"epochs": 3}, {"lr": 0.002, "epochs": 3}),
        ({"method": "poe", "augment": "all", "augment_pairs": 400}, {}, {"lr": 0.002, "further_rows": 400}),
        ({"method": "poe", "augment": "all", "augment_pairs": 4000}, {}, {"lr": 0.002, "further_rows": 3100}),
        ({"method": "mce_ci", "augment": "all", "augment_pairs": 400}, {"batch_size": 256}, None),
        ({"method": "mce", "from_baseline": True, "lr": 0.1}, {"lr": 0.1}, {"from_baseline": True}),
        (
            {"method": "none", "from_baseline": True, "augment": "all", "augment_pairs": 400},
            {},
            {"from_baseline": True, "further_rows": 3400},
        ),
        (
            {"method": "dfl", "from_baseline": True, "further_rows": 100, "augment": "all", "augment_pairs": 400},
            {},
            {"from_baseline": True, "further_rows": 500},
        ),
    ],
)
def test_a_control_takes_as_many_steps_as_really_run(staged, setting, recipe, control):
    plain, manifest = staged.record.where()[0], staged.record.manifest
    made = {"inversion": 100, "passive": 1000, "phrase": 1000, "clause": 1000}
    record = Record(staged.folder, replace(manifest, augmentation=SimpleNamespace(kinds=made)))
    tuned = replace(plain, recipe=plain.recipe | {"lr": 0.002})
    found = control_of(record, replace(plain, setting=Setting.stored(setting), recipe=plain.recipe | recipe), tuned)
    assert found == (control and Setting.of(control))


def test_a_samples_size_and_error_are_stated_and_one_flag_scores_the_whole(staged, tmp_path):
    folder, rows = shutil.copytree(staged.folder, tmp_path / "study"), len(generate("test"))
    error = 196 * (0.25 / 300 * (rows - 300) / (rows - 1)) ** 0.5
    note = f"is a fixed sample of 300 of {rows:,} pairs, with a sampling error of up to ±{error:.1f} points"
    assert note in (folder / "table.md").read_text() and "--whole-tests" in (folder / "report.html").read_text()
    with (trainings := Trainings()).watching():
        record = serial(folder, *WORDS, "--whole-tests")
    assert not trainings and "fixed sample" not in (folder / "table.md").read_text()
    found = summary(folder)
    assert (found["x"], found["y"]) == ("generated/test/accuracy", "generated/challenge/accuracy")
    assert not found["other_sets"]
    whole, sample = (record.sets[name].pairs.texts() for name in ("generated/test", "generated/test_sample300"))
    for run in record.where(stage="confirm"):
        of_whole = record.logits(run, "generated/test")[list(map(whole.index, sample))]
        assert of_whole == pytest.approx(record.logits(run, "generated/test_sample300"), abs=1e-4)


def test_added_trials_start_from_the_kept_first_stages(staged, tmp_path):
    folder = shutil.copytree(staged.folder, tmp_path / "study")
    before = results(folder)
    with (trainings := Trainings()).watching():
        record = serial(folder, *WORDS, "--trials", 7)
    assert before.items() <= results(folder).items() and len(record.searched()) == 8
    assert trainings and "baseline" not in {name for name, _, _ in trainings}
    assert "search.stage_rows was 2000" in refusal(
        "study", "demo", "--out", folder, *WORDS, "--set", "search.stage_rows=9"
    )
    as_json("prune", folder, "--keep", "none")
    assert not list(folder.rglob("model.safetensors"))


def test_further_rows_follow_the_training_sample_and_then_start_again():
    whole = generate("train").take(range(50))
    train, further = splits.sample(whole, 30), splits.further(whole, 30, 45)
    assert sorted(train.texts() + further.texts()[:20]) == sorted(whole.texts())
    assert further.texts()[20:] == train.texts()[:25]


@pytest.mark.parametrize("method", [{}, {"method": "conf_reg", "bias_model": "bow"}])
def test_a_second_stage_is_plain_training_from_the_baseline_on_the_further_rows(method):
    whole, recipe = generate("train"), TrainConfig(precision="fp32")
    train, held, further = (whole.take(range(a, b)) for a, b in ((0, 96), (96, 100), (100, 200)))
    start, tokenizer = load_start(ModelConfig("scratch", width=8, layers=1), NLI_LABELS, train)

    def weights(start, train, further, **values):
        inputs = prepare_inputs(start, tokenizer, NLI_LABELS, train, held, [], None, further)
        inputs = replace(inputs, features={"bow": inputs.labels[:, None].astype(np.float32)})
        return weights_of(LocalFitter(inputs, recipe, 4).fit(Setting.of(values)).classifier.model)

    first = weights(start, train, None)
    assert all((first[key] == value).all() for key, value in weights(start, train, further).items())
    by_hand = weights(replace(start, weights=first), further.take(range(64)), None, **method)
    own = weights(start, train, further, from_baseline=True, further_rows=64, **method)
    assert all((own[key] == by_hand[key]).all() for key in own)


def test_a_grid_alone_is_reported_with_its_control(tmp_path):
    grid = "grid=[{method: poe, bias_model: overlap, from_baseline: true, further_rows: 100}]"
    record = serial(tmp_path / "out", *SMALL, "--trials", 0, "--seeds", 1, "--set", grid)
    assert "control from_baseline further_rows=100" in record.paths.page.read_text()


def test_other_further_rows_are_refused(tmp_path):
    rows, path = generate("train").records()[:200], tmp_path / "train.jsonl"
    path.write_text(to_json_lines(rows))
    words = ["--trials", 0, "--seeds", 0, "--set", "model={width: 8, layers: 1}", "--set", "grid=[{further_rows: 100}]"]
    words += ["--set", f"data={{train: own/train, train_rows: 100, sets: {{own/train: {{path: {path}}}}}}}"]
    folder = serial(tmp_path / "study", *words).folder
    rows[np.random.RandomState(0).permutation(200)[150]]["premise"] = "changed"
    path.write_text(to_json_lines(rows))
    assert "the sample of further rows" in refusal("study", "demo", "--serial", "--out", folder, *words)


def test_a_sample_is_stratified_nested_and_the_same_in_any_order(data_dir):
    catalogue = Catalogue(data_dir)
    small, large, whole = (catalogue.pairs(f"hans/select{end}") for end in ("_sample600", "_sample900", ""))
    assert Counter(Counter(small.extra["subcase"]).values()) == {20: 30}
    assert set(small.texts()) < set(large.texts()) < set(whole.texts())
    assert set(splits.stratified(whole.take(reversed(range(6000))), 600, True).texts()) == set(small.texts())
    assert catalogue.pairs("hans/select_sample99999") == whole
    counts, sample = (catalogue.pairs(f"fever/validation{end}").label_counts() for end in ("", "_sample100"))
    assert sample == {label: round(100 * count / sum(counts.values())) for label, count in counts.items()}


@pytest.mark.slow
def test_hans_second_stage_with_a_trivial_model_says_what_each_part_contributes(data_dir, tmp_path):
    changes = [
        "model={name: scratch, width: 8, layers: 1}", "data.train_rows=3000", "train.batch_size=512",
        "search={methods: [none, poe], bias_models: [overlap], stage_rows: 1000}", "confirm.pareto=0",
        "search.ranges.augment_pairs={low: 400, high: 400}", "confirm.each_method=true",
        "train.bias_lr=null",  # two steps would teach a bias model nothing, so it is fitted first
    ]  # fmt: skip
    words = [word for change in changes for word in ("--set", change)]
    record = serial(
        tmp_path / "out", "--profile", "cpu", "--trials", 5, "--seeds", 2, *words, study="hans_second_stage"
    )
    found = summary(record.folder)
    means = {each["name"]: each["y"] for each in found["configs"]}
    parts = {each["of"]: each for each in found["contributions"]}
    assert not found["missing"] and found["by_resemblance"]
    steps = [part["difference"] for part in parts.values() if part["config"] != part["against"]]
    assert sum(steps) == pytest.approx(means[found["search_pick"]] - means[found["baseline"]])
    assert found["losses"] and all(loss["twin"] in means for loss in found["losses"])
    assert {run.curve[-1]["step"] for run in second_stages(record.where()) if run.curve} == {2}
    assert ("What each part contributes" in record.paths.page.read_text()) == bool(parts)


def test_the_clock_counts_each_runs_own_work_and_the_confirmation(staged):
    """Runs are given the seconds of a machine that trains on 100 pairs a second, and scores 333."""
    spec, finished = staged.record.spec, staged.record.where()
    task = load_task(spec.data, None)

    def timed(run):
        trained = 0 if "interpolate" in run.setting.values() else 2000 if run.setting.from_baseline else 3000
        scored = sum(len(each.pairs) for name, each in task.sets.items() if run.has_score(name))
        return replace(run, seconds=trained / 100 + scored / 333)

    runs, record = list(map(timed, finished)), Record(staged.folder, staged.record.manifest)
    clock, searched = Clock(record, StudySizes.of(task, None), 2), len(staged.record.where(stage="search"))
    assert clock.seconds_left({}) is None
    for done, tolerance in ((2, 0.25), (searched, 0.03), (len(runs) - 2, 0.03)):
        record.runs = {run.run_id: run for run in runs[:done]}
        assert clock.seconds_left({}) == pytest.approx(sum(run.seconds for run in runs[done:]) / 2, rel=tolerance)
    assert staged.folder.with_suffix(".log").read_text().count("  Time:    about ") == 1


def test_the_forecast_counts_the_interpolations_that_are_due(staged):
    record = Record(staged.folder, staged.record.manifest)
    trials = staged.record.searched()
    record.runs = {run.run_id: run for run in trials}
    mixes = Forecast(replace(record.spec, confirm=replace(record.spec.confirm, seeds=0)), record, scoring=lambda *_: 1)
    blends = staged.record.where(origin="interpolated")
    assert blends and mixes.left(len(trials)) == len(blends) + 1  # and the leader's twin


def test_a_first_stage_is_confirmed_a_seed_ahead_of_its_second_stages(staged):
    first, second, *rest = staged.record.where(stage="confirm")
    assert [(run.config, run.seed) for run in (first, second)] == [("baseline", 1), ("baseline", 2)]
    assert [run.seed for run in rest] == sorted(run.seed for run in rest)


def test_train_writes_its_progress_to_a_log(tmp_path):
    changes = (
        "from_baseline=true",
        "further_rows=320",
        "interpolate=0.5",
        "model={name: scratch, width: 8, layers: 1}",
    )
    words = [word for change in changes for word in ("--set", change)]
    done = command("train", "generated/train", "--rows", 960, "--out", tmp_path / "model", *words)
    assert done.code == 0, done.err
    assert re.findall(r"^Step (\d+ of \d+), ", done.err, re.M) == ["10 of 30", "20 of 30", "30 of 30", "10 of 10"]
