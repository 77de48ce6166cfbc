import json
from pathlib import Path

import pytest
import torch
from encoder_helpers import drawn, encoded, load, relative_error, scrambled
from mmengine import Config
from support import spawn, write_video

from data import open_store
from data.errors import PipelineError
from extract.encoders.mmaction import import_models

mmaction = pytest.importorskip("mmaction")

X3D = "x3d_s_13x6x1_facebook-kinetics400-rgb"


def recogniser(name, path):
    """The whole model as mmaction2 builds it, saved as its checkpoints are."""
    [config] = Path(mmaction.__file__).parent.glob(f".mim/configs/recognition/*/{name}.py")
    torch.manual_seed(0)
    models, settings = import_models(), Config.fromfile(config).model
    settings.backbone.pretrained = None
    with models.switch_scope_and_registry("mmaction"):
        model = scrambled(models.build(settings))
    torch.save({"meta": {"epoch": 1}, "state_dict": model.state_dict()}, path)
    return model


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("tsn_imagenet-pretrained-r50_8xb32-1x1x3-100e_kinetics400-rgb", [0, 1, 2, 3]),
        ("tsm_imagenet-pretrained-r50_8xb16-1x1x8-50e_kinetics400-rgb", [0, 0, 1, 1, 2, 2, 3, 3]),
        ("slowonly_r50_8xb16-4x16x1-256e_kinetics400-rgb", [0, 1, 2, 3]),
        ("slowfast_r50_8xb8-4x16x1-256e_kinetics400-rgb", sorted([0, 1, 2, 3] * 8)),
        (X3D, [0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3]),
    ],
)
def test_backbones_match_their_whole_recognisers(name, shown, tmp_path):
    model = recogniser(name, tmp_path / "w.pth")
    encoder = load(f"mmaction2:{name}", tmp_path / "w.pth")
    clip = torch.from_numpy(drawn(4, side=encoder.picture))
    is_2d = name.startswith("ts")
    pixels = clip[shown].permute(0, 3, 1, 2) if is_2d else clip[shown].permute(3, 0, 1, 2)[None]
    with torch.inference_mode():
        inputs = model.data_preprocessor({"inputs": [pixels], "data_samples": None})["inputs"]
        found = model.extract_feat(inputs, stage="backbone")[0]
    if name.startswith("tsn"):
        assert relative_error(encoded(encoder, clip), found.permute(0, 2, 3, 1)) < 1e-4
        return
    pathways = [found.transpose(0, 1)[None]] if is_2d else found if "fast" in name else [found]
    halves = [
        torch.stack([x[:, :, : (n + 1) // 2].mean(2), x[:, :, n // 2 :].mean(2)], 1)
        for x, n in ((x, x.shape[2]) for x in pathways)
    ]
    assert relative_error(encoded(encoder, clip[None]), torch.cat(halves, 2).movedim(2, -1)) < 1e-4


def test_weights_are_never_left_random(tmp_path):
    with pytest.raises(PipelineError, match="--weights FILE"):
        load(f"mmaction2:{X3D}")
    state = recogniser(X3D, tmp_path / "w.pth").state_dict()
    del state["backbone.conv5.bn.running_var"]
    torch.save(state, tmp_path / "w.pth")
    with pytest.raises(PipelineError, match=r"conv5\.bn\.running_var is missing"):
        load(f"mmaction2:{X3D}", tmp_path / "w.pth")


def test_a_backbone_that_logs_leaves_the_json_of_a_command_whole(here):
    name = "tanet_imagenet-pretrained-r50_8xb8-dense-1x1x8-100e_kinetics400-rgb"
    recogniser(name, "w.pth"), write_video("a.mp4", 2)
    options = "--plan", "dense", "--encoder", f"mmaction2:{name}", "--weights", "w.pth", "--json"
    output, errors = spawn("extract", "a.mp4", *options).communicate()
    assert json.loads(output).get("extracted") == 1, errors
    assert open_store("features.zarr").read("a.mp4", "dense").features.shape == (1, 3, 3, 2048)


def test_a_config_file_of_the_users_is_not_run(here):
    Path("trap.py").write_text("open('ran', 'w')")
    for name in ("trap.py", "trap", here / "trap.py", "*"):
        with pytest.raises(PipelineError, match="no recogniser"):
            load(f"mmaction2:{name}", "trap.py")
    assert not Path("ran").exists()
