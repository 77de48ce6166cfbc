"""A video file's stated frame rate in a store."""

from contextlib import nullcontext
from pathlib import Path

import pytest
from support import KIND, features_of

from data import open_store
from data.labels.editing import store_labels
from data.sync.jobs import JobResult
from data.sync.request import SyncRequest
from data.sync.sync import Sync
from data.timeline import Timeline
from data.transfer import copy_store


def extract(name, rows, **options):
    def encode(jobs, _):
        return (JobResult(job, [features_of(job.entries[0].video, "dense")]) for job in jobs)

    Path(name).write_text(rows)
    sync = Sync(SyncRequest(name, plans=["dense"], grid=2, **options))
    return sync.run(lambda _: Timeline.constant(40, 30), lambda _: nullcontext((KIND, encode)))


def rate(store="features.zarr"):
    return open_store(store).info("a.mp4").filmed_fps


@pytest.fixture(autouse=True)
def slow_motion(here):
    Path("a.mp4").write_bytes(b"a")
    assert extract("labels.csv", "video,count\na.mp4,2\n", fps=240).extracted == 1


def test_it_holds_until_its_source_states_another_or_a_blank():
    assert extract("labels.csv", "video,count\na.mp4,3\n").labels.changed == 1 and rate() == 240
    for cell, expected in (("120", 120), ("30", None), ("60", 60), ("", None)):
        result = extract("labels.csv", f"video,count,fps\na.mp4,3,{cell}\n")
        assert (result.extracted, result.labels.changed, rate()) == (0, 1, expected)


def test_another_source_keeps_it_or_is_refused():
    assert not extract("other.csv", "video,action\na.mp4,squat\n").failed and rate() == 240
    for cell in (120, 30):
        assert "240" in extract("third.csv", f"video,fps\na.mp4,{cell}\n").failed[0].reason
    assert rate() == 240


def test_it_is_exported_corrected_by_name_and_copied():
    copy_store("features.zarr", "b.zarr")
    store_labels("features.zarr", out="out.csv")
    for rows, expected in (("video,count\na.mp4,5\n", 240), ("video,fps\na.mp4,120\n", 120)):
        Path("fix.csv").write_text(rows)
        store_labels("features.zarr", source="fix.csv")
        copy_store("features.zarr", "b.zarr")
        assert rate() == rate("b.zarr") == expected
    store_labels("features.zarr", source="out.csv")
    assert rate() == 240
