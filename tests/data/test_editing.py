"""Editing a manifest in place, beside other programs."""

import codecs
import csv
import io
import itertools
import os
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATASETS, needs_shared, write_video

from data.errors import PipelineError
from data.sources.editing.csv_file import BusyError, CsvFile
from data.sources.editing.manifest import ConflictError, OpenManifest
from data.sources.editing.opening import manifest_for
from data.sources.placement import resolve
from data.sources.reading import read_source
from data.sources.tables import LabelFile
from data.sync.survey import survey
from data.timeline import Timeline
from extract.video.probe import probe

MARKS = {"count": "2", "cycles": "[1-5 5-9]", "draft": "yes"}
TABLE = "video,count,notes\na.mp4,3,first\nb.mp4,,second\n"


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("data.sources.editing.manifest._SETTLING_SECONDS", 0)


def opened(text=TABLE, name="m.csv"):
    Path(name).write_text(text)
    return OpenManifest(Path(name).absolute())


def edit(manifest, index, **changes):
    key = list(manifest.rows)[index]
    manifest.edit(key, manifest.labels[key], changes)


def save_elsewhere(text, name="m.csv"):
    Path("new").write_text(text)
    Path("new").replace(name)


def labels(name="m.csv"):
    return {
        row.id: (row.count, row.cycles, row.draft, row.action) for row in read_source(name).rows
    }


def own(source, out=None, **options):
    return manifest_for(source, out, lambda row: probe(row.path), **options)


@settings(max_examples=40)
@given(
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    coding=st.sampled_from(
        [(b"", "utf-8"), (b"", "cp1252"), (codecs.BOM_UTF8, "utf-8"), (b"\xff\xfe", "utf-16le")]
    ),
    notes=st.lists(st.text('é,;|"\n x', max_size=6).map("n{}".format), min_size=3, max_size=3),
    index=st.integers(0, 2),
    closed=st.booleans(),
)
def test_only_the_edited_cells_change(
    tmp_path_factory, separator, ending, quoting, coding, notes, index, closed
):
    def saved(rows):
        text = io.StringIO()
        csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(
            rows
        )
        content = text.getvalue() if closed else text.getvalue().removesuffix(ending)
        return coding[0] + content.encode(coding[1])

    top = [["Café"], [], ["Video", "Notes", "Reps", "Cycles", "Draft", "Action"]]
    rows = [[f"{i}.mp4", note, "1.0", "1s-2s", "", ""] for i, note in enumerate(notes)]
    path = tmp_path_factory.mktemp("dialect") / "m.csv"
    path.write_bytes(saved(top + rows))
    edit(OpenManifest(path), index, **MARKS, action='é, "a";b')
    rows[index][2:] = "2", "[1-5 5-9]", "yes", 'é, "a";b'
    assert path.read_bytes() == saved(top + rows)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("video\na,b.mp4\nc.mp4", 'video,action\n"a,b.mp4",row\nc.mp4,'),
        ("video;x\na.mp4\n\nc.mp4;1\n", "video;x;action\na.mp4;;row\n\nc.mp4;1;\n"),
        ("video,count\na.mp4,1\nb.mp4,1,5\n", "video,count,action\na.mp4,1,row\nb.mp4,1,,5\n"),
    ],
)
def test_a_missing_column_is_added_and_other_rows_read_as_before(before, after, here):
    manifest = opened(before)
    others = read_source("m.csv").rows[1:]
    edit(manifest, 0, action="row")
    assert Path("m.csv").read_text() == after and read_source("m.csv").rows[1:] == others


def test_a_workbook_is_only_read_and_its_labels_are_written_beside_it(here):
    book = openpyxl.Workbook()
    for row in (["Title"], ["video", "count", "Person", "change"], ["a.mp4", 3, "Ann", -2]):
        book.active.append(row)
    Path("study").mkdir(), book.save("study/m.xlsx")
    before = Path("study/m.xlsx").read_bytes()
    edit(manifest := own("study/m.xlsx"), 0, **MARKS)
    assert manifest.path == here / "study/m.labels.csv" == own("study/m.xlsx").path
    assert Path("study/m.xlsx").read_bytes() == before
    [row] = read_source(manifest.path).rows
    assert (row.id, row.count, row.extra) == ("a.mp4", 2, {"Person": "Ann", "change": "-2"})
    with pytest.raises(PipelineError, match=r"\.csv or \.tsv"):
        own("study/m.xlsx", "study/m.xlsx")


