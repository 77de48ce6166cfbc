"""A process for each GPU, where one interpreter's lock could not keep all the cores decoding.

They only encode: features come back through pipes, and this process writes them.
"""

import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from subprocess import PIPE, Popen
from typing import IO, TYPE_CHECKING, NamedTuple

from data.errors import PipelineError
from data.support.parallel import allotted_cores
from data.sync.jobs import Job, JobResult
from extract.engine.batching import encode

if TYPE_CHECKING:
    from extract.encoders.base import Encoder

_CORES_FOR_A_PROCESS = 16  # docs/speed.md has the lock's share of a decoder's time.
_JOBS_WORTH_A_START = 32
# Not multiprocessing, which would run the user's script again in each process.
_PROGRAM = (
    "import pickle, signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    f"sys.path[:] = pickle.load(sys.stdin.buffer); from {__name__} import serve; serve()"
)

_Message = int | JobResult | Exception | None  # Tokens done, and None at the end.


class _Share(NamedTuple):
    encoder: "Encoder"
    device: str
    precision: str
    jobs: list[Job]
    cores: int


def threads_would_contend(jobs: list[Job]) -> bool:
    return allotted_cores() > _CORES_FOR_A_PROCESS and len(jobs) >= _JOBS_WORTH_A_START


def encode_apart(
    encoder: "Encoder",
    devices: Sequence[str],
    precision: str,
    jobs: list[Job],
    advance: Callable[[int], None],
) -> Generator[JobResult, None, None]:
    """The videos are dealt out in order of length, so that the processes end together."""
    jobs = sorted(jobs, key=lambda job: -sum(entry.video.n_frames for entry in job.entries))
    count, line = len(devices), [sys.executable, "-P", "-c", _PROGRAM]
    messages: queue.SimpleQueue[_Message] = queue.SimpleQueue()
    room = threading.Semaphore(count)  # Features wait in their process until they can be written.

    def relay(process: "Popen[bytes]", share: _Share) -> None:
        assert process.stdin and process.stdout
        try:
            with process.stdin as requests, process.stdout as answers:
                _send(sys.path, requests)
                _send(share, requests)
                while room.acquire() and process.returncode is None:
                    if (message := pickle.load(answers)) is None:
                        break
                    messages.put(message)
            messages.put(None)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            ending = f"The process for {share.device} ended with status {process.wait()}."
            messages.put(PipelineError(f"{ending} What was finished is kept; run again."))
        except Exception as error:
            messages.put(error)

    with ExitStack() as stack:
        relays = stack.enter_context(ThreadPoolExecutor(count))
        stack.callback(room.release, count)
        for i, device in enumerate(devices):
            process = Popen(line, stdin=PIPE, stdout=PIPE)
            stack.callback(process.wait)
            stack.callback(process.kill)
            cores = max(allotted_cores() // count, 1)
            relays.submit(relay, process, _Share(encoder, device, precision, jobs[i::count], cores))
        for _ in devices:
            while (message := messages.get()) is not None:
                room.release()
                if isinstance(message, Exception):
                    raise message
                if isinstance(message, JobResult):
                    yield message
                else:
                    advance(message)
            room.release()


def serve() -> None:
    from extract.engine.runner import EncoderRunner

    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # An encoder may print.
    encoder, device, precision, jobs, cores = pickle.load(sys.stdin.buffer)

    def answer(message: _Message) -> None:
        _send(message, answers)

    with suppress(BrokenPipeError):  # The command was killed.
        try:
            with EncoderRunner(encoder, device, precision) as runner:
                for outcome in encode(runner.spec, lambda: runner, jobs, answer, cores):
                    answer(outcome)
            answer(None)
        except (PipelineError, MemoryError) as error:
            answer(error)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
