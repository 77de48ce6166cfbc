"""Settings, and the configs that rerun the papers' tables."""

import itertools
from pathlib import Path

import pytest

from data.errors import UsageError
from data.support.settings import read_yaml
from heads.request import TrainRequest
from heads.settings import read_settings, resolve, validate

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"head": "htmr"}, "nearest valid name is 'htrm'"),
        ({"preset": "papers"}, "nearest valid name is 'paper'"),
        ({"settings": {"epoch": 3}}, "nearest valid name is 'epochs'"),
        ({"head": "fca", "settings": {"tka": {"fuson": "max"}}}, "is 'tka.fusion'"),
        ({"head": "fca", "settings": {"tka.fusion": "mean"}}, "attention, average, max"),
        ({"settings": {"lr": "fast"}}, "Expected 'float'.*lr"),
        ({"settings": {"lr": float("nan")}}, "lr"),
        ({"settings": {"width": 10**9}}, "<= 1024"),
        ({"settings": {"epochs": 0}}, "above 0"),
        ({"settings": {"similarity": "none", "context": False}}, "context must stay on"),
        ({"settings": {"type": "os.system"}}, "no setting 'type'"),
    ],
)
def test_a_mistake_is_refused_with_a_way_out(asked, message):
    with pytest.raises(UsageError, match=message):
        validate(TrainRequest("features.zarr", **asked))


def test_pairs_override_a_file_which_overrides_the_preset(tmp_path):
    config = tmp_path / "settings.yaml"
    config.write_text("lr: 1e-3\ntka:\n  k: 3\n  fusion: max\n")
    settings = resolve("fca", read_settings(config, ["tka.k=5", "kernels=2,3"]), "paper")
    assert (settings.lr, settings.tka.k, settings.tka.fusion) == (1e-3, 5, "max")
    assert (settings.kernels, settings.stem, settings.steps) == ((2, 3), "paper", 16_000)


def test_the_paper_presets_hold_the_papers_values():
    htrm, transrac, fca = (resolve(name, {}, "paper") for name in ("htrm", "transrac", "fca"))
    assert (htrm.lr, htrm.batch_size, htrm.width, htrm.grid) == (1e-4, 32, 512, 7)
    assert (htrm.heads, htrm.drop_rate, htrm.context_reach, htrm.loss.count) == (4, 0.3, 2, 0)
    assert (transrac.lr, transrac.batch_size, transrac.epochs) == (8e-6, 32, 200)
    assert (fca.lr, fca.steps, fca.loss.density, fca.tka.k) == (8e-6, 16_000, 10, 10)
    assert (fca.lr * fca.tka.lr, fca.steps * fca.tka.length) == (2e-6, 1600)


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_every_run_of_a_shipped_config_is_valid_and_differs_from_the_others(path):
    config, recipes = read_yaml(path), []
    for run in config["runs"].values():
        assert run["dataset"] in config["datasets"]
        sweep = run.get("sweep", {})
        for values in itertools.product(*sweep.values()):
            given = run.get("settings", {}) | dict(zip(sweep, values, strict=True))
            recipes.append(
                (run["dataset"], run["head"], resolve(run["head"], given, run["preset"]))
            )
    assert len(set(recipes)) == len(recipes) > 1
