"""Tasks side by side in other processes."""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from data.support.processes import run_in_processes

_HELPERS = """
import os, signal, time
from pathlib import Path
from data.errors import PipelineError
from data.support.console import log
from data.support.processes import send_to_parent

def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.01)
"""


class Code:
    """A task whose worker imports nothing slow."""

    def __init__(self, code):
        self.code = _HELPERS + code

    def __reduce__(self):
        return eval, ("lambda place: exec(code, {'place': place})", {"code": self.code})


def test_failures_of_every_kind_lose_no_other_task(here, caplog):
    Path("json.py").write_text("raise SystemExit('a module of the working folder was run')")
    tasks = {
        "slow": Code("wait_for('last')"),
        "refused": Code("raise PipelineError('No.')"),
        "killed": Code("os.kill(os.getpid(), signal.SIGKILL)"),
        "buggy": Code("1 / 0"),
        "last": Code("log.info('In %s.', place); Path('last').touch()"),
    }
    with caplog.at_level(logging.INFO, "pipeline"):
        errors = dict(run_in_processes(tasks, ["one", "two"], keep_going=True))
    assert errors["slow"] is errors["last"] is None and str(errors["refused"]) == "No."
    assert "memory" in str(errors["killed"]) and "status 1" in str(errors["buggy"])
    assert {"last: In two.", "buggy: ZeroDivisionError: division by zero"} <= {*caplog.messages}


def test_after_a_failure_those_under_way_finish_and_no_more_start(here, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path, here])  # Notebooks append a Path.
    tasks = {"a": Code("wait_for('go')"), "b": Code("open('absent')"), "c": Code("")}
    outcomes = run_in_processes(tasks, ["", ""], keep_going=False)
    assert next(outcomes)[0] == "b"
    Path("go").touch()
    assert list(outcomes) == [("a", None)]


def test_values_arrive_in_order_whatever_a_task_prints(here):
    task = Code("print('noise'); [send_to_parent(bytes([n]) * 200_000) for n in range(3)]")
    sent = [bytes([n]) * 200_000 for n in range(3)]
    assert list(run_in_processes({"a": task}, [""])) == [("a", value) for value in (*sent, None)]


def test_the_users_script_is_not_run_again(here):
    Path("script.py").write_text(
        "from data.support.processes import run_in_processes\n"
        "open('starts', 'a').write('x')\n"
        "assert list(run_in_processes({'a': len}, [''])) == [('a', None)]"
    )
    subprocess.run([sys.executable, "script.py"], check=True, timeout=60)
    assert Path("starts").read_text() == "x"


@pytest.mark.parametrize("how", ["Ctrl-C", "kill"])
def test_no_worker_outlives_its_parent(how, here):
    script = """
import logging, signal, sys
from data.support.processes import run_in_processes
signal.signal(signal.SIGINT, signal.default_int_handler)
logging.basicConfig(stream=sys.stdout, format="%(message)s")
class Task:
    def __reduce__(self):
        return eval, ("lambda _: exec(code)", {"code": sys.argv[1]})
try:
    list(run_in_processes({"a": Task()}, [""], False))
except KeyboardInterrupt:
    print("Stopped")
"""
    code = "import os, time; print(os.getpid()); time.sleep(600)"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-u", "-c", script, code], **options) as parent:
        worker = psutil.Process(int(parent.stdout.readline().split()[1]))
        parent.kill() if how == "kill" else os.killpg(parent.pid, signal.SIGINT)
        assert parent.stdout.read() == (b"" if how == "kill" else b"Stopped\n")
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 60
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)
