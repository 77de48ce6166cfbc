"""Each tutorial runs from top to bottom, and prints what it shows.

A `sh` or `python` block is run, and a `text` block that comes next is its output. A block that is
headed `csv NAME` is saved as that file. A `bash` block needs the reader's data, and is not run.

To rewrite the shown output: REFRESH_TUTORIALS=1 pytest tests/test_tutorials.py
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT, invoke

BLOCK = re.compile(r"^```(?P<kind>\w+) ?(?P<file>\S*)\n(?P<text>.*?)^```", re.S | re.M)
TUTORIALS = sorted(page.name for page in ROOT.glob("docs/tutorial-*.md"))


def comparable(output):
    """Keep the words and the whole numbers. Drop what moves with the weights or the machine."""
    output = re.sub(r"^ *(Doubtful:|Or \d+:|Device:) .*\n", "", output, flags=re.M)
    output = re.sub(r"[-+]?(\d+\.\d+|\d+(?=%| a minute))", "#", output)
    return [line.split() for line in output.splitlines()]


def run_commands(text):
    printed = ""
    for line in text.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "pipeline":
            printed += invoke(*arguments).stdout
        else:
            printed += subprocess.check_output([program, *arguments], encoding="utf-8-sig")
    return printed


def run_python(text, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(text, names)
    return printed.getvalue()


def outputs_of(page):
    """Run a page, and yield each block of shown output with what was really printed."""
    names, printed = {}, None
    for block in BLOCK.finditer(page):
        if block["kind"] == "sh":
            printed = run_commands(block["text"])
        elif block["kind"] == "python":
            printed = run_python(block["text"], names)
        elif block["kind"] == "csv":
            Path(block["file"]).write_text(block["text"])
        elif block["kind"] == "text":
            yield block, printed


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """The demo's folder. `demo` keeps the clips that it finds, so they are drawn only once."""
    folder = tmp_path_factory.mktemp("drawn") / "demo"
    invoke("demo", "--clips-only", "--out", folder)
    return folder


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_tutorial_prints_what_it_shows(name, drawn, here):
    shutil.copytree(drawn, "demo")
    path = ROOT / "docs" / name
    page = path.read_text(encoding="utf-8")
    outputs = list(outputs_of(page))
    assert outputs
    if os.environ.get("REFRESH_TUTORIALS"):
        for block, printed in reversed(outputs):
            page = page[: block.start("text")] + printed + page[block.end("text") :]
        path.write_text(page, encoding="utf-8")
        pytest.skip("Its output was rewritten. Check that the text around it still holds.")
    for block, printed in outputs:
        assert comparable(printed) == comparable(block["text"])


@pytest.mark.parametrize(
    ("changed", "is_same"),
    [
        ("a.mp4: 7 repetitions, tempo 78.6 a minute, confidence 0.88\n", True),
        ("a.mp4: 7 repetitions, tempo 79 a minute, confidence 0.93\n  Or 14: by strokes\n", True),
        ("a.mp4: 8 repetitions, tempo 79 a minute, confidence 0.93\n", False),
        ("a.mp4: 7 repetitions, confidence 0.93, tempo 79 a minute\n", False),
    ],
)
def test_shown_output_may_differ_in_decimals_but_not_in_counts_or_format(changed, is_same):
    shown = "a.mp4: 7 repetitions, tempo 79 a minute, confidence 0.93\n"
    assert (comparable(changed) == comparable(shown)) == is_same
