"""How trials use a machine's memory and cards. None of it changes what a study asks."""

import os
from collections import namedtuple
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import yaml
from support import ROOT, SMALL, as_json, command, refusal, serial

from raydebias.execution.ray_cluster import Cluster
from raydebias.execution.ray_tune import StudySearcher
from raydebias.execution.this_machine import Demand, Machine, NodeGroup
from raydebias.io.storage import Store
from raydebias.models.memory_needs import ModelSize
from raydebias.plan.jobs import Job
from raydebias.plan.sizes import StudySizes
from raydebias.record.folder import Record
from raydebias.spec.fields import Resources
from raydebias.spec.file import read_study
from raydebias.steps.runs import step_of
from raydebias.study import launch
from raydebias.study.allocation import allocate
from raydebias.study.request import Request
from raydebias.study.resolution import resolve
from raydebias.train.setting import Setting

GB = 10**9
ROBERTA = ModelSize(4 * 125 * 10**6, 85 * 10**6, 12, 768, 4 * 125 * 10**6, 514, has_fast_path=True)
TOP_OF_XSMALL = ModelSize(4 * 71 * 10**6, 21 * 10**6, 12, 384, 4 * 5 * 10**6, 512, has_fast_path=True)


def machine_with(cpus, cards=0, card_bytes=24 * GB):
    machine = Cluster("local", print)
    machine.here, machine.ask = NodeGroup(cpus, cards), lambda *_: card_bytes
    return machine


def placed(machine, model, free=64 * GB, profile="gpu", may_share=True, **changes):
    spec = read_study("hans_tiny", changes)[profile]
    with mock.patch("raydebias.models.memory_needs.free_host_bytes", return_value=free):
        return allocate(spec, StudySizes.assumed(spec), model, machine, may_share).resources


@pytest.mark.parametrize(("free", "least", "most"), [(64, 16, 16), (12, 5, 9), (4, 1, 2), (1, 1, 1)])
def test_memory_limits_the_trials_of_a_laptop_with_sixteen_threads(free, least, most):
    """The README's trials take 1.1 GB each."""
    machine, recipe = machine_with(16), {"train.top_layers": 3, "train.batch_size": 64}
    assert least <= machine.slots(placed(machine, TOP_OF_XSMALL, free * GB, "cpu", **recipe)) <= most


def test_each_node_of_a_cluster_takes_the_workers_that_fit_it():
    machine = Cluster("127.0.0.1:1", print)
    machine.present, machine.demand = lambda: [NodeGroup(16, 0, 1, 5 * GB), NodeGroup(4, 0, 1, 64 * GB)], Demand(2 * GB)
    assert (machine.slots(Resources()), machine.reserved_bytes()) == (2 + 4, 2 * GB)
    machine.demand = Demand(6 * GB)  # Ray would never start it on the first node
    assert (machine.slots(Resources()), machine.reserved_bytes()) == (1 + 4, 0)


def test_the_doctor_fails_a_machine_without_memory_for_one_trial(tmp_path):
    with mock.patch("raydebias.models.memory_needs.free_host_bytes", return_value=GB):
        done = command("doctor", "demo", *SMALL, "--out", tmp_path / "out")
    assert done.code == 1 and "FAILED memory: a worker takes about" in done.out


@pytest.mark.parametrize(
    ("cards", "given", "profile", "gpus"),
    [
        (0, {}, "cpu", 0),
        (1, {}, "cpu", 1),
        (1, {"profile": "cpu"}, "cpu", 1),
        (1, {"profile": "gpu"}, "gpu", 1),
        (1, {"overrides": {"resources.gpus": 0}}, "cpu", 0),
        (1, {"workers": 2}, "cpu", 0),
        (2, {}, "gpu", 1),
    ],
)
def test_one_card_runs_the_same_study_as_none(tmp_path, cards, given, profile, gpus):
    request = Request(study="hans_sweep", out=tmp_path, **given)
    with mock.patch.object(Machine, "here", NodeGroup(8, cards)), resolve(request, launch.terminal()) as setup:
        assert (setup.profile, setup.spec.resources.gpus) == (profile, gpus)
        written = read_study("hans_sweep")[profile]
        assert replace(setup.spec, resources=written.resources) == written
        assert "resources.gpus" not in request.command(profile, setup.spec, None)


@pytest.mark.parametrize(
    ("cpus", "card", "changes", "trials"),
    [(16, 8, {}, 1), (16, 24, {}, 4), (16, 80, {}, 8), (2, 80, {}, 2), (16, 80, {"may_share": False}, 1)],
)
def test_trials_share_a_card_as_far_as_its_memory_allows(cpus, card, changes, trials):
    machine = machine_with(cpus, 1, card * GB)
    resources = placed(machine, ROBERTA, **changes)
    assert machine.slots(resources) == trials == int(1 / resources.gpus)


