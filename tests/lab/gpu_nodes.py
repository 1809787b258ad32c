"""Nodes of one and of two logical GPUs, on loopback. When standard input ends, it lists the placement groups."""

import json
import os
import sys

os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}

import ray._private.node
import ray._private.utils
from ray.cluster_utils import Cluster

ray._private.node.Node.start_api_server = lambda *_, **__: None  # it would ask clouds' metadata addresses
ray._private.utils.write_ray_address = lambda *_, **__: None  # or a later `ray.init()` would look for this cluster
small = {"object_store_memory": 100_000_000}
cluster = Cluster(True, head_node_args={"num_cpus": 1, "num_gpus": 1, "include_dashboard": False, **small})
cluster.add_node(num_cpus=2, num_gpus=2, **small)
print(cluster.address, flush=True)
sys.stdin.read()
ray.init(cluster.address, log_to_driver=False)
print(json.dumps([[group["strategy"], len(group["bundles"])] for group in ray.util.placement_group_table().values()]))
ray.shutdown()
cluster.shutdown()
