"""The dense head's weights: how they are trained, that they are the recorded ones, old ones."""

import hashlib
import json

import numpy as np
import torch
from safetensors.torch import load_file
from scipy.special import expit
from support import ROOT

from heads.dense.confidence import confidence_of
from heads.dense.distances import window_of
from heads.dense.network import PREDICTORS, SHIPPED_WEIGHTS, load_network, two_way_input
from heads.inputs.samples import Sample
from heads.runs.run import open_run
from recipes.networks import fit_calibration
from recipes.training.examples import Recording, batches
from recipes.training.loop import train_networks

RELEASED_RUN = ROOT / "tests" / "fixtures" / "dense-run-v1"


def recording(period, fold, seed=0, frames=240):
    """Features [frames, 3, 3, 8] that go round once in `period` frames, at 30 a second."""
    done = np.arange(frames + 1) / period
    angle = np.pi * (done[:-1] + done[1:])
    mix = np.random.default_rng(seed).normal(size=(2, 72))
    features = np.column_stack([np.cos(angle), np.sin(angle)]) @ mix
    return Recording(features.reshape(-1, 3, 3, 8), np.arange(frames + 1) / 30, done, fold, 1)


def same(one, other):
    return all(map(torch.equal, one.parameters(), other.parameters()))


def test_the_shipped_weights_are_those_that_the_rebuild_recorded():
    record = json.loads(SHIPPED_WEIGHTS.with_suffix(".json").read_text())
    start = ROOT / "recipes" / "start.safetensors"
    assert hashlib.sha256(SHIPPED_WEIGHTS.read_bytes()).hexdigest() == record["sha256"]
    assert hashlib.sha256(start.read_bytes()).hexdigest() == record["start_sha256"]


def test_a_network_learns_nothing_from_its_held_out_fold_or_from_its_companions():
    start, common = load_network(), recording(20, fold=0)
    ours, theirs = ([common, recording(30, fold=1, seed=seed)] for seed in (1, 2))
    kept, full = train_networks(start, ours, [[1], []], updates=2, seed=0)
    other_full, other_kept = train_networks(start, theirs, [[], [1]], updates=2, seed=0)
    assert same(kept, other_kept)
    assert not same(full, other_full) and not same(kept, start)


def test_an_example_s_label_is_the_period_that_its_distances_show():
    stream = batches(np.random.default_rng(0), [recording(24, fold=0)])
    examples = [example for _ in range(10) for example in next(stream) if example.fold == 0]
    steady = [e for e in examples if e.rate.all() and np.ptp(e.rate) < 1e-6]
    assert len(steady) > 10
    for window, rate, _ in steady:
        lags = np.arange(round(0.6 / rate[0]), round(1.4 / rate[0]))
        nearest = min(lags, key=lambda lag: window.distances.diagonal(lag).median())
        assert abs(nearest - 1 / rate[0]) <= 1


def test_the_cues_have_no_units():
    features = torch.from_numpy(recording(20, 0).features).float().flatten(1, 2)
    features += torch.randn(features.shape, generator=torch.Generator().manual_seed(0)) / 3
    plain, scaled = (
        two_way_input(window_of(x, 1 / 30), 20) for x in (features, 500 * features + 9)
    )
    torch.testing.assert_close(plain.cues, scaled.cues, atol=1e-2, rtol=0)


def test_calibration_recovers_known_probabilities():
    rng = np.random.default_rng(0)
    predictors = rng.normal(size=(5000, PREDICTORS))
    truth = expit(predictors @ rng.normal(size=PREDICTORS))
    fitted = fit_calibration(predictors, rng.random(len(predictors)) < truth)
    assert np.abs(confidence_of(predictors, fitted) - truth).mean() < 0.02


def test_a_run_of_the_first_release_keeps_its_tensors_ignores_the_cues_and_counts():
    head = open_run(RELEASED_RUN, "cpu").head
    loaded = head.state_dict()
    for name, tensor in load_file(RELEASED_RUN / "best.safetensors").items():
        assert torch.equal(loaded[name], tensor)
    features, edges = recording(30, 0)[:2]
    features = torch.from_numpy(features).float()
    inputs = two_way_input(window_of(features.flatten(1, 2), 1 / 30), 20)
    assert torch.equal(head.network(inputs), head.network(inputs._replace(cues=-inputs.cues)))
    found = head.count(Sample((features,), edges, (edges[:-1],)))
    assert found.whole == 8 and found.confidence > 0.5