def test_a_link_and_its_files_permissions_stay(here):
    Path("real.csv").write_text(TABLE), Path("real.csv").chmod(0o640)
    Path("m.csv").symlink_to("real.csv")
    edit(OpenManifest(here / "m.csv"), 0, count="4")
    assert Path("m.csv").is_symlink() and Path("real.csv").stat().st_mode & 0o777 == 0o640
    assert labels("real.csv")["a.mp4"][0] == 4


def test_an_edit_finds_its_row_after_a_spreadsheet_has_sorted_and_changed_the_file(here):
    manifest = opened()
    key, seen = next(iter(manifest.labels.items()))
    save_elsewhere("notes;video;count;action\nnew;c.mp4;1;\nsecond;b.mp4;7;\nfirst;a.mp4;3.0;row\n")
    manifest.edit(key, seen, {"count": "4"})
    assert Path("m.csv").read_text().endswith("second;b.mp4;7;\nfirst;a.mp4;4;row\n")


def test_two_editors_of_one_row_do_not_overwrite_each_other(here):
    one, other = opened(), OpenManifest(here / "m.csv")
    key, seen = next(iter(one.labels.items()))
    one.edit(key, seen, MARKS)
    other.edit(key, seen, {"action": "row"})
    with pytest.raises(ConflictError):
        other.edit(key, seen, {"count": "9"})
    assert labels()["a.mp4"] == (2, ((1, 5), (5, 9)), True, "row")
    edit(other, 0, count="3", cycles="", draft="")  # As it was at first, and on purpose.
    one.refresh()
    assert labels()["a.mp4"] == (3, (), False, "row") and not one.restored


def test_edits_that_an_older_copy_was_saved_over_come_back_beside_its_changes(here):
    manifest = opened()
    edit(manifest, 0, **MARKS), edit(manifest, 0, draft=""), edit(manifest, 1, count="1")
    save_elsewhere(TABLE.replace("first", "typed since").replace("b.mp4,", "b.mp4,8"))
    manifest.refresh()
    assert labels() == {"a.mp4": (2, ((1, 5), (5, 9)), False, None), "b.mp4": (8, (), False, None)}
    assert "typed since" in Path("m.csv").read_text() and manifest.restored == 1


@pytest.mark.parametrize(("keep_edits", "count"), [(True, 6), (False, 4)])
def test_a_different_change_is_a_conflict_that_lasts_until_it_is_resolved(keep_edits, count, here):
    manifest = opened()
    edit(manifest, 0, count="6")
    save_elsewhere(theirs := TABLE.replace("3", "4"))
    manifest.refresh()
    Path("moved").mkdir()
    for path in here.glob("m.csv*"):
        shutil.copy(path, "moved")
    for one in (manifest, OpenManifest(here / "moved/m.csv")):
        [(key, ours)] = one.conflicts.items()
        assert (ours["count"], one.labels[key]["count"], one.path.read_text()) == ("6", "4", theirs)
        one.resolve_conflicts([key], keep_edits)
        assert labels(one.path)["a.mp4"][0] == count
        assert not one.conflicts and not OpenManifest(one.path).conflicts


def test_an_older_copy_from_between_two_reviews_is_a_conflict_and_is_not_undone(here):
    edit(opened(), 0, **MARKS)
    with Path("m.csv.edits.jsonl").open("ab") as log:
        log.write(b'{"key":"cut sho')
    manifest = opened()
    edit(manifest, 1, count="1")
    save_elsewhere(TABLE)
    manifest.refresh()
    assert len(manifest.conflicts) == 1 and [one[0] for one in labels().values()] == [3, 1]
    assert len(OpenManifest(here / "m.csv").conflicts) == 1


