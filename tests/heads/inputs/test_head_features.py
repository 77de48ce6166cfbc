"""Heads on any encoder's grid and channels, pooled as they were in training."""

from pathlib import Path

import numpy as np
import pytest
import torch
from head_helpers import make_head, make_sample, make_videos, small_request
from msgspec.structs import replace
from support import KIND, ask, invoke
from torch.nn import functional as F

from data.errors import PipelineError
from data.labels.history import set_rows
from data.store.store import Store
from data.views import CYCLE
from heads.evaluation import compare, evaluate
from heads.models.density import Batch
from heads.runs.run import open_run
from heads.training import train
from workflows.project.freshness import run_freshness

VIDEOS, RUN = make_videos(train=2, test=2), Path("run")


def encoded(video, kind):
    shape = CYCLE.cut(video).tokens, kind.grid, kind.grid, kind.channels
    return np.random.default_rng(video.end).normal(size=shape).astype(np.float16)


def store_of(name, *pooling, kind=KIND):
    store = Store(name)
    store.prepare(kind, {CYCLE: pooling}), set_rows(store, VIDEOS)
    for video in VIDEOS:
        store.write(video, CYCLE, CYCLE.cut(video), encoded(video, kind), {})
    return store


def test_a_finer_store_is_pooled_by_the_steps_of_the_training_store(here):
    store_of("own", 3), store_of("other", 4)
    train(small_request("own", RUN, "fc-v"))
    run, full = open_run(RUN), store_of("full", 7)
    expected = torch.from_numpy(encoded(VIDEOS[0], KIND)).float().movedim(-1, 1)
    expected = F.adaptive_avg_pool2d(F.adaptive_avg_pool2d(expected, 3), 2).movedim(1, -1)
    assert torch.allclose(run.read_sample(full, VIDEOS[0]).features[0].float(), expected, atol=2e-3)
    own, finer = evaluate(RUN), evaluate(RUN, "full")
    assert own.predictions == finer.predictions and not own.notes + finer.notes
    assert run.extraction_grid == 3 and "--grid 3 gives the same" in evaluate(RUN, "other").notes[0]
    assert "pooled" in run_freshness(small_request("full", RUN, "fc-v")).reason


def test_the_papers_preset_on_a_coarse_store_says_so_wherever_its_score_is_shown(here):
    store_of("features.zarr", 2)
    options = "--head", "fc-v", "--epochs", 1, "--set", "width=64"
    note = "ask for a grid of 7, and it is trained on 2"
    assert note in invoke("train", *options, "--preset", "paper").stderr
    assert note in invoke("evaluate").stdout and note in invoke("compare", "runs").stdout
    assert note in Path(ask("report")["report"]).read_text()
    assert "grid" not in invoke("train", *options, "--out", "light").stderr


@pytest.mark.parametrize(("grid", "channels"), [(1, 1), (4, 3), (16, 5)])
@pytest.mark.parametrize("stem", ["light", "paper"])
def test_a_head_trains_on_an_encoders_own_grid(here, grid, channels, stem):
    kind = replace(KIND, name="hf:some/model", grid=grid, channels=channels)
    store_of("own", grid, kind=kind)
    train(small_request("own", RUN, "fca", grid=grid, stem=stem, epochs=1))
    assert open_run(RUN).grid == grid and "hf:some/model" in evaluate(RUN).encoder


def test_every_cell_of_a_fine_grid_reaches_the_light_stem():
    head = make_head("fca", grid=16)
    batch = Batch.of([make_sample(8, grid=16)], head.device)
    features = batch.features[:, 0].requires_grad_()
    (head.stem(features, batch.mask) ** 3).sum().backward()
    assert (features.grad.abs().sum((0, 1, 4)) > 0).all()


def test_messages_and_tables_name_the_encoder(here):
    for name in ("timm:a", "timm:b"):
        store_of(name[-1], 1, kind=replace(KIND, name=name, encoder=name[-1] * 64))
        train(small_request(name[-1], Path("runs", name[-1]), "fc-v", epochs=1))
    with pytest.raises(PipelineError, match=r"timm:a.* against timm:b.*--encoder timm:a"):
        evaluate("runs/a", "b")
    assert [row.encoder[:6] for row in compare(["runs"]).rows] == ["timm:a", "timm:b"]
    assert "timm:b" in invoke("compare", "runs").stdout
