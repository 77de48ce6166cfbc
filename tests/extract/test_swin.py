import hashlib
import os
import shutil

import numpy as np
import pytest
import torch
from encoder_helpers import CPU, drawn, relative_error
from support import DATASETS, needs_shared, random_weights

from benchmarks.measuring import htrm_windows
from data.errors import PipelineError
from data.grids import pool
from extract.encoders.checkpoints import fingerprint, hub_file
from extract.encoders.choice import Choice, with_known_spec
from extract.encoders.swin import weights as checkpoints
from extract.encoders.swin.encoder import Swin
from extract.encoders.swin.model import VideoSwin
from extract.encoders.swin.reference import ReferenceSwin
from extract.encoders.swin.weights import Architecture, load_weights
from extract.engine.runner import EncoderRunner
from extract.video.decode import decode
from extract.video.pictures import Converter
from extract.video.probe import probe


def swin(weights):
    return Swin(Choice("swin", weights))


def reference(weights):
    pytest.importorskip("mmaction")
    return ReferenceSwin(weights, CPU, torch.float32)


@needs_shared
@pytest.mark.parametrize("frames", [1, 2, 4, 8])
def test_real_frames_match_mmaction2(frames, imagenet):
    paths = [min(DATASETS.rglob(pattern)) for pattern in ("*Squats*.avi", "000_*.mp4")]
    convert = Converter()
    clips = np.array(
        [
            [convert(f, 224, 224) for f in decode(p, probe(p).n_frames, range(0, 3 * frames, 3))]
            for p in paths
        ]
    )
    with torch.inference_mode():
        expected = reference(imagenet)(torch.from_numpy(clips))
        exact = VideoSwin(imagenet, CPU, torch.float32)(torch.from_numpy(clips))
    assert relative_error(exact, expected) < 1e-4
    with EncoderRunner(swin("imagenet"), precision="bf16") as runner:
        assert relative_error(runner.submit(clips, [7]).result()[7], expected) < 0.03


@needs_shared
@pytest.mark.parametrize(("name", "view", "step"), [("016_shovel", 0, 2), ("092_basketball", 1, 2)])
def test_the_videos_that_bf16_suits_least_stay_within_the_limit(imagenet, name, view, step):
    clips = htrm_windows(DATASETS / f"quva/videos/{name}.mp4")[view][::step].numpy()
    features = []
    for precision in ("bf16", "fp32"):
        with EncoderRunner(swin("imagenet"), "cpu", precision) as runner:
            features.append(torch.from_numpy(runner.submit(clips, [7]).result()[7]).float())
    assert relative_error(*features) < 0.03


@pytest.mark.parametrize(("width", "depth", "frames"), [(32, 6, 8), (32, 18, 4), (128, 18, 1)])
def test_other_sizes_and_biases_that_vary_in_time_match_mmaction2(width, depth, frames):
    weights, clips = random_weights(width, depth), torch.from_numpy(drawn(2, frames))
    with torch.inference_mode():
        assert (
            relative_error(VideoSwin(weights, CPU, torch.float32)(clips), reference(weights)(clips))
            < 1e-4
        )


def test_swin_t_has_the_published_number_of_parameters():
    assert sum(map(np.prod, Architecture(96, (2, 2, 6, 2)).shapes().values())) == 27_850_470


def test_a_clip_gives_the_same_features_in_any_batch_and_pooled(narrow):
    clips = drawn(4, 2)
    with EncoderRunner(swin(narrow)) as runner:
        together = runner.submit(clips, [7]).result()[7]
        np.testing.assert_array_equal(runner.submit(clips[2:3], [7]).result()[7], together[2:3])
        pooled = runner.submit(clips, [2]).result()[2]
    expected = torch.nn.functional.adaptive_avg_pool2d(
        torch.from_numpy(together[:, 0]).float().movedim(3, 1), 2
    )
    np.testing.assert_allclose(pooled[:, 0], expected.movedim(1, 3), atol=2e-3)
    np.testing.assert_allclose(pooled[:, 0], pool(together[:, 0], 2), atol=2e-3)


