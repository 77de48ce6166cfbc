"""Training: splits, repeatability, resuming, replacing a run, and what is stale."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from head_helpers import make_store, make_video, make_videos, relabel, small_request
from msgspec.structs import replace

from data.errors import PipelineError
from data.labels.history import set_rows
from data.store.store import Store
from data.support import files
from heads.evaluation import evaluate
from heads.models.fca import owner_numbers
from heads.report import write_run_report
from heads.runs.run import open_run
from heads.training import train
from heads.training.checkpoint import Checkpoint
from workflows.project.freshness import evaluation_freshness, report_freshness, run_freshness

STORE, RUN = Path("features.zarr"), Path("runs/htrm")


def contents(run):
    return {p.name: p.read_bytes() for p in Path(run).glob("[!.]*") if p.is_file()}


def interrupt(monkeypatch, request, epochs, force=False):
    """Press Ctrl-C during the epoch after `epochs`."""
    save = Checkpoint.save

    def save_or_stop(self, path):
        if len(self.history) > epochs:
            raise KeyboardInterrupt
        save(self, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_or_stop)
        train(request, force)


def states():
    found = run_freshness(small_request(STORE, RUN)), evaluation_freshness(RUN, str(STORE))
    return [freshness.state for freshness in (*found, report_freshness(RUN))]


def test_a_run_follows_from_its_seed_whether_or_not_features_are_cached(project):
    train(small_request(STORE, Path("runs/again"), cache_mb=0))
    train(small_request(STORE, Path("runs/other"), seed=1))
    assert contents("runs/again") == contents(RUN)
    assert contents("runs/other")["best.safetensors"] != contents(RUN)["best.safetensors"]


@pytest.mark.parametrize(("choose_after", "first"), [(0, 0), (0.8, 3)])
def test_the_epoch_with_the_least_error_is_kept(project, choose_after, first):
    train(small_request(STORE, Path("runs/long"), epochs=5, lr=0.02, choose_after=choose_after))
    least = min(epoch.mae for epoch in open_run("runs/long").record.history[first:])
    result = evaluate("runs/long", split="val")
    assert result.unrounded.mae == pytest.approx(least, abs=1e-3) and result.seen == 3


@pytest.mark.parametrize(
    ("head", "epochs", "settings"),
    [
        ("htrm", 1, {"dropout": 0.1}),
        ("fca", 1, {"stem": "paper"}),
        ("fca", 2, {"tka.length": 1}),
        ("fca", 3, {"tka.length": 1}),
    ],
)
def test_an_interrupted_training_resumes_to_the_same_files(
    project, monkeypatch, head, epochs, settings
):
    train(small_request(STORE, Path("runs/calm"), head, **settings))
    request = small_request(STORE, Path("runs/stopped"), head, **settings)
    interrupt(monkeypatch, request, epochs)
    assert "interrupted" in run_freshness(request).reason
    saves, save = [], Checkpoint.save
    monkeypatch.setattr(Checkpoint, "save", lambda *given: saves.append(save(*given)))
    assert train(request).epochs == epochs + len(saves)
    assert contents("runs/stopped") == contents("runs/calm")


@pytest.mark.skipif(os.name == "nt", reason="it sends SIGKILL")
def test_a_killed_process_resumes_to_the_same_files(project):
    script = """
import os, signal
from head_helpers import small_request
from heads.training.checkpoint import Checkpoint
from heads.training import train
save = Checkpoint.save
Checkpoint.save = lambda *given: (save(*given), os.kill(os.getpid(), signal.SIGKILL))
train(small_request("features.zarr", "runs/killed"))
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert (
        subprocess.run([sys.executable, "-c", script], env=environment).returncode
        == -signal.SIGKILL
    )
    train(small_request(STORE, Path("runs/killed")))
    assert contents("runs/killed") == contents(RUN)


def test_a_finished_run_is_left_alone_or_refused_unless_forced(project, monkeypatch):
    before, changed = contents(RUN), small_request(STORE, RUN, lr=0.01)
    assert train(small_request(STORE, RUN)).state == "up to date"
    with pytest.raises(PipelineError, match=r"the setting lr is 0\.01.*--force.*--out"):
        train(changed)
    interrupt(monkeypatch, changed, 1, force=True)
    assert contents(RUN) == before
    train(changed, force=True)
    train(small_request(STORE, Path("runs/calm"), lr=0.01))
    assert contents(RUN) == contents("runs/calm") != before


