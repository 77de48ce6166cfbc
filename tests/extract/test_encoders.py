"""What holds for every encoder: choosing one, tokens, crops, and plug-ins."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import av
import msgspec
import numpy as np
import pytest
import torch
from encoder_helpers import drawn, encoded, load
from PIL import Image
from support import KIND, ROOT, ask, contents, invoke, numbered, write_video

from data import open_store
from data.errors import PipelineError
from data.grids import pool
from extract.encoders.choice import Choice, choose, with_known_spec
from extract.encoders.loading import load_encoder
from extract.engine.runner import EncoderRunner
from extract.video.decode import decode
from extract.video.pictures import Converter

PLANS = "--plan", "htrm", "--plan", "fca", "--plan", "dense"


def kind(**fields):
    return msgspec.structs.replace(KIND, **fields)


@pytest.fixture
def clips(here):
    for i in range(3):
        write_video(f"{i}.mp4", 11 + i, seed=i)
    rows = "0.mp4,train,2,0-6", "1.mp4,train,3,1-5", "2.mp4,test,2,0-7"
    Path("m.csv").write_text("\n".join(["video,split,count,first_cycle", *rows]))


def test_options_are_completed_from_the_store_or_run():
    own = kind(name="hf:lab/model", weights="", revision="abc")
    assert choose(None) == Choice("swin")
    assert choose(None, weights="w.pth") == Choice("swin", "w.pth")
    assert choose(own) == choose(own, "hf:lab/model") == Choice(own.name, None, "abc", spec=own)
    assert choose(own, weights="copy") == Choice(own.name, "copy", "abc")
    assert choose(own, "hf:lab/model@def") == Choice(own.name, None, "def")
    assert choose(own, "light") == Choice("light")


@pytest.mark.parametrize("choice", [Choice("light"), Choice("swin", "imagenet")], ids=str)
def test_what_is_known_without_loading_is_what_loads(choice):
    assert with_known_spec(choice).spec == load_encoder(choice).spec


def test_an_image_encoder_sees_each_frame_once_and_a_token_is_the_mean_of_two(here, monkeypatch):
    path, seen, submit = write_video("a.mp4", 20, fps=200), [], EncoderRunner.submit
    Path("m.csv").write_text("video,first_cycle\na.mp4,2-10")
    monkeypatch.setattr(EncoderRunner, "submit", lambda s, w, g: seen.extend(w) or submit(s, w, g))
    invoke("extract", "m.csv", *PLANS, "--encoder", "light", "--precision", "fp32")
    assert len(seen) == 20

    encoder, store = load("light"), open_store("features.zarr")
    side = encoder.picture
    maps = encoded(
        encoder, np.array([Converter()(f, side, side) for f in decode(path, 20, range(20))])
    )
    assert len(store.views()) == 5
    for view in store.views():
        entry = store.read("a.mp4", view)
        expected = pool(maps.numpy()[entry.frames].mean(axis=1), store.grid(view))
        np.testing.assert_allclose(entry.features, expected, atol=2e-3 * np.abs(expected).max())


def test_the_papers_views_are_cut_alike_with_every_encoder(clips, narrow):
    invoke("extract", "m.csv", "--limit", 1, "--weights", narrow, "--store", "swin.zarr")
    invoke("extract", "m.csv", "--limit", 1, "--encoder", "light")
    for view in ("uniform1", "uniform4", "uniform8", "cycle"):
        a, b = (open_store(name).read("0.mp4", view) for name in ("swin.zarr", "features.zarr"))
        assert (a.frames == b.frames).all() and (a.edges == b.edges).all()
        assert (a.first_token, len(a.features)) == (b.first_token, len(b.features))


def test_lights_features_do_not_depend_on_the_batch_and_bf16_stays_close():
    encoder = load("light")
    frames, grids = drawn(encoder.batch, 1, side=encoder.picture), [encoder.grid]
    found = {}
    for precision in ("bf16", "fp32"):
        with EncoderRunner(encoder, "cpu", precision) as runner:
            [found[precision]] = runner.submit(frames, grids).result().values()
            for size in (1, 2, 5):
                [part] = runner.submit(frames[-size:], grids).result().values()
                np.testing.assert_array_equal(part, found[precision][-size:])
    fast, exact = (torch.from_numpy(features).float() for features in found.values())
    assert (fast - exact).norm() / exact.norm() < 0.08  # Depthwise layers round more than Swin's.


def test_shards_in_any_format_add_up_and_the_store_keeps_its_encoder(clips, narrow):
    invoke("extract", "m.csv", *PLANS, "--encoder", "light", "--limit", 1)
    assert ask("extract", "m.csv", *PLANS)["extracted"] == 2
    for i, name in enumerate(["0.h5", "1.zip"]):
        invoke(
            "extract", "m.csv", *PLANS, "--encoder", "light", "--shard", f"{i}/2", "--store", name
        )
    invoke("store", "merge", "0.h5", "1.zip", "merged.zarr")
    assert contents("merged.zarr")[::2] == contents("features.zarr")[::2]
    for other in (["--encoder", "swin"], ["--encoder", "swin", "--weights", narrow]):
        assert "another kind" in ask("extract", "m.csv", *other, status=1)["error"]

    script = (
        "import sys, pipeline; pipeline.main(sys.argv[1:], standalone_mode=False)\n"
        "assert not {'torch', 'av'} & sys.modules.keys()"
    )
    command = sys.executable, "-c", script, "extract", "m.csv", "--encoder", "light"
    assert subprocess.run(command).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--encoder", "ligth"], "no encoder 'ligth' here, only swin, light"),
        (["--encoder", "swin:large"], "leave out ':large'"),
        (["--encoder", "light", "--weights", "imagenet"], "no weights 'imagenet'"),
        (["--encoder", "light", "--engine", "mmaction2"], "no engine"),
        (["--encoder", "light", "--grid", 63], "cannot grow"),
        (["--encoder", "light", "--device", "gpu"], "not a device"),
        (["--encoder", "hf"], "hf:REPO or hf:FOLDER"),
    ],
)
def test_options_that_make_no_sense_leave_no_store(options, message, clips):
    assert message in ask("extract", "m.csv", *options, status=2)["error"]
    assert not Path("features.zarr").exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"name": "trap"},
        {"name": "trap:Trap"},
        {"name": "./trap.py"},
        {"name": "mmaction2:trap.py", "weights": "trap.py"},
        {"name": "light", "weights": "trap.py"},
        {"name": "hf:./"},
        {"name": "hf:lab/model", "revision": "../../x"},
    ],
)
def test_a_record_from_elsewhere_can_name_no_code(fields, here, monkeypatch):
    Path("trap.py").write_text("open('ran', 'w')")
    monkeypatch.syspath_prepend(here)
    with pytest.raises(PipelineError):
        load_encoder(choose(kind(**{"weights": ""} | fields)))
    assert not Path("ran").exists()


def test_an_encoder_that_no_longer_gives_a_stores_features_is_refused():
    changed = msgspec.structs.replace(load("light").spec, picture=32)
    with pytest.raises(PipelineError, match="picture: 32 against"):
        load_encoder(choose(changed))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_crop_is_that_region_of_the_upright_picture(turns, mirrored, tmp_path):
    upright = np.random.default_rng(0).integers(256, size=(48, 80, 3), dtype=np.uint8)
    stored = np.rot90(upright[:, ::-1] if mirrored else upright, -turns)

    def lossless_and_turned(stream):
        stream.codec_context.pix_fmt = "rgb24"
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    path = write_video(
        tmp_path / "a.mov", [stored], 0, "libx264rgb", {"crf": "0"}, prepare=lossless_and_turned
    )
    [frame] = decode(path, 1, [0])
    np.testing.assert_array_equal(Converter((3, 5, 77, 21))(frame, 77, 21), upright[5:26, 3:80])
    with pytest.raises(PipelineError, match="picture of 80x48"):
        Converter((3, 5, 21, 44))(frame, 8, 8)


def test_crops_of_one_file_are_encoded_apart_and_a_bad_one_fails_alone(here):
    with av.open(str(write_video("a.mp4", 4))) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    for name, region in (("whole", np.s_[:]), ("cut", np.s_[7:58, 11:102])):
        Path(name).mkdir()
        for i, frame in enumerate(frames):
            Image.fromarray(frame[region]).save(f"{name}/{i}.png")
    rows = "a.mp4,11 7 91 51", "whole,11 7 91 51", "cut,", "a.mp4,", "a.mp4,12 7 91 51"
    Path("m.csv").write_text("\n".join(["video,crop", *rows, "a.mp4,100 0 61 96"]))
    [failed] = ask("extract", "m.csv", "--plan", "dense", "--encoder", "light", status=1)["failed"]
    assert "100,0,61,96, is not inside its upright picture of 160x96" in failed["reason"]
    store = open_store("features.zarr")
    found = {name: store.read(name, "dense").features.tobytes() for name in store.ids()}
    assert found["a.mp4#11,7,91,51"] == found["whole#11,7,91,51"] == found["cut"]
    assert len(found) == 5 and len(set(found.values())) == 3


def test_a_crop_follows_an_images_own_orientation(tmp_path):
    image = Image.fromarray(np.rot90(numbered(5)))
    (exif := image.getexif())[0x0112] = 6
    image.save(tmp_path / "0.png", exif=exif)
    [frame] = decode(tmp_path, 1, [0])
    np.testing.assert_array_equal(Converter((9, 1, 151, 9))(frame, 151, 9), numbered(5)[1:10, 9:])


def test_the_documented_plug_in_works_when_installed_and_is_missed_clearly(clips, monkeypatch):
    page = (ROOT / "docs/encoders.md").read_text(encoding="utf-8")
    Path("package").mkdir()
    for language, name in (("toml", "pyproject.toml"), ("python", "colour_encoder.py")):
        Path("package", name).write_text(re.search(rf"```{language}\n(.*?)```", page, re.S)[1])
    pip = sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--quiet"
    subprocess.run([*pip, "--target", "site", "./package"], check=True)

    command = "predict", "2.mp4", "--run", "runs/htrm"
    with monkeypatch.context() as installed:
        installed.syspath_prepend(Path("site").absolute())
        invoke("extract", "m.csv", "--encoder", "colours")
        features = open_store("features.zarr").read("0.mp4", "uniform1").features
        np.testing.assert_allclose(
            features[0].mean((0, 1)), numbered(0).mean((0, 1)) / 255, atol=0.02
        )
        invoke("train", "--epochs", 1)
        [counted] = ask(*command)["predictions"]
        write_video("2.mp4", 9)  # Its features are not in the cache.

        installed.setattr("colour_encoder.Colours.channels", 4)
        wrong = ask("extract", "m.csv", "--encoder", "colours", "--store", "wrong.zarr", status=1)
        assert "declares" in wrong["error"]
        installed.delattr("colour_encoder.Colours.grid")
        assert "of colour-encoder is broken" in ask(*command, status=1)["error"]
    shutil.rmtree("site")
    assert ask("evaluate", "runs/htrm")["videos"] == 1
    stored = ask("predict", "--store", "features.zarr", *command[2:])["predictions"][2]
    assert stored["estimate"] == counted["estimate"] > 0
    assert "install the package" in ask(*command, status=2)["error"]
