"""Every head learns to count generated features, and counts those of other videos."""

import pytest
from head_helpers import make_store, make_videos

from heads.evaluation import evaluate
from heads.request import TrainRequest
from heads.training import train


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("learning") / "features.zarr"
    return make_store(path, make_videos(train=60, test=30), ["htrm", "fca"])


@pytest.mark.parametrize(
    ("head", "share"), [("htrm", 0.5), ("transrac", 0.7), ("fca", 0.5), ("fc-v", 0.7), ("v-v", 0.7)]
)
def test_a_head_beats_the_constant_and_the_first_cycle_rule(store, tmp_path, head, share):
    train(TrainRequest(store.location, head, tmp_path, settings={"steps": 120, "width": 64}))
    result = evaluate(tmp_path)
    assert result.mae <= share * result.constant.mae
    assert result.mae <= share * (result.first_cycle_rule or result.constant).mae
