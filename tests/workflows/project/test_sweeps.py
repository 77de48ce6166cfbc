"""A project's trainings side by side, and their curves."""

import shutil
import sys
from pathlib import Path

import pytest
from head_helpers import small_request
from support import ask, invoke
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from heads.runs.run import open_run
from heads.settings import resolve
from heads.training import train
from heads.training.optimisation import Optimisation
from heads.training.workload import Workload
from workflows.project.config import Project
from workflows.project.stages import stages_of
from workflows.project.training import TrainingOptions, Trainings

CONFIG = """
datasets: {features: {}}
reports: false
runs:
  s: {dataset: features, head: fc-v, settings: {epochs: 2, width: 64}, seeds: [0, 1, 2]}
"""


def drawn(folder, tag):
    return [(point.step, point.value) for point in EventAccumulator(folder).Reload().Scalars(tag)]


def test_members_side_by_side_equal_those_trained_alone_whatever_one_of_them_does(project):
    Path("pipeline.yaml").write_text(CONFIG)
    Path("runs/s/seed=2").mkdir(parents=True), Path("runs/s/seed=2/notes.txt").touch()
    result = invoke("run", "--jobs", 2, "--keep-going", status=1)
    assert "train:s/seed=1: Training on 8 videos" in result.stderr
    assert "train:s/seed=2 failed" in result.stderr and "holds other files" in result.stdout
    Path("runs/s").rename("together")
    assert {stage["action"] for stage in ask("run", "--jobs", 1)["stages"]} == {"ran"}
    for name in ("seed=0/last.safetensors", "seed=1/last.safetensors"):
        assert Path("together", name).read_bytes() == Path("runs/s", name).read_bytes()
    assert list(Path("together/seed=0/evaluations").iterdir())


@pytest.mark.parametrize(
    ("devices", "gigabytes", "jobs", "settings", "places"),
    [
        (["cpu"], 64, None, {}, ["cpu"] * 4),
        (["cpu"], 5, None, {}, ["cpu"] * 2),
        (["cpu"], 64, None, {"stem": "paper"}, ["cpu"]),
        (["cpu"], 64, None, {"epochs": 1}, []),
        (["cuda:0", "cuda:2"], 64, None, {"stem": "paper"}, ["cuda:0", "cuda:2"]),
        (["cuda:0", "cuda:2"], 64, 3, {}, ["cuda:0", "cuda:2", "cuda:0"]),
    ],
)
def test_how_many_train_at_once(devices, gigabytes, jobs, settings, places, here, monkeypatch):
    monkeypatch.setattr("workflows.project.training.cores", lambda: 4)
    monkeypatch.setattr("workflows.project.training.devices_for_workers", lambda *_: devices)
    monkeypatch.setattr("data.support.memory.available_bytes", lambda: gigabytes << 30)
    Path("pipeline.yaml").write_text(CONFIG)
    trainings = Trainings(Project(Path("pipeline.yaml")), TrainingOptions(jobs=jobs))
    assert trainings._devices([Workload("htrm", resolve("htrm", settings), 100)] * 6) == places


@pytest.mark.parametrize(
    ("jobs", "stem", "threads"), [(1, "light", 2), (None, "light", 2), (1, "paper", 7)]
)
def test_a_run_s_threads_follow_from_the_file_alone(jobs, stem, threads, project, monkeypatch):
    counts, seen = [7], []
    monkeypatch.setattr("workflows.project.training.cores", lambda: 7)
    monkeypatch.setattr("torch.get_num_threads", lambda: counts[-1])
    monkeypatch.setattr("torch.set_num_threads", counts.append)
    monkeypatch.setattr(
        "workflows.project.training.train", lambda *_, **__: seen.append(counts[-1])
    )
    Path("pipeline.yaml").write_text(CONFIG.replace("width: 64", f"stem: {stem}"))
    for stage in stages_of(Project(Path("pipeline.yaml")), {}, jobs=jobs)[::2]:
        stage.perform()
    assert seen == [threads] * 3 and counts[-1] == 7


def test_curves_are_drawn_whole_on_request_and_change_nothing_else(project, monkeypatch):
    command = "train", "--epochs", 2, "--set", "width=64", "--set", "batch_size=4"
    step, steps = Optimisation.step, iter(range(2))  # those of the first epoch
    with monkeypatch.context() as patch:
        patch.setattr(Optimisation, "step", lambda *given: (step(*given), [0, 0][next(steps, 2)]))
        with pytest.raises(IndexError):
            invoke(*command, "--out", "runs/drawn", "--curves", "tensorboard")
    assert len(drawn("runs/drawn/curves", "loss")) == 1
    invoke(*command, "--out", "runs/drawn", "--curves", "tensorboard")
    assert Path("runs/drawn/run.json").read_bytes() == Path("runs/htrm/run.json").read_bytes()
    assert not Path("runs/htrm/curves").exists()
    assert ask(*command, "--curves", "tensorboard")["state"] == "up to date"
    history = open_run("runs/htrm").record.history
    for folder in ("runs/drawn/curves", "runs/htrm/curves"):
        assert drawn(folder, "loss") == [(e.epoch, pytest.approx(e.loss)) for e in history]
        assert drawn(folder, "choose/mae") == [(e.epoch, pytest.approx(e.mae)) for e in history]
    train(small_request("features.zarr", Path("runs/drawn"), epochs=1), force=True)
    assert not Path("runs/drawn/curves").exists()


def test_no_file_can_ask_for_curves_and_a_missing_package_is_named(project, monkeypatch):
    Path("theirs.yaml").write_text("curves: [wandb]")
    assert "no setting 'curves'" in invoke("train", "--config", "theirs.yaml", status=2).stderr
    Path("pipeline.yaml").write_text(CONFIG + "curves: [wandb]")
    assert "curves" in invoke("run", status=2).stderr
    monkeypatch.setitem(sys.modules, "wandb", None)
    shutil.rmtree("runs")
    assert "'wandb' extra" in invoke("train", "--curves", "wandb", status=1).stderr
