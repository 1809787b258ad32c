"""The graph of steps: each is made once and before its askers, made again if damaged, and counted by the estimate."""

import dataclasses
import json
import shlex
import shutil
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from support import ROOT, SMALL, as_json, serial

from raydebias.execution import trial
from raydebias.execution.job_fault import Fault, FaultKind
from raydebias.execution.prerequisites import Prerequisites
from raydebias.execution.queue import Queue
from raydebias.io.storage import StorageError, Store
from raydebias.plan.identity import run_id
from raydebias.plan.jobs import Job, confirm_jobs, search_jobs
from raydebias.record.folder import Record
from raydebias.record.values import Origin
from raydebias.steps.graph import MissingStep, Step, in_order
from raydebias.steps.results import StepResults
from raydebias.steps.runs import step_of
from raydebias.steps.stored_layers import LayerPlan
from raydebias.train import fit
from raydebias.train.recipe import TrainConfig
from raydebias.train.setting import Setting


@dataclasses.dataclass(frozen=True)
class Sum(Step):
    """A new kind of step, which nothing else knows of."""

    own: int
    parts: tuple = ()

    @property
    def needs(self):
        return self.parts

    def make(self, bench):
        return {"total": np.array([self.own + sum(bench.result_of(part)["total"][0] for part in self.parts)])}


ONE = Sum(1)
TWO, THREE = Sum(1, (ONE,)), Sum(2, (ONE,))
FIVE, ALONE = Sum(0, (TWO, THREE)), Sum(9)


@pytest.fixture
def queue(tmp_path):
    ledger, results = SimpleNamespace(record=None, store=Store(str(tmp_path))), StepResults(Store(str(tmp_path)), "")
    return Queue(ledger, Prerequisites(None, results, LayerPlan()), iter([Job(FIVE), Job(ALONE)]), print)


def one_round(queue):
    """Takes every job that can start, and then ends them all."""
    jobs, results = [queue.take() for _ in iter(queue.has_next, False)], queue.needs.results
    for job in jobs:
        try:
            results.write(job.step, job.step.make(SimpleNamespace(result_of=results.read)))
            queue.settle(job, None)
        except MissingStep as missing:
            queue.settle(job, Fault.of(missing))
    return {job.step for job in jobs}


def test_a_step_waits_for_its_needs_while_others_go_ahead(queue):
    assert [one_round(queue) for _ in range(4)] == [{ONE, ALONE}, {TWO, THREE}, {FIVE}, set()]
    assert queue.needs.results.read(FIVE)["total"] == 5


def test_a_damaged_result_is_made_again_but_not_for_ever(queue):
    def damage(step):
        path = queue.needs.results.store.folder / queue.needs.results.name_of(step)
        path.write_bytes(path.read_bytes()[:-1] + b"?")

    one_round(queue), one_round(queue), damage(TWO)
    assert [one_round(queue) for _ in range(2)] == [{FIVE}, {TWO}]
    with pytest.raises(StorageError, match="damaged each time"):
        for _ in range(5):
            damage(TWO), one_round(queue), one_round(queue)


def test_a_failed_step_fails_whatever_waits_for_it(queue):
    queue.has_next()
    queue.settle(queue.take(), fault := Fault(FaultKind.DIVERGED, "NaN"))
    assert [one_round(queue) for _ in range(2)] == [{ALONE}, set()]
    assert queue.needs.failed == dict.fromkeys([ONE, TWO, THREE, FIVE], fault)


def test_runs_share_the_steps_that_their_settings_have_in_common():
    second = {"from_baseline": True, "further_rows": 50, "bias_model": "bow"}
    settings = [{"method": "conf_reg", "interpolate": 0.5}, {"method": "reweight"}, {"method": "reweight", "lr": 0.1}]
    steps = in_order(step_of(Setting.of(second | values), 3) for values in settings)
    shared = ["Training", "FrozenBiasLogits", "TeacherLogits", "RowValues"]
    assert [type(step).__name__ for step in steps] == [*shared, "Training", "Interpolation", "Training", "Training"]


