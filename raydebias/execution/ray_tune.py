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
        self.queue = queue
        self.cluster = cluster
        self.resources = resources
        self.jobs: dict[str, Job] = {}  # in flight, by Tune's id for their trials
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
        job = self._starting.pop(0)
        self.jobs[trial_id] = job
        workers = (self.resources.workers or 1) * self._slots_held[job.id]
        resources = replace(self.resources, workers=workers)
        return {"job": job, "workers": resources.workers, "one_node": self.cluster.share_a_node(resources)}

    def _fill_slots(self) -> None:
        """Takes a job for each free slot, since separate trials use cards best. Too few jobs share the spare slots."""
        free = self.cluster.slots_now(self.resources) - sum(self._slots_held.values())
        while len(self._starting) < free and self.queue.has_next():
            self._starting.append(self.queue.take())
        for job in self._starting:
            self._slots_held[job.id] = min(self.cluster.demand.widest, free // len(self._starting))

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if self.error or trial_id not in self.jobs:
            return
        in_flight = sum(self._slots_held.values())
        job = self.jobs.pop(trial_id)
        del self._slots_held[job.id]
        try:
            fault = self._reported_fault(job, result or {}, has_crashed=error)
            if fault:
                require(fault.kind != FaultKind.OTHER_VERSIONS, fault.cause)
            if fault and fault.kind == FaultKind.DIED:
                self.cluster.note_death(in_flight)
            self.queue.settle(job, fault)
        except Exception as driver_error:  # Tune would blame the trial for this, so the next `suggest` raises it.
            self.error = driver_error

    def _reported_fault(self, job: Job, result: dict[str, Any], has_crashed: bool) -> Fault | None:
        """A trial that ends by returning has its fault in its result. One that raises leaves it in a file."""
        store = work_of(self.queue.ledger.store, job)
        fault_json = store.read(FAULT) if has_crashed else result.get("fault")
        store.remove(FAULT)
        if fault_json:
            with contextlib.suppress(ValueError):  # A damaged file says no more than a missing one.
                return Fault(**json.loads(fault_json))
        return _DIED if has_crashed else None

    def save(self, checkpoint_path: str) -> None:
        """Tune's snapshots are never read."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


def run_with_tune(queue: Queue, workload: Workload, cluster: "Cluster", versions: dict[str, str]) -> None:
    """Runs the queue's jobs. Each worker checks the `versions`, since its node may have joined the study late."""
    resources = workload.resources
    scratch = queue.record.paths.scratch.resolve()
    # Users' definitions travel as code, so workers need no copy of their modules.
    for package in users_packages(workload.plugins):
        if package in sys.modules:
            ray.cloudpickle.register_pickle_by_value(sys.modules[package])
    # Ray Train reserves its own workers. A trial function that also held a CPU could deadlock with them.
    # It stays on the driver's node, so that losing a worker's node does not take the coordinator too.
    coordinator = {"CPU": 0, f"node:{ray.util.get_node_ip_address()}": 0.001}
    # A reused actor would keep its card from a wider trial, so where any may be wide, all go through Ray Train.
    uses_train = resources.workers != 1 or cluster.demand.widest > 1
    single_worker = {"CPU": resources.cpus, "GPU": resources.gpus, "memory": cluster.reserved_bytes()}
    bundle = coordinator if uses_train else single_worker
    # The reference is in a list, so that Ray passes it and not a copy of the workload.
    trainable = tune.with_parameters(
        _trial, reference=[ray.put(workload)], scratch=scratch, versions=versions, uses_train=uses_train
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
    """Tune calls this for each job. `config` is what `StudySearcher.suggest` returned."""
    try:
        _require_versions(versions)  # This comes first, since other versions may be unable to unpickle the workload.
    except worker_checks.OtherVersions as error:
        return _result(_fault_of(error))
    workload = ray.get(reference[0])
    job = config["job"]
    fault = None
    try:
        if uses_train:
            on_each_worker = functools.partial(_fetch_and_work, reference, job, versions)
            resources = replace(workload.resources, workers=config["workers"])
            fault = call_together(on_each_worker, resources, scratch, config["one_node"])
        else:
            _work_here(workload, job, Workers(worker_device(workload.resources)))
    except Exception as error:
        fault = Fault.of(error)
        if fault.kind == FaultKind.ERROR:
            # The process may be unfit for more, as after a CUDA fault. Raising makes Tune replace it.
            work_of(workload.store, job).write(FAULT, json.dumps(asdict(fault)).encode())
            raise
    return _result(fault)


def _result(fault: Fault | None) -> dict[str, Any]:
    return {"complete": not fault, "fault": fault and json.dumps(asdict(fault))}


def _require_versions(versions: dict[str, str]) -> None:
    if versions:
        worker_checks.require_same_versions(ray.util.get_node_ip_address(), worker_checks.versions(), versions)


def _fault_of(error: BaseException) -> Fault:
    return (
        Fault(FaultKind.OTHER_VERSIONS, str(error))
        if isinstance(error, worker_checks.OtherVersions)
        else Fault.of(error)
    )


def _work_here(workload: Workload, job: Job, workers: Workers) -> None:
    plugins.shipped.update(workload.plugins)
    work(workload, job, workers, ray.util.get_node_ip_address())


def _fetch_and_work(reference: list[ray.ObjectRef], job: Job, versions: dict[str, str], workers: Workers) -> None:
    _require_versions(versions)
    _work_here(ray.get(reference[0]), job, workers)


def call_together(
    function: Callable[[Workers], None], resources: Resources, scratch: Path, one_node: bool
) -> Fault | None:
    """Calls the function on all of a trial's workers under Ray Train, and returns the fault if one fails."""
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
            for failure in getattr(error, "worker_failures", {}).values():
                if not type(failure).__module__.startswith("ray.") and "peer" not in str(failure):
                    return _fault_of(failure)
            return _DIED
    return None


def _train_worker(config: dict[str, Any]) -> None:
    import ray.train.torch
    import torch.distributed

    from raydebias.execution.rendezvous import meet_on_this_node

    context = ray.train.get_context()
    device = worker_device(config["resources"])
    if device.type == "cuda":
        device = ray.train.torch.get_device()
    workers = Workers(device, context.get_world_rank(), context.get_world_size())
    if config["one_node"]:
        meet_on_this_node(workers)
    config["function"](workers)
    if config["one_node"]:
        torch.distributed.destroy_process_group()
