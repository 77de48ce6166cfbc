"""Runs an encoder on threads, and chooses its devices, its precision and its batch size.

Each thread takes whole batches. On a CPU, each thread has its own core, so no core waits for
another. A GPU gets two threads, so that one copies while the other computes.
"""

import functools
import itertools
import threading
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import numpy as np
import torch
from torch import Tensor

from data.errors import PipelineError
from data.grids import pooling_weights
from data.store.formats.base import Features
from data.support.console import log
from data.support.devices import choose_devices, cpu_has_bf16, describe_device
from data.support.memory import keep_freed_memory
from data.support.parallel import cores
from extract.encoders.base import Encoder
from extract.engine.cuda_streams import CudaStreams
from extract.video.pictures import Picture

Window = Sequence[Picture]  # The frames of one input. For an image network, it is one frame.
ByGrid = dict[int, Features]  # [windows, tokens, grid, grid, channels]

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_GPU_BATCH_FACTOR = 32  # A GPU's batch is this many times a CPU's.
_MOST_CPU_THREADS, _THREADS_PER_GPU = 8, 2


def fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "fp16" if torch.cuda.get_device_capability(device) >= (7, 0) else "fp32"
    return "bf16" if cpu_has_bf16(torch.cpu.get_capabilities()) else "fp32"


def choose_precision(precision: str, encoder: Encoder, devices: Sequence[str]) -> str:
    """Resolve `auto` to one precision for all of the devices."""
    if precision != "auto":
        return precision
    fastest = {fastest_precision(torch.device(device)) for device in devices}
    return fastest.pop() if encoder.supports_16_bits and len(fastest) == 1 else "fp32"


class EncoderRunner:
    def __init__(
        self, encoder: Encoder, device: str | None = None, precision: str = "auto"
    ) -> None:
        self.devices = choose_devices(device, torch)
        devices = [*map(torch.device, self.devices)]
        self.spec, self.on_gpu = encoder.spec, devices[0].type == "cuda"
        self.precision = precision = choose_precision(precision, encoder, self.devices)
        engine = encoder.choice.engine
        self.made_by = {"device": devices[0].type, "engine": engine, "precision": precision}
        self.batch_tokens = encoder.batch * (_GPU_BATCH_FACTOR if self.on_gpu else 1)
        networks = [encoder.network(device, DTYPES[precision]) for device in devices]
        streams = [CudaStreams(device) if self.on_gpu else None for device in devices]
        self._networks = itertools.cycle(zip(networks, streams, strict=True))
        if not self.on_gpu:
            keep_freed_memory()
        self.threads = (
            _THREADS_PER_GPU * len(devices) if self.on_gpu else min(cores(), _MOST_CPU_THREADS)
        )
        self._local = threading.local()
        self._torch_threads = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(self.threads, initializer=self._start_thread)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        torch.set_num_threads(self._torch_threads)

    def describe(self) -> str:
        devices = ", ".join(describe_device(device, torch) for device in self.devices)
        return f"{devices} in {self.precision}"

    def batch_size(self, frames: int) -> int:
        """How many windows of this length make a batch."""
        return max(1, self.batch_tokens // ((frames + 1) // 2))

    def submit(self, windows: Sequence[Window], grids: Collection[int]) -> Future[ByGrid]:
        """Encode windows of one length, pooled to each of the grids."""
        return self._pool.submit(self._encode, windows, grids)

    def _start_thread(self) -> None:
        local = self._local
        local.network, local.streams = next(self._networks)
        if local.streams:
            local.streams.attach_thread()
        torch.get_num_threads()  # A thread's first use of torch would undo the next line.
        torch.set_num_threads(1 if self.on_gpu else cores() // self.threads)

    def _encode(self, windows: Sequence[Window], grids: Collection[int]) -> ByGrid:
        parts, done = [], 0
        while done < len(windows):
            size = self.batch_size(len(windows[0]))
            try:
                parts.append(self._forward(windows[done : done + size], grids))
                done += size
            except torch.OutOfMemoryError as error:
                if size == 1:
                    raise PipelineError(
                        "The GPU has no memory for even one window. Free some, or use --device cpu."
                    ) from error
                self.batch_tokens = min(self.batch_tokens, size * ((len(windows[0]) + 1) // 2) // 2)
                log.info("The GPU is full. Batches now have %d tokens.", self.batch_tokens)
        if len(parts) == 1:
            return parts[0]
        return {grid: np.concatenate([part[grid] for part in parts]) for grid in grids}

    @torch.inference_mode()
    def _forward(self, windows: Sequence[Window], grids: Collection[int]) -> ByGrid:
        shape = len(windows), len(windows[0]), self.spec.picture, self.spec.picture, 3
        frames = torch.empty(shape, dtype=torch.uint8, pin_memory=self.on_gpu)
        np.stack(
            [frame for window in windows for frame in window], out=frames.flatten(0, 1).numpy()
        )
        streams, compute = self._local.streams, functools.partial(self._compute, grids)
        pooled = streams.run(compute, frames) if streams else compute(frames)
        return {grid: features.numpy() for grid, features in pooled.items()}

    def _compute(self, grids: Collection[int], frames: Tensor) -> dict[int, Tensor]:
        """Features are cast and pooled where they are made, so that less has to be copied."""
        spec, network, (windows, length) = self.spec, self._local.network, frames.shape[:2]
        features = network(frames) if spec.frames_per_token > 1 else network(frames[:, 0])[:, None]
        declared = windows, (length + 1) // 2, spec.grid, spec.grid, spec.channels
        if features.shape != declared:
            raise PipelineError(
                f"The encoder {spec.name} gave windows, tokens, grid and channels of "
                f"{tuple(features.shape)}, but declares {declared}. Correct its declaration."
            )
        features = features.half().contiguous()
        return {grid: _pooled(features, grid) for grid in grids}


def _pooled(features: Tensor, grid: int) -> Tensor:
    if grid == (side := features.shape[2]):
        return features
    weights = _pooling_weights(side, grid, features.device)
    return (weights @ features.flatten(2, 3).float()).half().unflatten(2, (grid, grid))


@functools.cache  # A copy to a GPU from unpinned memory waits until the GPU is idle.
def _pooling_weights(side: int, grid: int, device: torch.device) -> Tensor:
    return torch.from_numpy(pooling_weights(side, grid)).to(device)
