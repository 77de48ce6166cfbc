"""First cycles that `builtin` proposes: docs/labels.md."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, ask, invoke, write_video

import pipeline
from data import open_store
from data.errors import UsageError
from data.prediction import Repetition
from data.records import Problem
from extract.extraction import ExtractRequest, extract
from workflows.proposals import typical

STORE = "features.zarr"


def circling(path, period, frames=90):
    """A disc that goes round."""
    rows, columns = np.mgrid[:64, :64]
    places = 32 + 32j + 16 * np.exp(2j * np.pi * np.arange(frames) / period)
    discs = [abs(rows + 1j * columns - place) < 12 for place in places]
    write_video(path, [np.uint8(30 + disc[..., None] * [200, 120, 40]) for disc in discs], fps=15)


def test_the_countix_config_runs_on_proposals_and_every_result_says_so(here):
    header = "video_id,kinetics_start,kinetics_end,repetition_start,repetition_end,count"
    periods = {"train": 15, "test": 12}
    for split, period in periods.items():
        circling(f"datasets/countix-av/{split}_000020_000026.mp4", period)
        table = f"{header}\n{split},20,26,21.0,25.0,{60 // period}\n"
        Path(f"datasets/countix-av/countix_{split}.csv").write_text(table)
    config = (ROOT / "configs/fca-rac-countix.yaml").read_text()
    light = "reports: false\nstores:\n  countix-av: {path: features.zarr, encoder: light}\n"
    Path("pipeline.yaml").write_text(
        config.replace("preset: paper", "settings: {epochs: 1}") + light
    )
    invoke("run")
    assert {stage["state"] for stage in ask("status")["stages"]} == {"fresh"}
    for video in open_store(STORE).videos():
        path = f"datasets/countix-av/{video.split}_000020_000026.mp4"
        found = pipeline.count(path, start="1s", end="5s", repeats=True, measures=False).repetitions
        spans = [(round(15 * one.start), round(15 * one.end)) for one in found]
        assert video.labels.is_proposed and video.labels.first_cycle in spans

    run, note = "runs/fca-countix-av", "builtin proposed 1 of these 1 first cycles"
    assert [row["proposed"] for row in ask("evaluate", run)["predictions"]] == [True]
    invoke("report", run)
    shown = [invoke(command, run).stdout for command in ("evaluate", "compare")]
    for text in [*shown, Path(run, "report.html").read_text()]:
        assert note in text and "training videos had a proposed first cycle" in text

    video = shutil.copy("datasets/countix-av/test_000020_000026.mp4", "new.mp4")
    assert "--propose-first-cycles" in invoke("predict", video, "--run", run, status=1).stdout
    counting = "predict", video, "--run", run, "--repeats", "--propose-first-cycles"
    assert "proposed by builtin" in invoke(*counting, "--report").stdout
    assert "proposed by builtin" in Path("counts.html").read_text()
    assert not ask(*counting, "--first-cycle", "0-12")["predictions"][0]["proposed"]
    with pytest.raises(UsageError, match="needs no first cycle"):
        pipeline.count(video, propose_first_cycles=True)
    Path("m.csv").write_text("video,count\nnew.mp4,7\n")
    options = "--store", "other.zarr", "--encoder", "light", "--plan", "fca"
    assert ask("extract", "m.csv", *options, "--propose-first-cycles")["no_first_cycle"] == []


def test_a_proposal_is_made_once_keeps_its_mark_and_gives_way_to_any_label(here):
    for seed, name in enumerate("abcde"):
        write_video(f"{name}.mp4", 8, seed, size=(64, 48), fps=4)
    answers = {"a.mp4": (0.5, 1.5), "d.mp4": None, "e.mp4": Problem("e.mp4", "it is damaged")}
    asked = []

    def propose(dataset):
        asked.append([row.id for row in dataset.rows])
        assert {row.count for row in dataset.rows} <= {None, 1}
        return {row.id: answers[row.id] for row in dataset.rows}

    def fill(source="m.csv", **options):
        return extract(ExtractRequest(source, STORE, ["fca"], encoder="light", **options))

    def state(store=STORE):
        videos = open_store(store).videos()
        return {v.id: (v.labels.first_cycle, v.labels.is_proposed) for v in videos}

    rows = "video,count,first_cycle\na.mp4,2,\nb.mp4,2,0-4\nc.mp4,0,\nd.mp4,,\n"
    Path("m.csv").write_text(rows + "e.mp4,3,\n")
    [failed] = fill(propose=propose).failed
    assert failed.id == "e.mp4" and "it is damaged" in failed.reason
    Path("m.csv").write_text(rows)
    proposed = {"a.mp4": ((2, 6), True), "b.mp4": ((0, 4), False)}
    proposed |= dict.fromkeys(["c.mp4", "d.mp4"], (None, False))
    for options in ({"propose": propose}, {}, {"propose": propose, "prune": True}):
        assert not fill(**options).failed and state() == proposed
    assert asked == [["a.mp4", "d.mp4", "e.mp4"]]

    assert "2-6 (proposed)" in invoke("store", "labels", STORE).stdout
    invoke("store", "copy", STORE, "copy.zarr")
    invoke("store", "labels", STORE, "--out", "out.csv")
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["first_cycle"] == ""
    assert ask("store", "labels", STORE, "--from", "out.csv")["labels"]["changed"] == 0
    invoke("extract", "out.csv", "--store", "again.zarr", "--plan", "fca", "--encoder", "light")
    assert state("copy.zarr") == state("again.zarr") == proposed

    Path("theirs.csv").write_text("video,first_cycle\na.mp4,2-6\n")
    assert not fill("theirs.csv").failed and not fill(propose=propose).failed
    assert state()["a.mp4"] == ((2, 6), False)
    fill(replace=True)
    assert state()["a.mp4"] == (None, False) and len(asked) == 1


def test_the_proposal_is_the_earliest_repetition_of_median_length():
    spans = [(0, 3), (3, 4), (4, 6), (6, 8), (8, 13)]
    assert typical([Repetition(a, b, b - a, 1) for a, b in spans]) == (4, 6)
