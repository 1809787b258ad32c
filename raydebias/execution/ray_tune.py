"""Runs a stage with Ray Tune, and a trial of several workers with Ray Train."""

import contextlib
import functools
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from raydebias.definitions import plugins
from raydebias.errors import require
from raydebias.execution import worker_checks
from raydebias.execution.job_fault import Fault, FaultKind
from raydebias.execution.queue import ATTEMPTS, Queue
from raydebias.execution.trial import FAULT, Workload, work, work_of, worker_device
from raydebias.plan.code_parts import users_packages
from raydebias.plan.jobs import Job
from raydebias.spec.fields import Resources
from raydebias.train.workers import Workers

if TYPE_CHECKING:
    from raydebias.execution.ray_cluster import Cluster

_DIED = Fault(FaultKind.DIED, f"Its process died {ATTEMPTS} times; the system kills one that runs out of memory.")


class StudySearcher(tune.search.Searcher):
    """Asks the queue, and so Optuna, for each trial, and tells it the result. The study's record is its state."""

    def __init__(self, queue: Queue, cluster: "Cluster", resources: Resources) -> None:
        super().__init__()
        self.queue, self.cluster, self.resources = queue, cluster, resources
        self.jobs: dict[str, Job] = {}
        self.error: Exception | None = None
        self._starting: list[Job] = []
        self._slots_held: dict[str, int] = {}  # by each job that is starting or in flight

    def suggest(self, trial_id: str) -> Any:
        if self.error:
            raise self.error
        if not self._starting:
            self._fill_slots()
        if not self._starting:
            return None if self.jobs else self.FINISHED  # a trial in flight may need another attempt
        job = self.jobs[trial_id] = self._starting.pop(0)
        resources = replace(self.resources, workers=(self.resources.workers or 1) * self._slots_held[job.id])
        return {"job": job, "workers": resources.workers, "one_node": self.cluster.share_a_node(resources)}

    def _fill_slots(self) -> None:
        """Separate trials use cards best. Where too few can start, each takes more workers."""
        free = self.cluster.slots_now(self.resources) - sum(self._slots_held.values())
        while len(self._starting) < free and self.queue.has_next():
            self._starting.append(self.queue.take())
        for job in self._starting:
            self._slots_held[job.id] = min(self.cluster.demand.widest, free // len(self._starting))

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if self.error or trial_id not in self.jobs:
            return
        in_flight, job = sum(self._slots_held.values()), self.jobs.pop(trial_id)
        del self._slots_held[job.id]
        try:
            store = work_of(self.queue.ledger.store, job)
            noted = store.read(FAULT) if error else (result or {}).get("fault")
            store.remove(FAULT)
            fault = _DIED if error else None
            with contextlib.suppress(ValueError):  # a damaged note says no more than a missing one
                fault = Fault(**json.loads(noted)) if noted else fault
            if fault:
                require(fault.kind != FaultKind.OTHER_VERSIONS, fault.cause)
            if fault and fault.kind == FaultKind.DIED:
                self.cluster.note_death(in_flight)
            self.queue.settle(job, fault)
        except Exception as own:  # Tune would take it for the trial's, so the next `suggest` raises it
            self.error = own

    def save(self, checkpoint_path: str) -> None:
        """Tune's snapshots are never read."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


def run_with_tune(queue: Queue, load: Workload, cluster: "Cluster", versions: dict[str, str]) -> None:
    """Each worker checks that it has those `versions`, since its node may have joined after the study began."""
    resources, scratch = load.resources, queue.record.paths.scratch.resolve()
    # Users' definitions travel as code, so workers need no copy of their modules.
    for package in users_packages(load.plugins):
        if package in sys.modules:
            ray.cloudpickle.register_pickle_by_value(sys.modules[package])
    # Ray Train reserves its own workers. A trial function that also held a CPU could deadlock with them.
    # It stays on the driver's node, so that losing a worker's node does not take the coordinator too.
    coordinator = {"CPU": 0, f"node:{ray.util.get_node_ip_address()}": 0.001}
    # A reused actor would keep its card from a wider trial, so where any may be wide, all go through Ray Train.
    uses_train, memory = resources.workers != 1 or cluster.demand.widest > 1, cluster.reserved_bytes()
    bundle = coordinator if uses_train else {"CPU": resources.cpus, "GPU": resources.gpus, "memory": memory}
    # In a list, so that Ray passes the reference and not a copy.
    trainable = tune.with_parameters(
        _trial, reference=[ray.put(load)], scratch=scratch, versions=versions, uses_train=uses_train
    )
    tune.Tuner(
        tune.with_resources(trainable, tune.PlacementGroupFactory([bundle])),
        tune_config=tune.TuneConfig(
            search_alg=StudySearcher(queue, cluster, resources),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(storage_path=str(scratch), verbose=0),
    ).fit()


def _trial(
    config: dict[str, Any], reference: list[ray.ObjectRef], scratch: Path, versions: dict[str, str], uses_train: bool
) -> dict[str, Any]:
    try:
        _require(versions)  # first, since other versions may be unable to unpickle the workload
    except worker_checks.OtherVersions as error:
        return _result(_fault_of(error))
    load, job, fault = ray.get(reference[0]), config["job"], None
    try:
        if uses_train:
            share = functools.partial(_work_from, reference, job, versions)
            resources = replace(load.resources, workers=config["workers"])
            fault = call_together(share, resources, scratch, config["one_node"])
        else:
            _work_here(load, job, Workers(worker_device(load.resources)))
    except Exception as error:
        fault = Fault.of(error)
        if fault.kind == FaultKind.ERROR:
            # The process may be unfit for more, as after a CUDA fault. Raising makes Tune replace it.
            work_of(load.store, job).write(FAULT, json.dumps(asdict(fault)).encode())
            raise
    return _result(fault)


def _result(fault: Fault | None) -> dict[str, Any]:
    return {"complete": not fault, "fault": fault and json.dumps(asdict(fault))}


def _require(versions: dict[str, str]) -> None:
    if versions:
        worker_checks.require_same_versions(ray.util.get_node_ip_address(), worker_checks.versions(), versions)


def _fault_of(error: BaseException) -> Fault:
    return (
        Fault(FaultKind.OTHER_VERSIONS, str(error))
        if isinstance(error, worker_checks.OtherVersions)
        else Fault.of(error)
    )


def _work_here(load: Workload, job: Job, workers: Workers) -> None:
    plugins.shipped.update(load.plugins)
    work(load, job, workers, ray.util.get_node_ip_address())


def _work_from(reference: list[ray.ObjectRef], job: Job, versions: dict[str, str], workers: Workers) -> None:
    _require(versions)
    _work_here(ray.get(reference[0]), job, workers)


def call_together(
    function: Callable[[Workers], None], resources: Resources, scratch: Path, one_node: bool
) -> Fault | None:
    import ray.train
    from ray.train.torch import TorchTrainer

    from raydebias.execution.rendezvous import WorkersMeetThemselves

    scaling = ray.train.ScalingConfig(
        num_workers=resources.workers,
        use_gpu=bool(resources.gpus),
        resources_per_worker={"CPU": resources.cpus},
        placement_strategy="STRICT_PACK" if one_node else "PACK",
    )
    # Train's own folder holds nothing that is needed later, so a new one each time keeps it from resuming.
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        try:
            TorchTrainer(
                _train_worker,
                train_loop_config={"function": function, "resources": resources, "one_node": one_node},
                torch_config=WorkersMeetThemselves() if one_node else None,
                scaling_config=scaling,
                run_config=ray.train.RunConfig(name=Path(folder).name, storage_path=folder),
            ).fit()
        except ray.train.TrainingFailedError as error:
            # One worker's fault makes the others lose their connection, which is not the cause.
            causes = getattr(error, "worker_failures", {}).values()
            own = [
                cause for cause in causes if not type(cause).__module__.startswith("ray.") and "peer" not in str(cause)
            ]
            return _fault_of(own[0]) if own else _DIED
    return None


def _train_worker(config: dict[str, Any]) -> None:
    import ray.train.torch
    import torch.distributed

    from raydebias.execution.rendezvous import meet_on_this_node

    context, device = ray.train.get_context(), worker_device(config["resources"])
    device = ray.train.torch.get_device() if device.type == "cuda" else device
    workers = Workers(device, context.get_world_rank(), context.get_world_size())
    if config["one_node"]:
        meet_on_this_node(workers)
    config["function"](workers)
    if config["one_node"]:
        torch.distributed.destroy_process_group()
