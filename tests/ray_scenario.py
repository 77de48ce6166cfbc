"""Run by test_cluster.py inside a network namespace: extract on two workers, and kill one."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
from ray.cluster_utils import Cluster
from support import spawn

if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    small = {"object_store_memory": 200 << 20}
    cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
    for _ in range(2):
        cluster.add_node(num_cpus=1, **small)
    process = spawn(*sys.argv[1:], "--ray", cluster.address, stdout=None, stderr=None)
    while not any(Path("ray.zarr/views/dense").glob("*-*")) and process.poll() is None:
        time.sleep(0.02)
    while process.poll() is None:
        busy = [
            p for p in psutil.process_iter(["cmdline"]) if "Worker.encode" in str(p.info["cmdline"])
        ]
        if busy:
            busy[0].kill()
            print("A worker was killed.", file=sys.stderr)
            break
    sys.exit(process.wait())
