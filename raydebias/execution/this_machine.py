"""What this machine can run, and how jobs run in this process. `ray_cluster.py` extends both to Ray's workers."""

import bdb
import contextlib
import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from raydebias.errors import require
from raydebias.io.storage import Store
from raydebias.plurals import counted
from raydebias.spec.fields import Resources

if TYPE_CHECKING:
    from raydebias.execution.job_fault import Fault
    from raydebias.execution.queue import Queue
    from raydebias.execution.trial import Workload
    from raydebias.train.workers import Workers

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Node:
    name: str
    id: str | None = None  # in Ray
    kind: Hashable = None  # the same for nodes with the same resources


@dataclass(frozen=True)
class NodeGroup:
    """A number of nodes that have the same resources."""

    cpus: float
    gpus: float
    count: int = 1
    memory: float = math.inf  # that workers may use on each, in bytes

    def workers_each(self, resources: Resources) -> int:
        room_on_gpus = self.gpus * int(1 / resources.gpus) if resources.gpus else self.cpus
        return int(min(self.cpus // resources.cpus, room_on_gpus))

    def workers(self, resources: Resources, together: int = 1) -> int:
        """Counts the workers that fit, where each `together` of them must share a node."""
        return self.count * (self.workers_each(resources) // together * together)

    def within_memory(self, resources: Resources, worker_bytes: int) -> "NodeGroup":
        """Keeps only the CPUs whose workers fit the memory. One trial always starts, as its need is an estimate."""
        if not worker_bytes or self.memory == math.inf:
            return self
        workers = max(resources.workers or 1, self.memory // worker_bytes)
        return replace(self, cpus=min(self.cpus, workers * resources.cpus))


@dataclass(frozen=True)
class Demand:
    """What a study takes besides CPUs and cards."""

    worker_bytes: int = 0
    driver_bytes: int = 0  # including Ray's own processes
    widest: int = 1  # the most workers that a trial of one takes, where cards would otherwise be idle


class Machine:
    """Runs one job after another, with no Ray. `Cluster` runs them side by side."""

    has_workers = False  # in other processes
    demand = Demand()

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        yield

    @cached_property
    def here(self) -> NodeGroup:
        import joblib
        import torch

        return NodeGroup(joblib.cpu_count(), torch.cuda.device_count())

    def expect(self, demand: Demand) -> None:
        """Notes what the study takes. From here on, trials are limited to the memory that is free now."""
        from raydebias.models.memory_needs import free_host_bytes

        self.demand = demand
        driver_bytes = demand.driver_bytes if self.has_workers else 0
        self.here = replace(self.here, memory=free_host_bytes() - driver_bytes)

    def present(self) -> list[NodeGroup]:
        """Returns the nodes that are up."""
        return [self.here]

    def cards(self) -> int:
        return int(self.here.gpus)

    def possible(self) -> list[NodeGroup]:
        """Returns the nodes that are up, and those that an autoscaler can add."""
        return self.present()

    def share_a_node(self, resources: Resources) -> bool:
        """Says whether one node can hold all of a trial's workers, whose gradients then stay off the network."""
        return any(group.workers(resources, resources.workers or 1) for group in self.possible())

    def most_on_a_node(self, resources: Resources) -> int:
        return min(self.workers(resources), max(group.workers_each(resources) for group in self.possible()))

    def workers(self, resources: Resources, worker_bytes: int = 0) -> int:
        """Counts the workers that can run at once."""
        return min(1, self.here.workers(resources))

    def default_profile(self) -> str:
        """Chooses the gpu profile only for several cards. One card runs the cpu profile's study, only faster."""
        return "gpu" if self.cards() > 1 else "cpu"

    def fit(self, resources: Resources) -> Resources:
        """Returns the resources with their number of workers settled, and refuses a trial that could never start."""
        room = self.workers(resources)
        present = self.present()
        cpus = sum(group.cpus for group in present)
        gpus = sum(group.gpus for group in present)
        workers = resources.workers or 1
        require(resources.gpus in (0, 1) or workers == 1, "A trial's workers cannot share a GPU: set resources.gpus=1.")
        require(
            workers <= room,
            f"A trial needs {counted(workers, 'worker')} with {resources.cpus} CPU and {resources.gpus:g} GPU each, "
            f"but there is room for {room} on {cpus:g} CPUs and {gpus:g} GPUs "
            "(--serial has one at most). Lower --workers, or use --profile cpu.",
        )
        return replace(resources, workers=workers)

    def slots(self, resources: Resources) -> int:
        """Returns how many trials to have in flight."""
        room = max(1, self.workers(resources, self.demand.worker_bytes) // (resources.workers or 1))
        return min(room, resources.max_concurrent or room)

    def has_room_now(self, resources: Resources) -> bool:
        return any(group.workers(resources) for group in self.present())

    def wait_for_room(self, resources: Resources) -> None:
        """Runs a call that does nothing on a worker, and so returns once there is one."""
        self.ask(resources, bool)

    def nodes(self, resources: Resources) -> list[Node]:
        """Lists the nodes that are up and can hold a worker."""
        return [Node("this machine")]

    def node_of_each_kind(self, resources: Resources) -> list[Node]:
        return list({node.kind: node for node in self.nodes(resources)}.values())

    def ask(
        self, resources: Resources, function: Callable[..., Answer], *arguments: Any, on: Node | None = None
    ) -> Answer:
        """Calls the function where a trial's worker would run."""
        return function(*arguments)

    def look_at(self, nodes: list[Node], function: Callable[[], Answer]) -> list[Answer]:
        """Calls the function on each of the nodes, however busy they are."""
        return [function() for _ in nodes]

    def ask_together(self, resources: Resources, function: Callable[["Workers"], None]) -> "Fault | None":
        """Calls the function on all of a trial's workers at once."""
        from raydebias.execution.trial import worker_device
        from raydebias.train.workers import Workers

        function(Workers(worker_device(resources)))
        return None

    def hardware(self, resources: Resources) -> dict[str, str]:
        """Describes a worker's hardware and not the driver's, since a cluster's head may have no GPU."""
        from raydebias.execution.worker_checks import hardware

        return self.ask(resources, hardware, resources)

    def check_storage(self, store: Store, marker: bytes) -> None:
        from raydebias.execution.trial import MARKER

        store.write(MARKER, marker)

    def run(self, queue: "Queue", workload: "Workload") -> None:
        from raydebias.execution.job_fault import Fault
        from raydebias.execution.trial import work, worker_device
        from raydebias.train.workers import Workers

        while queue.has_next():
            job = queue.take()
            fault = None
            try:
                work(workload, job, Workers(worker_device(workload.resources)), "here")
            except bdb.BdbQuit:  # The user has left a debugger.
                raise KeyboardInterrupt from None
            except Exception as error:
                fault = Fault.of(error)
            queue.settle(job, fault)