def test_edits_follow_their_subjects_when_the_rows_are_sorted(here):
    manifest = opened("video,crop,count\na.mp4,0 0 9 9,1\na.mp4,9 0 9 9,2\n")
    edit(manifest, 0, count="5")
    save_elsewhere("video,crop,count\na.mp4,9 0 9 9,2\na.mp4,0 0 9 9,1\n")
    manifest.refresh()
    assert [row.count for row in read_source("m.csv").rows] == [2, 5]
    assert not manifest.conflicts and not OpenManifest(here / "m.csv").conflicts


def test_a_further_subject_gets_its_row_when_it_is_first_edited(here):
    manifest = opened(table := "video,split,first_cycle,notes\na.mp4,test,1-5,kept\n")
    [key] = manifest.rows
    for _ in range(2):
        manifest.add_subjects(key, [(9, 0, 9, 9)])
    manifest = OpenManifest(here / "m.csv")
    assert [row.id for row in manifest.rows.values()] == ["a.mp4", "a.mp4#9,0,9,9"]
    assert Path("m.csv").read_text() == table
    edit(manifest, 1, count="7"), edit(manifest, 1, count="8")
    first, second = read_source("m.csv").rows
    assert (first.count, first.crop, second.count, second.crop) == (None, None, 8, (9, 0, 9, 9))
    assert (second.split, second.first_cycle, second.extra) == ("test", None, {"notes": "kept"})
    save_elsewhere(table)
    manifest.refresh()
    assert Path("m.csv").read_text() == table
    manifest.resolve_conflicts(list(manifest.conflicts), keep_edits=True)
    assert read_source("m.csv").rows == [first, second] and not manifest.conflicts


@pytest.mark.parametrize("seed", range(8))
def test_no_sequence_of_edits_and_outside_saves_loses_a_value_in_silence(seed, here):
    choose, counts = random.Random(seed).choice, map(str, itertools.count(10))
    manifest, edited, copies = opened(), {}, [TABLE]
    for _ in range(30):
        index, step = choose([0, 1]), choose(["edit", "save", "type", "restart", "resolve"])
        key, typed = list(manifest.rows)[index], next(counts)
        if step == "edit":
            edit(manifest, index, count=typed)
            edited[key] = typed
        elif step == "restart":
            manifest = OpenManifest(here / "m.csv")
        elif step == "resolve" and key in manifest.conflicts:
            keep_edits = choose([True, False])
            edited[key] = edited[key] if keep_edits else manifest.labels[key]["count"]
            manifest.resolve_conflicts([key], keep_edits)
        elif step in ("save", "type"):
            rows = [line.split(",") for line in choose(copies).splitlines()]
            rows[index + 1][1] = typed if step == "type" else rows[index + 1][1]
            save_elsewhere("".join(",".join(row) + "\n" for row in rows))
            manifest.refresh()
            assert step == "save" or manifest.labels[key]["count"] == typed
        copies.append(Path("m.csv").read_text())
        in_file = dict(zip(manifest.rows, read_source("m.csv").rows, strict=True))
        for key, count in edited.items():
            kept = manifest.conflicts.get(key, {"count": str(in_file[key].count or "")})
            assert kept["count"] == count


def test_a_save_that_is_overtaken_or_fails_leaves_the_file_and_can_be_repeated(here, monkeypatch):
    manifest, sheet = opened(), CsvFile(LabelFile(here / "m.csv"))
    sheet.set(2, {"count": "9"})
    save_elsewhere(changed := TABLE + "c.mp4,1,\n")
    with pytest.raises(BusyError):
        sheet.save()
    with monkeypatch.context() as patched, pytest.raises(BusyError, match="cannot be written"):
        patched.setattr(os, "fsync", lambda descriptor: os.close(-1))
        edit(manifest, 0, count="9")
    assert Path("m.csv").read_text() == changed and [p.name for p in here.iterdir()] == ["m.csv"]
    edit(manifest, 1, count="5")
    assert [count for count, *_ in labels().values()] == [3, 5, 1]


def test_an_action_never_becomes_a_formula(here):
    with pytest.raises(PipelineError, match="formula"):
        edit(opened(), 0, action="=1+1")
    write_video("clips/=a;b.mp4")
    edit(own("clips", "clips/own.csv"), 0, action="=1+1")
    [row] = read_source("clips/own.csv").rows
    assert row.action == "=1+1" and row.path.exists()
    cells = csv.reader(Path("clips/own.csv").read_text().splitlines())
    assert not any(cell.startswith("=") for line in cells for cell in line)


