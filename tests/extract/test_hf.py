import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from encoder_helpers import drawn, encoded, load, normalised, relative_error, scrambled
from safetensors.torch import load_file, save_file
from support import ask, contents, invoke, write_video

from data import open_store
from data.errors import PipelineError
from extract.encoders import hf

transformers = pytest.importorskip("transformers")

SCALING = (0.4, 0.5, 0.6), (0.2, 0.3, 0.25)
LAYERS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = LAYERS | {"intermediate_size": 32, "image_size": 64, "patch_size": 16}
STAGES = {"hidden_sizes": [8, 8, 8, 16], "depths": [1] * 4}
SWIN = {"image_size": 64, "embed_dim": 4, "depths": [1] * 3, "num_heads": [1] * 3, "window_size": 4}
TOWERS = {"vision_config": VIT, "text_config": LAYERS | {"vocab_size": 9, "intermediate_size": 8}}
XCLIP = TOWERS | {
    "vision_config": VIT | {"num_frames": 8, "mit_hidden_size": 8, "mit_intermediate_size": 8},
    "projection_dim": 8,
}
# Each type's settings, and how many tokens come before those of the picture.
SMALL = {
    **dict.fromkeys(["resnet", "convnext", "convnextv2"], (STAGES, None)),
    "regnet": (STAGES | {"groups_width": 8}, None),
    **dict.fromkeys(["swin", "swinv2"], (SWIN, 0)),
    **dict.fromkeys(["vit", "beit", "dinov2"], (VIT, 1)),
    "deit": (VIT, 2),
    "dinov2_with_registers": (VIT | {"num_register_tokens": 4}, 5),
    "dinov3_vit": (VIT | {"num_register_tokens": 12}, 13),
    "ijepa": (VIT, 0),
    "clip": (TOWERS, 1),
    "siglip": (TOWERS, 0),
}


def save(folder, name, settings, seed=0, auto="AutoModel"):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(name, **settings)
    model = scrambled(getattr(transformers, auto).from_config(config))
    model.save_pretrained(folder)
    processor = {"image_mean": SCALING[0], "image_std": SCALING[1], "size": {"shortest_edge": 64}}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(processor))
    return model


def as_map(found, skipped):
    if skipped is None:
        return found.permute(0, 2, 3, 1)
    side = round((found.shape[1] - skipped) ** 0.5)
    return found[:, skipped:].reshape(len(found), side, side, -1)


@pytest.mark.parametrize(
    ("repository", "skipped", "shape"),
    [("facebook/dinov2-small", 1, (16, 384)), ("microsoft/resnet-50", None, (7, 2048))],
)
def test_real_weights_match_transformers(repository, skipped, shape):
    encoder, frames = load(f"hf:{repository}"), drawn(2)
    assert (encoder.spec.grid, encoder.spec.channels) == shape and len(encoder.spec.revision) == 40
    model = transformers.AutoModel.from_pretrained(repository, revision=encoder.spec.revision)
    expected = as_map(model(normalised(frames)).last_hidden_state, skipped)
    assert relative_error(encoded(encoder, frames), expected) < 1e-4


@pytest.mark.parametrize("name", hf.IMAGE_TYPES)
def test_every_image_type_matches_transformers(name, tmp_path):
    (settings, skipped), frames = SMALL[name], drawn(2, side=64)
    model = save(tmp_path, name, settings)
    found = getattr(model, "vision_model", model)(normalised(frames, *SCALING)).last_hidden_state
    assert relative_error(encoded(load(f"hf:{tmp_path}"), frames), as_map(found, skipped)) < 1e-4


