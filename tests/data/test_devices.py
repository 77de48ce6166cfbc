"""Which devices and cores are taken, with a stand-in for what torch does on other machines."""

import importlib
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from data.errors import PipelineError, UsageError
from data.support import devices, parallel
from data.support.devices import choose_devices, devices_for_workers

OLD_GPU = "CUDA error: no kernel image is available for execution on the device\nSearch for it."
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020). Please update."


def machine(*faults, built=True):
    """One GPU for each fault, which may be None."""
    tried = []

    def ones(size, device):
        tried.append(device)
        if fault := faults[int(device[5:])]:
            raise RuntimeError(fault)
        return np.ones(size)

    cuda = SimpleNamespace(device_count=lambda: len(faults), DeferredCudaCallError=ImportError)
    backends = SimpleNamespace(cuda=SimpleNamespace(is_built=lambda: built))
    backends.cudnn = SimpleNamespace(allow_tf32=True)
    return SimpleNamespace(ones=ones, cuda=cuda, backends=backends, tried=tried)


@pytest.fixture(autouse=True)
def warnings(monkeypatch):
    for name in ("LOCAL_RANK", "LOCAL_WORLD_SIZE", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(devices, "_warn_once", (said := []).append)
    return said


def test_devices_are_every_gpu_or_this_ranks(monkeypatch, warnings):
    two, both = machine(None, None), ["cuda:0", "cuda:1"]
    assert choose_devices(None, machine()) == choose_devices("cpu", two) == ["cpu"]
    assert choose_devices("auto", two, most=1) == two.tried == ["cuda:0"]
    assert choose_devices(None, two) == choose_devices("cuda, cuda:1,cuda:0", two) == both
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert choose_devices("cuda", two) == ["cuda:1"] and not warnings
    with pytest.raises(PipelineError, match="cuda:2 is not there"):
        choose_devices("cuda:2", two)


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [(OLD_GPU, "CUDA 12.6"), (OLD_DRIVER, "Update NVIDIA's"), ("out of memory", "nvidia-smi")],
)
def test_a_gpu_that_runs_no_kernel_is_left_out_aloud_unless_it_was_named(fault, remedy, warnings):
    assert choose_devices(None, machine(fault, None)) == ["cuda:1"]
    assert choose_devices(None, machine(fault)) == ["cpu"]
    assert fault[:13] in warnings[0] and remedy in warnings[0]
    for name in ("cuda", "cuda:0"):
        with pytest.raises(PipelineError, match=remedy):
            choose_devices(name, machine(fault))


def test_a_torch_without_cuda_is_named_only_where_there_is_a_driver(monkeypatch, warnings):
    for found in (None, "nvidia-smi.exe"):
        monkeypatch.setattr(shutil, "which", lambda name, found=found: found)
        assert choose_devices(None, machine(built=False)) == ["cpu"]
        assert ["without CUDA" in warning for warning in warnings] == [True] * bool(found)
    with pytest.raises(PipelineError, match="without CUDA"):
        choose_devices("cuda", machine(built=False))


@pytest.mark.parametrize(
    ("names", "reason"),
    [("cpu,cuda:0", "mixes"), ("cuda:0,cpu", "mixes"), ("mps", "Apple"), ("gpu", "not a device")],
)
def test_what_cannot_be_used_is_refused_by_both_stages(names, reason):
    for most in (None, 1):
        with pytest.raises(UsageError, match=reason):
            choose_devices(names, machine(None), most)


def test_opening_a_gpu_turns_tf32_off_and_using_the_cpu_changes_nothing():
    for names, stays_on in (("cpu", True), (None, False), ("cuda:0", False)):
        choose_devices(names, torch := machine(None))
        assert torch.backends.cudnn.allow_tf32 == stays_on


EXCLUSIVE_GPUS = """
import os, psutil, numpy
from pathlib import Path
from types import SimpleNamespace as Namespace

def owner(device):
    return int(Path(device).read_text()) if Path(device).exists() else None

def ones(size, device):
    if owner(device) not in {None, os.getpid()} and psutil.pid_exists(owner(device)):
        raise RuntimeError("CUDA-capable device(s) is/are busy or unavailable")
    Path(device).write_text(str(os.getpid()))
    return numpy.ones(size)

cuda = Namespace(device_count=lambda: 2, DeferredCudaCallError=ImportError)
cuda.is_initialized = lambda: owner("cuda:0") == os.getpid()
backends = Namespace(cuda=Namespace(is_built=lambda: True), cudnn=Namespace())
"""


def test_gpus_that_admit_one_process_are_left_free_for_workers(here, monkeypatch):
    (here / "exclusive_gpus.py").write_text(EXCLUSIVE_GPUS)
    monkeypatch.syspath_prepend(here)
    torch, both = importlib.import_module("exclusive_gpus"), ["cuda:0", "cuda:1"]
    for names in (None, "cuda:0,cuda:1"):
        assert devices_for_workers(names, torch) == both
    with pytest.raises(PipelineError, match="cuda:2 is not there"):
        devices_for_workers("cuda:2", torch)
    assert choose_devices(None, torch) == both  # Now this process holds them, and must do the work.
    assert devices_for_workers(None, torch) == devices_for_workers("cuda:1", torch) == []


def test_cores_follow_the_scheduler_the_container_and_the_ranks(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(32), raising=False)
    monkeypatch.setattr(parallel, "_QUOTA", quota := tmp_path / "cpu.max")
    assert (parallel.allotted_cores(), parallel.cores()) == (32, 32)
    quota.write_text("max 100000\n")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")
    assert (parallel.allotted_cores(), parallel.cores()) == (8, 1)
    quota.write_text("250000 100000\n")
    assert parallel.allotted_cores() == 3
