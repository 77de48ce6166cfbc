"""Teaching from end to end, on drawn people. The user counts two jumping jacks as one."""

import json
import shutil
import time
from pathlib import Path

import pytest
from figures import FPS, film, timeline
from support import ROOT, SHARED, ask, invoke, needs_shared, write_video

import pipeline
from data.timeline import Timeline
from extract.video import probe
from heads.runs.run import open_run
from workflows.review.labels import Label
from workflows.review.server import serving
from workflows.review.session import Edit, open_review

CLIPS = {"jack8": ("jack", 8, 8), "jack6": ("jack", 6, 7), "squat": ("squat", 5, 7)}
LIGHT = "--encoder", "light", "--plan", "dense"


def pictures(name):
    return film((timeline([CLIPS[name]]), 0.5, 0.7))


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    for name in CLIPS:
        write_video(folder / f"{name}.mp4", pictures(name), fps=FPS)
    rows = f"video,count,action,draft\n{folder}/jack8.mp4,4,double jack,\njack6.mp4,6,,yes\n"
    (folder / "labels.csv").write_text(rows)
    pipeline.teach(folder / "labels.csv", folder / "run")
    return folder


@pytest.fixture
def work(taught, here):
    shutil.copytree(taught, here, dirs_exist_ok=True)
    Path("all.csv").write_text("video,count\njack8.mp4,4\njack6.mp4,3\nsquat.mp4,5\n")


def test_one_correction_changes_its_action_alone_and_the_prediction_says_so(work):
    jack, squat = ask("predict", "jack6.mp4", "squat.mp4", "--run", "run")["predictions"]
    assert (jack["count"], jack["sets"][0]["name"]) == (3, "double jack")
    assert jack["alternatives"][0]["count"] == jack["followed"][0]["untaught"] == 6
    assert (squat["count"], squat["sets"][0]["name"], squat["followed"]) == (5, None, [])
    shown = invoke("predict", "jack6.mp4", "--run", "run").stdout
    assert "jack8.mp4 (double jack), 0s to 7s: 3 in place of 6" in shown
    assert pipeline.count("jack6.mp4", "run", first_cycle="0s-1.17s").count == 6


def test_scores_are_shown_once_a_correction_can_be_tested_on_another_video(work):
    Path("two.csv").write_text("video,count\njack8.mp4,4\nsquat.mp4,5\n")
    shown = invoke("teach", "two.csv").stdout
    assert "Learned 1 correction from 2 checked videos." in shown and "MAE" not in shown
    shown = invoke("teach", "all.csv").stdout
    assert "Before: 33% within one" in shown and "After: 100% within one" in shown


def test_a_run_holds_weights_and_json_and_no_path(taught):
    files = sorted((taught / "run").glob("[!.]*"))
    assert {file.suffix for file in files} == {".json", ".safetensors"}
    assert not any(taught.name.encode() in file.read_bytes() for file in files)


def test_train_gives_what_teach_gives_and_both_take_new_labels_without_force(work):
    Path("one.csv").write_text("video,count\njack8.mp4,4\n")
    for labels in ("one.csv", "all.csv"):
        invoke("extract", labels, *LIGHT)
        trained, taught = ask("train", "--head", "dense"), ask("teach", labels)
        assert trained | {"run": ""} == taught | {"run": ""}
    assert open_run("runs/dense").record.weights == open_run("runs/taught").record.weights
    counts = [(one["id"], one["before"], one["after"]) for one in taught["left_out"]]
    assert counts == [("jack6.mp4", 6, 3), ("jack8.mp4", 8, 4), ("squat.mp4", 5, 5)]
    assert (taught["before"]["mae"], taught["after"]["mae"]) == (pytest.approx(2 / 3), 0)
    assert ask("teach", "all.csv")["state"] == "up to date"


def test_the_commands_that_score_take_a_taught_run(work):
    assert "--store" in invoke("evaluate", "run", status=1).stderr
    invoke("extract", "all.csv", *LIGHT)
    store = "--store", "features.zarr"
    score = ask("evaluate", "run", *store)
    assert (score["mae"], score["videos"], score["builtin"]["mae"]) == (0, 2, 0.5)
    assert [row["mae"]["mean"] for row in ask("compare", "builtin", "run", *store)["rows"]] == [
        0.5,
        0,
    ]
    assert [p["count"] for p in ask("predict", "--run", "run", *store)["predictions"]] == [3, 4, 5]
    assert "jack6.mp4" in Path(ask("report", "run", *store)["report"]).read_text()


