import shutil

import pytest
from head_helpers import make_store, make_videos, small_request, without_fsync

from heads.training import train


@pytest.fixture(autouse=True)
def _quick_writes():
    with without_fsync():
        yield


@pytest.fixture(scope="session")
def trained_project(tmp_path_factory):
    """A folder with `features.zarr` and `runs/htrm`. Tests do not change it."""
    folder = tmp_path_factory.mktemp("trained")
    videos = make_videos(train=8, val=3, test=4)
    make_store(folder / "features.zarr", videos, ["htrm", "fca"])
    train(small_request(folder / "features.zarr", folder / "runs/htrm"))
    return folder


@pytest.fixture
def project(trained_project, tmp_path, monkeypatch):
    """A copy of it to change, as the working folder."""
    folder = shutil.copytree(trained_project, tmp_path / "project")
    monkeypatch.chdir(folder)
    return folder
