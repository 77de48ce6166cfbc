"""The pool of worker processes, which trains runs side by side and encodes on several GPUs.

multiprocessing would import the user's script again. loky's workers outlive a parent that is
killed, and its helper processes import modules from the working folder.
"""

import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from data.errors import PipelineError
from data.support.console import log

Task = Callable[[str], object]  # It is pickled, and called with its worker's device.

_SECONDS_TO_WAIT = 0.5  # Windows ignores Ctrl-C during a wait without a timeout.
_FEWER = "Try a lower --jobs, or fewer GPUs."
_sending = threading.Lock()
_to_parent: IO[bytes]  # Only a worker has it.


class _LogLine(NamedTuple):
    level: int
    text: str


def run_in_processes(
    tasks: Mapping[str, Task], devices: Sequence[str], keep_going: bool = False
) -> Generator[tuple[str, Any], None, None]:
    """Start the tasks in order, in one worker process for each entry of `devices`.

    Yield a task's name with each value that it passes to `send_to_parent`. When a task ends,
    yield its name with None, or with a `PipelineError` if it failed. After a failure, running
    tasks still finish. Closing the generator kills them.
    """
    waiting = deque(tasks.items())
    receiving: dict[Future[object], _Worker] = {}
    with ThreadPoolExecutor(len(devices)) as threads, ExitStack() as stack:

        def start_next(device: str, idle: _Worker | None = None) -> None:
            worker = idle or _Worker(device)
            if not idle:
                stack.callback(worker.stop)
            worker.start(*waiting.popleft())
            receiving[threads.submit(worker.receive)] = worker

        for device in devices[: len(waiting)]:
            start_next(device)
        while receiving:
            for future in wait(receiving, _SECONDS_TO_WAIT, FIRST_COMPLETED).done:
                worker, message = receiving.pop(future), future.result()
                name, has_failed = worker.task_name, isinstance(message, PipelineError)
                if has_failed and not keep_going:
                    waiting.clear()
                if message is not None and not has_failed:
                    receiving[threads.submit(worker.receive)] = worker
                elif waiting and not has_failed:
                    start_next(worker.device, worker)
                else:
                    worker.stop()  # A failure may have left its GPU context unusable.
                    if waiting:
                        start_next(worker.device)
                yield name, message


class _Worker:
    """The parent's handle on one process."""

    def __init__(self, device: str) -> None:
        self.device, self.task_name = device, ""
        variables = {
            "PYTHONPATH": os.pathsep.join(_search_path()),
            "PYTHONIOENCODING": "utf-8:backslashreplace",
            "OMP_WAIT_POLICY": "PASSIVE",  # Idle threads must not spin on another worker's core.
        }
        self._process = subprocess.Popen(
            # With -P, a teammate's project folder is not searched for modules.
            [sys.executable, "-P", "-u", "-c", f"import {__name__} as m; m.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | variables,
        )
        self._tasks = cast(IO[bytes], self._process.stdin)
        self._messages = cast(IO[bytes], self._process.stdout)
        self._printing = threading.Thread(target=self._log_printed_lines, daemon=True)
        self._printing.start()

    def start(self, name: str, task: Task) -> None:
        self.task_name = name
        with suppress(OSError):  # `receive` reports a process that has died.
            pickle.dump(pickle.dumps((task, self.device)), self._tasks)
            self._tasks.flush()

    def receive(self) -> object:
        """Wait for the next message. The process blocks until what it sent has been read."""
        with suppress(EOFError, pickle.UnpicklingError):
            while isinstance(message := pickle.load(self._messages), _LogLine):
                log.log(message.level, "%s: %s", self.task_name, message.text)
            return message
        status = self._process.wait()
        self._printing.join(_SECONDS_TO_WAIT)  # Its traceback is shown first.
        if status == -9:
            return PipelineError(f"Its process was killed, perhaps for lack of memory. {_FEWER}")
        return PipelineError(f"Its process ended with status {status}.")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._messages.close()
        with suppress(OSError):
            self._tasks.close()

    def _log_printed_lines(self) -> None:
        with cast(IO[bytes], self._process.stderr) as printed:
            for line in filter(bytes.strip, printed):
                log.warning("%s: %s", self.task_name, line.decode(errors="replace").rstrip())


def _search_path() -> list[str]:
    """This package may have been found through the working folder, which a worker leaves out."""
    root = str(Path(__file__).parents[2])
    paths = [path for path in sys.path if path and isinstance(path, str)]  # as imports read it
    return paths if root in paths else [root, *paths]


def send_to_parent(message: object) -> None:
    """Pass a value from a task to the caller of `run_in_processes`."""
    with _sending:
        pickle.dump(message, _to_parent, pickle.HIGHEST_PROTOCOL)
        _to_parent.flush()


class _LogForwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        send_to_parent(_LogLine(record.levelno, record.getMessage()))


def serve() -> None:
    """Run tasks in a worker. It exits when its input closes, so it never outlives its parent."""
    global _to_parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    log.handlers, log.propagate = [_LogForwarder()], False
    log.setLevel(logging.INFO)
    # The pipes leave the standard streams, because a task may print, and because Windows cannot
    # load some libraries while a thread waits on the standard input.
    from_parent, _to_parent = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    tasks: queue.Queue[bytes] = queue.Queue()

    def receive_tasks() -> None:
        try:
            while True:
                tasks.put(pickle.load(from_parent))
        finally:
            os._exit(1)

    threading.Thread(target=receive_tasks, daemon=True).start()
    while True:
        task, device = pickle.loads(tasks.get())
        try:
            task(device)
            send_to_parent(None)
        except (PipelineError, OSError, MemoryError) as error:
            send_to_parent(PipelineError(str(error) or f"It ran out of memory. {_FEWER}"))
