import csv
import datetime
import itertools
import tracemalloc
from dataclasses import replace

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ask, invoke, write_video

from data.checking import check_dataset
from data.errors import PipelineError, UsageError, VideoError
from data.sources.folders import frames_in
from data.sources.placement import resolve
from data.sources.positions import Seconds, parse_crop
from data.sources.reading import read_source, read_sources
from data.support.settings import parse_yaml
from data.timeline import Timeline

CLEAN = "video,split,count,cycles,start\na/é 1.mp4,val,2,0.5s-1s 1s-1.5s,0.5s\nb.mp4,train,4,,\n"
SAVED = {
    "bom and crlf": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "windows-1252": CLEAN.encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";").replace(".5", ",5").replace(";2;", ";2,0;").encode(),
    "title": ("sep=,\nVideo\nGym, March; 2 cameras\n\n" + CLEAN + ",,,,\n\n").encode(),
    "headers": CLEAN.replace("video,split,count", ' "Video" , SPLIT,Count ').encode(),
    "extras": (
        ",video,Notes,split,count,cycles,start\n"
        '0,.\\a\\é 1.mp4,"x, ""y""\nz",Validation,2.0,"0:00.5 - 0:01, 1s\u20131.5s",0.5 s\n'
        '1,b.mp4,5" tall,Train,4.0\n'
    ).encode(),
}


def rows_of(path):
    return [replace(row, origin="") for row in read_source(path).rows]


@pytest.mark.parametrize("form", SAVED)
def test_a_manifest_as_saved_equals_the_clean_one(form, tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "saved.csv").write_bytes(SAVED[form])
    assert rows_of(tmp_path / "saved.csv") == rows_of(tmp_path / "clean.csv")
    assert rows_of(tmp_path / "clean.csv")[0].cycles[1] == (Seconds(1), Seconds(1.5))


def test_a_workbook_equals_the_clean_manifest(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN, encoding="utf-8")
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    half_a_second = datetime.time(0, 0, 0, 500_000)
    for row in (
        ["Gym"],
        [],
        ["Video", "split", "count", "cycles", "start"],
        ["a/é 1.mp4", "val", 2.0, "0.5s-1s 1s-1.5s", half_a_second],
        ["b.mp4", "train", 4, None, None, "a note"],
        ["c.mp4", "train", 1, datetime.date(2026, 1, 20)],
    ):
        sheet.append(row)
    sheet.merge_cells("B5:B6")
    book.save(tmp_path / "labels.xlsx")
    *rows, dated = rows_of(tmp_path / "labels.xlsx")
    assert rows == rows_of(tmp_path / "clean.csv")
    assert "turned into a date" in dated.fault and dated.split == "train"


NAMES = st.text("ab é深,;\"'|-", min_size=1, max_size=8).map(lambda text: f"v{text}.mp4")
BOUNDS = st.lists(st.integers(0, 9999), min_size=2, max_size=6, unique=True).map(sorted)


@given(
    st.dictionaries(NAMES, BOUNDS, min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_a_csv_writer_saves_is_read_back(tmp_path, labels, separator, encoding):
    cycles = {name: tuple(itertools.pairwise(bounds)) for name, bounds in labels.items()}
    with (tmp_path / "a.csv").open("w", newline="", encoding=encoding) as stream:
        cells = [(" ".join(f"{a}-{b}" for a, b in spans), name) for name, spans in cycles.items()]
        csv.writer(stream, delimiter=separator).writerows([("cycles", "video"), *cells])
    assert {row.id: row.cycles for row in rows_of(tmp_path / "a.csv")} == cycles


@given(st.text('video,count\n;"-1.s:e\0\t', max_size=60))
def test_any_text_gives_records_or_a_message(tmp_path, text):
    (tmp_path / "a.csv").write_text("video,count,cycles,end\n" + text)
    try:
        dataset = read_source(tmp_path / "a.csv")
        videos = [resolve(row, dataset, "", Timeline.constant(99, 30))[0] for row in dataset.rows]
    except PipelineError as error:
        assert str(error)
    else:
        assert len({video.id for video in videos}) == len(videos) > 0


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (",9-3,", "reversed"),
        (",0-6 5-9,", "overlap"),
        (",0-6 6-99,", "outside frames 0-12"),
        ("3,0-6,", "count is 3 but it has 1 cycle"),
        ("7,,", "7 repetitions cannot fit in 12 frames"),
        ("4,,6.0", "these look like seconds"),
        (",0-1 1-3 3-4,", "these look like seconds"),
        ("2.5,,", "not a whole number"),
        ("-1,,", "not a number"),
        ("nan,,", "not a number"),
        ("1.000,,", "thousands or decimals"),
        (",0.1-0.3,", "a time as 1.4s"),
        (",1-0.3s,", "mixes a frame and a time"),
        ("2,,,5", "more cells"),
        (",,40", "outside"),
    ],
)
def test_a_faulty_row_fails_alone_and_by_name(cells, cause, here):
    write_video("a.mp4", 12), write_video("b.mp4", 12, seed=1)
    (here / "m.csv").write_text(f"video,count,cycles,end\na.mp4,2,,\nb.mp4,{cells}\n")
    [problem] = ask("dataset", "check", "m.csv", status=1)["problems"]
    assert problem["id"].startswith("b.mp4") and "m.csv, row 3" in problem["reason"]
    assert cause in problem["reason"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,count\na.mp4,3\n", "no 'video' column"),
        ("video,count,Count\na.mp4,3,4\n", "heads two columns"),
        ('video,action\na.mp4,"squat\nb.mp4,lunge\n', "row 2: a quote is never closed"),
        ("video,count\n", "lists no videos"),
    ],
)
def test_an_ambiguous_file_gets_a_message(text, cause, here):
    (here / "m.csv").write_text(text)
    assert cause in invoke("dataset", "check", "m.csv", status=1).stderr


