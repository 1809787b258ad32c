"""Starts a private Ray on this machine or joins a cluster, and says what it can run."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.spec.fields import Resources

_JOIN_SECONDS = 180  # `ray up` returns before its first workers have joined
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` makes Ray upload the working folder and reinstall it
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints tables whatever the verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # a study resumes from its own record, never from Tune's snapshots
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",  # the study itself limits the trials in flight
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "86400",
}


@dataclass(frozen=True)
class Nodes:
    cpus: float
    gpus: float
    count: int = 1

    def workers(self, resources: Resources) -> int:
        by_gpus = self.gpus * int(1 / resources.gpus) if resources.gpus else self.cpus
        return self.count * int(min(self.cpus // resources.cpus, by_gpus))


def _nodes(resources: Any, count: int = 1) -> Nodes:
    return Nodes(resources.get("CPU", 0), resources.get("GPU", 0), count)


class Cluster:
    def __init__(self, address: str | None, say: Callable[[str], None]) -> None:
        bootstrap = Path.home() / "ray_bootstrap_config.yaml"  # `ray up` leaves this on the head
        self._launched = yaml.safe_load(bootstrap.read_text()) if bootstrap.exists() else {}
        self._borrowed = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self._address = address or os.environ.get("RAY_ADDRESS") or ("auto" if self._launched else "local")
        self.local = self._address == "local" and not self._borrowed
        self._say = say
        self._scalable: list[Nodes] = []
        self._here: Nodes | None = None
        require(
            not self._address.startswith("ray://"),
            "Ray Client is not supported. Use `ray job submit`, or run on a node.",
        )
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        if self.local:
            # Ray reads this when imported, and then listens on loopback only.
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        """Joins a cluster at once. A private Ray starts only at `start`, after the study's inputs have been checked."""
        try:
            if not self.local:
                self._join()
            yield
        finally:
            if not self._borrowed and "ray" in sys.modules:
                sys.modules["ray"].shutdown()
                sys.modules["ray._private.worker"].__dict__["_worker_logs_enabled"] = True

    def start(self) -> None:
        if not self.local:
            return
        import ray
        import ray._private.node
        import ray._private.ray_constants

        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported earlier
        node = ray._private.node.Node
        # The API server asks three clouds' metadata addresses where it is, whatever the settings.
        api_server, node.start_api_server = node.start_api_server, lambda *_, **__: None
        try:
            here = self.present()[0]
            self._init(num_cpus=int(here.cpus), num_gpus=int(here.gpus), include_dashboard=False)
        finally:
            node.start_api_server = api_server

    def _init(self, **options: Any) -> None:
        import ray
        import ray._private.worker

        ray._private.worker._worker_logs_enabled = False  # or Ray's notices of dead workers break into the table
        ray.init(self._address, log_to_driver=False, logging_level=logging.CRITICAL, **options)

    def _join(self) -> None:
        import ray._private.state

        if not self._borrowed:
            self._say(f"Joining the Ray cluster at {self._address}.")
            try:
                self._init()
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise RaydebiasError(f"Cannot join the Ray cluster at {self._address} ({cause_of(error)}).") from error
        kinds = self._launched.get("available_node_types", {})
        head = self._launched.get("head_node_type")
        if kinds:
            most = self._launched.get("max_workers", 0)
            self._scalable = [
                _nodes(kind.get("resources", {}), min(kind.get("max_workers", most), most) + (name == head))
                for name, kind in kinds.items()
            ]
        elif config := ray._private.state.state.get_cluster_config():  # KubeRay's autoscaler
            groups = config.node_group_configs
            self._scalable = [_nodes(group.resources, group.max_count % 2**16) for group in groups]
        expected = 1 + sum(kind.get("min_workers", 0) for kind in kinds.values())
        if len(self.present()) < expected:
            self._say(f"Waiting for nodes: {len(self.present())} of {expected} have joined.")
        deadline = time.monotonic() + _JOIN_SECONDS
        while len(self.present()) < expected and time.monotonic() < deadline:
            time.sleep(1)

    def present(self) -> list[Nodes]:
        if not self.local:
            import ray

            return [_nodes(node["Resources"]) for node in ray.nodes() if node["Alive"]]
        if self._here is None:
            import joblib
            import torch

            self._here = Nodes(joblib.cpu_count(), torch.cuda.device_count())
        return [self._here]

    def workers(self, resources: Resources, scaled_up: bool = True) -> int:
        """How many workers fit now or, by default, once the cluster has grown."""
        choices = [self.present(), self._scalable if scaled_up else []]
        return max(sum(kind.workers(resources) for kind in nodes) for nodes in choices)

    def default_profile(self) -> str:
        return "gpu" if self.workers(Resources(gpus=1)) else "cpu"

    def fit(self, resources: Resources) -> Resources:
        """Settles the number of workers, and refuses a trial that could never start."""
        room = self.workers(resources)
        workers = resources.workers or (2 if resources.gpus == 1 and room > 1 else 1)
        require(resources.gpus in (0, 1) or workers == 1, "A trial's workers cannot share a GPU: set resources.gpus=1.")
        present = self.present()
        require(
            workers <= room,
            f"A trial needs {workers} worker(s) with {resources.cpus} CPU and {resources.gpus:g} GPU each, but "
            f"{'this machine' if self.local else 'the cluster'} has {sum(n.cpus for n in present):g} CPUs and "
            f"{sum(n.gpus for n in present):g} GPUs and can hold {room}. Lower --workers, or use --profile cpu.",
        )
        return replace(resources, workers=workers)

    def slots(self, resources: Resources) -> int:
        """How many trials to have in flight."""
        room = max(1, self.workers(resources) // (resources.workers or 1))
        return min(room, resources.max_concurrent or room)
