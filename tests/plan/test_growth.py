"""A finished study does only what it lacks, and refuses a change to what its runs saw."""

import importlib
import json
import shlex
import shutil
import sys
import types
from dataclasses import replace
from unittest import mock

import pytest
from support import (
    QUICK,
    ROOT,
    SMALL,
    TINY,
    as_json,
    assert_records_agree,
    command,
    mlflow_runs,
    refusal,
    results,
    serial,
)

from raydebias.data.named_sets.generated import generate
from raydebias.execution.this_machine import Machine
from raydebias.io.files import to_json_lines
from raydebias.models.initial_weights import weights_of
from raydebias.models.model_loader import load_checkpoint
from raydebias.plan.code_parts import record_code, source_hash_of, users_packages
from raydebias.plan.identity import run_id
from raydebias.record.folder import Record
from raydebias.spec.file import read_study, shipped_studies
from raydebias.train.fit import Fitter

WORDS = (*SMALL, "--trials", 0, "--seeds", 2, "--set", "grid=[{method: mce_ci, bias_model: bow, bias_capacity: 4}]")
WORDS += ("--set", "confirm.controls=false")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return serial(tmp_path_factory.mktemp("small") / "study", *WORDS, tracked=True).folder


@pytest.fixture
def folder(small, tmp_path):
    return shutil.copytree(small, tmp_path / "study")


@pytest.fixture
def trained():
    """The (configuration, seed) of each model that is trained, other than in a dry run's timed trial."""
    calls, fit = [], Fitter.fit

    def noting(fitter, setting, *rest, **more):
        calls.append((setting.name, fitter.seed))
        return fit(fitter, setting, *rest, **more)

    with mock.patch.object(Fitter, "fit", noting), mock.patch.object(Machine, "has_room_now", return_value=False):
        yield calls


def new_set(path, topics="ab"):
    """The first rows of generated/challenge, so that each run's right logits are known."""
    rows = generate("challenge").records()[:60]
    path.write_text(to_json_lines(row | {"topic": topics[i % 2]} for i, row in enumerate(rows)))
    return "--set", f"data={{also: [own/new], sets: {{own/new: {{path: {path}, by: [topic, label]}}}}}}"


def assert_scored_rightly(record):
    for run in record.where(stage="confirm"):
        assert record.logits(run, "own/new") == pytest.approx(record.logits(run, "generated/challenge")[:60], abs=1e-4)


def test_a_new_set_is_scored_from_kept_weights_and_its_breakdown_follows_the_file(folder, tmp_path, trained):
    before, added = Record.open(folder), new_set(tmp_path / "new.jsonl")
    plan = command("study", "demo", "--out", folder, *WORDS, *added, "--dry-run").out
    assert plan.splitlines()[1] == "  Missing: own/new for 4 runs, from kept weights and with no training"
    record = serial(folder, *WORDS, *added, tracked=True)
    assert_scored_rightly(record)
    assert not trained and "own/new" in json.loads((folder / "frontier.json").read_text())["other_sets"]
    for old, new in zip(before.where(), record.where(), strict=True):
        assert old.metrics.items() <= new.metrics.items() and (old.seconds, old.curve) == (new.seconds, new.curve)

    new_set(tmp_path / "new.jsonl", topics="ac")
    record = serial(folder, *WORDS, tracked=True)  # the set stays, though this command does not name it
    logged = [run.data.metrics for run in mlflow_runs(folder)[1] if run.data.tags["stage"] == "confirm"]
    for metrics in (*logged, *(run.metrics for run in record.where(stage="confirm"))):
        assert "own/new/topic/c" in metrics and "own/new/topic/b" not in metrics
    assert not trained and assert_records_agree(folder)
    assert "Missing: nothing" in command("study", "demo", "--out", folder, *WORDS, "--dry-run").out


def test_logits_that_were_never_recorded_do_not_outlive_a_change_to_their_set(folder, tmp_path):
    path = tmp_path / "new.jsonl"
    added = new_set(path)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[::-1]))
    with mock.patch("raydebias.record.ledger.Ledger.complete", side_effect=KeyboardInterrupt):
        assert command("study", "demo", "--out", folder, "--serial", *WORDS, *added).code == 130
    assert_scored_rightly(serial(folder, *WORDS, *new_set(path)))
    path.write_text("".join(path.read_text().splitlines(keepends=True)[::-1]))
    assert "the data in own/new was" in refusal("study", "demo", "--out", folder, "--serial", *WORDS)


