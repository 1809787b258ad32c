"""Runs a stage with Ray Tune, and a trial of several workers with Ray Train."""

import functools
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import ray
from ray import tune

from raydebias import plugins
from raydebias.execution.queue import ATTEMPTS, Queue
from raydebias.execution.trial import FAULT, Fault, Workload, work, worker_device
from raydebias.plan.identity import LoadedCode
from raydebias.plan.jobs import Job
from raydebias.record.paths import work_store
from raydebias.spec.fields import Resources
from raydebias.train.workers import Workers

_DIED = Fault("died", f"Its process died {ATTEMPTS} times; the system kills one that runs out of memory.")


class StudySearcher(tune.search.Searcher):
    """Asks the queue, and so Optuna, for each trial, and tells it the result. The study's record is its state."""

    def __init__(self, queue: Queue, slots: Callable[[], int], one_node: Callable[[], bool]) -> None:
        super().__init__()
        self.queue, self.slots, self.one_node = queue, slots, one_node
        self.jobs: dict[str, Job] = {}
        self.error: Exception | None = None

    def suggest(self, trial_id: str) -> Any:
        if self.error:
            raise self.error
        if len(self.jobs) < self.slots() and self.queue.has_next():
            self.jobs[trial_id] = self.queue.take()
            return {"job": self.jobs[trial_id], "one_node": self.one_node()}
        return None if self.jobs else self.FINISHED  # a trial in flight may need another attempt

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if self.error or trial_id not in self.jobs:
            return
        job = self.jobs.pop(trial_id)
        try:
            store = work_store(self.queue.ledger.store, job.run_id)
            noted = store.read(FAULT) if error else (result or {}).get("fault")
            store.remove(FAULT)
            self.queue.settle(job, Fault(**json.loads(noted)) if noted else _DIED if error else None)
        except Exception as own:  # Tune would take it for the trial's, so the next `suggest` raises it
            self.error = own

    def save(self, checkpoint_path: str) -> None:
        """Tune's snapshots are never read."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


def run_with_tune(queue: Queue, load: Workload, slots: Callable[[], int], one_node: Callable[[], bool]) -> None:
    resources, scratch = load.resources, queue.record.paths.scratch.resolve()
    # Users' definitions travel as code, so workers need no copy of their modules.
    for package in {package for each in load.plugins.values() for package in LoadedCode(each).packages}:
        if package in sys.modules:
            ray.cloudpickle.register_pickle_by_value(sys.modules[package])
    # Ray Train reserves its own workers. A trial function that also held a CPU could deadlock with them.
    # It stays on the driver's node, so that losing a worker's node does not take the coordinator too.
    coordinator = {"CPU": 0, f"node:{ray.util.get_node_ip_address()}": 0.001}
    bundle = {"CPU": resources.cpus, "GPU": resources.gpus} if resources.workers == 1 else coordinator
    # In a list, so that Ray passes the reference and not a copy.
    trainable = tune.with_parameters(_trial, reference=[ray.put(load)], scratch=scratch)
    tune.Tuner(
        tune.with_resources(trainable, tune.PlacementGroupFactory([bundle])),
        tune_config=tune.TuneConfig(
            search_alg=StudySearcher(queue, slots, one_node),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda each: each.trial_id,
        ),
        run_config=tune.RunConfig(storage_path=str(scratch), verbose=0),
    ).fit()


def _trial(config: dict[str, Any], reference: list[ray.ObjectRef], scratch: Path) -> dict[str, Any]:
    load, job, fault = ray.get(reference[0]), config["job"], None
    try:
        if load.resources.workers == 1:
            _work_here(load, job, Workers(worker_device(load.resources)))
        else:
            each = functools.partial(_work_from, reference, job)
            fault = call_together(each, load.resources, scratch, config["one_node"])
    except Exception as error:
        fault = Fault.of(error)
        if fault.kind == "error":
            # The process may be unfit for more, as after a CUDA fault. Raising makes Tune replace it.
            work_store(load.store, job.run_id).write(FAULT, json.dumps(asdict(fault)).encode())
            raise
    return {"complete": not fault, "fault": fault and json.dumps(asdict(fault))}


def _work_here(load: Workload, job: Job, workers: Workers) -> None:
    plugins.shipped.update(load.plugins)
    work(load, job, workers, ray.util.get_node_ip_address())


def _work_from(reference: list[ray.ObjectRef], job: Job, workers: Workers) -> None:
    _work_here(ray.get(reference[0]), job, workers)


def call_together(
    function: Callable[[Workers], None], resources: Resources, scratch: Path, one_node: bool
) -> Fault | None:
    import ray.train
    from ray.train.torch import TorchTrainer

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
                train_loop_config={"function": function, "resources": resources},
                scaling_config=scaling,
                run_config=ray.train.RunConfig(name=Path(folder).name, storage_path=folder),
            ).fit()
        except ray.train.TrainingFailedError as error:
            # One worker's fault makes the others lose their connection, which is not the cause.
            causes = getattr(error, "worker_failures", {}).values()
            own = [each for each in causes if not type(each).__module__.startswith("ray.") and "peer" not in str(each)]
            return Fault.of(own[0]) if own else _DIED
    return None


def _train_worker(config: dict[str, Any]) -> None:
    import ray.train.torch

    context, device = ray.train.get_context(), worker_device(config["resources"])
    device = ray.train.torch.get_device() if device.type == "cuda" else device
    config["function"](Workers(device, context.get_world_rank(), context.get_world_size()))