GRID = [
    {"method": ["conf_reg", "reweight"], "bias_model": "weak", "bias_capacity": 64},
    {"method": "jtt", "lambda": [2, 3]},
    {"method": "faulty_methods:asks_for_a_teacher", "from_baseline": True, "interpolate": 0.5},
]


def test_a_study_makes_each_step_once_and_a_dry_run_counts_them(tmp_path):
    words = (*SMALL, "--trials", 0, "--seeds", 0, "--set", f"grid={json.dumps(GRID)}", "--set", "train.epochs=2")
    with mock.patch("raydebias.execution.this_machine.Machine.has_room_now", return_value=False):
        plan = as_json("study", "demo", "--serial", "--out", tmp_path / "study", *words, "--dry-run")
    made, steps, work, optimise = Counter(), [], trial.work, fit.optimise

    def working(load, job, *rest):
        work(load, job, *rest)
        made[job.step] += 1

    def counting(learner, main, batches, *rest):
        steps.append(len(batches))
        return optimise(learner, main, batches, *rest)

    with mock.patch.object(trial, "work", working), mock.patch.object(fit, "optimise", counting):
        record = serial(tmp_path / "study", *words)
    kinds = {"Training": 6, "Interpolation": 1, "FrozenBiasLogits": 1, "TeacherLogits": 2, "RowValues": 4}
    assert Counter(type(step).__name__ for step in made.elements()) == kinds
    assert (plan["total_runs"], plan["total_steps"]) == (len(record.where(status="complete")), sum(steps))
    assert not (record.folder / "cache").exists()


def test_planning_writes_nothing():
    record = Record.open(folder := ROOT / "tests/fixtures/format-2")
    del record.runs[record.where(stage="confirm")[-1].run_id]
    before = dict(record.runs), {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    jobs = [*search_jobs(record, [(Setting.of({"lr": 0.5}), Origin.GRID)]), *confirm_jobs(record)]
    assert [job.run.stage for job in jobs] == ["search", "confirm"]
    assert before == (record.runs, {path: path.stat().st_mtime_ns for path in folder.rglob("*")})


def test_a_new_field_changes_no_runs_id_until_it_is_used():
    record = Record.open(ROOT / "tests/fixtures/second-stages-669dbb3")
    later = dataclasses.make_dataclass("Later", [("smoothing", float, 0.0)], bases=(TrainConfig,), frozen=True)

    def ids(**new):
        spec = dataclasses.replace(record.spec, train=later(**vars(record.spec.train), **new))
        return {run_id(dataclasses.replace(record.manifest, spec=spec), r.setting, r.seed) for r in record.where()}

    assert ids() == set(record.runs) and ids(smoothing=0.1).isdisjoint(record.runs)


def test_settings_that_round_to_one_name_are_two_configurations():
    record = Record.open(ROOT / "tests/fixtures/format-2")
    for job in search_jobs(record, [(Setting.of({"lr": lr}), Origin.GRID) for lr in (0.1, 0.1 + 1e-13)]):
        record.runs[job.id] = job.run
    assert [run.config for run in record.where()[-2:]] == ["baseline lr=0.1", "baseline lr=0.1 (2)"]


def test_an_earlier_releases_second_stages_resume_to_the_logits_that_it_gave(tmp_path, whole_sets):
    """Its runs have a teacher, frozen and weak bias models, second stages and interpolations."""
    then = Record.open(ROOT / "tests/fixtures/second-stages-669dbb3")
    folder = shutil.copytree(then.folder, tmp_path / "study")
    for path in folder.glob("trials/*/result.json"):
        path.unlink()
    now = serial(folder, *shlex.split(then.manifest.command)[4:])
    assert len(now.runs) == len(then.runs)
    for run in then.where():
        (again,) = now.where(setting=run.setting, seed=run.seed)
        for name, logits in then.stored_logits(run).items():
            assert now.logits(again, name) == pytest.approx(logits, abs=1e-4)