def test_runs_without_weights_are_named_and_trained_again_and_their_scores_stay(folder, tmp_path, trained):
    before, added = Record.open(folder), new_set(tmp_path / "new.jsonl")
    pruned = as_json("prune", folder)
    assert pruned["runs"] == ["baseline, seed 2", "mce_ci w=0.2 bow:4, seed 2"] and pruned["bytes"]
    words = (*WORDS, *added, "--keep-weights", "first")
    assert as_json("study", "demo", "--out", folder, *words, "--dry-run")["missing"]["train_again"] == pruned["runs"]
    record = serial(folder, *words)
    assert trained == [("baseline", 2), ("mce_ci w=0.2 bow:4", 2)]
    assert_scored_rightly(record)
    assert [run.seed for run in record.where() if record.weights(run)] == [1, 1]
    assert all(run.metrics.items() <= record.runs[run.run_id].metrics.items() for run in before.where())
    assert not any(run.scored_by_other_weights for run in record.where())
    assert "outside the network" in refusal("export", folder, "--out", tmp_path / "m", "--config", "mce_ci w=0.2 bow:4")
    as_json("prune", folder, "--keep", "none")
    assert "were not kept" in refusal("export", folder, "--out", tmp_path / "m", "--config", "baseline")


def test_a_retraining_that_comes_out_otherwise_gives_all_of_a_runs_scores(folder, tmp_path):
    before, fit = Record.open(folder), Fitter.fit
    as_json("prune", folder)

    def elsewhere(fitter, *rest):
        return fit(Fitter(**vars(fitter) | {"seed": 99}), *rest)

    with mock.patch.object(Fitter, "fit", elsewhere):
        record = serial(folder, *WORDS, *new_set(tmp_path / "new.jsonl"))
    for run in before.where(seed=2):
        now = record.runs[run.run_id]
        assert not run.metrics.items() <= now.metrics.items() and record.weights(now)
    assert_scored_rightly(record)


def test_more_seeds_trials_methods_and_grid_train_only_what_is_missing(folder, trained):
    before = results(folder)
    words = (*SMALL, "--trials", 1, "--seeds", 3, "--set", "search.methods=[rubi_log]", "--set", "grid=[{lr: 0.01}]")
    words += ("--set", "confirm.controls=false")
    plan = as_json("study", "demo", "--out", folder, *words, "--dry-run")
    assert (plan["missing"]["search_runs"], plan["missing"]["confirm_runs"]) == (2, 2)
    record = serial(folder, *words)
    assert before.items() <= results(folder).items()
    assert trained == [(run.config, run.seed) for run in record.where() if run.run_id not in before]
    assert len(trained) == 2 + 2 + 2 * 3 and {len(runs) for runs in record.by_config("confirm").values()} == {3}
    assert "mce_ci" in record.manifest.command and plan["kept_weights"] >= 12


def test_an_added_method_and_a_newly_tunable_baseline_get_their_share(tmp_path, trained):
    folder, words = tmp_path / "study", (*SMALL, "--trials", 2, "--seeds", 0)
    serial(folder, *words, "--set", "search={methods: [poe], ranges: {lr: null}}")
    words += ("--set", "search.methods=[poe, dfl]")
    with mock.patch.object(Fitter, "fit", side_effect=KeyboardInterrupt):
        assert command("study", "demo", "--out", folder, "--serial", *words).code == 130
    assert as_json("study", "demo", "--out", folder, *words, "--dry-run")["missing"]["search_runs"] == 3
    record = serial(folder, *words)
    assert [run.arm for run in record.where()] == ["baseline", "poe", "poe", "dfl", "baseline", "dfl"]
    assert len(trained) == 6 and "--trials 5" in record.manifest.command


def test_a_searched_configuration_is_confirmed_once_the_grid_lists_it(study):
    record = Record.open(study)
    run = next(run for run in record.where() if run.config not in record.by_config("confirm"))
    plan = as_json(
        "study", "demo", "--out", study, *QUICK, "--set", f"grid=[{json.dumps(run.setting.values())}]", "--dry-run"
    )
    confirmed = {run.setting for run in record.where(stage="confirm")}
    with_twin = {run.setting, run.setting.without_loss} - confirmed
    assert (plan["missing"]["search_runs"], plan["missing"]["confirm_runs"]) == (0, 3 * len(with_twin))


def test_the_plan_states_the_disk_that_the_weights_need(study):
    plan = as_json("study", "mnli_hard", "--profile", "cpu", "--dry-run")
    one = sum(array.nbytes for array in weights_of(load_checkpoint(TINY)[0]).values())
    assert plan["kept_weights"] == 30 and plan["weights_bytes"] == pytest.approx(30 * one, rel=1e-3)
    assert as_json("study", "demo", "--dry-run")["kept_weights"] >= len(Record.open(study).where(stage="confirm"))
    assert "none are kept" in command("study", "demo", "--dry-run", "--keep-weights", "none").out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("train.lr=0.01", "train.lr was 0.003 and is now 0.01"),
        ("data.train_rows=200", "data.train_rows was 300 and is now 200"),
        ("model.max_length=16", "model.max_length was 32"),
        ("search.seed=4", "search.seed was 0"),
        ("search.ranges.lr.high=0.5", "search.ranges.lr.high was 0.006"),
        ("data.collapse=sum", "data.collapse was argmax"),
    ],
)
def test_a_change_to_what_the_runs_saw_is_refused_with_its_field(small, change, message):
    assert message in refusal("study", "demo", "--out", small, *WORDS, "--set", change, "--dry-run")


