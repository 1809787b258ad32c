"""Starts a private Ray on this machine or joins a cluster, and checks its nodes."""

import contextlib
import logging
import math
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.execution.ray_up_head import launched_config, live_head
from raydebias.execution.this_machine import Answer, Machine, Node, NodeGroup
from raydebias.io.storage import Store
from raydebias.spec.fields import Resources

if TYPE_CHECKING:
    from raydebias.execution.job_fault import Fault
    from raydebias.execution.queue import Queue
    from raydebias.execution.trial import Workload
    from raydebias.train.workers import Workers

_JOIN_SECONDS = 180  # `ray up` returns before its first workers have joined
_LOOK_SECONDS, _REMINDER_SECONDS = 2, 30
_LONGEST_TEMPORARY_PATH = 32  # Ray adds 70 characters for its sockets, whose paths may have 103
_ENVIRONMENT = {
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it answers SIGTERM with a C++ stack
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` makes Ray upload the working folder and reinstall it
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints tables whatever the verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # a study resumes from its own record, never from Tune's snapshots
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",  # the study itself limits the trials in flight
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "86400",
}


def _nodes(resources: Any, count: int = 1) -> NodeGroup:
    return NodeGroup(resources.get("CPU", 0), resources.get("GPU", 0), count, resources.get("memory", math.inf))


class Cluster(Machine):
    has_workers = True

    def __init__(self, address: str | None, say: Callable[[str], None]) -> None:
        self._borrowed = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self._address = address or os.environ.get("RAY_ADDRESS") or live_head() or "local"
        self.local = self._address == "local" and not self._borrowed
        self._say = say
        self._scalable: list[NodeGroup] = []
        self._slots, self._looked, self._had_room = 1, -float("inf"), time.monotonic()
        self._most_trials: float = math.inf  # each death lowers it
        self._nodes_up = 0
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
        """Joins a cluster at once. A private Ray starts only once there is a job for it."""
        try:
            if not self.local:
                self._join()
            yield
        finally:
            if not self._borrowed and "ray" in sys.modules:
                sys.modules["ray"].shutdown()
                sys.modules["ray._private.worker"].__dict__["_worker_logs_enabled"] = True

    def _start(self, resources: Resources) -> None:
        if len(os.fsencode(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir())) > _LONGEST_TEMPORARY_PATH:
            os.environ["RAY_TMPDIR"] = "/tmp"
        import ray
        import ray._private.node
        import ray._private.ray_constants

        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported earlier
        # Ray starts a process for each CPU, used or not.
        cpus = self.here.within_memory(resources, self.demand.worker_bytes).cpus
        node = ray._private.node.Node
        # The API server asks three clouds' metadata addresses where it is, whatever the settings.
        api_server, node.start_api_server = node.start_api_server, lambda *_, **__: None
        try:
            self._init(num_cpus=int(cpus), num_gpus=int(self.here.gpus), include_dashboard=False)
        finally:
            node.start_api_server = api_server

    def _init(self, **options: Any) -> None:
        import ray
        import ray._private.worker

        ray._private.worker._worker_logs_enabled = False  # or Ray's notices of dead workers break into the table
        handler = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(self._address, log_to_driver=False, logging_level=logging.CRITICAL, **options)
        except SystemExit:  # from the SIGTERM handler that Ray puts in place of ours
            raise KeyboardInterrupt from None
        finally:
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, handler)

    def _join(self) -> None:
        import ray._private.state

        if not self._borrowed:
            self._say(f"Joining the Ray cluster at {self._address}.")
            try:
                self._init()
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise RaydebiasError(f"Cannot join the Ray cluster at {self._address} ({cause_of(error)}).") from error
        launched = launched_config()
        kinds = launched.get("available_node_types", {})
        head = launched.get("head_node_type")
        if kinds:
            most = launched.get("max_workers", 0)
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

    def present(self) -> list[NodeGroup]:
        if self.local:
            return [self.here]
        import ray

        return [_nodes(node["Resources"]) for node in ray.nodes() if node["Alive"]]

    def possible(self) -> list[NodeGroup]:
        return [*self.present(), *self._scalable]

    def cards(self) -> int:
        return int(max(sum(kind.count * kind.gpus for kind in nodes) for nodes in (self.present(), self._scalable)))

    def workers(self, resources: Resources, worker_bytes: int = 0, scaled_up: bool = True) -> int:
        """How many workers fit now or, by default, once the cluster has grown."""
        choices = [self.present(), self._scalable if scaled_up else []]
        together = (resources.workers or 1) if self.share_a_node(resources) else 1
        return max(
            sum(kind.within_memory(resources, worker_bytes).workers(resources, together) for kind in nodes)
            for nodes in choices
        )

    def slots_now(self, resources: Resources) -> int:
        """Gives up on a cluster that has had no room for too long."""
        if (now := time.monotonic()) - self._looked > _LOOK_SECONDS:
            self._looked, self._slots = now, self.slots(resources)
            self._nodes_up = max(self._nodes_up, len(self.present()))
            if self.workers(resources, scaled_up=False) >= (resources.workers or 1):
                self._had_room = now
            require(now - self._had_room <= 60 * resources.wait_minutes, _no_room(resources))
        return int(min(self._slots, self._most_trials))

    def note_death(self, in_flight: int) -> None:
        """A process that dies on a living node was probably killed for memory, so fewer run beside the next."""
        most = min(self._most_trials, in_flight) - 1
        if most >= 1 and len(self.present()) >= self._nodes_up:
            self._most_trials = most
            self._say(f"A trial's process died, perhaps for lack of memory. From now on, {most:g} run(s) at once.")

    def reserved_bytes(self) -> int:
        """What a worker asks Ray for, so that no one node gets too many. A node that lacks it could never start one."""
        kinds = [kind for kind in self.possible() if kind.cpus]
        all_have_it = all(self.demand.worker_bytes <= kind.memory < math.inf for kind in kinds)
        return self.demand.worker_bytes if all_have_it and not self.local else 0

    def nodes(self, resources: Resources) -> list[Node]:
        if self.local:
            return super().nodes(resources)
        import ray

        found = []
        for node in ray.nodes():
            if node["Alive"] and (size := _nodes(node["Resources"])).workers(resources):
                cards = frozenset(name for name in node["Resources"] if name.startswith("accelerator_type:"))
                found.append(Node(node["NodeManagerAddress"], node["NodeID"], (size.cpus, size.gpus, cards)))
        return found

    def look_at(self, nodes: list[Node], function: Callable[[], Answer]) -> list[Answer]:
        if self.local:
            return super().look_at(nodes, function)
        import ray

        task = ray.remote(_call)
        return _get([task.options(num_cpus=0, scheduling_strategy=_only_on(n)).remote(function, ()) for n in nodes])

    def ask_together(self, resources: Resources, function: Callable[["Workers"], None]) -> "Fault | None":
        self._started(resources)
        from raydebias.execution.ray_tune import call_together

        with tempfile.TemporaryDirectory() as scratch:
            return call_together(function, resources, Path(scratch), self.share_a_node(resources))

    def ask(self, resources: Resources, function: Callable[..., Answer], *given: Any, on: Node | None = None) -> Answer:
        """The request also makes an autoscaler start the first node.

        The driver never touches a GPU: it would hold memory there that Ray does not count. A task's process ends.
        """
        if self.local and not resources.gpus:
            return super().ask(resources, function, *given)
        self._started(resources)
        import ray

        place = _only_on(on) if on and on.id else None
        task = ray.remote(max_calls=1)(_call).options(
            num_cpus=resources.cpus, num_gpus=resources.gpus, scheduling_strategy=place
        )
        answer = task.remote(function, given)
        deadline = time.monotonic() + 60 * resources.wait_minutes
        while True:
            if not self.workers(resources, scaled_up=False):
                wanted = f"{resources.cpus} CPU and {resources.gpus:g} GPU"
                self._say(f"Waiting for a node with {wanted}; {len(self.present())} up.")
            if ray.wait([answer], timeout=min(_REMINDER_SECONDS, 60 * resources.wait_minutes))[0]:
                return _get(answer)
            require(time.monotonic() < deadline, _no_room(resources))

    def check_storage(self, store: Store, marker: bytes) -> None:
        """Nodes that join later make the same check at the start of each trial."""
        super().check_storage(store, marker)
        if self.local:
            return
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        from raydebias.execution.trial import check_storage

        nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        places = [NodeAffinitySchedulingStrategy(node, soft=True) for node in nodes]
        check = ray.remote(check_storage)
        _get([check.options(num_cpus=0, scheduling_strategy=place).remote(store, marker) for place in places])

    def _started(self, resources: Resources) -> None:
        import ray

        if not ray.is_initialized():
            self._start(resources)

    def run(self, queue: "Queue", load: "Workload") -> None:
        from raydebias.execution import worker_checks
        from raydebias.execution.ray_tune import run_with_tune

        self._started(load.resources)
        self._had_room = time.monotonic()
        versions = {} if self.local else worker_checks.versions()  # a private Ray runs the driver's own installation
        run_with_tune(queue, load, self, versions)


def _only_on(node: Node) -> Any:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(node.id, soft=False)


def _call(function: Callable[..., Answer], given: tuple[Any, ...]) -> Answer:
    return function(*given)


def _no_room(resources: Resources) -> str:
    return (
        f"The cluster had no room for a trial for {resources.wait_minutes:g} minutes. "
        "See `ray status`, or raise resources.wait_minutes."
    )


def _get(references: Any) -> Any:
    import ray

    try:
        return ray.get(references)
    except ray.exceptions.RayTaskError as error:
        from raydebias.execution.job_fault import Fault

        raise RaydebiasError(Fault.of(error.cause).cause) from None
    except ray.exceptions.RayError as error:
        raise RaydebiasError(f"A node could not run raydebias. Is it installed there? ({cause_of(error)})") from None
