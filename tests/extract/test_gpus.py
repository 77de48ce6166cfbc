"""What several GPUs and their streams ask of the engine, as far as a CPU can show it."""

import os
import subprocess
from collections import deque
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from support import ask, contents, write_video

from extract.engine import multi_gpu, runner
from extract.engine.cuda_streams import CudaStreams


class Stream:
    """As late as CUDA allows: its work is done only when something waits for it."""

    def __init__(self, device=None):
        self.work = deque()

    def mark(self):
        self.work.append(reached := lambda: None)

        def wait():
            while reached in self.work:
                self.work.popleft()()

        return wait

    def wait_stream(self, other):
        self.work.append(other.mark())


def test_a_batch_is_computed_after_its_copy_in_and_handed_over_after_its_copy_out(monkeypatch):
    current, devices = [Stream()], []

    class Value:
        def __init__(self, make):
            self.number = None
            current[-1].work.append(lambda: setattr(self, "number", make()))

        def to(self, device, non_blocking):
            return Value(lambda: self.number)

    class Event:
        def __init__(self, blocking):
            self.record = lambda stream: setattr(self, "synchronize", stream.mark())

    @contextmanager
    def on(stream):
        current.append(stream)
        yield
        current.pop()

    cuda = SimpleNamespace(Stream=Stream, Event=Event, stream=on, set_device=devices.append)
    cuda.default_stream = lambda device: current[0]
    monkeypatch.setattr(torch, "cuda", cuda)
    streams = CudaStreams("cuda:1")
    streams.attach_thread()
    for number in (3, 4):
        frames = SimpleNamespace(to=lambda device, non_blocking, n=number: Value(lambda: n))
        assert streams.run(lambda x: {7: Value(lambda: -x.number)}, frames)[7].number == -number
    assert devices == ["cuda:1"]


@pytest.fixture
def started(here, monkeypatch):
    """The processes of a machine that has many cores and two devices."""
    for i in range(3):
        write_video(f"set/{i}.mp4", 4 + i, seed=i)
    monkeypatch.setattr(multi_gpu, "listed_gpus", lambda names, torch: names.split(","))
    monkeypatch.setattr(multi_gpu, "devices_for_workers", lambda names, torch: ["cpu", "cpu:0"])
    monkeypatch.setattr(multi_gpu, "_MOST_CORES_PER_PROCESS", 0)
    monkeypatch.setattr(multi_gpu, "_FEWEST_VIDEOS", 0)
    found, popen = [], subprocess.Popen

    def start(*arguments, **options):
        found.append(popen(*arguments, **options))
        return found[-1]

    monkeypatch.setattr(subprocess, "Popen", start)
    return found


def extract(*options, status=0):
    return ask("extract", "set", "--plan", "dense", "--encoder", "light", *options, status=status)


def test_a_process_for_each_device_gives_the_store_of_one(started, monkeypatch):
    extract("--device", "cpu", "--store", "one.zarr")
    monkeypatch.setattr(runner, "choose_devices", None)  # The parent must open no device.
    assert not started and extract("--device", "cpu,cpu")["extracted"] == 3
    assert contents("features.zarr") == contents("one.zarr")
    assert len(started) == 2 and all(process.poll() is not None for process in started)


class ExitsWhenLoaded:
    def __call__(self): ...

    def __reduce__(self):
        return os._exit, (9,)


def test_a_process_that_dies_is_named_and_ends_the_others(started, monkeypatch):
    monkeypatch.setattr(multi_gpu, "_encode_share", ExitsWhenLoaded())
    assert "process ended with status 9" in extract("--device", "cpu,cpu", status=1)["error"]
    assert all(process.poll() is not None for process in started)