def test_changed_data_is_refused_unless_the_folder_has_no_runs(tmp_path):
    rows, path, folder = generate("train").records()[:300], tmp_path / "train.jsonl", tmp_path / "study"
    path.write_text(to_json_lines(rows))
    words = ("--trials", 0, "--seeds", 0, "--set", f"data={{train: own/train, sets: {{own/train: {{path: {path}}}}}}}")
    serial(folder, *words)
    path.write_text(to_json_lines(rows[::-1]))
    assert "the data in own/train was" in refusal("study", "demo", "--out", folder, *words, "--serial")
    shutil.rmtree(folder / "trials")
    assert serial(folder, *words, "--set", "train.lr=0.01").where()[0].recipe["lr"] == 0.01


@pytest.mark.parametrize("name", ["logits.safetensors", "result.json", "sets.parquet", "mlflow.db"])
@pytest.mark.parametrize(
    "cut", [pytest.param(False, id="deleted", marks=pytest.mark.slow), pytest.param(True, id="cut")]
)
def test_the_studys_command_mends_a_lost_or_damaged_file(folder, small, trained, name, cut):
    run = Record.open(folder).where()[0]
    path = folder / name if (folder / name).exists() else folder / "trials" / run.run_id / name
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]) if cut else path.unlink()
    if name == "result.json" and not cut:
        assert "The search has finished 1 of its 2 runs." in as_json("report", folder)["missing"]
    elif name != "mlflow.db":
        assert "The study's command makes it again" in refusal("report", folder)
    serial(folder, *WORDS, tracked=True)
    assert trained == [("baseline", 0)] * (path.parent != folder)
    assert (folder / "frontier.json").read_text() == (small / "frontier.json").read_text()
    assert_records_agree(folder)


def test_only_our_own_files_are_removed(folder):
    theirs = ["cache/notes.txt", "optuna.db.bak", ".draft.partial", "trials/notes/a.txt", ".scratch/a", "model/a"]
    ours = [
        "cache/0123456789abcdef",
        ".trials.csv.0123abcd.raydebias-partial",
        ".raydebias-scratch/a/b",
    ]
    for name in (*theirs, *ours):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("")
    serial(folder, *WORDS)
    assert [name for name in (*theirs, *ours) if (folder / name).exists()] == theirs


LOSSES = {
    "function": "def loss(logits, labels): return helper(logits, labels, {})",
    "helper's constant": "SCALE = {}\ndef loss(logits, labels): return helper(logits, labels, SCALE)",
    "partial": "loss = functools.partial(helper, scale={})",
    "closure": "loss = (lambda scale: lambda logits, labels: helper(logits, labels, scale))({})",
    "object": "class Loss:\n def __call__(self, logits, labels): return helper(logits, labels, {})\nloss = Loss()",
    "object's value": "class Loss:\n def __init__(self, scale): self.scale = scale\n"
    " def __call__(self, logits, labels): return helper(logits, labels, self.scale)\nloss = Loss({})",
}


