"""`builtin` as what training starts from, and as what a trained run is read against."""

import dataclasses
from pathlib import Path

import pytest
import torch
from head_helpers import make_store, make_videos
from msgspec.structs import replace
from support import ask, invoke
from torch import nn

from data.store.store import Store
from heads import catalog, counting
from heads.base import Count, Head
from heads.evaluation import evaluate
from heads.evaluation.metrics import is_clearly_better
from heads.request import TrainRequest
from heads.runs.run import open_run
from heads.training import train
from heads.training.checkpoint import Checkpoint
from workflows.project.freshness import evaluation_freshness

STORE, RUN = Path("features.zarr"), Path("runs/htrm")


class Constant(Head):
    """It starts at 5, and training draws it to the training videos' count."""

    def __init__(self, settings, channels, grid):
        super().__init__(settings, channels, grid)
        self.answer = nn.Parameter(torch.tensor(5.0))

    def loss(self, samples, rng):
        return (self.answer - samples[0].count).abs()

    def count(self, sample):
        return Count(self.answer.double().numpy(force=True)[None].copy(), sample.edges[[0, -1]])


@pytest.fixture
def request_for(here, monkeypatch):
    spec = catalog.HEADS["dense"]._replace(head=f"{__name__}:Constant")
    monkeypatch.setitem(catalog.HEADS, "constant", spec)

    def prepare(held_out, **settings):
        videos = make_videos(train=2, test=1, val=len(held_out))
        counts = zip(videos, [9, 9, 9, *held_out], strict=True)
        make_store(
            STORE, [replace(v, labels=replace(v.labels, count=n)) for v, n in counts], ["dense"]
        )
        settings = {"epochs": 4, "lr": 1, "schedule": "constant"} | settings
        return TrainRequest(str(STORE), "constant", RUN, settings=settings)

    return prepare


@pytest.mark.parametrize(
    ("held_out", "settings", "epoch"),
    [([5, 5, 5], {}, 0), ([7, 7, 7], {}, 2), ([9], {}, 0), ([], {}, 0), ([], {"holdout": 0}, 4)],
)
def test_the_starting_weights_go_only_if_held_out_videos_say_so(
    request_for, held_out, settings, epoch
):
    assert train(request_for(held_out, **settings)).best.epoch == epoch
    assert open_run(RUN).head.answer.item() == pytest.approx(5 + epoch, abs=1e-3)


def test_a_resumed_training_still_has_the_starting_weights_to_beat(request_for, monkeypatch):
    request, save = request_for([5, 5, 5]), Checkpoint.save

    def save_and_stop(self, path):
        save(self, path)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        train(request)
    assert (train(request).best.mae, open_run(RUN).head.answer.item()) == (0, 5)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [([9, 9, 6, 6], True), ([9, 6, 6, 6], False), ([9, 9, 3, 4], False), ([6, 6, 6, 6], False)],
)
def test_one_lucky_video_or_a_gain_within_the_noise_is_no_evidence(answers, expected):
    assert is_clearly_better([9] * 4, answers, rival=[6] * 4) is expected


def test_dense_on_a_few_clips_counts_as_builtin_does_and_says_so(here):
    make_store(STORE, make_videos(train=2, test=1), ["dense"])
    trained = invoke("train", "--head", "dense", "--epochs", 1, "--set", "lr=0.05").stdout
    assert "from 2 checked videos" in trained and not open_run("runs/dense").record.history
    assert evaluate("runs/dense").predictions == evaluate("builtin").predictions
    invoke("report")


def test_builtin_stands_beside_a_runs_score_and_is_counted_once(project, monkeypatch):
    scored = [video for video in Store(STORE).videos() if video.split == "test"]
    make_store(STORE, scored[1:], ["dense"])
    assert ask("evaluate")["builtin"] is None  # It would be a score on other videos.
    make_store(STORE, scored, ["dense"])
    assert evaluation_freshness(RUN, None).state == "stale"
    own = ask("evaluate", "builtin")
    expected = {name: own[name] for name in ("mae", "obo", "videos", "rmse")}
    assert ask("compare", "runs")["rows"][0]["builtin"] == expected and own["builtin"] is None

    predict = counting.count_store

    def only_trained(run, *given):
        assert run.name != "builtin"
        return predict(run, *given)

    monkeypatch.setattr(counting, "count_store", only_trained)
    shown = f"{own['mae']:.3f} / {own['obo']:.2f}"
    assert ask("evaluate")["builtin"] == expected and "\nbuiltin " in invoke("evaluate").stdout
    assert shown in invoke("compare", "runs").stdout
    assert f'id="builtin">{shown}' in Path(ask("report")["report"]).read_text()


def test_the_dense_head_is_validated_on_the_counts_of_predict(here, monkeypatch):
    store = make_store(STORE, make_videos(train=2, val=3, test=1), ["dense"])
    describe = counting._describe  # The bare head does not pass through it.
    monkeypatch.setattr(counting, "_describe", lambda *given: with_more(describe(*given)))

    def with_more(subject):
        return dataclasses.replace(subject, estimate=subject.estimate + 100)

    train(TrainRequest(str(STORE), "dense", RUN, settings={"steps": 1, "min_validation": 3}))
    predicted = evaluate("builtin", store, "val").unrounded.mae
    assert open_run(RUN).record.start.mae == pytest.approx(predicted) and predicted > 5
