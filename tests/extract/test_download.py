"""Fetching weights ahead of time, and working with no network."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import ask, invoke, write_video

from data.store.store import open_store
from extract.encoders.choice import choose, counting_encoder


@pytest.fixture
def mobilenet(here, monkeypatch):
    """light's file, on a machine that has an empty cache and cannot reach the hub."""
    [fetched] = ask("download")["downloaded"]
    assert (fetched["encoder"], fetched["weights"]) == ("light", None)

    def refuse(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(here / "hub"))
    monkeypatch.setenv("PIPELINE_CACHE", str(here / "cache"))
    return shutil.copy(fetched["path"], "fetched.bin")


def test_the_advice_for_working_offline_can_be_followed(mobilenet):
    write_video("a.mp4", 12), write_video("b.mp4", 12, seed=1)
    advice = ask("predict", "a.mp4", status=1)["error"]
    assert "mobilenetv3_large_100.ra_in1k/resolve/" in advice and "--weights" in advice
    assert ask("predict", "a.mp4", "--weights", mobilenet)["predictions"]
    assert ask("predict", "b.mp4")["predictions"]  # The file is remembered.
    invoke("extract", "a.mp4", "--plan", "dense", "--weights", mobilenet)
    assert open_store("features.zarr").kind == counting_encoder().spec


def test_weights_alone_are_told_apart_by_their_contents(mobilenet, narrow):
    torch.save(load_file(mobilenet), "swin.pth")
    files = mobilenet, "swin.pth", narrow, "imagenet", "absent.pth"
    assert [choose(None, None, file).name for file in files] == ["light"] * 2 + ["swin"] * 3


def test_one_download_that_fails_does_not_stop_the_others(here, monkeypatch):
    def refuse(*_, **__):
        raise OSError("no route")

    monkeypatch.setenv("TORCH_HOME", str(here))
    monkeypatch.setattr("torch.hub.download_url_to_file", refuse)
    result = ask("download", "swin", "light", status=1)
    assert [problem["id"] for problem in result["failed"]] == ["swin (kinetics400)"]
    assert [one["weights"] for one in result["downloaded"]] == ["imagenet", None]
    assert all(Path(one["path"]).is_file() for one in result["downloaded"])
    invoke("download", "lihgt", status=2)
    invoke("download", "light", "--weights", "imagenet", status=2)


@pytest.mark.parametrize(
    ("module", "extra", "command"),
    [
        ("transformers", "hf", "download hf:lab/model"),
        ("timm", "timm", "download timm:resnet18"),
        ("obstore", "s3", "store info s3://bucket/store"),
    ],
)
def test_a_missing_extra_is_named(module, extra, command, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install '.[{extra}]'" in invoke(*command.split(), status=1).output