@pytest.fixture
def write_loss(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    head = "import functools, torch, raydebias\n"
    head += "def helper(logits, labels, scale): return scale * torch.nn.functional.cross_entropy(logits, labels)\n"

    def write(kind, scale):
        (tmp_path / "edited.py").write_text(f"{head}{LOSSES[kind].format(scale)}\nMINE = raydebias.Method(loss)\n")
        importlib.invalidate_caches()
        return importlib.reload(importlib.import_module("edited")).MINE

    yield write
    del sys.modules["edited"]


@pytest.mark.parametrize("kind", LOSSES)
def test_any_kind_of_loss_is_known_by_its_code(write_loss, kind):
    hashes = []
    for scale in (1, 2, 1):
        write_loss(kind, scale)
        hashes.append(source_hash_of("edited:MINE"))
    assert hashes[0] == hashes[2] != hashes[1]


def test_a_loss_is_known_by_the_code_that_is_loaded_and_not_by_its_comments(write_loss, tmp_path):
    write_loss("function", 1)
    path = tmp_path / "edited.py"
    source = path.read_text()
    first = source_hash_of("edited:MINE")
    path.write_text(f'"""A docstring."""\n\n{source}# A comment.\n')
    importlib.reload(sys.modules["edited"])
    assert source_hash_of("edited:MINE") == first
    path.write_text(source.replace("scale *", "scale +"))
    assert source_hash_of("edited:MINE") == first
    importlib.reload(sys.modules["edited"])
    assert source_hash_of("edited:MINE") != first


def test_a_users_loss_without_a_recorded_hash_opens_and_does_not_grow(write_loss, tmp_path):
    words = (*SMALL, "--trials", 0, "--seeds", 0, "--set", "grid=[{method: 'edited:MINE'}]")
    write_loss("function", 1)
    record = serial(tmp_path / "a", *words)
    assert serial(record.folder, *words).runs == record.runs
    stored = json.loads(record.paths.manifest.read_text())
    del stored["source_hashes"]
    record.paths.manifest.write_text(json.dumps(stored))
    assert "nothing shows that edited:MINE has" in refusal("study", "demo", "--out", record.folder, *words, "--serial")
    assert Record.open(record.folder).runs == record.runs and command("report", record.folder).code == 0


def test_a_notebooks_loss_has_no_hash_and_its_modules_travel(write_loss, monkeypatch):
    notebook = types.ModuleType("notebook")
    notebook.MINE = write_loss("function", 1)
    notebook.loss = notebook.MINE.loss
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    assert source_hash_of("notebook:MINE") is None
    assert users_packages({("raydebias.methods", "notebook:MINE"): notebook.MINE}) == {"notebook", "edited"}


def test_the_ids_of_built_in_methods_runs_stay_as_they_were():
    record = Record.open(ROOT / "tests/fixtures/format-4")
    code = record_code(run.setting for run in record.where())
    manifest = replace(record.manifest, method_versions=code.versions, code=code.tags)
    assert [run_id(manifest, run.setting, run.seed) for run in record.where()] == list(record.runs)


def test_an_edited_loss_is_refused_and_a_reloaded_one_is_what_trains(write_loss, tmp_path):
    words = (*SMALL, "--trials", 0, "--seeds", 0, "--set", "grid=[{method: 'edited:MINE'}]")
    write_loss("partial", 1)
    first = serial(tmp_path / "a", *words).where()[1]
    write_loss("partial", 0)
    assert "the code of edited:MINE was" in refusal("study", "demo", "--out", tmp_path / "a", *words, "--serial")
    second = serial(tmp_path / "b", *words).where()[1]
    assert first.curve[0]["loss"] > 0.5 and second.curve[0]["loss"] == 0 and first.run_id != second.run_id


def test_an_edited_built_in_loss_is_refused_or_across_commits_reported(folder, monkeypatch):
    commit = Record.open(folder).manifest.versions["commit"]
    assert len(commit.removesuffix("-dirty")) == 40
    stored = json.loads((folder / "study.json").read_text())
    stored["source_hashes"]["mce_ci"] = "of other code"
    (folder / "study.json").write_text(json.dumps(stored))
    assert "the code of mce_ci was" in refusal("study", "demo", "--out", folder, *WORDS, "--serial")
    monkeypatch.setattr("raydebias.study.manifest._commit", lambda: "a" * 40)
    assert serial(folder, *WORDS).manifest.earlier_versions[0]["commit"] == commit
    assert "The code of mce_ci was edited between those commits" in (folder / "report.html").read_text()


def test_a_study_keeps_its_stored_spec_when_the_shipped_one_changes(folder, tmp_path, monkeypatch, trained):
    text = shipped_studies()["demo"].read_text().replace("lr: 3.0e-3", "lr: 1.0e-3").replace("mce, ", "")
    (tmp_path / "demo.yaml").write_text(text)
    monkeypatch.setattr("raydebias.spec.file.shipped_studies", lambda: {"demo": tmp_path / "demo.yaml"})
    stored = Record.open(folder).spec
    record = serial(folder)
    assert record.spec == stored and not trained
    words = shlex.split(record.manifest.command)[3:]
    assert "train.lr=0.003" in words and serial(folder, *words[1:]).spec == stored


def test_a_models_folder_starts_from_the_study_file(tmp_path):
    (tmp_path / "studies").mkdir()
    path = tmp_path / "studies/mine.yaml"
    path.write_text(json.dumps({"data": read_data(), "model": {"name": "../my_model"}}))
    assert "model.name '../my_model' is not a hub id" in refusal("study", path, "--dry-run")
    as_json("train", "generated/train", "--rows", 60, "--model", "scratch", "--out", tmp_path / "my_model")
    assert as_json("study", path, "--dry-run")["model"] == str(tmp_path / "studies/../my_model")


def read_data():
    data = read_study("demo")["cpu"].data
    return {"train": data.train, "in_domain": vars(data.in_domain), "out_of_domain": vars(data.out_of_domain)}
