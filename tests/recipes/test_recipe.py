"""The recipe that makes the shipped weights, at a tiny size."""

import csv
import hashlib
import json
import runpy

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from figures import film, timeline
from safetensors.torch import load_file
from scipy.special import expit
from support import ROOT, write_video

import pipeline
from data.sources.content import content_hash
from heads.dense.confidence import confidence_of
from heads.dense.distances import squared_distances
from heads.dense.embedding import CHANNELS, PoseEmbedding
from heads.dense.network import COUNT_PREDICTORS, SHIPPED_WEIGHTS, load_network
from heads.inputs.samples import Sample
from recipes import datasets, networks
from recipes.__main__ import main
from recipes.random_draws import wander
from recipes.training import loop, placing
from recipes.training.calibration import fit_logistic
from recipes.training.embedding import train_embeddings
from recipes.training.examples import Recording, batches

EMBEDDINGS = dict.fromkeys([0, 1], PoseEmbedding())


def recording(period, fold, seed=0, frames=240):
    """Features [frames, 3, 3, 8] that go round once in `period` frames, at 30 a second."""
    done = np.arange(frames + 1) / period
    angle = np.pi * (done[:-1] + done[1:])
    mix = np.random.default_rng(seed).normal(size=(2, 72))
    features = np.column_stack([np.cos(angle), np.sin(angle)]) @ mix
    return Recording(features.reshape(-1, 3, 3, 8), np.arange(frames + 1) / 30, done, fold, 1)


def same(one, other):
    return all(map(torch.equal, one.parameters(), other.parameters()))


def trained(recordings, folds, checkpoint, updates=2):
    start = networks.load_start()
    return loop.train_networks(
        dict.fromkeys(folds, start),
        recordings,
        EMBEDDINGS,
        loop.FINE_TUNING,
        updates,
        0,
        checkpoint,
    )


def run(command, *arguments, status=0):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture
def material(here, monkeypatch):
    """Four clips and three pose files. The clip b is for test, and c is in its group."""
    for seed, name in enumerate(["workout", "a", "b", "c"]):
        write_video(here / f"{name}.mp4", film((timeline([("squat", 3, 3)]), 0.5, 0.7), seed=seed))
    for seed in range(3):
        np.save(here / f"{seed}.npy", recording(30, 0, seed).features.reshape(240, -1))
    (here / "workouts.csv").write_text("video,count,group\nworkout.mp4,3,\nc.mp4,3,bo\n")
    poses = "".join(f"{seed}.npy,8,30\n" for seed in range(3))
    (here / "countix-fitness-pose.csv").write_text(f"video,count,fps\n{poses}")
    (labels := here / "labels").mkdir()
    (labels / "wild.csv").write_text(
        "video,count,split,group\na.mp4,3,train,Ann\nb.mp4,3,test,Bo\n"
    )
    wild = datasets.SOURCES[-1]
    monkeypatch.setitem(vars(wild), "labels", labels / "wild.csv")
    monkeypatch.setattr(datasets, "LABELS", labels)
    threads = torch.get_num_threads()
    yield here
    torch.set_num_threads(threads)


def test_every_step_runs_and_the_benchmark_counts_as_predict_does(material):
    small = material, "work", "--encoder", "light", "--drawn", 1
    run(main, "pretrain", "start.safetensors", "--updates", 1)
    assert load_file("start.safetensors").keys() == load_file(SHIPPED_WEIGHTS).keys()
    assert "5 real" in run(main, "features", *small)  # Bo's two clips are not among them.
    run(main, "train", *small, "nets", "--updates", 1)
    assert "finished" in run(main, "train", *small, "nets", "--updates", 1, status=1)

    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "counting.py"))["main"]
    assert "Test clips" in run(benchmark, material, "nets", "--test", "--csv", "counts.csv")
    with (material / "counts.csv").open() as table:
        rows = {row["video"]: row for row in csv.DictReader(table)}
    own = datasets.real_clips(material)[0].fold
    for name, fold in (("workout.mp4", own), ("b.mp4", None)):
        weights = networks.weights_file(material / "nets", fold)
        found = pipeline.Counter(networks.Candidate(weights)).count(name)
        assert (rows[name]["count"], rows[name]["confidence"]) == ("3", str(found.confidence))

    run(main, "train", *small, "trial", "--updates", 1, "--fold", own)
    files = (networks.weights_file(material / name, own) for name in ("nets", "trial"))
    assert same(*map(load_network, files)) and "Workouts" in run(benchmark, material, "trial")

    shipped, listed = material / "builtin.safetensors", material / "videos.txt"
    networks.ship(material / "nets", datasets.real_clips(material), shipped, listed)
    assert load_network(shipped).confidence.any()
    seen = [content_hash(material / f"{name}.mp4")[:16] in listed.read_text() for name in "abc"]
    assert seen == [True, False, False]

    (material / "workouts.csv").unlink()
    assert isinstance(
        CliRunner().invoke(benchmark, [str(material), "nets"]).exception, pipeline.PipelineError
    )


