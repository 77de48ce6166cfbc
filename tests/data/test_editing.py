"""Editing a manifest in place, beside other programs."""

import codecs
import csv
import io
import os
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference
from support import DATASETS, needs_shared, write_video

from data.errors import PipelineError
from data.sources.editing.manifest import ConflictError, OpenManifest
from data.sources.editing.own import manifest_for
from data.sources.editing.sheet import BusyError, Sheet
from data.sources.reading import read_source
from data.sources.rows import resolve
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
    manifest.edit(key, manifest.cells[key], changes)


def save_elsewhere(text, name="m.csv"):
    Path("new").write_text(text)
    Path("new").replace(name)


def labels(name="m.csv"):
    return {
        row.id: (row.count, row.cycles, row.draft, row.action) for row in read_source(name).rows
    }


def own(source, out=None, **options):
    return manifest_for(source, out, lambda path: probe(path).duration, **options)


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


def test_a_workbook_keeps_its_formulas_their_values_its_chart_and_its_other_sheets(here):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("labels")
    for row in (["Title"], [], ["video", "count"], ["a.mp4", 3, "a note"], ["b.mp4", "=2+2"]):
        sheet.append(row)
    (chart := BarChart()).add_data(Reference(sheet, 2, 4, 2, 5))
    sheet.add_chart(chart, "H2")
    sheet["B4"].font = openpyxl.styles.Font(bold=True)
    book.save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("m.xlsx", "w") as computed:
        members = {name: plain.read(name) for name in plain.namelist()}
        for name, content in members.items():
            computed.writestr(name, re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>4</v>", content))
    edit(manifest := OpenManifest(here / "m.xlsx"), 0, **MARKS)
    with pytest.raises(PipelineError, match="B5 holds a formula"):
        edit(manifest, 1, count="5")
    edit(manifest, 0, action="<squat>")
    marked = 2, ((1, 5), (5, 9)), True, "<squat>"
    assert labels("m.xlsx") == {"a.mp4": marked, "b.mp4": (4, (), False, None)}
    sheet = openpyxl.load_workbook("m.xlsx")["labels"]
    assert (sheet["B4"].font.bold, sheet["C4"].value, sheet["B5"].value) == (True, "a note", "=2+2")
    with zipfile.ZipFile("m.xlsx") as edited:
        changed = [name for name in members if edited.read(name) != members[name]]
    assert changed == ["xl/worksheets/sheet2.xml"]


def test_a_link_and_its_files_permissions_stay(here):
    Path("real.csv").write_text(TABLE), Path("real.csv").chmod(0o640)
    Path("m.csv").symlink_to("real.csv")
    edit(OpenManifest(here / "m.csv"), 0, count="4")
    assert Path("m.csv").is_symlink() and Path("real.csv").stat().st_mode & 0o777 == 0o640
    assert labels("real.csv")["a.mp4"][0] == 4


def test_an_edit_finds_its_row_after_a_spreadsheet_has_sorted_and_changed_the_file(here):
    manifest = opened()
    key, seen = next(iter(manifest.cells.items()))
    save_elsewhere("notes;video;count;action\nnew;c.mp4;1;\nsecond;b.mp4;7;\nfirst;a.mp4;3.0;row\n")
    manifest.edit(key, seen, {"count": "4"})
    assert Path("m.csv").read_text().endswith("second;b.mp4;7;\nfirst;a.mp4;4;row\n")


def test_two_editors_of_one_row_do_not_overwrite_each_other(here):
    one, other = opened(), OpenManifest(here / "m.csv")
    key, seen = next(iter(one.cells.items()))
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


@pytest.mark.parametrize(("restore", "count"), [(True, 2), (False, 3)])
def test_what_was_saved_over_between_two_reviews_is_only_offered(restore, count, here):
    edit(opened(), 0, **MARKS)
    manifest = opened()
    manifest.refresh()
    assert len(manifest.lost) == 1 and Path("m.csv").read_text() == TABLE
    manifest.settle_lost(restore)
    assert labels()["a.mp4"][0] == count and not OpenManifest(here / "m.csv").lost


def test_a_save_that_is_overtaken_or_fails_leaves_the_file_and_can_be_repeated(here, monkeypatch):
    manifest, sheet = opened(), Sheet(here / "m.csv", TABLE.encode())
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


@pytest.mark.parametrize("out", [None, "elsewhere/own.xlsx"])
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
