import os
import re
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
# A shell starts a background job with SIGINT ignored, which the tested commands would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_sessionfinish(session):
    """Where EXPECTED_SKIPS is set, a skip whose reason it does not match fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if (expected := os.environ.get("EXPECTED_SKIPS")) is None or not reporter:
        return
    for report in reporter.stats.get("skipped", []):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not (expected and re.match(expected, reason)):
            reporter.write_line(f"Unexpected skip: {report.nodeid}: {reason}", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def private_cache():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PIPELINE_CACHE"] = folder
        yield


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def narrow(tmp_path_factory):
    """Random weights, a third as wide as Swin-T, for tests that are not about features."""
    from safetensors.torch import save_file
    from support import random_weights

    path = tmp_path_factory.mktemp("weights") / "narrow.safetensors"
    save_file(random_weights(), path)
    return str(path)


@pytest.fixture(scope="session")
def imagenet():
    from extract.encoders.swin.weights import load_weights

    return load_weights("imagenet")