def test_features_do_not_depend_on_where_the_weights_lie_in_memory(narrow):
    encoder, clips = swin(narrow), drawn(2, 2)
    weights = encoder.tensors
    found = set()
    for offset in range(4):
        encoder.tensors = {
            name: torch.empty(offset + tensor.numel())[offset:].view(tensor.shape).copy_(tensor)
            for name, tensor in weights.items()
        }
        with EncoderRunner(encoder) as runner:
            found.add(runner.submit(clips, [7]).result()[7].tobytes())
    assert len(found) == 1


def test_running_out_of_memory_shrinks_the_batch(narrow, monkeypatch):
    clips, forward, room = drawn(4, 2), VideoSwin.__call__, [4]

    def cramped(model, batch):
        if len(batch) > room[0]:
            raise torch.OutOfMemoryError
        return forward(model, batch)

    monkeypatch.setattr(VideoSwin, "__call__", cramped)
    with EncoderRunner(swin(narrow), precision="fp32") as runner:
        expected = runner.submit(clips, [7]).result()[7]
        room[0] = 1
        np.testing.assert_allclose(runner.submit(clips, [7]).result()[7], expected, atol=4e-3)
        room[0] = 0
        with pytest.raises(PipelineError, match="no memory"):
            runner.submit(clips, [7]).result()[7]


def test_the_original_and_mmaction2s_key_layouts_are_the_same_weights(tmp_path):
    weights, head = random_weights(), {"cls_head.fc_cls.weight": torch.zeros(400, 256)}
    layouts = [
        {"state_dict": {f"backbone.{k}": t for k, t in weights.items()} | head},
        {f"backbone.{k}": t for k, t in reference(weights).model.state_dict().items()},
    ]
    for layout in layouts:
        torch.save(layout, tmp_path / "w.pth")
        assert fingerprint(load_weights(str(tmp_path / "w.pth"))) == fingerprint(weights)


def test_timms_own_file_gives_the_kind_of_imagenet(tmp_path):
    path = hub_file(checkpoints.IMAGENET_REPOSITORY, checkpoints.IMAGENET_REVISION)
    released = with_known_spec(Choice("swin", "imagenet")).spec
    assert swin("imagenet").spec == swin(shutil.copy(path, tmp_path)).spec == released


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.pop("layers.1.blocks.0.mlp.fc1.bias"), "fc1.bias is missing"),
        (lambda w: w.update(extra=torch.zeros(1)), "extra is unexpected"),
        (lambda w: w.update({"norm.bias": torch.zeros(3)}), "norm.bias has the shape"),
    ],
)
def test_weights_are_loaded_strictly(change, message, tmp_path):
    change(weights := random_weights())
    torch.save(weights, tmp_path / "w.pth")
    with pytest.raises(PipelineError, match=message):
        load_weights(str(tmp_path / "w.pth"))


def test_a_checkpoint_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": Trap()}, tmp_path / "w.pth")
    with pytest.raises(PipelineError, match="run code"):
        load_weights(str(tmp_path / "w.pth"))
    assert not (tmp_path / "ran").exists()


def test_kinetics400_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    weights, served = random_weights(), tmp_path / "swin.pth"
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(checkpoints, "KINETICS_URL", served.as_uri())
    torch.save(weights, served)
    with pytest.raises(PipelineError, match=r"hash.*--weights FILE.*imagenet"):
        load_weights("kinetics400")
    monkeypatch.setattr(
        checkpoints, "KINETICS_HASH", hashlib.sha256(served.read_bytes()).hexdigest()[:8]
    )
    load_weights("kinetics400")
    served.unlink()
    assert fingerprint(load_weights("kinetics400")) == fingerprint(weights)
