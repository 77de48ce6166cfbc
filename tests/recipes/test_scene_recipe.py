"""The recipe that fits the classifiers of `heads/scenes/`, at a tiny size."""

import numpy as np
from click.testing import CliRunner
from figures import film, timeline
from safetensors.numpy import load_file
from support import write_video

from heads.scenes.classifiers import WEIGHTS
from recipes import datasets
from recipes.scenes import perceptron, videos
from recipes.scenes.__main__ import main


def test_a_classifier_learns_a_rule_whatever_the_scale_of_its_predictors(monkeypatch):
    monkeypatch.setattr(perceptron, "_UPDATES", 600)
    plain = np.random.default_rng(0).normal(size=(2000, 2))
    predictors, answers = plain * [1000, 0.01] + [50, -3], abs(plain[:, 0]) > plain[:, 1]
    examples = perceptron.Examples(predictors[:1000], answers[:1000], np.ones(1000))
    odds = perceptron.fit_classifier([examples], units=8, ridge=1e-5).log_odds(predictors[1000:])
    assert np.mean((odds > 0) == answers[1000:]) > 0.95


def test_the_recipe_makes_the_shipped_shapes_and_sees_no_test_clip(here, monkeypatch):
    rows = ["video,count,split,group,ranges"]
    for seed, (name, split) in enumerate([("a", "train"), ("b", "train"), ("c", "test")]):
        write_video(f"{name}.mp4", film((timeline([("squat", 4 + seed, 3)]), 0.5, 0.7)), fps=15)
        rows.append(f"{name}.mp4,{4 + seed},{split},{split},0-3:{4 + seed}")
    (labels := here / "labels").mkdir()
    (labels / "wild.csv").write_text("\n".join(rows))
    monkeypatch.setattr(datasets, "LABELS", labels)
    monkeypatch.setitem(vars(datasets.WILD), "labels", labels / "wild.csv")
    monkeypatch.setattr(perceptron, "_UPDATES", 5)
    arguments = [str(here), "work", "--out", "fitted.safetensors"]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    fitted, shipped = load_file("fitted.safetensors"), load_file(WEIGHTS)
    assert {k: v.shape for k, v in fitted.items()} == {k: v.shape for k, v in shipped.items()}
    made = videos.known_videos(datasets.real_clips(here), here / "work")
    assert {one.name for one in made} == {"a.mp4", "b.mp4", ""}
