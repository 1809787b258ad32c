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
from raydebias.execution.ray_up_head import cluster_config, live_head
from raydebias.execution.this_machine import Answer, Machine, Node, NodeGroup
from raydebias.io.storage import Store
from raydebias.plurals import counted
from raydebias.spec.fields import Resources

if TYPE_CHECKING:
    from raydebias.execution.job_fault import Fault
    from raydebias.execution.queue import Queue
    from raydebias.execution.trial import Workload
    from raydebias.train.workers import Workers

_JOIN_SECONDS = 180  # `ray up` returns before its first workers have joined
_RECOUNT_SECONDS = 2
_REMINDER_SECONDS = 30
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


def _node_group(resources: Any, count: int = 1) -> NodeGroup:
    """Reads one node's resources, as Ray lists them."""
    return NodeGroup(resources.get("CPU", 0), resources.get("GPU", 0), count, resources.get("memory", math.inf))


class Cluster(Machine):
    """Runs jobs side by side on Ray. `local` says that the Ray is private to this study, and only on loopback."""

    has_workers = True

    def __init__(self, address: str | None, say: Callable[[str], None]) -> None:
        self._is_users_session = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self._address = address or os.environ.get("RAY_ADDRESS") or live_head() or "local"
        self.local = self._address == "local" and not self._is_users_session
        self._say = say
        self._scalable: list[NodeGroup] = []  # the cluster at the largest that its autoscaler may make it
        self._slots = 1
        self._counted_at = -math.inf
        self._had_room_at = time.monotonic()
        self._most_trials: float = math.inf  # Each death of a trial's process lowers this.
        self._nodes_up = 0  # the most that have been up at once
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
            if not self._is_users_session and "ray" in sys.modules:
                sys.modules["ray"].shutdown()
                sys.modules["ray._private.worker"].__dict__["_worker_logs_enabled"] = True

    def _start_private_ray(self, resources: Resources) -> None:
        if len(os.fsencode(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir())) > _LONGEST_TEMPORARY_PATH:
            os.environ["RAY_TMPDIR"] = "/tmp"
        import ray
        import ray._private.node
        import ray._private.ray_constants

        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported earlier
        # Ray starts a process for each CPU, used or not.
        cpus = self.here.within_memory(resources, self.demand.worker_bytes).cpus
        node_class = ray._private.node.Node
        # The API server asks three clouds' metadata addresses where it is, whatever the settings.
        start_api_server = node_class.start_api_server
        node_class.start_api_server = lambda *_, **__: None
        try:
            self._init(num_cpus=int(cpus), num_gpus=int(self.here.gpus), include_dashboard=False)
        finally:
            node_class.start_api_server = start_api_server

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

        if not self._is_users_session:
            self._say(f"Joining the Ray cluster at {self._address}.")
            try:
                self._init()
            except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                raise RaydebiasError(f"Cannot join the Ray cluster at {self._address} ({cause_of(error)}).") from error
        config = cluster_config()
        node_types = config.get("available_node_types", {})
        if node_types:
            self._scalable = _at_most(config)
        elif kuberay_config := ray._private.state.state.get_cluster_config():
            groups = kuberay_config.node_group_configs
            self._scalable = [_node_group(group.resources, group.max_count % 2**16) for group in groups]
        self._wait_for_nodes(1 + sum(node_type.get("min_workers", 0) for node_type in node_types.values()))

    def _wait_for_nodes(self, expected: int) -> None:
        if len(self.present()) < expected:
            self._say(f"Waiting for nodes: {len(self.present())} of {expected} have joined.")
        deadline = time.monotonic() + _JOIN_SECONDS
        while len(self.present()) < expected and time.monotonic() < deadline:
            time.sleep(1)

    def present(self) -> list[NodeGroup]:
        if self.local:
            return [self.here]
        import ray

        return [_node_group(node["Resources"]) for node in ray.nodes() if node["Alive"]]

    def possible(self) -> list[NodeGroup]:
        return [*self.present(), *self._scalable]

    def cards(self) -> int:
        sizes = (self.present(), self._scalable)
        return int(max(sum(group.count * group.gpus for group in groups) for groups in sizes))

    def workers(self, resources: Resources, worker_bytes: int = 0, scaled_up: bool = True) -> int:
        """Counts the workers that fit now or, by default, once the cluster has grown."""
        sizes = [self.present(), self._scalable if scaled_up else []]
        together = (resources.workers or 1) if self.share_a_node(resources) else 1
        return max(
            sum(group.within_memory(resources, worker_bytes).workers(resources, together) for group in groups)
            for groups in sizes
        )

    def slots_now(self, resources: Resources) -> int:
        """Returns how many trials to have in flight now, and gives up on a cluster that long has had no room."""
        now = time.monotonic()
        if now - self._counted_at > _RECOUNT_SECONDS:
            self._slots = self.slots(resources)
            self._counted_at = now
            self._nodes_up = max(self._nodes_up, len(self.present()))
            if self.workers(resources, scaled_up=False) >= (resources.workers or 1):
                self._had_room_at = now
            require(now - self._had_room_at <= 60 * resources.wait_minutes, _no_room_message(resources))
        return int(min(self._slots, self._most_trials))

    def note_death(self, in_flight: int) -> None:
        """Runs fewer trials at once, since a process that dies on a living node was probably killed for memory."""
        most = min(self._most_trials, in_flight) - 1
        if most >= 1 and len(self.present()) >= self._nodes_up:
            self._most_trials = most
            trials = counted(most, "trial")
            self._say(f"A trial's process died, perhaps for lack of memory. The limit is now {trials} at once.")

    def reserved_bytes(self) -> int:
        """Returns the memory that a worker asks Ray for, so that no one node gets too many workers.

        It asks for none if some node has too little, since that node could then never start a worker.
        """
        groups = [group for group in self.possible() if group.cpus]
        all_have_it = all(self.demand.worker_bytes <= group.memory < math.inf for group in groups)
        return self.demand.worker_bytes if all_have_it and not self.local else 0

    def nodes(self, resources: Resources) -> list[Node]:
        if self.local:
            return super().nodes(resources)
        import ray

        usable = []
        for node in ray.nodes():
            if not node["Alive"]:
                continue
            size = _node_group(node["Resources"])
            if size.workers(resources):
                cards = frozenset(name for name in node["Resources"] if name.startswith("accelerator_type:"))
                usable.append(Node(node["NodeManagerAddress"], node["NodeID"], (size.cpus, size.gpus, cards)))
        return usable

    def look_at(self, nodes: list[Node], function: Callable[[], Answer]) -> list[Answer]:
        if self.local:
            return super().look_at(nodes, function)
        import ray

        task = ray.remote(_call)
        answers = [task.options(num_cpus=0, scheduling_strategy=_only_on(node)).remote(function, ()) for node in nodes]
        return _get(answers)

    def ask_together(self, resources: Resources, function: Callable[["Workers"], None]) -> "Fault | None":
        self._start_if_needed(resources)
        from raydebias.execution.ray_tune import call_together

        with tempfile.TemporaryDirectory() as scratch:
            return call_together(function, resources, Path(scratch), self.share_a_node(resources))

    def ask(
        self, resources: Resources, function: Callable[..., Answer], *arguments: Any, on: Node | None = None
    ) -> Answer:
        """Calls the function in a Ray task. The request also makes an autoscaler start the first node.

        The driver never touches a GPU: it would hold memory there that Ray does not count. A task's process ends.
        """
        if self.local and not resources.gpus:
            return super().ask(resources, function, *arguments)
        self._start_if_needed(resources)
        import ray

        place = _only_on(on) if on and on.id else None
        task = ray.remote(max_calls=1)(_call).options(
            num_cpus=resources.cpus, num_gpus=resources.gpus, scheduling_strategy=place
        )
        answer = task.remote(function, arguments)
        deadline = time.monotonic() + 60 * resources.wait_minutes
        while True:
            if not self.workers(resources, scaled_up=False):
                wanted = f"{resources.cpus} CPU and {resources.gpus:g} GPU"
                self._say(f"Waiting for a node with {wanted}; {len(self.present())} up.")
            if ray.wait([answer], timeout=min(_REMINDER_SECONDS, 60 * resources.wait_minutes))[0]:
                return _get(answer)
            require(time.monotonic() < deadline, _no_room_message(resources))

    def check_storage(self, store: Store, marker: bytes) -> None:
        """Checks that every node sees the storage. One that joins later checks at the start of each trial."""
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

    def _start_if_needed(self, resources: Resources) -> None:
        import ray

        if not ray.is_initialized():
            self._start_private_ray(resources)

    def run(self, queue: "Queue", workload: "Workload") -> None:
        from raydebias.execution import worker_checks
        from raydebias.execution.ray_tune import run_with_tune

        self._start_if_needed(workload.resources)
        self._had_room_at = time.monotonic()
        versions = {} if self.local else worker_checks.versions()  # a private Ray runs the driver's own installation
        run_with_tune(queue, workload, self, versions)


