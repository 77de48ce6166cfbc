"""Encodes in one process for each GPU, where a single GIL could not keep all the cores decoding.

The workers send their features back, and only the parent writes the store.
"""

import functools
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from data.errors import PipelineError
from data.support.console import log
from data.support.devices import devices_for_workers, listed_gpus
from data.support.parallel import allotted_cores
from data.support.processes import run_in_processes, send_to_parent
from data.sync.jobs import Job, JobResult
from extract.engine.batching import encode

if TYPE_CHECKING:
    from extract.encoders.base import Encoder

_MOST_CORES_PER_PROCESS = 16  # docs/speed.md has the GIL's share of a decoder's time.
_FEWEST_VIDEOS = 32  # Fewer do not repay the start of the processes.


def is_worth_processes(videos: int, device: str | None) -> bool:
    if allotted_cores() <= _MOST_CORES_PER_PROCESS or videos < _FEWEST_VIDEOS:
        return False
    import torch

    return len(listed_gpus(device, torch)) > 1


def gpus_for_processes(videos: int, device: str | None) -> list[str]:
    """Return the GPUs that each get a process, or none if this process should encode."""
    if not is_worth_processes(videos, device):
        return []
    import torch

    gpus = devices_for_workers(device, torch)
    return gpus if len(gpus) > 1 else []


def encode_in_processes(
    encoder: "Encoder",
    gpus: Sequence[str],
    precision: str,
    jobs: list[Job],
    advance: Callable[[int], None],
) -> Generator[JobResult, None, None]:
    """The videos are shared out in order of length, so that the processes end together."""
    jobs = sorted(jobs, key=lambda job: -sum(entry.video.n_frames for entry in job.entries))
    cores = max(allotted_cores() // len(gpus), 1)
    task = functools.partial(_encode_share, encoder, gpus, precision, cores)
    tasks = {gpu: functools.partial(task, jobs[i :: len(gpus)]) for i, gpu in enumerate(gpus)}
    with closing(run_in_processes(tasks, gpus)) as messages:
        for gpu, message in messages:
            if isinstance(message, PipelineError):
                raise PipelineError(f"{gpu}: {message} What was finished is kept; run again.")
            if isinstance(message, JobResult):
                yield message
            elif message:
                advance(message)


def _encode_share(
    encoder: "Encoder", gpus: Sequence[str], precision: str, cores: int, jobs: list[Job], gpu: str
) -> None:
    from extract.engine.runner import EncoderRunner, choose_precision

    with EncoderRunner(encoder, gpu, choose_precision(precision, encoder, gpus)) as runner:
        log.info("Encoding on %s.", runner.describe())
        for result in encode(runner.spec, lambda: runner, jobs, send_to_parent, cores):
            send_to_parent(result)