@pytest.mark.parametrize("writes", range(1, 7))
def test_a_stop_while_a_run_is_replaced_leaves_a_whole_run(project, monkeypatch, writes):
    request, write, left = small_request(STORE, RUN, epochs=1), files.write_whole, [None] * writes

    def write_or_stop(path, content):
        if not left:
            raise KeyboardInterrupt
        write(path, content), left.pop()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "write_whole", write_or_stop)
        train(request, force=True)
    assert evaluate(RUN).settings["epochs"] == (2 if writes < 4 else 1)


def test_a_second_trainer_and_a_folder_of_other_files_are_refused(project):
    before = contents(RUN)
    with FileLock(RUN / ".lock"), pytest.raises(PipelineError, match="another process"):
        train(small_request(STORE, RUN), force=True)
    assert contents(RUN) == before
    with pytest.raises(PipelineError, match="holds other files"):
        train(small_request(STORE, Path("runs")), force=True)


def test_a_store_without_the_view_gives_the_command_that_adds_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_store(STORE, make_videos(train=2, val=1))
    with pytest.raises(PipelineError) as refusal:
        train(small_request(STORE, RUN, "fca"))
    assert "pipeline extract 'my labels.csv' --store features.zarr --plan fca" in str(refusal.value)


def test_fca_runs_both_phases_banks_training_videos_only_and_lists_the_unmarked(project):
    relabel(STORE, "train/000.mp4", first_cycle=None)
    result = train(small_request(STORE, Path("runs/fca"), "fca"))
    run = open_run(result.run)
    assert [(p.id, p.reason) for p in result.skipped] == [
        ("train/000.mp4", "it has no first cycle")
    ]
    assert [epoch.phase for epoch in run.record.history] == ["pre-training"] * 2 + ["tka"]
    banked = [v for v in Store(STORE).videos() if v.split == "train" and v.labels.first_cycle]
    assert sorted(run.head.bank.owners.tolist()) == sorted(owner_numbers(banked).tolist())


def test_stages_go_from_missing_to_fresh_and_stay_so_when_moved_or_touched(project, monkeypatch):
    assert states() == ["fresh", "missing", "missing"]
    write_run_report(RUN)
    evaluate(RUN)
    monkeypatch.chdir(project.parent)
    monkeypatch.chdir(shutil.move(project, project.with_name("moved")))
    for path in Path().rglob("*"):
        os.utime(path)
    assert states() == ["fresh"] * 3
    assert evaluate(RUN).videos == 4
    for path in RUN.rglob("*.*"):
        assert project.parent.name.encode() not in path.read_bytes()


def test_a_corrected_test_count_leaves_the_run_fresh(project):
    write_run_report(RUN)
    relabel(STORE, "test/012.mp4", count=40)
    assert states() == ["fresh", "stale", "stale"]
    assert "count of test/012.mp4 is 40" in evaluation_freshness(RUN, Store(STORE)).reason
    evaluate(RUN)
    assert states() == ["fresh", "fresh", "stale"]


def test_a_corrected_training_count_makes_the_run_stale_and_then_what_follows(project):
    write_run_report(RUN)
    relabel(STORE, "train/003.mp4", count=40)
    assert run_freshness(small_request(STORE, RUN)).reason == "train/003.mp4 has other labels"
    train(small_request(STORE, RUN), force=True)
    assert states() == ["fresh", "stale", "stale"]


def test_a_new_training_video_makes_the_run_stale_and_a_new_name_does_not(project):
    store = Store(STORE)
    set_rows(store, [replace(store.info("train/001.mp4"), id="zz.mp4")], dropped=["train/001.mp4"])
    assert states()[0] == "fresh"
    make_store(STORE, [make_video(99, "train")])
    assert (
        run_freshness(small_request(STORE, RUN)).reason
        == "train/099.mp4 is new to training, or replaced"
    )


def test_asking_what_is_fresh_imports_no_torch(project):
    write_run_report(RUN)
    script = f"""
import sys
from pathlib import Path
from heads import cli
assert "numpy" not in sys.modules
from heads.request import TrainRequest
from workflows.project.freshness import *
from heads.training import train
request = TrainRequest("features.zarr", settings={dict(small_request(STORE, RUN).settings)})
run = request.folder
found = run_freshness(request), evaluation_freshness(run, None), report_freshness(run)
print(*(one.state for one in (*found, train(request))), {{"torch", "mmengine"}} & {{*sys.modules}})
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "fresh fresh fresh up to date set()\n"
