"""The store as a torch Dataset."""

import functools
import http.server
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from support import features_of, fill, record
from torch.nn.functional import adaptive_avg_pool2d
from torch.utils.data import DataLoader

from data.errors import PipelineError
from data.transfer import copy_store
from heads.dataset import StoreDataset

VIDEOS = [
    record("a", 40, count=2, cycles=((0, 20), (20, 40))),
    record("b", 24, count=5),
    record("c", 30),
    record("d", 30, count=3, draft=True),
    record("e", 30, split="test", count=0),
]

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture(params=["s.zarr", "s.h5", "s.zip", "http"])
def location(request, here, monkeypatch):
    monkeypatch.setenv("PIPELINE_CACHE_MB", "0")
    if request.param == "http":
        copy_store(fill("a.zarr", VIDEOS, ["dense"]).location, "b.zarr")
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=here)
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            yield f"http://127.0.0.1:{server.server_port}/b.zarr"
            server.shutdown()
    else:
        yield fill(request.param, VIDEOS, ["dense"]).location


def test_workers_give_padded_batches_of_the_stored_features(location):
    dataset = StoreDataset(location, "dense", "train")
    assert dataset[0]["id"] == "a"  # The parent has read before the workers start.
    [batch] = DataLoader(dataset, 2, num_workers=2, collate_fn=dataset.collate, timeout=60)
    assert batch["id"] == ["a", "b"] and batch["mask"].sum(1).tolist() == [20, 12]
    for features, mask, video in zip(batch["features"], batch["mask"], VIDEOS, strict=False):
        np.testing.assert_array_equal(features[mask, 0], features_of(video, "dense"))
        assert not features[~mask].any()
    assert batch["count"].tolist() == [2, 5] and batch["has_density"].tolist() == [True, False]
    assert batch["density"].view(2, 2, 10).sum(2).numpy() == pytest.approx(np.eye(2)[[0, 0]].T)
    assert batch["seconds"][0, -1].tolist() == pytest.approx([38 / 30, 40 / 30])


def test_views_are_stacked_and_pooled_and_it_can_be_pickled(here):
    fill("s.zarr", VIDEOS, ["uniform1", "uniform8"], grid=3)
    dataset = StoreDataset(Path("s.zarr"), ["uniform8", "uniform1"], grid=2, labelled=False)
    item = pickle.loads(pickle.dumps(dataset))[3]
    whole = torch.from_numpy(features_of(VIDEOS[3], "uniform1", 3)).float().movedim(3, 1)
    expected = adaptive_avg_pool2d(whole, 2).movedim(1, 3)
    np.testing.assert_allclose(item["features"][:, 1], expected, atol=2e-3, rtol=0)
    assert len(dataset) == 5 and item["count"].isnan()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"views": ["dense", "uniform4"]}, "one plan"),
        ({"views": "cycle"}, "has cycle"),
        ({"split": "tset"}, "'test'"),
        ({"grid": 3}, "cannot grow"),
    ],
)
def test_what_the_store_cannot_give_is_refused(options, cause, here):
    fill("s.zarr", VIDEOS[-1:])
    with pytest.raises(PipelineError, match=cause):
        StoreDataset("s.zarr", **options)
