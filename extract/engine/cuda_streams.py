"""Keeps a GPU busy: one batch is computed while the next is copied in and the last copied out."""

import threading
from collections.abc import Callable

import torch
from torch import Tensor

Compute = Callable[[Tensor], dict[int, Tensor]]


class CudaStreams:
    """Batches are computed in turn on the default stream, and only copies have streams of their
    own. So whatever a network caches on the device is ready for every thread that calls it."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._compute_lock, self._thread = threading.Lock(), threading.local()

    def run(self, compute: Compute, frames: Tensor) -> dict[int, Tensor]:
        """Compute on pinned frames, and return pinned results. Call `attach_thread` first."""
        copying, computing = self._thread.copying, torch.cuda.default_stream(self._device)
        with torch.cuda.stream(copying):
            frames = frames.to(self._device, non_blocking=True)
        with self._compute_lock:
            computing.wait_stream(copying)
            results = compute(frames)
            copying.wait_stream(computing)
        with torch.cuda.stream(copying):
            copies = {key: result.to("cpu", non_blocking=True) for key, result in results.items()}
        # `frames` and `results` cross streams, so they must stay allocated until here.
        copied = torch.cuda.Event(blocking=True)  # Spinning would take a decoder's core.
        copied.record(copying)
        copied.synchronize()
        return copies

    def attach_thread(self) -> None:
        """A new thread is on GPU 0, where pinning memory alone would start a context."""
        torch.cuda.set_device(self._device)
        self._thread.copying = torch.cuda.Stream(self._device)
