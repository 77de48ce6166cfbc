import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import pytest
from support import ROOT, contents, invoke, write_video

from data.errors import PipelineError
from data.sync.jobs import JobResult
from extract.engine.cluster import encode_on_cluster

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


class Cluster:
    """Ray's calls, for one node with two GPUs. A worker that has raised raises for ever."""

    exceptions = SimpleNamespace(RayError=RuntimeError)

    def __init__(self, fatal=(), starts=True):
        self.alive, self.fatal, self.starts, self.tried = [], fatal, starts, []
        self.kill, self.put, self.get = self.alive.remove, id, lambda answer: answer()

    def nodes(self):
        return [{"Alive": True, "Resources": {"CPU": 8, "GPU": 2}}]

    def remote(self, **needs):
        return lambda worker: SimpleNamespace(remote=self.worker)

    def wait(self, answers, timeout):
        return answers[:1], answers[1:]

    def worker(self, *options):
        assert len(self.alive) < 2, "no GPU is free"
        seen = []

        def encode(jobs):
            self.tried += (names := [job.name for job in jobs])
            seen.extend(names)
            if set(seen) & set(self.fatal) or not self.starts:
                raise RuntimeError("Traceback\nCUDA error")
            return [JobResult(job) for job in jobs]

        calls = SimpleNamespace(remote=lambda shared, jobs: lambda: encode(jobs))
        self.alive.append(SimpleNamespace(encode=calls))
        return self.alive[-1]

    def encode(self):
        jobs = [SimpleNamespace(name=name, tokens=700) for name in "abcdefghij"]
        return encode_on_cluster(self, None, None, "auto", jobs, lambda tokens: None)


def test_a_worker_that_raises_gives_up_its_gpu_and_costs_only_its_video():
    cluster = Cluster(fatal="b")
    errors = sorted((outcome.job.name, outcome.error) for outcome in cluster.encode())
    assert [name for name, error in errors if not error] == [*"acdefghij"]
    assert "(CUDA error)" in str(errors[1][1]) and cluster.tried.count("b") == 3
    assert not cluster.alive


def test_no_worker_outlasts_an_extraction_that_stops():
    outcomes = (cluster := Cluster()).encode()
    next(outcomes)
    outcomes.close()
    with pytest.raises(PipelineError, match=r"No Ray worker started \(CUDA error"):
        next((broken := Cluster(starts=False)).encode())
    assert not cluster.alive and not broken.alive
