"""What training reads, keeps and puts on its device."""

import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from head_helpers import make_head, make_sample, make_store, make_videos, small_request
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from data.errors import PipelineError
from data.grids import pool
from data.support import memory
from heads.catalog import PAPER_HEADS, plan_of
from heads.inputs.samples import _pooled, _to_float32
from heads.models.stems import fast_dtype
from heads.training import train
from heads.training.feeding import Feeder
from heads.training.optimisation import Optimisation

VIDEOS = make_videos(train=5)


def counting_loader(loads):
    return lambda video: loads.append(video.id) or make_sample(40_000, seed=VIDEOS.index(video))


@pytest.mark.parametrize(
    ("free_disk", "read_again"), [(None, 3), ([100, 50, 50], 3), ([100, 99, 99, 50], 1)]
)
def test_memory_and_disk_keep_within_their_budgets(free_disk, read_again, tmp_path, monkeypatch):
    free = iter(free_disk or [])
    monkeypatch.setattr("data.support.files.free_bytes", lambda _: next(free, 0))
    feeder = Feeder(counting_loader(loads := []), 1, tmp_path if free_disk else None)
    for _ in range(2):
        for seed, sample in enumerate(feeder.stream(VIDEOS, ahead=2)):
            assert sample.features[0].equal(make_sample(40_000, seed=seed).features[0])
    again = VIDEOS[-read_again:]  # Two samples of 480 kB fit in memory.
    assert sorted(loads) == sorted(video.id for video in VIDEOS + again)
    assert not list(tmp_path.iterdir())


def test_samples_are_read_ahead_but_no_further_than_asked():
    loads, third = [], threading.Event()

    def load(video):
        loads.append(video)
        if len(loads) == 3:
            third.set()
        return make_sample(8)

    stream = Feeder(load, 0).stream(VIDEOS, ahead=2)
    next(stream)
    assert third.wait(30) and {video.id for video in loads} == {v.id for v in VIDEOS[:3]}


def test_reading_pools_to_the_same_bits_as_extraction():
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = every[np.isfinite(every)]
    assert _to_float32(finite).tobytes() == finite.astype(np.float32).tobytes()
    features = np.random.default_rng(0).normal(size=(13, 7, 7, 768)).astype(np.float16)
    for grids in ((2,), (3, 2), (7, 1), (9,)):
        assert _pooled(features, grids).tobytes() == pool(features, *grids).tobytes()


def test_pooled_features_train_the_same_from_memory_and_from_disk(here):
    make_store(Path("s.zarr"), make_videos(train=3, val=1), grid=3)
    for size in (0, None):
        train(small_request("s.zarr", Path(f"{size}"), cache_mb=size))
    assert Path("0/last.safetensors").read_bytes() == Path("None/last.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("listing", "mount", "limit", "used", "prefix", "unlimited"),
    [
        ("0::/job/step", "", "memory.max", "memory.current", "", "max"),
        (
            "5:cpu:/\n4:memory:/job/step",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_",
            str(2**63 - 4096),
        ),
    ],
)
def test_a_limit_on_any_enclosing_cgroup_bounds_the_memory(
    listing, mount, limit, used, prefix, unlimited, here
):
    assert 1000 < memory.available_bytes(here) <= psutil.virtual_memory().total
    Path("proc/self").mkdir(parents=True)
    Path("proc/self/cgroup").write_text(listing)
    for group, most in (("job", "1000"), ("job/step", unlimited)):
        (folder := Path("sys/fs/cgroup", mount, group)).mkdir(parents=True)
        (folder / limit).write_text(f"{most}\n"), (folder / used).write_text("900\n")
        (folder / "memory.stat").write_text(f"{prefix}active_file 20\n{prefix}inactive_file 300\n")
    assert memory.available_bytes(here) == 420


def test_running_out_of_memory_is_explained_and_the_training_resumes(project, monkeypatch):
    step, steps = Optimisation.step, iter(range(2))  # those of the first epoch

    def step_or_fail(self, loss):
        if next(steps, None) is None:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        step(self, loss)

    request = small_request("features.zarr", Path("runs/large"))
    with (
        monkeypatch.context() as patch,
        pytest.raises(PipelineError, match=r"batch_size .*4"),
    ):
        patch.setattr(Optimisation, "step", step_or_fail)
        train(request)
    assert list(Path("runs/large/unfinished").iterdir()) and train(request).epochs == 2


class AsOnAGpu(TorchDispatchMode):
    """Refuses on the meta device what a GPU would: float64, and operands left on the CPU."""

    def __init__(self):
        super().__init__()
        self.copies_block = []  # for each copy from the host

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        if not any(name in str(operator) for name in ("copy", "aten.index.", "index_put")):
            assert len({tensor.device for tensor in tensors if tensor.ndim}) <= 1, operator
        result = operator(*args, **kwargs or {})
        if "copy" in str(operator) and result.is_meta and any(t.is_cpu and t.ndim for t in tensors):
            self.copies_block.append(not (kwargs or {}).get("non_blocking"))
        made = [leaf for leaf in tree_leaves(result) if torch.is_tensor(leaf) and leaf.is_meta]
        assert torch.float64 not in {tensor.dtype for tensor in made}, operator
        return result


@pytest.mark.parametrize(
    ("name", "stem"), [*((name, "light") for name in PAPER_HEADS), ("fca", "paper")]
)
def test_a_training_step_keeps_to_its_device_in_32_bits_without_waiting(name, stem, monkeypatch):
    autocast = torch.autocast  # It knows no meta device.
    monkeypatch.setattr(torch, "autocast", lambda _, *rest, **more: autocast("cpu", *rest, **more))
    head = make_head(name, stem=stem).to("meta")
    views = 3 if plan_of(name) == "htrm" else 1
    cycles = np.array([[2.0, 6], [6, 10], [10, 14]])
    samples = [make_sample(64, views, seed, cycles=cycles) for seed in range(2)]
    with AsOnAGpu() as gpu:
        with torch.no_grad():
            head.refresh(head.phases()[-1], samples)
        gpu.copies_block.clear()
        head.train().loss(samples, np.random.default_rng(0)).backward()
    assert gpu.copies_block and not any(gpu.copies_block)
    assert any(weight.grad is not None and weight.grad.is_meta for weight in head.parameters())


def test_each_gpu_is_asked_for_its_own_bf16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: (7 + gpu.index, 0))
    settings = make_head("htrm", precision="auto").settings
    found = [fast_dtype(settings, torch.device("cuda", number)) for number in (0, 1)]
    assert found == [torch.float32, torch.bfloat16]
