"""A store's labels, written as a manifest, come back as the same records."""

import csv
import itertools
import os
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import structs
from support import DATASETS, ask, needs_shared, record

from data import open_store
from data.errors import PipelineError, VideoError
from data.records import LabelledSet, Listed, Video
from data.sources.placement import resolve
from data.sources.positions import Seconds
from data.sources.reading import read_source
from data.sources.rows import Dataset, Row, with_final_ids
from data.sources.writing import is_manifest_of_ours, write_manifest
from data.timeline import Timeline

AWKWARD = [
    *("NA", "007", "1-5", "1e5", "TRUE", "Mar 3", "=1+1", "-a", "@a", "'=a", "a;=b", "[a]", "%41"),
    *(" a ", "a\nb", "a\r", "\x1b[0m", '"a"', "a\\b", "./a", "../a", "/home/ann/a", "C:/a", "é深"),
    *("a", "a~2", "a@0-5", "a#1,2,3,4", "a,b", "a\tb", "video", "a.mp4", "x/a.mp4", "=a.mp4"),
    *("s", "s curve", "a 8-12", "8-12 reps", "a]", "a; 0-5 b"),
]
TEXTS = st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=5)
FRAMES = st.integers(0, 70)
POSITIONS = FRAMES | st.floats(0, 2).map(Seconds)
ROWS = st.builds(
    Row,
    id=TEXTS,
    path=st.just(Path()),
    split=st.sampled_from([None, "train", "test", "fold 1", "2"]),
    count=st.none() | FRAMES,
    cycles=st.lists(st.tuples(FRAMES, FRAMES), max_size=4).map(tuple),
    sets=st.lists(st.tuples(FRAMES, FRAMES, st.none() | TEXTS), max_size=2).map(tuple),
    first_cycle=st.none() | st.tuples(FRAMES, FRAMES) | st.just((9, 9)),
    start=st.none() | POSITIONS,
    end=st.none() | POSITIONS,
    crop=st.none() | st.just((0, 100, 200, 300)),
    action=st.none() | TEXTS,
    group=st.none() | TEXTS,
    fps=st.sampled_from([30, 29.97, 30000 / 1001, 12.5]) | st.floats(1, 500),
)


def stored(dataset, length=lambda row: 60):
    """What a store keeps of a dataset."""
    records = []
    for row in dataset.rows:
        try:
            timeline = Timeline.constant(length(row), row.fps or 30)
            records.append(resolve(row, dataset, "c", timeline)[0])
        except VideoError:
            records.append(Listed(id=row.id, source=dataset.name, split=row.split))
    return records


def assert_reads_as(path, records):
    dataset = replace(read_source(path), name=records[0].source)
    assert [(r.id, r.split, r.fault) for r in dataset.rows] == [
        (r.id, r.split, None) for r in records
    ]
    for row, old in zip(dataset.rows, records, strict=True):
        if isinstance(old, Video):
            timeline = Timeline.constant(old.timeline.n_frames, row.fps)
            assert resolve(row, dataset, old.content, timeline)[0] == old


