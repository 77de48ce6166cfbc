import itertools
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from safetensors.torch import save_file
from support import ROOT, ask, fill, invoke, random_weights, record, write_video

from data import open_store
from data.views import VIEWS
from workflows.project.config import Project
from workflows.project.template import write_template

ROWS = """video,split,count,first_cycle
0.mp4,train,2,0-4
1.mp4,train,3,0-4
2.mp4,val,2,0-4
3.mp4,test,4,0-4
"""
CONFIG = """
datasets: {gym: {source: labels.csv}}
stores: {gym: {weights: w.safetensors, grid: 1}}
runs:
  a: {dataset: gym, head: fc-v, settings: {epochs: 1, lr: 1e-3}}
  b: {dataset: gym, head: v-v, settings: {epochs: 1}}
"""
EVERY_RUN = [f"{stage}:{run}" for run in "ab" for stage in ("train", "evaluate", "report")]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, narrow):
    folder = tmp_path_factory.mktemp("project")
    for i in range(4):
        write_video(folder / f"{i}.mp4", 8, seed=i)
    shutil.copy(narrow, folder / "w.safetensors")
    (folder / "labels.csv").write_text(ROWS)
    (folder / "pipeline.yaml").write_text(CONFIG)
    config = folder / "pipeline.yaml"
    assert {stage["state"] for stage in ask("status", config)["stages"]} == {"missing"}
    assert len(did("would run", config, "--dry-run")) == 7 and not (folder / "gym.zarr").exists()
    assert "fc-v" in invoke("run", config).stdout
    return folder


@pytest.fixture
def project(finished, here):
    """A finished project, moved."""
    shutil.copytree(finished, here, dirs_exist_ok=True)


def short(stage):
    return ":".join(stage["name"].split(":")[:2])


def did(action, *options, status=0):
    return [
        short(s) for s in ask("run", *options, status=status)["stages"] if s["action"] == action
    ]


def stale():
    return {short(s): s["reason"] for s in ask("status")["stages"] if s["state"] != "fresh"}


def edit(name, old, new):
    assert old in Path(name).read_text()
    Path(name).write_text(Path(name).read_text().replace(old, new))


def test_a_moved_or_touched_project_is_fresh(project):
    for file in Path().glob("*.*"):
        os.utime(file)
    assert not stale() and not did("ran")


@pytest.mark.parametrize(
    ("change", "expected", "reason"),
    [
        (
            ("labels.csv", "test,4", "test,3"),
            ["extract:gym", *(s for s in EVERY_RUN if "train" not in s)],
            "3.mp4",
        ),
        (("labels.csv", "train,3", "train,4"), ["extract:gym", *EVERY_RUN], "1.mp4"),
        (("pipeline.yaml", "1e-3", "2e-3"), EVERY_RUN[:3], "lr"),
    ],
)
def test_a_change_reruns_only_what_uses_it(change, expected, reason, project, monkeypatch):
    monkeypatch.setattr("extract.encoders.loading.load_encoder", None)
    edit(*change)
    assert list(stale()) == expected and reason in stale()[expected[0]]
    assert did("ran") == expected and not stale()


def test_a_replaced_test_video_is_encoded_alone_and_trains_nothing(project):
    write_video("3.mp4", 8, seed=9)
    assert "3.mp4" in stale()["extract:gym"]
    assert did("ran") == ["extract:gym", *(s for s in EVERY_RUN if "train" not in s)]
    assert ask("store", "info", "gym.zarr")["views"]["cycle"]["entries"] == 5


def test_another_source_takes_the_old_one_s_place(project):
    Path("clean.csv").write_text(ROWS.replace("1.mp4,train,3,0-4", ""))
    edit("pipeline.yaml", "labels.csv", "clean.csv")
    assert did("ran") == ["extract:gym", *EVERY_RUN]
    assert ask("store", "info", "gym.zarr")["videos"] == 3


def test_a_new_video_is_counted_as_a_training_store_of_another_grid_counts_it(project):
    invoke("extract", "labels.csv", "--weights", "w.safetensors", "--grid", 3, "--split", "train")
    assert "Training on 2 videos" in invoke("train", "--head", "fca", "--epochs", 3).stderr
    counting = "predict", "--run", "runs/fca"
    stored = ask(*counting, "--store", "features.zarr")["predictions"][0]
    [fresh] = ask(*counting, "0.mp4", "--first-cycle", "0-4")["predictions"]
    assert (fresh["estimate"], fresh["sets"]) == (stored["estimate"], stored["sets"])


def test_only_the_views_that_runs_read_are_extracted(project):
    edit("pipeline.yaml", "v-v, settings: {", "htrm, settings: {scales: [1], ")
    assert did("ran")[0] == "extract:gym" and not stale()
    store = open_store("gym.zarr")
    stored = {name for name, view in VIEWS.items() if store.has(store.videos()[0], view)}
    assert stored == {"cycle", "uniform1"}


def test_other_weights_are_refused_with_the_remedy(project):
    save_file(random_weights(seed=1), "w.safetensors")
    assert "new store" in stale()["extract:gym"]
    assert did("failed", status=1) == ["extract:gym"] and Path("runs/a/report.html").exists()


def test_a_run_trained_by_hand_is_replaced_only_when_forced(project):
    shutil.rmtree("runs")
    invoke("train", "--store", "gym.zarr", "--head", "fc-v", "--epochs", 2, "--out", "runs/a")
    assert did("skipped", status=1) == EVERY_RUN[1:]
    assert did("ran", "--keep-going", status=1) == EVERY_RUN[3:]
    assert did("ran", "--force") == ["extract:gym", *EVERY_RUN]