def test_a_video_or_group_in_two_splits_fails(here):
    lines = [
        "video,split,group,end",
        "a.mp4,train,,5",
        "./a.mp4,test,,",
        "b.mp4,train,x,",
        "c.mp4,val,x,",
        "d.mp4,val,y,",
    ]
    (here / "m.csv").write_text("\n".join(lines))
    faults = [row.fault for row in read_source("m.csv").rows]
    assert "train (row 2) and test (row 3)" in faults[0] and faults[0] == faults[1]
    assert "its group" in faults[2] and faults[3] and not faults[4]


def test_ids_keep_videos_apart_and_hold_no_absolute_path(here):
    names = ["/home/ann/a/1.mp4", "/mnt/b/1.mp4", here / "c.mp4", "c.mp4"]
    (here / "m.csv").write_text(
        "video,start,end\n" + "".join(f"{n}\n" for n in names) + "c.mp4,5,1.5s\n"
    )
    ids = [row.id for row in read_source("m.csv").rows]
    assert ids == ["a/1.mp4", "b/1.mp4", "c.mp4", "c.mp4~2", "c.mp4@5-1.5s"]


def test_a_folder_lists_videos_and_frame_folders_only(here):
    names = "a/1.mp4 b/1.mp4 a/1.avi a/._1.mp4 .old/2.mp4 a/1.jpg a/2.jpg notes.txt"
    for name in [*names.split(), "f/1.png", "f/2.png", "C.MOV"]:
        (here / name).parent.mkdir(exist_ok=True)
        (here / name).touch()
    (here / "a" / "loop").symlink_to(here)
    assert [row.id for row in read_source(here).rows] == [
        "C.MOV",
        "a/1.avi",
        "a/1.mp4",
        "b/1.mp4",
        "f",
    ]


def test_first_cycles_from_a_side_file(here):
    (here / "m.csv").write_text("video,start,end\nx/a.mp4,0,50\nx/a.mp4,50,90\ny/b.mp4\nz/b.mp4\n")
    (here / "first.csv").write_text("Video;First cycle\na;60-70\nz\\b.mp4;1s-2s\n")
    marked = [row.first_cycle for row in read_source("m.csv", first_cycles="first.csv").rows]
    assert marked == [None, (60, 70), None, (Seconds(1), Seconds(2))]
    (here / "first.csv").write_text("video,first_cycle\nb.mp4,0-9\n")
    with pytest.raises(PipelineError, match=r"row 2: 'b\.mp4' fits y/b\.mp4, z/b\.mp4"):
        read_source("m.csv", first_cycles="first.csv")


def listed(text, here):
    (here / "m.csv").write_text(text.replace(" ", "\n"))
    return read_source("m.csv")


