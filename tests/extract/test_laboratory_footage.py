"""TIFF stacks, and frames of 10 to 16 bits."""

import threading

import av
import numpy as np
import pytest
import tifffile
from msgspec.structs import replace
from PIL import Image
from support import SHARED, ask, needs_shared, number_in, numbered

import pipeline
from data import open_store
from data.errors import VideoError
from data.sources.folders import VIDEO_SUFFIXES, find_videos, frames_in
from extract.video import probe as probing
from extract.video.arrays import ArrayFrames
from extract.video.decode import decode
from extract.video.pictures import Converter
from extract.video.probe import probe
from extract.video.streams.backlog import Backlog
from extract.video.streams.frames import Frames
from extract.video.streams.sources import source_named
from workflows.review.playback import Playback

COLOUR = np.stack([numbered(i) for i in range(7)])
GREY = COLOUR[..., 0]
# A ramp that brightens. Scaling each frame by itself would make them all alike.
RAMP = (np.arange(64) + 8 * np.arange(7)[:, None, None] + np.zeros((32, 1))).astype(np.uint16)
STRETCHED = RAMP / RAMP.max() * 255


def read(path, wanted=None):
    length, convert = probe(path), Converter()
    n_frames = getattr(length, "n_frames", length)
    frames = decode(path, n_frames, wanted or range(n_frames))
    return np.stack([convert(frame, *convert.size(frame, 1)) for frame in frames])


def with_pillow(path, frames, **options):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, **options)


def page_by_page(path):
    for frame in GREY:
        tifffile.imwrite(path, frame, append=True)


def with_thumbnail(path):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(GREY, metadata=None)
        tiff.write(GREY[0, ::4, ::4], subfiletype=1, metadata=None)


TIME = {"metadata": {"axes": "TYX"}}
STACKS = {
    "plain": (GREY, lambda path: tifffile.imwrite(path, GREY)),
    "ImageJ": (GREY, lambda path: tifffile.imwrite(path, GREY, imagej=True, **TIME)),
    "one header": (GREY, lambda p: tifffile.imwrite(p, GREY, imagej=True, truncate=True, **TIME)),
    "OME": (GREY, lambda path: tifffile.imwrite(path, GREY, ome=True, bigtiff=True, **TIME)),
    "appended": (GREY, page_by_page),
    "thumbnail": (GREY, with_thumbnail),
    "16 bits": (GREY, lambda path: tifffile.imwrite(path, GREY * np.uint16(257), byteorder=">")),
    "LZW": (GREY, lambda path: with_pillow(path, GREY * np.uint16(257), compression="tiff_lzw")),
    "RGB": (COLOUR, lambda path: with_pillow(path, COLOUR, compression="tiff_adobe_deflate")),
    "planar": (
        COLOUR,
        lambda p: tifffile.imwrite(p, np.moveaxis(COLOUR, 3, 1), photometric=2, planarconfig=2),
    ),
}


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_gives_its_frames_and_a_cut_one_is_refused(name, tmp_path):
    frames, write = STACKS[name]
    write(path := tmp_path / "a.TIF")
    assert probe(path) == 7
    np.testing.assert_array_equal(
        read(path), np.broadcast_to(frames.reshape(7, 96, 160, -1), COLOUR.shape)
    )
    assert number_in(read(path, [5])[0]) == 5 and len(Playback(path).pictures(range(7))) == 7
    content = path.read_bytes()
    for share in (0.001, 0.4, 0.93):
        path.write_bytes(content[: int(len(content) * share)])
        with pytest.raises(VideoError, match="again"):
            probe(path)


def test_a_tiff_that_is_not_one_series_of_frames_is_explained(tmp_path):
    tifffile.imwrite(tmp_path / "one.tif", GREY[0])
    tifffile.imwrite(
        tmp_path / "two.tif", np.stack([GREY] * 2, 1), imagej=True, metadata={"axes": "TCYX"}
    )
    with pytest.raises(VideoError, match="single TIFF image"):
        probe(tmp_path / "one.tif")
    with pytest.raises(VideoError, match="T=7, C=2"):
        probe(tmp_path / "two.tif")


def test_a_folder_of_stacks_is_not_a_folder_of_frames(tmp_path):
    for folder, content in (("frames", GREY[0]), ("stacks", GREY)):
        (tmp_path / folder).mkdir()
        for number in (1, 2):
            tifffile.imwrite(tmp_path / folder / f"{number}.tif", content)
    tifffile.imwrite(tmp_path / "stacks/0.tif", GREY[0])
    found = find_videos(tmp_path, VIDEO_SUFFIXES).videos
    assert found == [tmp_path / name for name in ("frames", "stacks/1.tif", "stacks/2.tif")]


