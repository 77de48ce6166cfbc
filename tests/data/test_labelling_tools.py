"""Exports of VIA, BORIS, Label Studio and ELAN, in each layout that those tools write."""

import base64
import csv
import io
import json
import socket
from pathlib import Path

import openpyxl
import pytest
from support import SHARED, ask, invoke, needs_shared

from data.errors import PipelineError
from data.sources.placement import resolve
from data.sources.reading import read_source
from data.timeline import Timeline

# Every export marks these three lunges on a video of 10 frames a second.
CYCLES = ((5, 20), (20, 32), (40, 60))
TIMES = [(first / 10, last / 10) for first, last in CYCLES]


def as_text(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def via_segments(times=TIMES, labels=None):
    rows = [
        [f"1_{i}", '["gym 1.mp4"]', *span, json.dumps({"Activity": label, "Form": f"note {i}"})]
        for i, (span, label) in enumerate(zip(times, labels or ["lunge"] * 9, strict=False))
    ]
    rows.append(["1_box", '["gym 1.mp4"]', 1.2, "undefined", "{}"])
    header = "metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata"
    return f"# Exported using VGG Image Annotator\n# CSV_HEADER = {header}\n{as_text(rows)}"


VIA_ATTRIBUTES = {"1": {"aname": "Activity", "type": 4, "options": {"0": "squat", "1": "lunge"}}}
VIA_FULL = (
    f"# Exported using VGG Image Annotator\n# ATTRIBUTE = {json.dumps(VIA_ATTRIBUTES)}\n"
    "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
) + as_text(
    ["1_a", '["file:///C:/films/gym%201.mp4"]', 0, list(z), [], '{"1":"1"}']
    for z in [*TIMES, [1], []]
)
VIA_PROJECT = {
    "attribute": VIA_ATTRIBUTES,
    "file": {"4": {"fid": "4", "fname": "gym 1.mp4", "type": 4, "loc": 1, "src": ""}},
    "view": {"2": {"fid_list": [4]}},
    "metadata": {f"2_{z}": {"vid": "2", "z": z, "xy": [], "av": {"1": "1"}} for z in TIMES[::-1]},
}


def boris_aggregated(times=TIMES, before=0, offset=0, subjects="aaaaaa"):
    header = [
        *("Observation id", "Source", "Time offset (s)", "Media duration (s)", "video", "Subject"),
        *("Behavior", "Behavior type", "Start (s)", "Stop (s)", "Media file name"),
    ]
    first, length = ("D:/cam/warm-up.mp4;", f"{before:.3f};") if before else ("", "")
    source = f"player #1:{first}D:/cam/gym 1.mp4|player #2:D:/side.mp4"
    about = ["monday", source, offset, f"{length}8.000|8.000", "yes"]
    return [header] + [
        [
            *about,
            subject,
            "lunge",
            "STATE",
            *(f"{t + before + offset:.3f}" for t in span),
            "D:/cam/gym 1.mp4",
        ]
        for span, subject in zip(times, subjects, strict=False)
    ]


EVENTS = [event for span in TIMES for event in zip(span, ["START", "STOP"], strict=True)]
BORIS_TABULAR = [
    ["Observation id", "Subject", "Behavior", "Behavior type", "Time", "Media file name"],
    *(["monday", "", "lunge", status, time, "gym 1.mp4"] for time, status in EVENTS),
]
BORIS_7_TABULAR = [
    ["Observation id", "monday"],
    ["Media file(s)"],
    ["Player #1", "/films/gym 1.mp4"],
    ["Time offset (s)", -0.5],
    [],
    ["Time", "Media file path", "Total length", "FPS", "Subject", "Behavior", "Comment", "Status"],
    *([time - 0.5, "/films/gym 1.mp4", 8, 10, "", "lunge", "", status] for time, status in EVENTS),
]
BORIS_7 = [
    ["Observation id", "Media file", "Behavior", "Behavior type", "Start (s)", "Stop (s)"],
    *(["monday", "C:\\films\\gym 1.mp4", "lunge", "STATE", *span] for span in TIMES),
]


def timeline_values(cycles=CYCLES):
    return [
        {"ranges": [{"start": a + 1, "end": b}], "timelinelabels": ["lunge"]} for a, b in cycles
    ]


def annotation(values, **more):
    return {"result": [{"from_name": "marks", "value": value} for value in values], **more}


def tasks(*annotations, video="/data/upload/3/0a1b2c3d-gym 1.mp4", **data):
    guess = annotation(timeline_values([(0, 9)]))
    task = {
        "id": 1,
        "data": {"video": video, "fps": 10, **data},
        "predictions": [guess],
        "drafts": [guess],
    }
    return json.dumps([task | {"annotations": annotations or [annotation(timeline_values())]}])


ON_AUDIO = [{"start": a, "end": b, "channel": 0, "labels": ["lunge"]} for a, b in TIMES]
OTHER = annotation(timeline_values(CYCLES[:2]))
FLAT = {
    "fps": 10,
    "video_url": "/data/local-files/?d=films/gym%201.mp4",
    "annotator": 1,
    "annotation_id": 5,
}
PRESIGNED = base64.urlsafe_b64encode(b"s3://bucket/gym 1.mp4").decode()


def eaf(tiers, origin=0):
    slots, body = "", ""
    for tier, spans in tiers.items():
        body += f'<TIER TIER_ID="{tier}">'
        for i, span in enumerate(spans):
            for end, time in enumerate(span):
                value = round(1000 * time) - origin
                slots += f'<TIME_SLOT TIME_SLOT_ID="{tier}{i}{end}" TIME_VALUE="{value}"/>'
            body += (
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{i}"'
                f' TIME_SLOT_REF1="{tier}{i}0" TIME_SLOT_REF2="{tier}{i}1">'
                f"<ANNOTATION_VALUE>lunge {i + 1}</ANNOTATION_VALUE>"
                "</ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        body += "</TIER>"
    return (
        '<ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///films/sound.wav"/>'
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///films/gym 1.mp4" TIME_ORIGIN="{origin}"'
        f' RELATIVE_MEDIA_URL="./gym 1.mp4"/></HEADER><TIME_ORDER>{slots}</TIME_ORDER>{body}'
        '<TIER TIER_ID="notes"><ANNOTATION><REF_ANNOTATION ANNOTATION_REF="a0"/></ANNOTATION>'
        "</TIER></ANNOTATION_DOCUMENT>"
    )


def elan_rows(*formats, before=("default", ""), after=("lunge",), duration=True):
    spell = {
        "clock": "00:00:{:06.3f}".format,
        "s": "{:.1f}".format,
        "ms": lambda t: round(1000 * t),
    }
    return [
        [*before, *(spell[f](t) for t in (a, b, b - a)[: 2 + duration] for f in formats), *after]
        for a, b in TIMES
    ]


MEDIA = ["#file:///films/gym 1.mp4 -- offset: 0, duration: 00:00:08.000 / 8.000 / 8000"]
ELAN_HEADER = [f"{name} - msec" for name in ("Anfangszeit", "Endzeit", "Dauer")] + [
    "moves",
    "notes",
]


def cvat_task(id=1, source="gym 1.mp4", start=0, size=80, step=1, subset="default", tag="task"):
    stop, steps = start + (size - 1) * step, f"step={step}" if step > 1 else ""
    named = source and f"<source>{source}</source>"
    return (
        f"<{tag}><id>{id}</id><size>{size}</size><subset>{subset}</subset>"
        f"<start_frame>{start}</start_frame><stop_frame>{stop}</stop_frame>"
        f"<frame_filter>{steps}</frame_filter><labels><label><name>lunge</name></label></labels>"
        f"{named}</{tag}>"
    )


def cvat_track(*spans, offset=0, step=1, more="", closed=True):
    shapes = [
        f'<box frame="{frame + offset}" outside="{int(frame == last)}"/>'
        for first, last in spans
        for frame in range(first, last + closed, step)
    ]
    return f'<track id="0" label="lunge" {more}>{"".join(shapes)}</track>'


def cvat(meta, *tracks):
    return f"<annotations><version>1.1</version><meta>{meta}</meta>{''.join(tracks)}</annotations>"


CVAT_TRACKS = [cvat_track(cycle) for cycle in CYCLES]

EXPORTS = {
    "cvat.xml": cvat(cvat_task(), *CVAT_TRACKS),
    "cvat returning.xml": cvat(cvat_task(), CVAT_TRACKS[0], cvat_track(*CYCLES[1:])),
    "cvat open.xml": cvat(cvat_task(size=60), *CVAT_TRACKS[:2], cvat_track((40, 60), closed=False)),
    "gym 1.xml": cvat(cvat_task(source="", tag="job"), *CVAT_TRACKS),
    "via segments.csv": via_segments(),
    "via sloppy.csv": via_segments([(0.5, 2.08), *TIMES[1:]]),
    "via typed.csv": via_segments(labels=["lunge", "Lunge", "lunge\u00a0"]),
    "via full.csv": VIA_FULL,
    "via project.json": json.dumps(VIA_PROJECT),
    "boris.tsv": as_text(boris_aggregated(), "\t"),
    "boris joined.csv": as_text(boris_aggregated(before=100.1, offset=30)),
    "boris agreeing.csv": as_text(boris_aggregated(TIMES * 2, subjects="aaabbb")),
    "boris tabular.csv": as_text(BORIS_TABULAR),
    "boris 7.csv": as_text(BORIS_7),
    "boris 7 tabular.tsv": as_text(BORIS_7_TABULAR, "\t"),
    "boris.xlsx": boris_aggregated(),
    "boris 7 tabular.xlsx": BORIS_7_TABULAR,
    "studio.json": tasks(),
    "studio shared frame.json": tasks(annotation(timeline_values([(5, 21), *CYCLES[1:]]))),
    "studio audio.json": tasks(annotation([*ON_AUDIO, {"start": 0.5, "end": 2, "choices": ["x"]}])),
    "studio rate.json": tasks(
        annotation(timeline_values([(3 * a, 3 * b) for a, b in CYCLES])), fps=30
    ),
    "studio cancelled.json": tasks(OTHER | {"was_cancelled": True}, annotation(timeline_values())),
    "studio truth.json": tasks(OTHER, annotation(timeline_values(), ground_truth=True)),
    "studio address.json": tasks(video="https://videos.invalid/x/gym%201.mp4?signature=a/b"),
    "studio storage.json": tasks(video=f"/tasks/1/resolve/?fileuri={PRESIGNED}"),
    "studio min.json": json.dumps([FLAT | {"marks": timeline_values()}]),
    "studio.csv": as_text(
        [[*FLAT, "lead_time", "marks"], [*FLAT.values(), 2, json.dumps(ON_AUDIO)]]
    ),
    "elan.eaf": eaf({"ann": TIMES, "bo": TIMES, "unused": []}),
    "elan offset.eaf": eaf({"ann": TIMES}, origin=300),
    "elan tiers.eaf": eaf({"sets": [(0.5, 6)], "Reps": TIMES}),
    "gym 1.txt": as_text(elan_rows("clock", "s"), "\t"),
    "elan media.txt": as_text([MEDIA, [], *elan_rows("s", duration=False)], "\t"),
    "elan numbered.txt": as_text([MEDIA, *elan_rows("ms", before=("moves", "7"))], "\t"),
    "elan files.txt": as_text(
        elan_rows("s", "ms", after=("lunge", "gym 1.eaf", "/x/gym 1.eaf")), "\t"
    ),
    "elan columns.csv": as_text(
        [MEDIA, ELAN_HEADER, *elan_rows("ms", before=(), after=("lunge", ""))]
    ),
}


def read(name, content, **options):
    if isinstance(content, str):
        Path(name).write_text(content, encoding="utf-8", newline="")
    else:
        book = openpyxl.Workbook()
        for row in content:
            book.active.append(row)
        book.save(name)
    return read_source(name, **options)


@pytest.mark.parametrize("name", EXPORTS)
def test_every_layout_gives_the_same_labels(name, here, monkeypatch):
    monkeypatch.delattr(socket, "socket")  # An address is only a name.
    (here / "gym 1.mp4").touch()
    dataset = read(name, EXPORTS[name])
    [row] = dataset.rows
    labels = resolve(row, dataset, "", Timeline.constant(80, 10))[0].labels
    assert (row.id, row.path) == ("gym 1.mp4", here / "gym 1.mp4")
    assert (labels.count, labels.cycles, labels.action) == (3, CYCLES, "lunge")
    assert dataset.fields == {"count", "cycles", "action"}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", via_segments(labels=["lunge", "rest", "lunge"]), "kinds: lunge (2), rest (1)"),
        ("a.csv", via_segments([(0.5, 2), (1, 3)]), "overlap"),
        ("a.csv", via_segments([(0.5, "x")]), "row 3: 'x' is not a number"),
        ("a.csv", as_text(boris_aggregated(subjects="aab")), "a in monday (2), b in monday (1)"),
        ("a.csv", as_text(boris_aggregated([(1, 1), (2, 3)])), "1 point and 1 span"),
        ("a.csv", as_text(boris_aggregated([(-2, 1)], offset=5)), "before its video"),
        ("a.csv", as_text(BORIS_TABULAR[:-1]), "row 6: this START has no STOP"),
        ("a.csv", as_text([*BORIS_7, ["monday", "b.mp4", "lunge", "STATE", 9, 10]]), "in a row"),
        ("a.csv", as_text([BORIS_7[0], ["monday", "LIVE", "lunge", "STATE", 9, 10]]), "no video"),
        ("a.csv", as_text([*BORIS_7, ["monday", "Not found", "lunge", "STATE", 9, 10]]), "outside"),
        ("a.csv", via_segments().replace('[""gym', "[gym", 1), "not as VIA writes it"),
        ("a.json", tasks(annotation(timeline_values()), OTHER), "marked differently"),
        ("a.json", tasks(annotation(timeline_values()), annotation([])), "marked differently"),
        ("a.json", tasks(annotation([{"ranges": [{"start": 1}], "timelinelabels": []}])), "an end"),
        ("a.eaf", eaf({"ann": TIMES, "bo": TIMES[1:]}), "by ann (3), bo (2)"),
        ("a.txt", as_text([[MEDIA[0].replace(": 0", ": 40")], *elan_rows("s")], "\t"), "an offset"),
        ("a.json", '{"images": []}', "not a VIA 3 project or a Label Studio export"),
        ("a.json", tasks()[:-9], "Export it again"),
        ("a.json", '[{"data": {}, "annotations": 3}]', "Export it again"),
        ("a.eaf", "<ANNOTATION_DOCUMENT>", "not an ELAN document"),
        ("a.xml", "<annotations><meta/><image/></annotations>", "'CVAT for video'"),
        ("a.xml", cvat(cvat_task(), *CVAT_TRACKS)[:-9], "not a CVAT export"),
        ("a.xml", cvat(cvat_task(), "<track><box/></track>"), "not as CVAT writes it"),
        ("a.xml", cvat(cvat_task(), cvat_track((5, 9), more='task_id="7"')), "to no task"),
        ("a.xml", cvat(cvat_task(), cvat_track((5, 80), closed=False), CVAT_TRACKS[1]), "overlap"),
        ("a.xml", f'<!DOCTYPE a [<!ENTITY b "c">]>{cvat(cvat_task(source="&b;"))}', "DOCTYPE"),
        ("a.eaf", f'<!DOCTYPE a SYSTEM "other.dtd">{eaf({})}', "DOCTYPE"),
        ("a.json", '[{"video_id": "a", "ovr_annotations": [{"count": 2.5}]}]', "count"),
        ("a.json", '[{"video_id": "a", "ovr_annotations": [{"count": 2}]}]', "lacks a start"),
        ("a.txt", "a.mp4\t0\t20\t20\n", "no 'video' column"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_ambiguous_gets_a_message(name, content, cause, here):
    with pytest.raises(PipelineError) as caught:
        dataset = read(name, content)
        resolve(dataset.rows[0], dataset, "", Timeline.constant(80, 10))
    assert cause in (
        dataset.rows[0].explain(caught.value) if "row " in cause else str(caught.value)
    )


@pytest.mark.parametrize(
    ("name", "content", "count"),
    [
        ("a.csv", as_text(boris_aggregated([(1, 1), (2, 2)])), 2),
        ("a.json", tasks(annotation(timeline_values([(4, 5), (8, 9)]))), 2),
        ("a.json", tasks({"result": [{"from_name": "reps", "value": {"number": 0}}]}), 0),
        ("a.json", tasks(OTHER | {"was_cancelled": True}), None),
        ("a.json", json.dumps(VIA_PROJECT | {"metadata": {}}), None),
    ],
    ids=["points", "clicks", "a number", "only predictions", "not yet marked"],
)
def test_marks_that_give_a_count_alone_or_nothing(name, content, count, here):
    [row] = read(name, content).rows
    assert (row.id, row.count, row.cycles, row.fault) == ("gym 1.mp4", count, (), None)


@pytest.mark.parametrize(
    ("fps", "marked", "cycles"),
    [
        (24, [(24, 48)], ((24, 48),)),
        (24000 / 1001, [(24, 48)], ((24, 48),)),
        (12, [(24, 192)], ((12, 96),)),
        (12, [(24, 241)], ((12, 120),)),
        (30, [(24, 280)], ((24, 280),)),
        (12, [(24, 120)], ((24, 120),)),
        (12, [(24, 48)], None),
        (30, [(24, 240)], None),
        (25, [(24, 120)], None),
    ],
)
def test_label_studios_frames_are_read_at_the_only_rate_that_fits(fps, marked, cycles, here):
    def placed(**data):
        dataset = read("a.json", tasks(annotation(timeline_values(marked)), **data))
        timeline = Timeline.constant(round(10 * fps), fps)
        return resolve(dataset.rows[0], dataset, "", timeline)[0].labels.cycles

    if cycles:
        assert placed(fps=None) == cycles
    else:
        with pytest.raises(PipelineError, match=r"default of 24.* as 'fps'"):
            placed(fps=None)
        assert placed(fps=24) == ((fps, marked[0][1] * fps // 24),)
        assert placed(fps=fps) == tuple(marked)


@pytest.mark.parametrize(
    ("rows", "lacks"),
    [(BORIS_7, True), (BORIS_TABULAR, True), (BORIS_7_TABULAR, False), (boris_aggregated(), False)],
)
def test_a_boris_export_without_its_time_offset_says_so(rows, lacks, here, caplog):
    read("a.csv", as_text(rows))
    assert ("does not state its time offset" in caplog.text) == lacks


def test_a_cvat_project_numbers_frames_on_through_each_subset(here):
    meta = [
        cvat_task(1, "a.mp4", start=10, size=20, step=2, subset="Test"),
        cvat_task(2, "b.mp4", subset="Test"),
        cvat_task(3, "c.mp4", subset="Train"),
    ]
    tracks = [
        cvat_track((12, 20), step=2, more='task_id="1"'),
        cvat_track((5, 20), offset=50, more='task_id="2"'),
        cvat_track((5, 6), (9, 10), more='task_id="3"'),
    ]
    rows = read("a.xml", cvat(f"<project><tasks>{''.join(meta)}</tasks></project>", *tracks)).rows
    assert [(r.id, r.split, r.start, r.end, r.count, r.cycles) for r in rows] == [
        ("a.mp4", "test", 10, 49, 1, ((12, 20),)),
        ("b.mp4", "test", 0, 80, 1, ((5, 20),)),
        ("c.mp4", "train", 0, 80, 2, ()),
    ]


def test_ovr_gives_a_segment_for_each_annotation(here):
    def clip(id, *counts, **more):
        about = {"start_time": 1.0, "end_time": 4.5, "description": "a dog digs", "split": "test"}
        return {"video_id": id, "ovr_annotations": [about | {"count": n} for n in counts], **more}

    def placed(row, seconds):
        video = resolve(row, dataset, "", Timeline.constant(30 * seconds, 30))[0]
        return video.start, video.end, video.labels.count

    for name in ("-abc_000017_000027.mp4", "ego.mp4"):
        (here / name).touch()
    clips = [
        clip("-abc", 3, 4.0),
        clip("ego", 5, timestamp_sec=100),
        clip("ego", 2, timestamp_sec=2),
    ]
    dataset = read("ovr.json", json.dumps(clips))
    one, other, late, early = dataset.rows
    assert (one.path.exists(), one.split, one.action, one.group) == (
        True,
        "test",
        "a dog digs",
        "-abc",
    )
    assert (placed(one, 10), placed(other, 10)) == ((30, 135, 3), (30, 135, 4))
    assert (placed(late, 200), placed(early, 200)) == ((2879, 2984, 5), (30, 135, 2))
    with pytest.raises(PipelineError, match="a clip of 10 s, and the file lasts 200 s"):
        placed(one, 200)


@needs_shared
def test_the_reported_cvat_export_gives_five_cycles():
    source = SHARED / "cases" / "cvat_tracks.xml"
    assert not ask("dataset", "check", source)["problems"]
    [row] = read_source(source).rows
    assert (row.id, len(row.cycles), row.cycles[1]) == ("five_squats.mp4", 5, (22, 45))


def test_videos_are_found_by_their_endings_and_never_by_a_guess(here):
    for name in ("x/ann/1.mp4", "1.mp4", "x/2.mp4", "y/2.mp4", "y/0a1b2c3d-3.mp4"):
        (here / "clips" / name).parent.mkdir(exist_ok=True, parents=True)
        (here / "clips" / name).touch()
    names = ["s3://b/ann/1.mp4", "s3://b/bo/1.mp4", "2.mp4", "/data/upload/1/0a1b2c3d-3.mp4"]
    export = json.dumps([json.loads(tasks(video=name))[0] for name in names])
    ann, bo, twice, upload = read("a.json", export, videos="clips").rows
    assert ann.path == here / "clips/x/ann/1.mp4" and upload.path.exists()
    assert bo.id == "bo/1.mp4" and not bo.path.exists()
    assert "it fits x/2.mp4, y/2.mp4" in twice.fault


@needs_shared
@pytest.mark.parametrize(
    "name", ["via.csv", "boris.csv", "label_studio.json", "row_per_rep.csv", "repcount_columns.csv"]
)
def test_reported_files_give_four_cycles(name):
    source = SHARED / "cases" / "labels" / name
    checked = ask("dataset", "check", source)
    assert checked["splits"] == {"none": {"listed": 1, "found": 1, "repetitions": 4}}
    assert not checked["problems"] and len(read_source(source).rows[0].cycles) == 4


@needs_shared
@pytest.mark.parametrize(
    ("name", "status", "said"),
    [
        ("labels/reps_column.csv", 0, "none   1       1      4"),
        (
            "labels/whole_seconds.csv",
            1,
            "4 repetitions cannot fit in 6 frames; these look like sec",
        ),
        ("labels/decimal_seconds.csv", 1, "these look like seconds"),
        ("labels/poserac", 0, "train  1       1      4"),
        (
            "rawframes/clip",
            1,
            "several series of images: img_*.jpg (36), flow_x_*.jpg (35), flow_y",
        ),
    ],
)
def test_other_reported_files(name, status, said):
    assert said in invoke("dataset", "check", SHARED / "cases" / name, status=status).stdout


def test_an_empty_via_project_is_not_taken_for_another_format(here):
    Path("empty.json").write_text('{"file": {}, "view": {}, "metadata": {}}')
    with pytest.raises(PipelineError, match="lists no videos"):
        read_source("empty.json")