def test_a_fold_follows_no_exemplar_of_its_own_videos(work):
    Path("two.csv").write_text("video,count\njack8.mp4,4\nsquat.mp4,5\n")
    invoke("extract", "two.csv", *LIGHT)
    invoke("train", "--head", "dense", "--folds", 2)
    assert [row["count"] for row in ask("evaluate", "runs/dense")["predictions"]] == [8, 5]


@pytest.mark.parametrize(("name", "count"), [("jack6", 3), ("squat", 5)])
def test_a_stream_follows_a_taught_run(taught, name, count):
    stream = pipeline.Counter(taught / "run").stream(FPS, measures=False)
    for picture in pictures(name):
        stream.push(picture)
    assert stream.close()[-1].count == count


def test_a_correction_in_the_review_changes_similar_drafts_and_undoing_it_restores_them(work):
    Path("m.csv").write_text("video\njack8.mp4\njack6.mp4\nsquat.mp4\n")
    review = open_review("m.csv", pipeline.Counter())
    key = next(iter(review.manifest.rows))

    def wait_for(counts, notices):
        for _ in range(1200):
            overview = review.overview("", 9, "")
            shown = [one.count for one in sorted(overview["videos"], key=lambda one: one.id)]
            if (shown, len(overview["notices"])) == (counts, notices):
                return overview["notices"]
            time.sleep(0.05)
        pytest.fail(f"The counts are {shown}, with the notices {overview['notices']}.")

    def give(count):
        label = Label(count, (), (), None, False, "", False)
        review.edit(key, Edit(review.video(key)["cells"], label, {"count"}))

    with serving(review):
        wait_for([6, 8, 5], 0)
        give(4)
        assert "1 similar draft changed" in wait_for([3, 4, 5], 1)[0]
        give(None)
        wait_for([6, 8, 5], 2)


def test_a_movement_can_be_left_out(work):
    Path("none.csv").write_text("video,count\njack8.mp4,0\n")
    assert "this movement is not counted" in invoke("teach", "none.csv", "--out", "run").stdout
    counter = pipeline.Counter("run")
    assert [counter.count(f"{name}.mp4").count for name in ("jack6", "squat")] == [0, 5]
    assert counter.count("jack6.mp4", repeats=True).count == 6


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("jack8.mp4,,", "no checked label"),
        ("jack8.mp4,4,yes", "no checked label"),
        ("gone.mp4,4,", "gone.mp4"),
        ("jack8.mp4,4,\njack6.mp4,few,", "few"),
    ],
)
def test_labels_that_cannot_be_taught_are_named_and_the_run_is_kept(work, rows, message):
    before = Path("run/run.json").read_text()
    Path("bad.csv").write_text(f"video,count,draft\n{rows}\n")
    assert message in invoke("teach", "bad.csv", "--out", "run", status=1).stderr
    assert Path("run/run.json").read_text() == before


def test_a_run_of_format_3_keeps_its_rule(work):
    run = ROOT / "tests/fixtures/run-v3"
    assert json.loads((run / "run.json").read_text())["format_version"] == 3
    assert [pipeline.count(f"{name}.mp4", run).count for name in ("jack6", "squat")] == [3, 5]


@needs_shared
@pytest.mark.parametrize(
    ("label", "count"), [("4,", 3), ("32,", 24), (",0s-30s 30s-61s 61s-91s 91s-120s", 3)]
)
def test_a_correction_is_followed_to_either_level_of_cycles_within_cycles(here, label, count):
    video = SHARED / "cases/work_cycle.mp4"
    Path("labels.csv").write_text(f"video,count,cycles\n{video},{label}\n")
    pipeline.teach("labels.csv", "run")
    assert pipeline.count(video, "run", end="91s", measures=False).count == pytest.approx(
        count, rel=0.05
    )


def test_a_video_with_miscounted_packets_is_still_counted_and_taught(work, monkeypatch):
    true_probe, miscounted = probe.probe, Timeline.constant(8 * FPS + 5, FPS)
    monkeypatch.setattr(
        probe, "probe", lambda path, thorough: true_probe(path, True) if thorough else miscounted
    )
    pipeline.teach("labels.csv", "again")
    assert [one.rule.factor for one in open_run("again").exemplars] == [0.5]
    counted = pipeline.count("jack8.mp4", measures=False)
    assert counted.count == 8 and counted.span == pytest.approx((0, 8))