@pytest.mark.parametrize("name", ["videomae", "timesformer"])
def test_a_video_model_takes_windows_stretched_to_its_length(name, tmp_path):
    model = save(tmp_path, name, VIT | {"num_frames": 8}, auto="AutoModelForVideoClassification")
    encoder, model = load(f"hf:{tmp_path}"), model.base_model
    for length, tokens in ((1, 1), (2, 1), (4, 2), (8, 4)):
        clips = drawn(2, length, side=64)
        found = model(normalised(clips.repeat(8 // length, axis=1), *SCALING)).last_hidden_state
        if name == "timesformer":
            found = found[:, 1:].reshape(2, 4, 4, 8, 16).movedim(3, 1)
        expected = found.reshape(2, tokens, -1, 4, 4, 16).mean(2)
        assert relative_error(encoded(encoder, clips), expected) < 1e-4


def test_xclip_gives_the_patches_from_which_transformers_makes_a_video_s_features(tmp_path):
    model, seen = save(tmp_path, "xclip", XCLIP), []
    model.vision_model.register_forward_hook(lambda _, given, found: seen.append(found[0]))
    encoder = load(f"hf:{tmp_path}")
    for length, tokens in ((1, 1), (4, 2), (8, 4)):
        clips = drawn(2, length, side=64)
        model.get_video_features(normalised(clips.repeat(8 // length, axis=1), *SCALING))
        expected = seen.pop()[:, 1:].reshape(2, tokens, -1, 4, 4, 16).mean(2)
        assert relative_error(encoded(encoder, clips), expected) < 1e-4

    tensors = {name: one.clone() for name, one in load_file(tmp_path / "model.safetensors").items()}
    del tensors["vision_model.encoder.layers.0.message_fc.bias"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(PipelineError, match=r"message_fc\.bias"):
        load(f"hf:{tmp_path}")


@pytest.mark.parametrize("name", hf.VIDEO_TYPES)
def test_a_change_in_a_clip_shows_in_the_token_and_cell_where_it_is(name, tmp_path):
    save(tmp_path, name, XCLIP if name == "xclip" else VIT | {"num_frames": 8})
    clips = drawn(1, 8, side=64).repeat(2, axis=0)
    clips[1, 4:6, 16:32, 48:64] ^= 255
    before, after = encoded(load(f"hf:{tmp_path}"), clips)
    change = (after - before).norm(dim=-1)
    assert np.unravel_index(int(change.argmax()), change.shape) == (2, 1, 3)


def test_no_setting_of_a_model_brings_code_along(tmp_path):
    model, frames = save(tmp_path, "vit", VIT), drawn(1, side=64)
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((tmp_path / "config.json").read_text()) | {
        "auto_map": {"AutoModel": "trap.Model", "AutoConfig": "trap.Config"},
        "attn_implementation": "unknown",
        "_attn_implementation_internal": "unknown",
        "quantization_config": {"quant_method": "bitsandbytes", "load_in_8bit": True},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    expected = as_map(model(normalised(frames, *SCALING)).last_hidden_state, 1)
    assert relative_error(encoded(load(f"hf:{tmp_path}"), frames), expected) < 1e-4
    (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": "trap"}))
    with pytest.raises(PipelineError, match="of the type 'trap'"):
        load(f"hf:{tmp_path}")
    assert not (tmp_path / "ran").exists()


def test_weights_that_are_incomplete_misshapen_or_pickled_are_refused(tmp_path):
    save(tmp_path, "vit", VIT)
    path = tmp_path / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    for changed in (
        {name: tensor for name, tensor in tensors.items() if name != "layernorm.bias"},
        tensors | {"layernorm.bias": torch.zeros(3)},
    ):
        save_file(changed, path)
        with pytest.raises(PipelineError, match=r"layernorm\.bias"):
            load(f"hf:{tmp_path}")
    torch.save(tensors, path)
    with pytest.raises(PipelineError, match="damaged"):
        load(f"hf:{tmp_path}")


@pytest.mark.parametrize("has_older_file", [False, True])
def test_a_processor_saved_by_transformers_5_is_read(has_older_file, tmp_path):
    save(tmp_path, "clip", TOWERS)
    expected, older = load(f"hf:{tmp_path}").spec, tmp_path / "preprocessor_config.json"
    settings = {"size": {"shortest_edge": 64}, "crop_size": {"height": 64, "width": 64}}
    images = transformers.CLIPImageProcessorPil(
        image_mean=SCALING[0], image_std=SCALING[1], **settings
    )
    older.unlink()
    with pytest.raises(PipelineError, match="no image settings"):
        load(f"hf:{tmp_path}")
    transformers.CLIPProcessor(images, transformers.CLIPTokenizer()).save_pretrained(tmp_path)
    assert not older.exists()
    if has_older_file:
        older.write_text(json.dumps({"image_mean": [0] * 3, "image_std": [1] * 3, "size": 64}))
    assert load(f"hf:{tmp_path}").spec == expected


def test_a_store_gets_its_own_commit_after_the_repository_has_moved_on(here, monkeypatch):
    commits, newest = ["a" * 40, "b" * 40], [0]
    for seed, commit in enumerate(commits):
        save(commit, "vit", VIT, seed)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download",
        lambda repository, name, revision: here / (revision or commits[newest[0]]) / name,
    )
    for i in range(2):
        write_video(f"set/{i}.mp4", 4, seed=i)
    command = "extract", "set", "--plan", "dense", "--encoder"
    invoke(*command, "hf:lab/model", "--limit", 1)
    newest[0] = 1
    assert ask(*command, "hf:lab/model")["extracted"] == 1
    invoke(*command, f"hf:lab/model@{commits[0]}", "--store", "pinned.zarr")
    assert contents("pinned.zarr")[::2] == contents("features.zarr")[::2]
    assert "encoder weights" in ask(*command, f"hf:lab/model@{commits[1]}", status=1)["error"]


@pytest.mark.parametrize(("name", "extra"), [("dinov2", {}), ("videomae", {"num_frames": 4})])
def test_a_folder_serves_every_plan_and_is_found_again_to_predict(name, extra, here):
    save("models/mine", name, VIT | extra)
    for i in range(2):
        write_video(f"{i}.mp4", 12, seed=i)
    Path("m.csv").write_text("video,split,count,first_cycle\n0.mp4,train,2,0-6\n1.mp4,test,3,0-4")
    plans = "--plan", "htrm", "--plan", "fca", "--plan", "dense"
    invoke("extract", "m.csv", *plans, "--encoder", "hf:models/mine", "--grid", 2)
    kind = open_store("features.zarr").kind
    assert (kind.name, kind.weights) == ("hf", "mine")
    invoke("train", "--head", "fca", "--epochs", 1)
    command = "predict", "1.mp4", "--run", "runs/fca", "--first-cycle", "0-4"
    stored = ask("predict", "--store", "features.zarr", "--run", "runs/fca")["predictions"][1]
    assert ask(*command)["predictions"][0]["estimate"] == stored["estimate"] > 0
    shutil.move("models/mine", "models/moved")
    write_video("1.mp4", 12, seed=5)
    assert "Pass --weights" in ask(*command, status=1)["error"]
    assert ask(*command, "--weights", "models/moved")["predictions"]
