"""A run among other files, in a project, and across releases."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import yaml
from head_helpers import make_store, make_videos, relabel, small_request
from support import ROOT, ask, invoke

from heads.evaluation import Task, evaluate
from heads.evaluation.code_fingerprint import scoring_files
from heads.report import write_run_report
from heads.report.provenance import is_report
from heads.runs.records import what_changed
from heads.runs.run import open_run
from heads.settings import recorded, resolve
from heads.training import train
from workflows.project.freshness import evaluation_freshness, report_freshness, run_freshness

STORE, RUN = Path("features.zarr"), Path("runs/htrm")
FIXTURES = ROOT / "tests" / "fixtures"
QUICK = {"epochs": 1, "width": 64}


def configure(evaluations=None, reports=False, **run):
    runs = {"a": {"dataset": "features", "head": "fc-v", "settings": QUICK} | run}
    spec = {"datasets": {"features": {}}, "runs": runs, "evaluations": evaluations}
    Path("pipeline.yaml").write_text(yaml.safe_dump(spec | {"reports": reports}))


def states():
    return [stage["state"] for stage in ask("status")["stages"]]


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_trained_by_hand_over_a_projects_is_not_destroyed(project):
    configure()
    invoke("run")
    invoke("train", "--head", "fc-v", "--epochs", 2, "--out", "runs/a", "--force")
    before = files_in("runs/a")
    assert "trained by hand" in invoke("run", status=1).stderr and files_in("runs/a") == before
    invoke("run", "--force")
    configure(settings=QUICK | {"lr": 0.01})
    invoke("run")
    assert open_run("runs/a").settings.lr == 0.01


def test_adding_and_removing_seeds_hides_no_run(project):
    configure(seeds=[1, 2])
    invoke("run")
    configure()
    invoke("run")
    (row,) = ask("compare", "runs/a")["rows"]
    assert row["runs"] == [str(Path("runs/a", name)) for name in ("", "seed=1", "seed=2")]
    os.utime("runs/a/seed=1/run.json", (2e9, 2e9))
    assert ask("evaluate")["settings"]["seed"] == 1


def test_a_report_is_stale_while_it_shows_another_split(project):
    for split in ("test", "val", "test"):
        configure({"table": {"runs": ["a"], "split": split}}, reports=True)
        assert states()[-1] != "fresh"
        invoke("run")
        assert f"split {split}:" in Path("runs/a/report.html").read_text()
        assert states() == ["fresh"] * 3


def test_a_report_shows_no_stale_evaluation(project):
    make_store(Path("other.zarr"), make_videos(unsplit=18)[15:])
    evaluate(RUN, "other.zarr")
    assert "<td>other.zarr" in write_run_report(RUN).read_text()
    relabel(Path("other.zarr"), "None/016.mp4", count=40)
    assert report_freshness(RUN).state == "stale"
    page = write_run_report(RUN).read_text()
    assert "other.zarr" not in page and "1 evaluation." in page
    assert report_freshness(RUN).state == "fresh"


@pytest.mark.parametrize(
    ("theirs", "arguments"),
    [
        ("labels.csv", ["report", "--out", "labels.csv"]),
        ("runs/htrm/report.html", ["report"]),
        ("mine", ["train", "--force", "--out", "mine"]),
        ("mine/run.json", ["train", "--force", "--out", "mine"]),
        ("mine/unfinished/notes.txt", ["train", "--force", "--out", "mine"]),
        ("mine/finished/notes.txt", ["train", "--force", "--out", "mine"]),
    ],
)
def test_no_output_replaces_a_file_that_is_not_ours(project, theirs, arguments):
    Path(theirs).parent.mkdir(parents=True, exist_ok=True)
    Path(theirs).write_text("<!doctype html>mine")
    before = files_in(".")
    assert "--out" in invoke(*arguments, status=1).stderr and files_in(".") == before


def test_a_page_of_the_first_release_is_ours(tmp_path):
    start = '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    for stamp in ("", "0b29614ce63b7a53"):
        (tmp_path / "page").write_text(f'{start}<meta name="made-from" content="{stamp}">\n')
        assert is_report(tmp_path / "page")
    (tmp_path / "page").write_text(start)
    assert not is_report(tmp_path / "page") and not is_report(tmp_path)


def test_a_run_whose_record_is_damaged_can_be_trained_again(project):
    (RUN / "run.json").write_text("")
    assert train(small_request(STORE, RUN, epochs=1), force=True).state == "trained"


def test_a_path_may_start_at_the_home_folder(project, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(project))
    invoke("train", "--store=~/features.zarr", "--out=~/new", "--head", "fc-v", "--epochs", 1)
    assert open_run("new").record.store == "../features.zarr"
    assert ask("evaluate", "~/new")["videos"] == 4
    invoke("evaluate", "new", "--store=~/features.zarr"), invoke("compare", "~/new")
    assert len(list(Path("new/evaluations").glob("*.json"))) == 1 and not Path("~").exists()


def test_a_setting_that_is_newer_than_a_run_counts_only_if_it_is_changed(project):
    record = json.loads((RUN / "run.json").read_text())
    evaluate(RUN)
    del record["recipe"]["settings"]["dropout"]
    (RUN / "run.json").write_text(json.dumps(record))
    assert run_freshness(small_request(STORE, RUN)).state == "fresh"
    assert evaluation_freshness(RUN, None).state == "fresh"
    assert "dropout is 0.1, not 0.0" in run_freshness(small_request(STORE, RUN, dropout=0.1)).reason


@pytest.mark.parametrize(("version", "grid", "pooling"), [(1, 1, (1,)), (2, 3, (3, 2))])
def test_a_run_of_each_format_version_stays_fresh_with_its_counts(here, version, grid, pooling):
    run = shutil.copytree(FIXTURES / f"run-v{version}", Path("runs/a"))
    (saved,) = [json.loads(path.read_text()) for path in run.glob("evaluations/*.json")]
    store = make_store(STORE, make_videos(train=8, val=3, test=4), ["fca"], grid)
    configure(head=saved["head"], settings=saved["settings"])
    assert ask("run")["stages"][0]["action"] == "none" and states() == ["fresh"] * 2
    found = [row.estimate for row in evaluate(run, store).predictions]
    assert found == pytest.approx([row["estimate"] for row in saved["predictions"]], abs=0.01)
    opened = open_run(run)
    assert (opened.record.format_version, opened.pooling(store.kind)) == (version, pooling)


def test_an_earlier_fca_run_is_the_head_that_it_was_and_is_not_resumed_as_another():
    run = open_run(FIXTURES / "run-v1")
    old = run.record.recipe
    today = msgspec.structs.replace(old, settings=recorded(resolve("fca", old.settings)))
    assert not run.settings.motion and today.settings["motion"]
    assert what_changed(old, today) is None
    assert what_changed(old, today, finished=False)
    assert what_changed(old, msgspec.structs.replace(old, settings=recorded(run.settings))) is None


def test_a_project_of_the_first_release_still_replaces_its_own_run(project):
    shutil.copytree(FIXTURES / "run-v1", "runs/a")
    configure()
    invoke("run", status=1)
    Path("runs/a/.made-by-pipeline-run").mkdir()
    invoke("run")
    invoke("train", "--head", "fc-v", "--epochs", 2, "--out", "runs/a", "--force")
    invoke("run", status=1)


def test_saved_scores_follow_the_code_that_counts_and_nothing_else(project, tmp_path):
    evaluate(RUN)
    code = tmp_path / "code"
    for package in ("heads", "data"):
        shutil.copytree(ROOT / package, code / package)
    script = "import sys; from workflows.project.freshness import *\n"
    script += "print(evaluation_freshness('runs/htrm', None).reason, 'torch' in sys.modules)"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [code, ROOT]))}

    def reason_after(addition, *paths):
        before = {path: path.read_bytes() for path in paths}
        for path, content in before.items():
            path.write_bytes(content + addition)
        reason = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        for path, content in before.items():
            path.write_bytes(content)
        return reason

    statement = b"\nUNUSED = 1\n"
    unrelated = [code / "heads" / name for name in ("models/fca.py", "training/loop.py", "cli.py")]
    pages = [*code.rglob("*.css"), *code.glob("heads/report/*.py")]
    assert reason_after(statement, *unrelated, *pages) == "up to date False\n"
    assert reason_after(b"# a comment\n", *code.rglob("*.py")) == "up to date False\n"
    for name in ("data/grids.py", "heads/models/blocks.py", "heads/dense/builtin.safetensors"):
        assert reason_after(statement, code / name) == "the code that counts changed False\n"


def test_the_fingerprint_covers_every_function_that_runs_in_an_evaluation(project):
    task, ran = Task.of(RUN, None), set()
    sys.setprofile(lambda frame, *_: ran.add((frame.f_code.co_filename, frame.f_code.co_name)))
    try:
        task.perform()
    finally:
        sys.setprofile(None)
    files = {Path(file) for file, name in ran if name != "<module>"}
    ours = {file for file in files if {ROOT / "heads", ROOT / "data"} & set(file.parents)}
    assert ROOT / "heads/models/htrm.py" in ours and ours <= scoring_files("htrm").keys()


def test_loading_a_model_imports_nothing_that_only_training_needs():
    program = f"""
import sys
from heads.runs.run import open_run
open_run("builtin").head, open_run({str(FIXTURES / "run-v2")!r}).head
unwanted = {{"mmengine", "matplotlib", "scipy.optimize", "scipy.signal", "heads.training"}}
sys.exit(", ".join(unwanted & set(sys.modules)) or None)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