@pytest.mark.parametrize(
    "text",
    [
        "video,rep,start,end a,1,0,9 a,2,9,20",
        "Video,Rep#,Start,End a,1,9,20 a,0,0,9",
        "video,rep_id,start,end a,x7,0,9 a,k2,9,20",
        "video,rep_start,rep_end a,0,9 a,9,20",
        "video,repetition,start_frame,end_frame a,1,0,9 a,2,9,20",
        "video,L2,L1,L3,L4,L5,L6 a,9,0,9,20.0,,",
        ",name,L1,L2,L3,L4 0,a,0,9,9,20",
        "video,cycles,L1,L2,rep,start,end a,0-9;9-20,x,y,5,,",
    ],
)
def test_cycles_in_rows_or_in_columns(text, here):
    dataset = listed(text, here)
    assert [(r.id, r.cycles, r.fault) for r in dataset.rows] == [("a", ((0, 9), (9, 20)), None)]
    assert dataset.fields == {"count", "cycles"}


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("video,start,end a,0,9 a,9,20", [None, None]),
        ("video,rep,start,end a,,0,9 a,,9,20", [None, None]),
        ("video,start,end,count a,0,9,1 a,9,20,2", [1, 2]),
        ("video,start,end,reps a,0,9,3 a,9,20,0", [3, 0]),
        ("video,start,end,count,reps a,0,9,3,x a,9,20,4,y", [3, 4]),
        ("video,rep,start,end,count a,1,0,9,3 a,2,9,20,4", [3, 4]),
    ],
)
def test_segments_stay_segments(text, counts, here, caplog):
    rows = listed(text, here).rows
    assert {row.id: row.count for row in rows} == {"a@0-9": counts[0], "a@9-20": counts[1]}
    assert ("read as a segment" in caplog.text) == (counts[0] is None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("video,reps,start,end a,1,0,9 a,2,9,20", "could be a segment"),
        ("video,rep,start,end,count a,1,0,9,2 a,2,9,20,2", "could be a segment"),
        ("video,rep,start,end a,12,0,90", "each segment's count"),
        ("video,rep,start,end a,1,0,9 a,3,20,30", "missing repetitions"),
        ("video,rep,start,end a,1,0,9 a,2,9,", "needs a start and an end"),
        ("video,rep,start,end,split a,1,0,9,val a,2,9,20,test", "differ in split"),
        ("video,rep,start,end a,1,0,9 ,2,9,20", "names no video"),
        ("video,L1,L2,L3,L4 a,0,9,,20", "of L3 and L4, one is blank"),
    ],
)
def test_rows_that_could_mean_two_things(text, cause, here):
    with pytest.raises(PipelineError, match=cause):
        dataset = listed(text, here)
        resolve(dataset.rows[0], dataset, "", Timeline.constant(99, 30))


@pytest.mark.parametrize("unit", ["_time", "(s)"])
def test_a_header_may_say_that_repetitions_are_in_seconds(unit, here):
    [row] = listed(f"video,rep,start{unit},end{unit} a,1,0,1.5 a,2,2,0:03", here).rows
    assert row.cycles == ((Seconds(0), Seconds(1.5)), (Seconds(2), Seconds(3)))


def test_check_names_the_option_that_finds_missing_videos(here):
    listed("video,count a.mp4,2", here)
    assert "--videos" in invoke("dataset", "check", "m.csv", status=1).stderr
    assert "--videos" not in invoke("dataset", "check", "m.csv", "--skip-missing").stderr


def test_check_passes_a_count_of_0_and_doubts_a_blur(here):
    write_video("a.mp4", 12)
    listed("video,count a.mp4,0", here)
    assert ask("dataset", "check", "m.csv")["problems"] == []
    listed("video,count,end a.mp4,4,10", here)
    assert invoke("dataset", "check", "m.csv").stdout.endswith("\n1 problem.\n")


def test_crops_keep_rows_apart(here):
    text = 'video,crop,rep,start,end a,"0,0,8,9",1,0,9 a,[8;0;8;9],1,2,7 a,,1,0,5 b,"1,2,3",1,0,5'
    left, right, whole, faulty = listed(text, here).rows
    assert [row.id for row in (left, right, whole)] == ["a#0,0,8,9", "a#8,0,8,9", "a"]
    assert (right.crop, right.cycles) == ((8, 0, 8, 9), ((2, 7),)) and "crop: " in faulty.fault
    assert not any(
        "repeats" in p["reason"] for p in ask("dataset", "check", "m.csv", status=1)["problems"]
    )
    (here / "first.csv").write_text("video,first_cycle\nx/a.mp4,0-9\n")
    listed('video,crop x/a.mp4,"0,0,8,9" x/a.mp4,"8,0,8,9"', here)
    with pytest.raises(PipelineError, match="Write one video's id"):
        read_source("m.csv", first_cycles="first.csv")
    assert parse_crop(" 1 2, 3.0 4") == (1, 2, 3, 4)
    for text in ("1,2,0,4", "-1,2,3,4", "0.1,0.1,0.5,0.5", "1,2,3,4,5"):
        with pytest.raises(VideoError):
            parse_crop(text)


def test_a_repeated_row_does_not_take_another_files_id(here):
    assert len({row.id for row in listed("video a a a~2 a", here).rows}) == 4


