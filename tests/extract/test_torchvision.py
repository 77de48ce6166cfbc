"""What needs torchvision, as timm does. `make test-newest` runs it."""

import pytest
import torch
from encoder_helpers import drawn, encoded, load, normalised, relative_error, scrambled
from support import ask, invoke, write_video

from data import open_store
from data.errors import PipelineError
from extract.encoders import light

timm = pytest.importorskip("timm")
torchvision = pytest.importorskip("torchvision")


def test_the_kinetics400_layout_is_that_of_torchvisions_module(tmp_path):
    model, found = scrambled(torchvision.models.video.swin3d_t()), []
    torch.save(model.state_dict(), tmp_path / "w.pth")
    encoder = load("swin", tmp_path / "w.pth")
    model.norm.register_forward_hook(lambda _, __, output: found.append(output))
    for length in (1, 2, 4, 8):
        clips = drawn(1, length)
        with torch.inference_mode():
            model(normalised(clips).transpose(1, 2))
        assert relative_error(encoded(encoder, clips), found.pop()) < 1e-4


def test_kinetics400_is_the_file_that_torchvision_publishes():
    from extract.encoders.swin.weights import KINETICS_URL

    assert torchvision.models.video.Swin3D_T_Weights.KINETICS400_V1.url == KINETICS_URL


def test_light_matches_timm():
    encoder = load("light")
    frames = drawn(2, side=encoder.picture)
    model = timm.create_model(f"hf-hub:{light.REPOSITORY}@{light.REVISION}", pretrained=True).eval()
    expected = model.blocks[:5](model.bn1(model.conv_stem(normalised(frames)))).permute(0, 2, 3, 1)
    assert relative_error(encoded(encoder, frames), expected) < 1e-4


def last_map(model, frames):
    pixels = normalised(frames, model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    [found] = model.forward_intermediates(pixels, indices=1, norm=True, intermediates_only=True)
    return found.permute(0, 2, 3, 1)


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "swin_tiny_patch4_window7_224.ms_in1k"])
def test_real_weights_match_timm(name):
    encoder, frames = load(f"timm:{name}"), drawn(2)
    expected = last_map(timm.create_model(name, pretrained=True).eval(), frames)
    assert relative_error(encoded(encoder, frames), expected) < 1e-4
    assert len(encoder.spec.revision) == 40


def test_a_fine_tuned_file_loads_strictly(tmp_path):
    name, frames = "deit_tiny_distilled_patch16_224", drawn(2)
    model = scrambled(timm.create_model(name, num_classes=3))
    torch.save(state := model.state_dict(), tmp_path / "w.pth")
    ours = encoded(load(f"timm:{name}", tmp_path / "w.pth"), frames)
    assert relative_error(ours, last_map(model, frames)) < 1e-4
    del state["norm.bias"]
    torch.save(state, tmp_path / "w.pth")
    with pytest.raises(PipelineError, match=r"norm\.bias is missing"):
        load(f"timm:{name}", tmp_path / "w.pth")


@pytest.mark.parametrize("name", ["resnet81", "hf-hub:timm/resnet18.a1_in1k", "local-dir:."])
def test_only_timms_own_names_are_taken(name):
    with pytest.raises(PipelineError, match="timm has no model"):
        load(f"timm:{name}")


def test_a_run_trained_on_timms_features_predicts(here):
    write_video("a.mp4", 6)
    (here / "m.csv").write_text("video,split,count\na.mp4,train,2")
    invoke("extract", "m.csv", "--plan", "htrm", "--encoder", "timm:resnet18.a1_in1k", "--grid", 2)
    assert open_store("features.zarr").read("a.mp4", "uniform8").features.shape == (64, 2, 2, 512)
    invoke("train", "--epochs", 1)
    [stored] = ask("predict", "--store", "features.zarr", "--run", "runs/htrm")["predictions"]
    [fresh] = ask("predict", "a.mp4", "--run", "runs/htrm")["predictions"]
    assert fresh["estimate"] == stored["estimate"] > 0
