"""Every head learns to count generated features, and counts those of other videos."""

import math

import pytest
from head_helpers import make_store, make_videos

from heads.counting import count_store
from heads.evaluation import evaluate
from heads.request import TrainRequest
from heads.runs.run import open_run, open_store_for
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


def test_tka_learns_its_attention_at_the_papers_rate_and_max_pooling_is_its_top_1(
    trained_project, tmp_path
):
    def trained(name, **tka):
        settings = {"epochs": 2, "batch_size": 2, "width": 64, "tka": {"length": 2} | tka}
        store, out = str(trained_project / "features.zarr"), tmp_path / name
        train(TrainRequest(store, "fca", out, preset="paper", settings=settings))
        run = open_run(out)
        counts = count_store(run, open_store_for(run)).predictions
        return run.head, [count.density.values.sum() for count in counts]

    (head, ten), (_, one) = trained("ten"), trained("one", k=1)
    assert trained("max", fusion="max")[1] == one != ten
    assert head.settings.lr * head.settings.tka.lr == 2e-6
    assert abs(head.fusion.rank_bias[0].item() - math.log(10)) > 0.01