def test_no_id_or_source_keeps_a_home_folders_name(here, monkeypatch):
    monkeypatch.setenv("HOME", str(here / "zelda"))
    (here / "zelda").mkdir()
    (here / "zelda" / "a.mp4").touch()
    climb = "../" * len(here.parts)
    pairs = [
        ("/home/zelda/a.mp4", "/home/bo/a.mp4"),
        ("C:\\Users\\zelda\\v\\a.mp4", "C:\\Users\\bo\\v\\a.mp4"),
        (f"{climb}Users/zelda/v/a.mp4", "zelda/a.mp4"),
    ]
    for pair in pairs:
        ids = [row.id for row in listed(" ".join(["video", *pair]), here).rows]
        assert "zelda" not in str(ids) and all(id.endswith("/a.mp4") for id in ids)
    joined = read_sources([here / "zelda" / "a.mp4", "a.mp4"], None, None)
    assert "zelda" not in read_source("zelda").name + str([row.id for row in joined.rows])
    kept = ["../videos/a.mp4", "home/kitchen/a.mp4", "Users/bo/a.mp4"]
    assert [row.id for row in listed(" ".join(["video", *kept]), here).rows] == kept


@pytest.mark.parametrize("value", [None, "a note"])
def test_a_far_cell_costs_no_memory(value, here):
    book = openpyxl.Workbook()
    book.active.append(["video", "start"])
    book.active.append(["a.mp4", datetime.time(0, 10)])
    book.active["B2"].number_format = "h:mm"  # as after typing 0:10
    book.active["XFD1048576"].number_format = "0.0"
    book.active["XFD1048576"] = value
    book.save("a.xlsx")
    read_source("a.xlsx")  # Imports are not counted.
    tracemalloc.start()
    rows = read_source("a.xlsx").rows
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [row.id for row in rows] == ["a.mp4@10s-"] and peak < 5e6


@pytest.mark.parametrize(
    ("names", "is_one"),
    [
        ("img_9.jpg img_10.jpg img_11.JPG", True),
        ("1.png 2.jpg 3.png", True),
        ("v_g01_0001.jpg v_g01_0002.jpg", True),
        ("0001_a8.jpg 0002_f3.jpg 0003_a7.jpg", True),
        ("12-00-01.5.jpg 12-00-02.0.jpg 12-01-01.5.jpg", True),
        ("img_1.jpg img_2.jpg flow_x_1.jpg flow_x_2.jpg", False),
        ("cam1_001.jpg cam1_002.jpg cam2_001.jpg cam2_002.jpg", False),
        ("1_left.jpg 1_right.jpg 2_left.jpg 2_right.jpg", False),
        ("1.jpg 1.png 2.jpg 2.png", False),
        ("1.jpg 2.jpg cover.jpg", False),
    ],
)
def test_a_folder_of_frames_holds_one_series(names, is_one, tmp_path):
    for name in names.split():
        (tmp_path / name).touch()
    if is_one:
        assert [path.name for path in frames_in(tmp_path)] == names.split()
    else:
        with pytest.raises(VideoError, match="several series"):
            frames_in(tmp_path)


def test_yaml_is_plain_data():
    assert parse_yaml("\ufefflr: 1e-3\r\n".encode(), "a") == {"lr": 0.001}
    bomb = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))
    for text in ("a: !!python/object/apply:os.getcwd []", "a: 1\na: 2", bomb):
        with pytest.raises(UsageError):
            parse_yaml(text, "a")


def test_further_columns_are_kept_as_typed_and_in_order(tmp_path):
    path = tmp_path / "m.csv"
    path.write_text("Visit,video,Person ID,count,note,note\n007,a.mp4,Ann,3,x,[y]\n,b.mp4\n")
    one, other = (list(row.extra.items()) for row in read_source(path).rows)
    assert one == [("Visit", "007"), ("Person ID", "Ann"), ("note", "x"), ("note (2)", "[y]")]
    assert other == [(header, "") for header, _ in one]
    path.write_text("video,rep,start,end,person,effort\na.mp4,1,0,5,Ann,1\na.mp4,2,5,9,,2\n")
    assert read_source(path).rows[0].extra == {"person": "Ann", "effort": ""}


def test_the_check_names_a_blank_split_or_count_in_words(here):
    (here / "m.csv").write_text("video,split\na.mp4,\na.mp4,train\nb.mp4,test\nb.mp4,test\n")
    checked = check_dataset(read_source("m.csv"), probe=None, skip_missing=True)
    assert [problem.reason for problem in checked.problems][1:] == [
        "m.csv, row 3: the same video is also listed without a split, as a.mp4",
        "m.csv, row 5: it repeats m.csv, row 4; both are kept",
    ]