def test_a_dry_run_foretells_the_disk_and_the_time_and_names_what_is_missing(project, monkeypatch):
    def needs():
        return {short(s): s["needs"] for s in ask("run", "--dry-run")["stages"] if "needs" in s}

    monkeypatch.setenv("PIPELINE_CACHE", "cache")
    assert not needs()
    store = open_store("gym.zarr")
    entries = [store.read(name, "cycle").features for name in store.ids()]
    weights = sum(file.stat().st_size for file in Path("runs/a").glob("*.safetensors"))
    shutil.rmtree("runs")
    assert needs()["train:a"]["bytes"] == pytest.approx(weights, rel=0.02)
    shutil.rmtree("gym.zarr")
    guessed = needs()
    assert guessed["extract:gym"]["bytes"] == sum(entry.nbytes for entry in entries)
    assert guessed["extract:gym"]["work"] == f"{sum(map(len, entries))} tokens of 4 videos"
    assert not any(one["timed_here"] or one["missing"] for one in guessed.values())
    assert not Path("gym.zarr").exists() and not Path("runs").exists()

    # All work takes 40 s after its first step, which here is one of a training's two epochs.
    clock = SimpleNamespace(monotonic=itertools.count(0, 40).__next__)
    monkeypatch.setattr("data.support.timings.time", clock)
    edit("pipeline.yaml", "runs:", "reports: false\nruns:")
    edit("pipeline.yaml", "epochs: 1,", "epochs: 2,")
    did("ran"), shutil.rmtree("gym.zarr"), Path("0.mp4").unlink()
    edit("pipeline.yaml", "epochs: 2,", "epochs: 6,")
    extraction, a, b = needs().values()
    assert extraction["timed_here"] and extraction["seconds"] > 30
    assert a["seconds"] == pytest.approx(240) and not b["timed_here"]
    monkeypatch.setattr("data.support.files.free_bytes", lambda _: 10)
    text = invoke("run", "--dry-run").stdout
    assert "Missing: 0.mp4" in text and "there is space for" in text and "4 min" in text


@pytest.mark.parametrize("path", ["../out.zarr", "s3://stranger/out.zarr"])
def test_a_config_cannot_write_outside_its_folder(path, project):
    edit("pipeline.yaml", "grid: 1", f"path: '{path}'")
    assert "--allow-outside" in invoke("run", status=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        ("settings", "setings", "'settings'"),
        ("epochs", "epoch", "'epochs'"),
        ("dataset: gym", "dataset: gim", "'gym'"),
        ("  a:", "  ../a:", "cannot be a name"),
    ],
)
def test_a_mistake_is_refused_with_the_nearest_name(old, new, hint, here):
    Path("pipeline.yaml").write_text(CONFIG.replace(old, new))
    assert hint in invoke("run", status=2).stderr


def test_a_split_that_the_source_lacks_is_refused_before_any_work(here):
    Path("labels.csv").write_text(ROWS.replace("test", "val"))
    table = "evaluations: {table: {runs: [a], dataset: gym, split: test}}"
    Path("pipeline.yaml").write_text(CONFIG + table)
    refusal = "gym has no split 'test'. Choose from 'all', 'train', 'val'."
    assert refusal in invoke("run", "--dry-run").stdout
    assert refusal in ask("run", status=1)["stages"][0]["error"]
    assert not Path("gym.zarr").exists() and not Path("runs/a").exists()


def test_init_takes_the_videos_folder(here):
    Path("labels.csv").write_text(ROWS)
    Path("my: clips").mkdir(), Path("my: clips/0.mp4").touch()
    invoke("init", "--videos", "my: clips")
    assert Project(Path("pipeline.yaml")).source("main").rows[0].path.samefile("my: clips/0.mp4")


def test_init_writes_a_config_whose_comments_are_valid_too(here):
    invoke("init", "my: labels #1.csv")
    assert Project(Path("pipeline.yaml")).datasets["main"].source == "my: labels #1.csv"
    invoke("init", status=1)
    lines = Path("pipeline.yaml").read_text().splitlines()
    lines = [
        line.replace("# ", "", 1) if line.lstrip().startswith("#") and ":" in line else line
        for line in lines
    ]
    Path("pipeline.yaml").write_text("\n".join(lines))
    assert sum(stage["name"].startswith("train:") for stage in ask("status")["stages"]) == 6


@pytest.mark.parametrize("encoder", ["hf:some/model", "hf:./my model"])
def test_the_template_names_an_encoder_whose_folder_starts_at_the_file(here, encoder):
    Path("inner").mkdir()
    write_template(Path("inner/pipeline.yaml"), Path("labels.csv"), None, encoder)
    found = Project(Path("inner/pipeline.yaml")).store("main").encoder
    assert found == encoder.replace("./", f"{here / 'inner'}{os.sep}")


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.stem)
def test_the_papers_configs_run_at_a_small_size(config, here):
    assert len(ask("status", config)["stages"]) > 3  # Every setting of every run is valid.
    spec = yaml.safe_load(config.read_text())
    spec.pop("stores", None)
    for name in spec["datasets"]:
        spec["datasets"][name] = {}
        videos = [
            record(f"{name}{i}", split=split, count=i + 2, first_cycle=(0, 10))
            for i, split in enumerate(["train", "train", "val", "test"])
        ]
        fill(f"{name}.zarr", videos, ["uniform1", "uniform4", "uniform8", "cycle"], grid=1)
    for run in spec["runs"].values():
        run.pop("preset", None), run.pop("seeds", None)
        run["settings"] = run.get("settings", {}) | {"epochs": 1}
        run["sweep"] = {key: values[-1:] for key, values in run.get("sweep", {}).items()}
    Path("pipeline.yaml").write_text(yaml.safe_dump(spec | {"reports": False}))
    assert sum(stage.startswith("train:") for stage in did("ran")) == len(spec["runs"])
