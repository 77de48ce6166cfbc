"""The readers of the public benchmarks."""

import pytest
from support import DATASETS, ask, needs_shared, write_video

from data.errors import PipelineError
from data.sources.placement import resolve
from data.sources.reading import read_source, read_sources
from data.sync.survey import survey
from data.timeline import Timeline
from extract.video.probe import probe

LISTED = {
    "repcount": {"train": 758, "val": 131, "test": 152},
    "repcount-open-set": {"train": 646, "val": 128, "test": 250},
    "ucfrep": {"train": 421, "val": 105},
    "quva": {"test": 100},
    "countix": {"train": 4506, "val": 1433, "test": 2642},
    "countix-av": {"train": 989, "val": 311, "test": 561},
}
FOUND = {"repcount": 3, "ucfrep": 65, "quva": 26}
TEST_REPETITIONS = {"repcount": 2466, "quva": 1246}


@needs_shared
@pytest.mark.parametrize("name", LISTED)
def test_every_benchmark_reads_to_its_totals(name):
    splits = ask("dataset", "check", DATASETS / name, "--skip-missing")["splits"]
    assert {split: totals["listed"] for split, totals in splits.items()} == LISTED[name]
    assert sum(totals["found"] for totals in splits.values()) == FOUND.get(name, 0)
    if name in TEST_REPETITIONS:
        assert splits["test"]["repetitions"] == TEST_REPETITIONS[name]


@needs_shared
def test_repcount_quirks_are_reported_by_row():
    problems = ask("dataset", "check", DATASETS / "repcount", "--skip-missing")["problems"]
    for name, cause in {
        "stu6_44": "no count",
        "test118": "5 cycles",
        "stu4_3": "empty",
        "stu6_68": "first cycle",
    }.items():
        assert any(
            f"/{name}." in p["id"] and cause in p["reason"] and "row" in p["reason"]
            for p in problems
        ), name
    assert not any("/stu9_67." in problem["id"] for problem in problems)  # Its count is 0.
    assert len({row.action for row in read_source(DATASETS / "repcount").rows}) == 10


@needs_shared
def test_ucfrep_gives_the_same_records_as_its_manifest():
    def records(source):
        dataset = read_source(DATASETS / source)
        videos = survey(dataset, dataset.rows, probe, {}).found.values()
        return {v.content: (v.start, v.end, v.labels.count, v.labels.cycles) for v in videos}

    shipped = records("ucfrep")
    assert len(shipped) == 65 and shipped == records("ucfrep-sample.csv")


@needs_shared
def test_quva_marks_its_second_cycle():
    row = read_source(DATASETS / "quva").rows[0]
    assert row.cycles[0][0] == 0 and row.first_cycle == row.cycles[1]


@pytest.mark.parametrize(
    ("name", "seconds", "start"),
    [("-Id_000003_000013.mp4", 10, 10), ("-Id.mkv", 14, 25), ("-Id.mp4", 10, 10)],
)
def test_countix_times_fit_the_cut_or_the_whole_video(name, seconds, start, here):
    write_video(here / "clips" / "yoga" / name, 5 * seconds, fps=5)
    (here / "labels").mkdir()
    header = "video_id,kinetics_start,kinetics_end,repetition_start,repetition_end,count"
    (here / "labels" / "countix_val.csv").write_text(
        f"{header}\n-Id,3,13,5.0,9.0,4\n-Id,3,13,5.0,9.0,5.0\n"
    )
    dataset = read_source("labels", videos="clips")
    videos = survey(dataset, dataset.rows, probe, {}).found.values()
    assert [(v.start, v.end, v.labels.count) for v in videos] == [
        (start, start + 20, 4),
        (start, start + 20, 5),
    ]


@pytest.mark.parametrize(
    ("other", "refused"),
    [
        ("annotation/video_train.csv", False),
        ("annotation/train (1).csv", True),
        ("annotation/Train.xlsx", True),
        ("video/train/b.mp4", True),
        ("notes.txt", False),
    ],
)
def test_a_split_is_never_lacking_in_silence(other, refused, here, caplog):
    for name in ("annotation/valid.csv", "annotation/test.csv", other):
        (here / name).parent.mkdir(exist_ok=True, parents=True)
        (here / name).write_text(",type,name,count,L1,L2\n0,squat,a.mp4,1,0,4\n")
    if refused:
        with pytest.raises(PipelineError, match="no labels for its train split"):
            read_source(here)
    else:
        has_train = "train" in {row.split for row in read_source(here).rows}
        assert has_train == ("train" in other) != ("lacks the benchmark's train" in caplog.text)


def test_a_manifest_beside_a_benchmark_is_not_repaired(here):
    (here / "rc").mkdir()
    for name in ("rc/test.csv", "own.csv"):
        (here / name).write_text("name,count,L1,L2\na.mp4,1,30,10\n")
    dataset = read_sources(["rc", "own.csv"], None, None)
    shipped, own = dataset.rows
    assert resolve(shipped, dataset, "", Timeline.constant(40, 30))[0].labels.cycles == ((10, 30),)
    with pytest.raises(PipelineError, match="reversed"):
        resolve(own, dataset, "", Timeline.constant(40, 30))


def test_the_open_set_protocol_shares_the_regular_extraction(here, narrow):
    write_video("rc/video/valid/a.mp4", 8)
    for table in ("rc/annotation/valid.csv", "open/new_train.csv"):
        (here / table).parent.mkdir(exist_ok=True)
        (here / table).write_text(",type,name,count,L1,L2,L3,L4\n0,squant,a.mp4,2.0,0,4,4,30\n")
    assert ask("extract", "rc", "--plan", "fca", "--weights", narrow)["extracted"] == 1
    assert ask("extract", "open", "--videos", "rc/video", "--plan", "fca")["reused"] == 1
    one = {"listed": 1, "stored": 1}
    info = ask("store", "info")
    assert (info["videos"], info["labels"]) == (
        1,
        {"default": {"val": one}, "open-set": {"train": one}},
    )
