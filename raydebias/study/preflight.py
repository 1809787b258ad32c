"""What is checked on a cluster's nodes before any training."""

import time
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raydebias.errors import RaydebiasError, cause_of, require
from raydebias.spec.fields import Resources
from raydebias.storage import Store
from raydebias.study import trial
from raydebias.study.cluster import Cluster
from raydebias.train import hardware

_REMINDER_SECONDS = 30


def _describe(resources: Resources) -> dict[str, Any]:
    return hardware.describe(trial.worker_device(resources))


def _get(references: Any) -> Any:
    try:
        return ray.get(references)
    except ray.exceptions.RayTaskError as error:
        raise RaydebiasError(cause_of(error.cause)) from None
    except ray.exceptions.RayError as error:
        raise RaydebiasError(f"A node could not run raydebias. Is it installed there? ({cause_of(error)})") from None


def worker_hardware(cluster: Cluster, resources: Resources, say: Callable[[str], None]) -> dict[str, Any]:
    """Asks a worker, since the head may have no GPU. The request also makes an autoscaler start the first node."""
    if cluster.local:
        return _describe(resources)
    answer = ray.remote(_describe).options(num_cpus=resources.cpus, num_gpus=resources.gpus).remote(resources)
    deadline = time.monotonic() + 60 * resources.wait_minutes
    while True:
        if not cluster.workers(resources, scaled_up=False):
            say(
                f"Waiting for a node with {resources.cpus} CPU and {resources.gpus:g} GPU; {len(cluster.present())} up."
            )
        if ray.wait([answer], timeout=min(_REMINDER_SECONDS, 60 * resources.wait_minutes))[0]:
            return _get(answer)
        require(time.monotonic() < deadline, no_nodes(resources))


def no_nodes(resources: Resources) -> str:
    return (
        f"The cluster had no room for a trial for {resources.wait_minutes:g} minutes. "
        "See `ray status`, or raise resources.wait_minutes."
    )


def check_nodes_share(cluster: Cluster, store: Store, marker: bytes) -> None:
    """Nodes that join later make the same check at the start of each trial."""
    store.write(trial.MARKER, marker)
    if cluster.local:
        return
    check = ray.remote(trial.check_storage)
    checks = [
        check.options(num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True))
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    ]
    _get([each.remote(store, marker) for each in checks])