def _at_most(config: dict[str, Any]) -> list[NodeGroup]:
    """Returns the most nodes of each type that a cluster file allows, counting the head."""
    most_workers = config.get("max_workers", 0)
    groups = []
    for name, node_type in config["available_node_types"].items():
        workers = min(node_type.get("max_workers", most_workers), most_workers)
        heads = 1 if name == config.get("head_node_type") else 0
        groups.append(_node_group(node_type.get("resources", {}), workers + heads))
    return groups


def _only_on(node: Node) -> Any:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(node.id, soft=False)


def _call(function: Callable[..., Answer], arguments: tuple[Any, ...]) -> Answer:
    return function(*arguments)


def _no_room_message(resources: Resources) -> str:
    return (
        f"The cluster had no room for a trial for {resources.wait_minutes:g} minutes. "
        "See `ray status`, or raise resources.wait_minutes."
    )


def _get(references: Any) -> Any:
    """Waits for Ray's results, and turns a remote failure into a message for the user."""
    import ray

    try:
        return ray.get(references)
    except ray.exceptions.RayTaskError as error:
        from raydebias.execution.job_fault import Fault

        raise RaydebiasError(Fault.of(error.cause).cause) from None
    except ray.exceptions.RayError as error:
        raise RaydebiasError(f"A node could not run raydebias. Is it installed there? ({cause_of(error)})") from None
