"""Running the model: on which devices, at what precision, and in what batches.

Each lane is a thread that takes whole batches. On a CPU a lane has a core to itself, so no core
waits for another. On a GPU it has a stream, so one lane's copies overlap the other's compute.
"""

import ctypes
import itertools
import os
import platform
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from typing import Self

import numpy as np
import torch
from torch import Tensor

from data.errors import PipelineError, UsageError
from data.grids import pooling_weights
from data.store.formats.base import Features
from data.support.console import log
from data.support.parallel import cores
from extract.encoders.swin.model import PICTURE, VideoSwin
from extract.encoders.swin.windows import SIDE
from extract.video.pictures import Picture

Clip = Sequence[Picture]

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_CPU_TOKENS, _GPU_TOKENS = 8, 256
_MOST_CPU_LANES, _GPU_LANES = 8, 2


def choose_devices(names: str | None) -> list[torch.device]:
    """Read `cuda:0,cuda:1`. By default, take every GPU, or this rank's own under torchrun."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if names in {None, "auto", "cuda"} and count:
        rank = os.environ.get("LOCAL_RANK")
        return [torch.device("cuda", i) for i in ([int(rank) % count] if rank else range(count))]
    try:
        devices = [
            torch.device(n.strip()) for n in (names or "auto").replace("auto", "cpu").split(",")
        ]
    except RuntimeError as error:
        raise UsageError(f"'{names}' is not a device. Write cpu, cuda or cuda:0,cuda:1.") from error
    for device in devices:
        if device.type != "cpu" and (device.type != "cuda" or (device.index or 0) >= count):
            raise PipelineError(
                f"{device} is not there: torch sees {count} GPUs. Use --device cpu."
            )
    return devices


def choose_precision(device: torch.device, engine: str) -> str:
    """The fastest precision that stays within the parity limit."""
    if engine != "tuned":
        return "fp32"
    if device.type == "cuda":
        return "fp16" if torch.cuda.get_device_capability(device) >= (7, 0) else "fp32"
    abilities = torch.cpu.get_capabilities()
    return "bf16" if abilities.get("avx512_bf16") or abilities.get("amx_bf16") else "fp32"


class Encoder:
    def __init__(
        self,
        weights: Mapping[str, Tensor],
        device: str | None = None,
        precision: str = "auto",
        engine: str = "tuned",
    ) -> None:
        devices = choose_devices(device)
        self.on_gpu = devices[0].type == "cuda"
        precision = choose_precision(devices[0], engine) if precision == "auto" else precision
        self.made_by = {"device": devices[0].type, "engine": engine, "precision": precision}
        self.channels = len(weights["norm.weight"])
        self.tokens = _GPU_TOKENS if self.on_gpu else _CPU_TOKENS  # in a batch
        if engine == "tuned":
            build: Callable[..., Callable[[Tensor], Tensor]] = VideoSwin
        else:
            from extract.encoders.swin.reference import ReferenceSwin as build
        models = [(build(weights, device, DTYPES[precision]), device) for device in devices]
        if self.on_gpu:
            for gpu in devices:
                torch.cuda.synchronize(gpu)
        else:
            _keep_freed_memory()
        self.lanes = _GPU_LANES * len(devices) if self.on_gpu else min(cores(), _MOST_CPU_LANES)
        self._models, self._lane = itertools.cycle(models), threading.local()
        self._threads = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(self.lanes, initializer=self._open_lane)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        torch.set_num_threads(self._threads)

    def batch_size(self, frames: int) -> int:
        """How many clips of this length make a batch."""
        return max(1, self.tokens // ((frames + 1) // 2))

    def submit(self, clips: Sequence[Clip], grid: int) -> Future[Features]:
        """Encode clips of one length into [clips, tokens, grid, grid, channels]."""
        return self._pool.submit(self._encode, clips, grid)

    def _open_lane(self) -> None:
        lane = self._lane
        lane.model, lane.device = next(self._models)
        lane.stream = torch.cuda.Stream(lane.device) if self.on_gpu else None
        torch.get_num_threads()  # A thread's first use of torch would undo the next line.
        torch.set_num_threads(1 if self.on_gpu else cores() // self.lanes)

    def _encode(self, clips: Sequence[Clip], grid: int) -> Features:
        parts, done = [], 0
        while done < len(clips):
            size = self.batch_size(len(clips[0]))
            try:
                parts.append(self._forward(clips[done : done + size], grid))
                done += size
            except torch.OutOfMemoryError as error:
                if size == 1:
                    raise PipelineError(
                        "The GPU has no memory for even one clip. Free some, or use --device cpu."
                    ) from error
                self.tokens = min(self.tokens, size * ((len(clips[0]) + 1) // 2) // 2)
                log.info("Out of memory: going on with batches of %d tokens.", self.tokens)
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    @torch.inference_mode()
    def _forward(self, clips: Sequence[Clip], grid: int) -> Features:
        lane = self._lane
        shape = len(clips), len(clips[0]), PICTURE, PICTURE, 3
        frames = torch.empty(shape, dtype=torch.uint8, pin_memory=self.on_gpu)
        np.stack([frame for clip in clips for frame in clip], out=frames.flatten(0, 1).numpy())
        with torch.cuda.stream(lane.stream) if self.on_gpu else nullcontext():
            features = lane.model(frames.to(lane.device, non_blocking=True)).half()
            if grid != SIDE:
                weights = torch.from_numpy(pooling_weights(SIDE, grid)).to(lane.device)
                features = (
                    (weights @ features.flatten(2, 3).float()).half().unflatten(2, (grid, grid))
                )
            features = features.to("cpu", non_blocking=True)
        if self.on_gpu:
            lane.stream.synchronize()
        return features.numpy()


def _keep_freed_memory() -> None:
    """Stop glibc from unmapping each activation, whose pages would fault in again at once."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for setting, megabytes in ((trim_threshold, 256), (top_pad, 128), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)
