"""The examples in the README and the docs run as they are written."""

import pkgutil
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from support import ROOT, ask, features_of, fill, invoke, record, write_video

import pipeline
from data.sources.reading import read_source
from workflows.project.config import Project

PAGES = ["README.md", "CHANGELOG.md", "benchmarks/README.md"]
PAGES += sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", text_of(page), re.S)
    assert found
    return found


def test_the_readme(here, imagenet, capsys):
    """Its `bash` blocks wait for a person, or need more videos, so they are only parsed."""
    for seed, name in enumerate(["workout.mp4", "b.mp4"]):
        write_video(name, 2, seed)
    Path("labels.csv").write_text("video,split,count\nworkout.mp4,train,1\nb.mp4,test,1\n")
    for line in "".join(blocks("README.md", "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "pipeline"
        invoke(*arguments)
    for name in ("counts.html", "workout.counted.mp4", "runs/htrm/report.html"):
        assert Path(name).stat().st_size
    exec(blocks("README.md", "python")[0], {})
    assert capsys.readouterr().out == "0\n"


def test_the_page_on_python(here, capsys):
    exec("".join(blocks("docs/python.md", "python")), {})
    printed = capsys.readouterr().out.splitlines()
    assert (printed[0], printed[-1]) == ("10 60", "0") and Path("count.png").stat().st_size


def test_the_demo_scores_clips_that_it_did_not_train_on(here, narrow, monkeypatch):
    monkeypatch.setattr("workflows.demo.drawing.CLIPS", {"train": 1, "test": 1})
    result = ask("demo", "--weights", narrow)
    assert (result["split"], result["videos"], result["seen"]) == ("test", 1, 0)
    assert Path("demo/runs/htrm/report.html").exists()
    Path("mine").mkdir(), Path("mine/labels.csv").touch()
    invoke("demo", "--out", "mine", status=1)


def test_reading_a_store_with_and_without_this_package(here):
    video = record("a.mp4", count=2)
    fill("features.zarr", [video]), fill("features.h5", [video])
    for block in blocks("docs/store.md", "python"):
        exec(block, names := {})
        features = names["clip"].features if "clip" in names else names["features"]
        assert (np.asarray(features).squeeze() == features_of(video, "uniform4")).all()


def test_the_example_manifest_and_project(here):
    Path("m.csv").write_text(blocks("docs/datasets.md", "csv")[0])
    assert [(row.count, row.fault) for row in read_source("m.csv").rows] == [
        (3, None),
        (12, None),
        (8, None),
    ]
    Path("pipeline.yaml").write_text(blocks("docs/projects.md", "yaml")[0])
    assert len(Project(Path("pipeline.yaml")).runs) == 7 and len(ask("status")["stages"]) == 23


@pytest.mark.parametrize("page", [*PAGES, "recipes/README.md", "recipes/labels/README.md"])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        linked = (ROOT / page).parent / target if target else ROOT / page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(linked).lower(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings}


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in text_of("README.md")] == []


def test_the_paths_in_the_architecture_exist():
    packages = "data|extract|heads|workflows"
    paths = re.findall(rf"`((?:{packages})/[\w/.]*)`", text_of("docs/architecture.md"))
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []


def test_every_command_that_is_shown_has_its_options():
    lines = [line for page in PAGES for line in re.findall(r"^pipeline .*", text_of(page), re.M)]
    assert lines
    for line in lines:
        command, arguments = pipeline.main, shlex.split(line, comments=True)[1:]
        while isinstance(command, click.Group):
            command = command.commands[arguments.pop(0)]
        command.make_context(line, arguments)


def test_help_loads_nothing_slow_even_beside_a_users_own_data_folder(here):
    Path("data").mkdir()
    script = "import sys, pipeline; pipeline.main(['--help'], standalone_mode=False)\n"
    check = "assert not {'numpy', 'torch', 'av', 'rich'} & sys.modules.keys()"
    assert subprocess.run([sys.executable, "-c", script + check]).returncode == 0


@pytest.mark.parametrize("name", ["data.py", "heads/__init__.py"])
def test_a_user_s_module_that_hides_one_of_ours_is_named_and_not_run(name, here):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("raise SystemExit(3)")
    ran = subprocess.run([sys.executable, "-c", "import pipeline"], capture_output=True, text=True)
    assert ran.returncode == 1 and f"{name} hides" in ran.stderr


@pytest.mark.parametrize("page", PAGES)
def test_every_python_name_that_is_shown_exists(page):
    names = re.findall(r"`((?:data|extract|heads|pipeline)(?:\.\w+)+)[`(]", text_of(page))
    for name in set(names) - {"data.py", "pipeline.py", "pipeline.yaml"}:
        assert pkgutil.resolve_name(name)