def write_deep(folder, form, frames):
    """Save 16-bit grey frames as a stack, a folder of images, or FFV1 in a pixel format."""
    if form == "stack":
        tifffile.imwrite(folder / "a.tif", frames)
        return folder / "a.tif"
    rgb = np.stack([frames] * 3, axis=-1)
    if form == "rgb.tif":
        for number, frame in enumerate(rgb):
            tifffile.imwrite(folder / f"{number}.tif", frame)
    elif form in {"png", "pgm", "tif"}:
        for number, frame in enumerate(frames):
            Image.fromarray(frame).save(folder / f"{number}.{form}")
    else:
        with av.open(str(folder / "a.mkv"), "w") as output:
            stream = output.add_stream("ffv1", 20)
            codec = stream.codec_context
            (codec.height, codec.width), codec.pix_fmt = frames.shape[1:], form
            for frame in rgb if form.startswith("gbrp") else frames:
                output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=form)))
            output.mux(stream.encode())
        return folder / "a.mkv"
    return folder


@pytest.mark.parametrize(
    "form", ["stack", "png", "pgm", "tif", "rgb.tif", "gray16le", "gray10le", "gbrp12le"]
)
def test_dim_frames_are_stretched_alike_whichever_are_read(form, tmp_path):
    path = write_deep(tmp_path, form, RAMP + 30)
    whole = read(path)
    assert probe(path).levels == (30, 30 + RAMP.max())
    np.testing.assert_allclose(whole[..., 1], STRETCHED, atol=1.5)
    np.testing.assert_array_equal(read(path, [1, 2]), whole[1:3])


@pytest.mark.parametrize(("form", "bits"), [("png", 16), ("gray16le", 16), ("gray10le", 10)])
def test_frames_that_use_their_range_are_left_as_they_are(form, bits, tmp_path):
    path = write_deep(tmp_path, form, RAMP + 50 << bits - 8)
    assert getattr(probe(path), "levels", None) is None
    np.testing.assert_allclose(read(path)[..., 1], RAMP + 50, atol=1)


def test_signed_and_floating_stacks_are_stretched_too(tmp_path):
    for number, frames in enumerate([RAMP.astype(np.int16) - 40, RAMP.astype(np.float32) / 1000]):
        tifffile.imwrite(path := tmp_path / f"{number}.tif", frames)
        np.testing.assert_allclose(read(path)[..., 0], STRETCHED, atol=0.51)


def test_frames_in_memory_are_stretched_whatever_a_hot_pixel_shows():
    large = np.tile(RAMP + 900, (1, 8, 4))
    large[:, 3, 5] = 65535
    found = np.stack([frame.to_ndarray() for frame in decode(ArrayFrames(large), 7, range(7))])
    np.testing.assert_allclose(found[:, 32:64, :64], STRETCHED, atol=0.51)


def test_a_live_source_keeps_the_levels_of_its_first_frame(tmp_path):
    source = source_named(str(write_deep(tmp_path, "gray16le", RAMP)))
    with Backlog(source, 10, threading.Event()) as backlog:
        found = [Converter()(frame.picture, 64, 32)[..., 0] for frame in Frames(backlog)]
    np.testing.assert_allclose(found, (RAMP / RAMP[0].max()).clip(0, 1) * 255, atol=1.5)


@needs_shared
def test_dim_frames_are_counted_from_memory_and_as_they_are_pushed():
    frames = [np.asarray(Image.open(path)) for path in frames_in(SHARED / "cases/dim_16bit")]
    counter = pipeline.Counter()
    assert counter.count(np.stack(frames), fps=12).count == 5
    stream = counter.stream(fps=12)
    for frame in frames:
        stream.push(frame)
    stream.close()
    assert stream.count == 5


def test_features_from_before_stretching_are_not_mixed_with_new_ones(here, monkeypatch):
    command = "extract", write_deep(here, "gray16le", RAMP), "--encoder", "light", "--plan"
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("extract.video.decode.FrameReader.levels", None)
        earlier_release.setattr(probing, "probe", lambda *a: replace(probe(*a), levels=None))
        ask(*command, "dense")
    before = open_store("features.zarr").read("a.mkv", "dense").features
    ask(*command, "htrm", "--plan", "dense")
    ask(*command, "dense", "--store", "new.zarr")
    after, new = (
        open_store(s).read("a.mkv", "dense").features for s in ("features.zarr", "new.zarr")
    )
    assert np.array_equal(after, new) and not np.array_equal(after, before)


@needs_shared
@pytest.mark.parametrize(
    ("name", "fps", "count"), [("tiff_stack.tif", 20, 6), ("dim_16bit", 12, 5)]
)
def test_the_shared_laboratory_clips_are_counted(name, fps, count):
    [video] = ask("predict", SHARED / "cases" / name, "--fps", fps)["predictions"]
    assert video["count"] == count