def test_the_shipped_weights_are_those_that_the_recipe_recorded():
    record = json.loads(SHIPPED_WEIGHTS.with_suffix(".json").read_text())
    assert hashlib.sha256(SHIPPED_WEIGHTS.read_bytes()).hexdigest() == record["sha256"]
    assert hashlib.sha256(networks.START.read_bytes()).hexdigest() == record["start_sha256"]


def test_a_network_learns_nothing_from_its_held_out_fold_or_from_its_companions(tmp_path):
    common = recording(20, fold=0)
    ours, theirs = ([common, recording(30, fold=1, seed=seed)] for seed in (1, 2))
    one, other = (
        trained(ours, [1, None], tmp_path / "a"),
        trained(theirs, [None, 1], tmp_path / "b"),
    )
    assert same(one[1], other[1])
    assert not same(one[None], other[None]) and not same(one[1], networks.load_start())


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 2)
    recordings, save, saves = [recording(20, fold=0)], loop._save, []
    whole = trained(recordings, [None], tmp_path / "whole", updates=3)

    def save_and_stop(*arguments):
        save(*arguments)
        saves.append(arguments[-1])
        if len(saves) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        trained(recordings, [None], tmp_path / "parts", updates=3)
    assert same(trained(recordings, [None], tmp_path / "parts", updates=3)[None], whole[None])
    assert saves == [2, 3]


def test_an_example_s_label_is_the_period_that_its_distances_show():
    stream = batches(np.random.default_rng(0), [recording(24, fold=0)], EMBEDDINGS)
    examples = [example for _ in range(10) for example in next(stream) if example.fold == 0]
    steady = [e for e in examples if e.rate.all() and np.ptp(e.rate) < 1e-6]
    assert len(steady) > 10
    for window, rate, _ in steady:
        lags = np.arange(round(0.6 / rate[0]), round(1.4 / rate[0]))
        nearest = min(lags, key=lambda lag: window.distances.diagonal(lag).median())
        assert abs(nearest - 1 / rate[0]) <= 1


def test_calibration_recovers_known_probabilities():
    rng = np.random.default_rng(0)
    predictors = rng.normal(size=(5000, COUNT_PREDICTORS))
    truth = expit(predictors @ rng.normal(size=COUNT_PREDICTORS))
    fitted = fit_logistic(predictors, rng.random(len(predictors)) < truth)
    assert np.abs(confidence_of(predictors, fitted) - truth).mean() < 0.02


@pytest.mark.parametrize(("count", "is_missed"), [(24, False), (6, False), (12, True)])
def test_a_count_is_placed_where_the_action_is_if_the_network_counts_otherwise(
    count, is_missed, monkeypatch
):
    if is_missed:
        monkeypatch.setattr(placing, "cycles_seen", lambda *_: np.zeros(1))
    action = recording(20, None).features
    features = np.concatenate([action[:1].repeat(120, 0), action])
    features += np.random.default_rng(0).normal(0, 0.1, features.shape)
    edges = np.arange(len(features) + 1) / 30
    sample = Sample((torch.from_numpy(features).half(),), edges, (edges[:-1],), count=count)
    done = placing.repetitions_done(sample, networks.load_start(), is_trimmed=False)
    assert done[-1] == pytest.approx(count) and (np.diff(done) >= 0).all()
    assert done[100] < 0.15 * count and done[240] == pytest.approx(count / 2, rel=0.2)


def test_the_embedding_learns_to_ignore_what_does_not_repeat_and_nothing_from_its_held_out_fold():
    pose, camera = np.random.default_rng(0).normal(size=(2, 2, 9 * CHANNELS))

    def shaken(seed, fold):
        clean = recording(20 + seed, fold)
        angle = np.pi * (clean.done[:-1] + clean.done[1:])
        sway = 4 * wander(np.random.default_rng(seed), len(angle), 2, 15, True)
        features = np.column_stack([np.cos(angle), np.sin(angle)]) @ pose + sway @ camera
        return clean._replace(features=features.reshape(-1, 3, 3, CHANNELS))

    ours, theirs = ([shaken(0, 0), shaken(1, 0), shaken(2, 1)] for _ in range(2))
    theirs[-1] = theirs[-1]._replace(features=-theirs[-1].features)
    one, other = (train_embeddings(some, [1], 30, 0)[1] for some in (ours, theirs))
    assert same(one, other)
    unseen = torch.from_numpy(shaken(5, 1).features).flatten(1, 2).float()  # Its period is 25.
    raw, learned = (squared_distances(x) for x in (unseen.flatten(1), one.poses(unseen)))
    contrast = [(d.diagonal(25).mean() / d.diagonal(12).mean()).item() for d in (raw, learned)]
    assert contrast[0] > 0.8 and contrast[1] < 0.4