def saved_by_a_spreadsheet(path):
    """Anything that could be a number, a date, a truth value or a formula is lost."""
    risky = r"[=+@-].*|[\d\s.,:/e-]+|true|false|(jan|mar)\W*\d+"
    with path.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.reader(stream))
    for row in rows[1:]:
        for i, (column, cell) in enumerate(zip(rows[0], row, strict=True)):
            is_number = cell.isdecimal() and column in ("count", "start", "end")
            if re.fullmatch(risky, cell, re.I | re.S) and not is_number and cell.count("-") < 3:
                row[i] = "lost"
    with path.open("w", encoding="utf-16", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows(rows)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(rows=st.lists(ROWS, min_size=1, max_size=6))
def test_any_records_come_back(suffix, rows, tmp_path):
    records = stored(Dataset("made", with_final_ids([*rows, rows[0]]), benchmark=True))
    write_manifest(path := tmp_path / f"labels{suffix}", records)
    assert is_manifest_of_ours(path)
    assert_reads_as(path, records)
    if suffix == ".csv":
        saved_by_a_spreadsheet(path)
        assert_reads_as(path, records)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_every_awkward_text_comes_back(suffix, tmp_path):
    records = [
        record(text, count=1, action=text, group=text, sets=(LabelledSet(0, 9, text),))
        for text in AWKWARD
    ]
    write_manifest(path := tmp_path / f"labels{suffix}", records)
    assert_reads_as(path, records)


@needs_shared
@pytest.mark.parametrize("name", ["repcount", "repcount-open-set", "ucfrep", "quva", "countix-av"])
def test_the_benchmarks_come_back(name, tmp_path):
    def length(row):
        return (
            30 * 3600 if row.excerpt else max([99, row.end or 0, *itertools.chain(*row.cycles)]) - 1
        )

    records = stored(read_source(DATASETS / name), length)
    assert sum(isinstance(row, Video) for row in records) > 0.99 * len(records)
    write_manifest(tmp_path / "labels.csv", records)
    assert_reads_as(tmp_path / "labels.csv", records)


def test_sorting_the_rows_keeps_their_ids(tmp_path):
    records = [record(name, count=i) for i, name in enumerate(["a.mp4", "a.mp4~2", "a.mp4~3"])]
    random.Random(0).shuffle(records)
    write_manifest(tmp_path / "a.csv", records)
    assert_reads_as(tmp_path / "a.csv", records)
    assert {row.path.name for row in read_source(tmp_path / "a.csv").rows} == {"a.mp4"}


def test_a_mistake_in_a_correction_still_fails(tmp_path):
    video = record("a.mp4", count=3, cycles=((0, 9), (9, 20)), first_cycle=(0, 9))
    write_manifest(path := tmp_path / "a.csv", [video])
    path.write_bytes(path.read_bytes().replace(b"9-20", b"5-20"))
    dataset = read_source(path)
    with pytest.raises(VideoError, match="overlap"):
        resolve(dataset.rows[0], dataset, "", video.timeline)


def test_only_an_untouched_export_is_ours(tmp_path):
    for name in ("a.csv", "a.xlsx"):
        write_manifest(tmp_path / name, [record("a.mp4", count=17)])
    text = tmp_path / "a.csv"
    text.write_bytes(text.read_bytes().replace(b",17,", b",18,"))
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    book.active["C2"] = 18
    book.save(tmp_path / "a.xlsx")
    assert [read_source(tmp_path / name).rows[0].count for name in ("a.csv", "a.xlsx")] == [18, 18]
    for name in ("own.csv", "own.xlsx"):
        (tmp_path / name).write_text("video,count\na.mp4,3\n")
    assert not any(map(is_manifest_of_ours, [*tmp_path.iterdir(), tmp_path / "absent.csv"]))


@pytest.mark.parametrize("name", ["labels.csv", "labels.tsv", "labels.xlsx"])
def test_a_manifest_from_before_the_sets_column_is_still_ours(name):
    path = Path(__file__).parents[1] / "fixtures" / "manifests" / name
    [row] = read_source(path).rows
    assert is_manifest_of_ours(path) and "sets" not in read_source(path).fields
    assert (row.id, row.cycles, row.action, row.extra) == ("a.mp4", ((0, 9), (9, 20)), "=a", {})


def test_records_with_files_are_named_by_their_paths_from_the_manifest(here):
    video = record("x.mp4", count=2, draft=True)
    crops = [structs.replace(video, crop=(x, 0, 9, 9)) for x in (0, 9)]
    for name in ("=a.mp4", "../b/007.mp4", "../a;b.mp4"):
        file = Path(os.path.normpath(here / "out" / name))
        write_manifest(here / "out/m.csv", crops, {"x.mp4": file})
        rows = read_source("out/m.csv").rows
        assert [row.id for row in rows] == [f"{name}#0,0,9,9", f"{name}#9,0,9,9"]
        assert all(row.path.resolve() == file.resolve() and row.draft for row in rows)


def test_an_export_is_a_source_beside_the_files(here):
    np.save("a.npy", np.random.default_rng(0).normal(size=(50, 3)))
    Path("own.csv").write_text(
        "video,id,fps,start,end,cycles,action\na.npy,7,12.5,0.4s,2s,8-20,[x]\na.npy,8,12.5,,,,\n"
    )
    ask("store", "import", "own.csv", "--store", "one.zarr")
    write_manifest(here / "out.csv", open_store("one.zarr").rows().values())
    ask("store", "import", "out.csv", "--store", "two.zarr")
    one, two = (
        {id: (v.content, v.timeline, v.start, v.end, v.labels) for id, v in rows.items()}
        for rows in (open_store("one.zarr").rows(), open_store("two.zarr").rows())
    )
    assert one == two and one["a.npy@0.4s-2s"][-1].action == "[x]"


def test_what_a_file_cannot_hold_is_refused(tmp_path):
    cycles = tuple(itertools.pairwise(range(0, 40_000, 10)))
    videos = [record("a.mp4", 40_000, count=len(cycles), cycles=cycles, first_cycle=(0, 10))]
    for name in ("a.xlsx", "a.json"):
        with pytest.raises(PipelineError, match=r"\.csv"):
            write_manifest(tmp_path / name, videos)
    write_manifest(tmp_path / "a.csv", videos)
    assert_reads_as(tmp_path / "a.csv", videos)
