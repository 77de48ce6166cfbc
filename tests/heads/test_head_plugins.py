"""Heads from another package: the example of docs/methods.md, installed with pip."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, ask, invoke

from heads import catalog
from heads.evaluation.code_fingerprint import code_fingerprint

TRAIN = ("train", "--head", "motion", "--epochs", 1, "--set", "hidden=8")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    text = (ROOT / "docs" / "methods.md").read_text(encoding="utf-8")
    for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", text, re.DOTALL):
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(content)
    offline = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--no-compile"]
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "install", "--quiet"]
    subprocess.run([*pip, *offline, "--target", target, source], check=True)
    return target


def restart():
    """Forget the package, as a new process would."""
    catalog.spec_of.cache_clear(), code_fingerprint.cache_clear()
    for name in [name for name in sys.modules if name.startswith("motion_head")]:
        del sys.modules[name]


@pytest.fixture
def site(installed, project, tmp_path, monkeypatch):
    folder = shutil.copytree(installed, tmp_path / "site")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    restart()


def rewrite(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    restart()


def test_it_works_in_every_command_and_its_scores_follow_its_code(site):
    Path("pipeline.yaml").write_text(
        "datasets: {features: {}}\n"
        "runs: {motion: {dataset: features, head: motion, settings: {epochs: 1, hidden: 8}}}"
    )
    assert [stage["action"] for stage in ask("run")["stages"]] == ["ran"] * 3
    assert "The motion head" in Path("runs/motion/report.html").read_text()
    assert ask(*TRAIN)["state"] == "up to date"
    scored = {row["id"]: row["estimate"] for row in ask("evaluate", "runs/motion")["predictions"]}
    counted = ask("predict", "--run", "runs/motion", "--store", "features.zarr")["predictions"]
    assert len(scored) == 4 and scored.items() <= {p["id"]: p["estimate"] for p in counted}.items()
    assert "motion_head" not in Path("runs/motion/run.json").read_text()

    rewrite(site / "motion_head/model.py", ".sigmoid()", ".sigmoid() / 2")
    assert [stage["state"] for stage in ask("status")["stages"]] == ["fresh", "stale", "stale"]
    halved = [row["estimate"] for row in ask("evaluate", "runs/motion")["predictions"]]
    assert halved == pytest.approx([estimate / 2 for estimate in scored.values()], abs=1e-3)


def test_a_missing_package_is_named_and_does_not_stop_compare(site):
    invoke(*TRAIN)
    shutil.rmtree(site), restart()
    message = "head 'motion', which is not installed. It came from the package motion-head"
    assert message in invoke("evaluate", "runs/motion", status=1).stderr
    assert message in invoke("compare", "runs/motion", status=1).stderr
    assert message in invoke("compare", "runs").stdout
    result = ask("compare", "runs")
    assert [row["head"] for row in result["rows"]] == ["htrm"] and len(result["skipped"]) == 1
    assert "no head 'motion'" in invoke(*TRAIN, status=2).stderr


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("__init__.py", "from msgspec", "from not_there", "No module named 'not_there'"),
        ("__init__.py", "SPEC = ", "SPEC = 7, ", "not a HeadSpec"),
        ("__init__.py", 'plan="htrm"', 'plan="mine"', "plan must be one of"),
        ("__init__.py", ":MotionSettings", ":Meta", "not a Settings class"),
        ("model.py", "class Motion(", "class Motion((", "SyntaxError"),
        ("model.py", "batch.mask\n", "batch.musk\n", "musk"),
    ],
)
def test_a_broken_package_is_one_message(site, file, old, new, cause):
    invoke(*TRAIN)
    rewrite(site / "motion_head" / file, old, new)
    result = ask("compare", "runs")
    ((_, reason),) = [problem.values() for problem in result["skipped"]]
    assert "'motion' of motion-head is broken" in reason and cause in reason
    assert [row["head"] for row in result["rows"]] == ["htrm"]
    assert invoke("evaluate", "runs/motion", status=1).stderr == f"Error: {reason}\n"


def test_help_and_our_own_heads_load_no_plugin(site):
    invoke("--help"), invoke("train", "--help"), invoke("evaluate", "runs/htrm")
    assert "motion_head" not in sys.modules


def test_a_run_cannot_name_a_module_to_import(site):
    record = json.loads(Path("runs/htrm/run.json").read_text())
    record["recipe"]["head"] = record["package"] = "motion_head:SPEC"
    Path("runs/htrm/run.json").write_text(json.dumps(record))
    assert "not installed" in invoke("evaluate", status=1).stderr
    assert "motion_head" not in sys.modules
