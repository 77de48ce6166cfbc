"""What a head costs, and the matrices and neighbours that the report shows."""

import base64
import html
import io
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from head_helpers import make_head, make_sample, make_store, make_videos, small_request
from PIL import Image
from support import ask
from torch import nn

from heads.counting import count_sample
from heads.evaluation import evaluate
from heads.models.density import Batch
from heads.report import inspection, write_run_report
from heads.report.cost import multiply_adds
from heads.runs.run import open_run, open_store_for
from heads.training import train

CPU = torch.device("cpu")


def test_operations_are_counted_inside_a_transformer_layer():
    layer = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True).eval()
    with torch.no_grad():
        found = multiply_adds(lambda: layer(torch.zeros(1, 10, 16)))
    assert found == 10 * (4 * 16 * 16 + 2 * 16 * 32 + 2 * 10 * 16)


def test_adaptation_at_test_time_costs_operations():
    def operations(steps):
        head = make_head("fc-v", adapt={"steps": steps})
        return multiply_adds(lambda: count_sample(head, make_sample(12), True))

    assert operations(2) - operations(1) == operations(1) - operations(0) > 0


def test_cost_gives_a_row_for_each_run(project):
    [row] = ask("cost", "runs")["rows"]
    stored = open_run("runs/htrm").head.state_dict()
    assert row["parameters"] == sum(tensor.numel() for tensor in stored.values())
    assert (row["head"], row["tokens"]) == ("htrm", 64) and row["multiply_adds"] > 3 * 64**3
    assert "plan dense" in ask("cost", "builtin", status=1)["error"]
    Path("features.zarr").rename("moved.zarr")
    make_store(Path("own.zarr"), make_videos(unsplit=4), ["fca", "dense"])
    train(small_request(Path("own.zarr"), Path("fca"), "fca", epochs=1))
    assert [row["run"] for row in ask("cost", "builtin", "fca")["rows"]] == ["builtin", "fca"]


@pytest.mark.parametrize("name", ["htrm", "transrac"])
def test_the_learned_matrices_of_a_periodic_video_show_its_period(name):
    sample = make_sample(64, views=2)
    for view in sample.features:
        view[:] = view[:8].repeat(8, 1, 1, 1)
    with torch.no_grad():
        matrices = make_head(name, scales=[1, 8], detrend=0).matrices(sample)
    assert list(matrices) == [1, 8]
    for matrix in matrices.values():
        assert np.argmax([matrix.diagonal(lag).mean() for lag in range(2, 14)]) + 2 == 8


def test_a_report_draws_a_matrix_for_each_scale(project):
    run = open_run("runs/htrm")
    shown = dict(inspection.inspect_videos(run, open_store_for(run), evaluate(run).predictions))
    assert len(shown) == 4
    for inside in shown.values():
        assert list(inside.matrices) == ["scale 1", "scale 4", "scale 8"]
        content = base64.b64decode(inside.matrices["scale 4"].partition(",")[2])
        assert Image.open(io.BytesIO(content)).size == (64, 64)


def test_a_report_names_the_nearest_training_videos(project):
    train(small_request(Path("features.zarr"), Path("fca"), "fca", **{"tka.k": 3}))
    page, run = html.unescape(write_run_report("fca").read_text()), open_run("fca")
    store = open_store_for(run)
    with torch.no_grad():
        cycles = {
            video.id: run.head.encode(Batch.of([run.read_sample(store, video)], CPU))[1]
            for video in store.videos()
        }
    cards = re.findall(r"<h3>(.*?)</h3>.*?class=\"neighbours\">(.*?)</table>", page, re.S)
    assert len(cards) == 4
    for name, table in cards:
        fitted = [other for other in cycles if other.startswith("train/")]
        nearest = sorted(fitted, key=lambda other: (cycles[other] - cycles[name]).norm())
        assert re.findall(r"train/\d+\.mp4", table) == nearest[:3]