@pytest.mark.parametrize("out", [None, "elsewhere/own.tsv"])
def test_a_folder_gets_a_manifest_that_is_taken_up_again_with_new_videos(out, here):
    write_video("clips/a.mp4")
    edit(manifest := own("clips", out), 0, **MARKS)
    write_video("clips/b.mp4")
    rows = own("clips", out).rows.values()
    assert manifest.path == here / (out or "clips.labels.csv")
    assert [(row.path.name, row.path.exists(), row.draft) for row in rows] == [
        ("a.mp4", True, True),
        ("b.mp4", True, False),
    ]
    assert {path.name for path in Path("clips").iterdir()} == {"a.mp4", "b.mp4"}


@pytest.mark.parametrize(
    ("text", "out"),
    [
        ("video,rep,start,end\na.mp4,1,0,4\na.mp4,2,4,9\n", None),
        ("name,L1,L2,L3,L4\na.mp4,0,4,4,9\n", None),
        ("video,cycles,notes\na.mp4,0-4 4-9,kept\n", "copy.csv"),
    ],
)
def test_another_layout_or_out_leaves_the_source_unwritten(text, out, here):
    Path("m.csv").write_text(text)
    edit(manifest := own("m.csv", out), 0, action="row")
    assert Path("m.csv").read_text() == text
    assert labels(manifest.path)["a.mp4"][1:] == (((0, 4), (4, 9)), False, "row")
    assert ("kept" in text) == ("kept" in manifest.path.read_text())


def test_out_refuses_a_file_about_something_else(here):
    write_video("clips/a.mp4"), Path("m.csv").write_text(TABLE)
    with pytest.raises(PipelineError, match="Give --out another path"):
        own("clips", "m.csv")
    assert Path("m.csv").read_text() == TABLE


def test_an_excerpts_labels_are_moved_to_its_file(here):
    write_video("set/clips/-Id.mp4", 50, fps=5)
    header = "video_id,kinetics_start,kinetics_end,repetition_start,repetition_end,count"
    Path("set/countix_val.csv").write_text(f"{header}\n-Id,3,13,5.0,9.0,4\n")
    dataset = own("set").dataset
    [video] = survey(dataset, dataset.rows, probe, {}).found.values()
    assert (video.start, video.end, video.labels.count) == (10, 30, 4)


@needs_shared
@pytest.mark.parametrize("name", ["repcount", "ucfrep", "quva"])
def test_a_benchmarks_own_manifest_holds_the_same_labels(name, here):
    def placed(dataset):
        videos = (resolve(row, dataset, "", Timeline.constant(9000, 30))[0] for row in dataset.rows)
        return [(video.split, video.start, video.end, video.labels) for video in videos]

    assert placed(own(DATASETS / name).dataset) == placed(read_source(DATASETS / name))


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name.")
def test_a_manifest_finds_a_video_whose_name_is_not_utf8(here):
    file = here / "clips" / os.fsdecode(b"caf\xe9.mp4")
    file.parent.mkdir()
    file.touch()
    [row] = own("clips").rows.values()
    assert row.path == file
    assert len(own("clips").rows) == 1


@pytest.mark.parametrize("cell", ["[caf%E9.mp4]", "[%ED%A0%80.mp4]"])
def test_an_escaped_name_that_no_file_can_have_is_still_read(cell, here):
    [row] = opened(f"video,id_suffix,accepted_faults\n{cell},,\n").rows.values()
    assert "\ufffd" in row.id


def test_many_manifests_leave_few_lock_files_and_one_manifest_has_one_lock(here, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(here))
    monkeypatch.setattr("data.sources.editing.manifest._LOCK_SECONDS", 0)
    manifests = [opened(name=f"{number}.csv") for number in range(40)]
    assert len(list(here.glob("*.lock"))) <= 16
    with manifests[0]._locked(), ThreadPoolExecutor() as pool, pytest.raises(TimeoutError):
        pool.submit(OpenManifest, here / "0.csv").result()
