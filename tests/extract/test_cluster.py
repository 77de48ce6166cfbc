import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile

import pytest
from support import ROOT, contents, invoke, write_video

# Ray probes outside addresses as it starts, so it gets a network with nothing but loopback.
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
]


def test_a_cluster_that_loses_a_worker_gives_the_same_store(here, narrow):
    if not importlib.util.find_spec("ray"):
        pytest.skip("Ray is not installed")
    if (
        not all(map(shutil.which, ["unshare", "ip"]))
        or subprocess.run([*ISOLATED, "true"]).returncode
    ):
        pytest.skip("no network namespace can be made here")
    for i in range(8):
        write_video(f"set/{i}.mp4", 30 + 12 * i, seed=i)
    command = ["extract", "set", "--plan", "dense", "--weights", narrow, "--json", "--store"]
    invoke(*command, "alone.zarr")
    with tempfile.TemporaryDirectory() as short:  # Its sockets' paths are limited in length.
        settings = {
            "RAY_TMPDIR": short,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        scenario = [*ISOLATED, sys.executable, ROOT / "tests/ray_scenario.py", *command, "ray.zarr"]
        done = subprocess.run(
            scenario, env=os.environ | settings, capture_output=True, text=True, timeout=300
        )
    assert done.returncode == 0, done.stderr
    assert "A worker was killed." in done.stderr and json.loads(done.stdout)["extracted"] == 8
    assert contents("ray.zarr") == contents("alone.zarr")