@pytest.mark.parametrize(("batch", "widest"), [(32, 1), (256, 2), (1024, 4)])
def test_the_aws_cluster_trains_data_parallel_where_the_batch_pays_for_it(batch, widest):
    kind = yaml.safe_load((ROOT / "cluster.yaml").read_text())["available_node_types"]["gpu"]
    machine = machine_with(0)
    machine._scalable = [NodeGroup(kind["resources"]["CPU"], kind["resources"]["GPU"], kind["max_workers"])]
    resources = placed(machine, ROBERTA, **{"train.batch_size": batch})
    assert (machine.default_profile(), machine.demand.widest, resources.workers) == ("gpu", widest, 1)
    assert (resources.gpus == 1) == (widest > 1)


def searcher_with(machine, jobs, tmp_path):
    waiting = [Job(step_of(Setting(), seed)) for seed in range(jobs)]
    queue = SimpleNamespace(
        has_next=lambda: bool(waiting),
        take=waiting.pop,
        settle=lambda job, fault: fault and waiting.append(job),
        ledger=SimpleNamespace(store=Store(str(tmp_path))),
    )
    return StudySearcher(queue, machine, Resources(workers=1, gpus=min(1, machine.cards())))


def started(searcher):
    """The workers of each trial that can start now."""
    return [config["workers"] for config in iter(lambda: searcher.suggest(os.urandom(8).hex()), None)]


@pytest.mark.parametrize(("jobs", "workers"), [(9, [1] * 4), (3, [1] * 3), (2, [2, 2]), (1, [2])])
def test_a_trial_takes_more_workers_only_where_cards_would_be_idle(tmp_path, jobs, workers):
    machine = machine_with(8, 4)
    machine.demand = Demand(widest=2)
    assert started(searcher_with(machine, jobs, tmp_path)) == workers


def test_a_death_lowers_the_number_of_trials_unless_a_node_was_lost(tmp_path):
    searcher = searcher_with(machine := machine_with(4), 9, tmp_path)
    assert len(started(searcher)) == 4
    searcher.on_trial_complete(next(iter(searcher.jobs)), error=True)
    assert started(searcher) == []
    searcher.on_trial_complete(next(iter(searcher.jobs)), {})
    assert started(searcher) == [1]
    machine._nodes_up += 1
    searcher.on_trial_complete(next(iter(searcher.jobs)), error=True)
    assert started(searcher) == [1]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_the_estimate_counts_the_exchange(tmp_path):
    words = ("study", "hans_tiny", "--profile", "gpu", "--data-dir", tmp_path, "--trials", 0, "--seeds", 0, "--dry-run")
    with mock.patch("raydebias.study.estimation.model_size", return_value=ROBERTA):
        alone, paired = (as_json(*words, "--workers", count) for count in (1, 2))
    assert (alone["gradient_bytes"], paired["gradient_bytes"]) == (None, 250 * 10**6)
    # At a batch of 32, a step takes 30 ms alone. Together it waits for 81 ms, less the 20 of its backward pass.
    assert paired["hours"] / alone["hours"] == pytest.approx(3, rel=0.25)


def test_a_long_study_says_its_hours_and_disk_before_it_trains(tmp_path):
    words = (*SMALL, "--trials", 0, "--seeds", 0)
    with mock.patch("raydebias.plan.estimate.cost._RUN_SECONDS", 7200):
        serial(tmp_path / "long", *words)
    before_training = (tmp_path / "long.log").read_text().partition("search:")[0]
    assert "Disk:    up to" in before_training and "Time:    about 2.0 hours" in before_training
    assert "Disk:" not in serial(tmp_path / "short", *words).folder.with_suffix(".log").read_text()


def test_a_study_that_cannot_fit_the_disk_is_refused_unless_it_is_finished(tmp_path):
    words = (*SMALL, "--trials", 0, "--seeds", 1)
    serial(tmp_path / "done", *words)
    with mock.patch("shutil.disk_usage", return_value=namedtuple("Usage", "free")(2 * 2**20)):
        assert "--keep-weights first" in refusal("study", "demo", "--serial", "--out", tmp_path / "new", *words)
        assert serial(tmp_path / "done", *words).runs
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_trials_of_one_and_of_two_workers_run_in_one_study_and_a_probes_process_ends(tmp_path):
    expect = Machine.expect
    words = (*SMALL, "--trials", 0, "--seeds", 2, "--set", "resources.max_concurrent=2")
    with mock.patch.object(Machine, "expect", lambda machine, demand: expect(machine, replace(demand, widest=2))):
        assert command("study", "demo", "--out", tmp_path / "out", *words).code == 0
    assert [run.workers for run in Record.open(tmp_path / "out").where()] == [2, 1, 1]

    machine = Cluster("local", print)
    machine.here = NodeGroup(1, 1)
    with machine.session():
        first, second = (machine.ask(Resources(gpus=1), os.getpid) for _ in range(2))
    assert first != second
