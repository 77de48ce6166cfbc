"""Doing tasks side by side, each in one of a few Python processes.

multiprocessing would import the caller's script again, and its pools fail whole when one dies.
"""

import json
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
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from data.errors import PipelineError
from data.support.console import log

Task = Callable[[str], object]  # It is pickled, and called with its worker's place.
Outcome = tuple[str, PipelineError | None]

_MARK = "\0"  # What follows on its line is a message, among whatever else a worker prints.
_DONE, _FAILED, _DIED = -1, -2, -3  # beside the levels of `logging`


def side_by_side(
    tasks: Mapping[str, Task], places: Sequence[str], keep_going: bool
) -> Generator[Outcome, None, None]:
    """Start tasks in order, one at a time in each place, and yield each by name as it ends.

    After a failure, those under way still finish. Closing the iterator kills them.
    """
    waiting = deque(tasks.items())
    messages: queue.Queue[tuple[_Worker, int, str]] = queue.Queue()
    busy: dict[_Worker, str] = {}

    def start(worker: _Worker) -> None:
        busy[worker], task = waiting.popleft()
        worker.give(task)

    try:
        for place in places[: len(waiting)]:
            start(_Worker(place, messages))
        while busy:
            try:
                worker, level, text = messages.get(timeout=0.5)  # Else Windows ignores Ctrl-C.
            except queue.Empty:
                continue
            if worker not in busy:
                continue
            if level >= 0:
                log.log(level, "%s: %s", busy[worker], text)
                continue
            name, is_done = busy.pop(worker), level == _DONE
            if not (is_done or keep_going):
                waiting.clear()
            if not (is_done and waiting):
                worker.stop()  # One that failed may have left its GPU unusable.
            if waiting:
                start(worker if is_done else _Worker(worker.place, messages))
            yield name, None if is_done else PipelineError(text)
    finally:
        for worker in busy:
            worker.stop()


class _Worker:
    def __init__(self, place: str, messages: "queue.Queue[tuple[_Worker, int, str]]") -> None:
        self.place, self._messages = place, messages
        inherited = {
            "PYTHONPATH": os.pathsep.join(_search_path()),
            "PYTHONIOENCODING": "utf-8:backslashreplace",
            "OMP_WAIT_POLICY": "PASSIVE",  # Idle threads must not spin on a neighbour's core.
        }
        self._process = subprocess.Popen(
            # -P: a teammate's project folder must not be searched for modules.
            [sys.executable, "-P", "-u", "-c", f"import {__name__} as m; m.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | inherited,
        )
        self._input = cast(IO[bytes], self._process.stdin)
        threading.Thread(target=self._listen, daemon=True).start()

    def give(self, task: Task) -> None:
        with suppress(OSError):  # `_listen` reports its death.
            pickle.dump(pickle.dumps((task, self.place)), self._input)
            self._input.flush()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._input.close()

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as output:
            for line in output:
                printed, _, message = line.decode(errors="replace").rstrip().partition(_MARK)
                if printed:
                    self._messages.put((self, logging.WARNING, printed))
                with suppress(ValueError):
                    level, text = json.loads(message)
                    self._messages.put((self, level, text))
        cause = f"Its process ended with status {(status := self._process.wait())}."
        if status == -9:
            cause = "Its process was killed, perhaps for lack of memory. Try a lower --jobs."
        self._messages.put((self, _DIED, cause))


def _search_path() -> list[str]:
    """This package may have been found through the working folder, which a worker leaves out."""
    root = str(Path(__file__).parents[2])
    paths = [path for path in sys.path if path and isinstance(path, str)]  # as imports read it
    return paths if root in paths else [root, *paths]


class _Forwarding(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _send(record.levelno, record.getMessage())


def _send(level: int, text: str) -> None:
    sys.stdout.write(f"{_MARK}{json.dumps([level, text])}\n")


def serve() -> None:
    """A worker's life. It ends when its parent does, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides.
    log.handlers, log.propagate = [_Forwarding()], False
    log.setLevel(logging.INFO)
    given: queue.Queue[bytes] = queue.Queue()
    # Windows cannot load some libraries while a thread waits on the standard input itself.
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def receive() -> None:
        try:
            while True:
                given.put(pickle.load(pipe))
        finally:
            os._exit(1)

    threading.Thread(target=receive, daemon=True).start()
    while True:
        task, place = pickle.loads(given.get())
        try:
            task(place)
            _send(_DONE, "")
        except (PipelineError, OSError, MemoryError) as error:
            _send(_FAILED, str(error) or "It ran out of memory. Try a lower --jobs.")
