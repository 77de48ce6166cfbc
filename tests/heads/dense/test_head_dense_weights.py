"""The dense head's inputs, and its weights from the first release."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import ROOT

from heads.dense.distances import window_of
from heads.dense.embedding import CHANNELS
from heads.dense.head import count_repetitions
from heads.dense.network import BACKWARDS, FORWARDS, load_network, two_way_input
from heads.dense.period_scores import window_scores
from heads.inputs.samples import Sample
from heads.runs.run import open_run

RELEASED_RUN = ROOT / "tests" / "fixtures" / "dense-run-v1"


def circling(period, frames=240):
    """Features [frames, 3, 3, 8] that go round once in `period` frames."""
    angle = 2 * np.pi * (np.arange(frames) + 0.5) / period
    mix = np.random.default_rng(0).normal(size=(2, 72))
    features = np.column_stack([np.cos(angle), np.sin(angle)]) @ mix
    return torch.from_numpy(features.reshape(-1, 3, 3, 8)).float()


def test_the_cues_have_no_units():
    features = circling(20).flatten(1, 2)
    features += torch.randn(features.shape, generator=torch.Generator().manual_seed(0)) / 3
    plain, scaled = (
        two_way_input(window_of(x, 1 / 30), 20) for x in (features, 500 * features + 9)
    )
    torch.testing.assert_close(plain.cues, scaled.cues, atol=1e-2, rtol=0)


@torch.no_grad()
def test_a_window_that_is_played_backwards_gives_its_scores_in_the_order_of_time():
    features = circling(20, frames=120).flatten(1, 2)
    features[:50] = features[50]  # It rests first.
    features += torch.randn(features.shape, generator=torch.Generator().manual_seed(0)) / 30
    for way in (FORWARDS, BACKWARDS):
        rests = window_scores(load_network(), features, 1 / 30, 40, way)[:, -1].exp()
        assert rests[:10].mean() > 0.5 > rests[-10:].mean()


def test_a_run_of_the_first_release_keeps_its_tensors_ignores_the_cues_and_counts():
    head = open_run(RELEASED_RUN, "cpu").head
    loaded = head.state_dict()
    for name, tensor in load_file(RELEASED_RUN / "best.safetensors").items():
        assert torch.equal(loaded[name], tensor)
    features, edges = circling(30), np.arange(241) / 30
    inputs = two_way_input(window_of(features.flatten(1, 2), 1 / 30), 20)
    assert torch.equal(head.network(inputs), head.network(inputs._replace(cues=-inputs.cues)))
    found = head.count(Sample((features,), edges, (edges[:-1],)))
    assert found.whole == 8 and found.confidence > 0.5


def test_a_run_without_the_pose_embedding_ignores_it():
    network = open_run(RELEASED_RUN, "cpu").head.network
    features = torch.randn(60, 9, CHANNELS, generator=torch.Generator().manual_seed(0))
    poses = network.pose_embedding.poses(features)
    plain, embedded = (two_way_input(window_of(features, 1 / 30, p), 20) for p in (None, poses))
    assert torch.equal(network(plain), network(embedded))
    assert not torch.equal(load_network()(plain), load_network()(embedded))


@pytest.mark.parametrize("seed", range(3))
def test_other_features_with_the_shape_of_light_s_are_counted(seed):
    rng = np.random.default_rng(seed)
    period = rng.integers(12, 40)
    angle = 2 * np.pi * (np.arange(7 * period) + 0.5) / period
    features = np.column_stack([np.cos(angle), np.sin(angle)]) @ rng.normal(size=(2, 9 * CHANNELS))
    features = (features + rng.normal(0, 0.3, features.shape)) * 10 ** rng.uniform(-2, 2)
    edges = np.arange(len(features) + 1) / 30
    assert count_repetitions(load_network(), features.reshape(-1, 9, CHANNELS), edges).whole == 7
