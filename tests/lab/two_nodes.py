"""A head with no CPU and one worker node, on loopback. Each line on standard input kills the node and adds another.

A line may name a folder of packages, which that node then finds first.
"""

import os
import sys

os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}

import ray._private.node
import ray._private.utils
from ray.cluster_utils import Cluster

ray._private.node.Node.start_api_server = lambda *_, **__: None  # it would ask clouds' metadata addresses
ray._private.utils.write_ray_address = lambda *_, **__: None  # or a later `ray.init()` would look for this cluster
small = {"object_store_memory": 200_000_000, "num_gpus": 0}
cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
print(cluster.address, flush=True)
node, usual = None, os.environ.get("PYTHONPATH", "")
for line in sys.stdin:
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [line.strip(), usual]))
    if node:
        cluster.remove_node(node, allow_graceful=False)
    node = cluster.add_node(num_cpus=1, **small)
cluster.shutdown()
