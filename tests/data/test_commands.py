"""A command whose output cannot be written still ends with a message and a status."""

import json
import os
from pathlib import Path

import pytest
from support import spawn

FULL = Path("/dev/full")
STORE = Path(__file__).parents[1] / "fixtures/store-v2/s.zip"

pytestmark = pytest.mark.skipif(not FULL.exists(), reason="there is no /dev/full")


@pytest.mark.parametrize(
    "arguments",
    [
        ("store", "info", STORE, "--json"),
        ("store", "info", STORE),
        ("--help",),
        ("store", "--help"),
    ],
)
def test_a_full_disk_under_the_output_is_one_line_and_status_1(arguments):
    with FULL.open("w") as full:
        process = spawn(*arguments, stdout=full)
    assert process.communicate()[1] == "Error: No space left on device.\n"
    assert process.returncode == 1


def test_an_error_reaches_whichever_stream_still_works(here):
    arguments = "store", "info", "absent.zarr", "--json"
    with FULL.open("w") as full:
        no_output, no_errors = spawn(*arguments, stdout=full), spawn(*arguments, stderr=full)
    closed = spawn(*arguments, preexec_fn=lambda: os.close(1))
    message = json.loads(no_errors.communicate()[0])["error"]
    assert no_output.communicate()[1] == closed.communicate()[1] == f"Error: {message}\n"
    assert no_output.returncode == no_errors.returncode == closed.returncode == 1
