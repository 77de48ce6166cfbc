import getpass
import os
import random
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import ask, contents, invoke, numbered, random_weights, record, spawn, write_video

from data import limits, open_store
from data.errors import PipelineError
from data.support import files
from data.timeline import Timeline
from data.views import DENSE, DENSE_GRID
from extract.encoders.choice import PUBLISHED_SPECS
from extract.encoders.swin.model import VideoSwin
from extract.encoders.swin.weights import load_weights
from extract.video import probe
from extract.video.decode import decode
from extract.video.pictures import Converter
from extract.video.seeking import ChunkDecoder

HEADER = "video,split,count,first_cycle\n"


@pytest.fixture
def clips(here):
    for i in range(3):
        write_video(f"set/{i}.mp4", 6, seed=i)
    label("0.mp4,train,2,0-4", "1.mp4,train,3,0-4", "2.mp4,val,0,")


def label(*rows, name="set/labels.csv"):
    Path(name).write_text(HEADER + "\n".join(rows))


@pytest.fixture
def extract(narrow):
    def run(*options, source="set/labels.csv", status=0):
        result = ask(
            "extract", source, "--plan", "dense", "--weights", narrow, *options, status=status
        )
        return result if status else (result["extracted"], result["reused"])

    return run


def entries(store="features.zarr"):
    return {view.name: set(open_store(store).keys(view)) for view in open_store(store).views()}


def test_the_folder_of_the_videos_is_remembered_while_it_has_them(clips, extract):
    Path("set/labels.csv").rename("m.csv")
    assert extract("--videos", "set", source="m.csv") == (3, 0)
    assert extract(source="m.csv") == extract(source="m.csv") == (0, 3)
    Path("set/0.mp4").rename("0.mp4")
    intact = Path("set/1.mp4").read_bytes()
    Path("set/1.mp4").write_text("not a video")
    text = invoke("extract", "m.csv", "--plan", "dense", status=1).stdout
    assert "1 reused, 1 failed, 1 missing." in text and text.count("Failed:") == 1
    Path("1.mp4").write_bytes(intact)
    Path("set/2.mp4").rename("2.mp4")
    assert extract(source="m.csv") == (0, 3)


def test_every_token_is_the_encoding_of_its_window(here, narrow, monkeypatch):
    path, sizes, forward = write_video("a.mp4", 10), [], VideoSwin.__call__
    label("a.mp4,,,2-6", name="m.csv")
    monkeypatch.setattr(
        VideoSwin, "__call__", lambda m, x: sizes.append(x.shape[:2]) or forward(m, x)
    )
    invoke("extract", "m.csv", "--weights", narrow, "--precision", "fp32")
    assert sum(clips for clips, frames in sizes if frames == 1) == 10  # Not 64: repeats are shared.

    model = VideoSwin(load_weights(narrow), torch.device("cpu"), torch.float32)
    pictures = np.array([Converter()(frame, 224, 224) for frame in decode(path, 10, range(10))])
    store = open_store("features.zarr")
    windows = {
        ("uniform1", 63): [9],
        ("uniform4", 2): [1, 2, 3, 4],
        ("uniform8", 0): [0, 0, 0, 1, 2, 3, 4, 5],
        ("uniform8", 60): [9] * 8,
        ("cycle", 2): [1, 2, 3, 4],
    }
    for (view, token), frames in windows.items():
        expected = model(torch.from_numpy(pictures[frames])[None])[0]
        features = store.read("a.mp4", view).features
        assert features.dtype == np.float16 and features.shape[1:] == (7, 7, 256)
        np.testing.assert_allclose(features[token : token + len(expected)], expected, atol=4e-3)


def test_a_rerun_computes_only_what_changed(clips, extract):
    assert extract("--plan", "fca") == (3, 0)
    os.utime("set/0.mp4", (0, 0))
    assert extract("--plan", "fca") == (0, 3)

    before = entries()
    label("0.mp4,train,1,0-4", "1.mp4,train,3,1-6", "2.mp4,val,0,")
    assert extract("--plan", "fca") == (1, 2)
    assert entries()["dense"] == before["dense"] and len(entries()["cycle"] - before["cycle"]) == 1
    assert open_store("features.zarr").info("0.mp4").labels.count == 1

    shutil.move("set", "moved")
    write_video("moved/2.mp4", 6, seed=9)
    assert "was moved" in extract(source="moved/labels.csv", status=1)["failed"][0]["reason"]
    assert extract("--replace", source="moved/labels.csv") == (1, 2)
    label("0.mp4,train,1,0-4", name="moved/labels.csv")
    assert extract(source="moved/labels.csv") == (0, 1)
    assert open_store("features.zarr").ids() == ["0.mp4"]


def test_a_change_that_keeps_size_and_date_is_seen(here, extract):
    from PIL import Image

    Path("f").mkdir()
    for i in range(2):
        Image.fromarray(numbered(i)).save(f"f/{i}.bmp")
    time.sleep(0.05)
    assert extract(source="f") == (1, 0)
    old = Path("f/1.bmp").stat()
    Image.fromarray(numbered(5)).save("f/1.bmp")
    os.utime("f/1.bmp", ns=(old.st_atime_ns, old.st_mtime_ns))
    assert extract(source="f") == (1, 0)


def test_a_rerun_with_nothing_to_do_loads_no_encoder_and_reads_no_video(clips, extract, narrow):
    extract()
    script = (
        "import sys, pipeline\n"
        "sys.addaudithook(lambda e, a: e == 'open' and '.mp4' in str(a[0]) and sys.exit(3))\n"
        "pipeline.main(sys.argv[1:], standalone_mode=False)\n"
        "assert not {'torch', 'av'} & sys.modules.keys()"
    )
    arguments = "extract", "set/labels.csv", "--plan", "dense", "--weights", narrow
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 0


def test_failures_are_named_and_the_rest_is_stored(clips, extract):
    Path("set/1.mp4").write_text("<html>")
    label("0.mp4,train,2,", "1.mp4,train,3,", "2.mp4,val,0,5-2", "gone.mp4,val,1,")
    reasons = {problem["id"]: problem["reason"] for problem in extract(status=1)["failed"]}
    assert "not a video" in reasons["1.mp4"] and "reversed" in reasons["2.mp4"]
    assert "missing" in reasons["gone.mp4"]
    assert open_store("features.zarr").ids() == ["0.mp4"]
    label("0.mp4,train,2,", "gone.mp4,val,1,")
    assert extract("--skip-missing") == (0, 1)


def test_miscounted_packets_are_counted_again_by_decoding(clips, extract, monkeypatch):
    true_probe = probe.probe
    monkeypatch.setattr(
        probe,
        "probe",
        lambda p, thorough: true_probe(p, True) if thorough else Timeline.constant(7, 30),
    )
    assert extract() == (3, 0)
    assert {video.n_frames for video in open_store("features.zarr").videos()} == {6}


def test_other_sources_never_cost_a_store_its_labels(clips, extract):
    extract()
    assert extract(source="set") == (0, 3)
    write_video("other/0.mp4", 6, seed=7)
    assert "--labels" in extract(source="other", status=1)["failed"][0]["reason"]
    write_video("third/5.mp4", 6, seed=8)
    label("5.mp4,test,1,", name="third/labels.csv")
    extract(source="third/labels.csv")
    assert [video.labels.count for video in open_store("features.zarr").videos()] == [2, 3, 0, 1]
    extract()
    assert len(open_store("features.zarr").ids()) == 4


def counts():
    return {video.id: video.labels.count for video in open_store("features.zarr").videos()}


def test_a_bare_folder_adds_first_cycles_and_erases_nothing(clips, extract):
    extract()
    Path("first.csv").write_text("video,first_cycle\n2.mp4,1-5\n")
    write_video("set/0.mp4", 6, seed=7)
    assert extract("--first-cycles", "first.csv", source="set", status=1)["reused"] == 2
    assert counts() == {"0.mp4": 2, "1.mp4": 3, "2.mp4": 0}
    assert open_store("features.zarr").info("2.mp4").labels.first_cycle == (1, 5)


def test_a_namesake_replaces_a_dataset_only_in_its_place_or_when_told(clips, extract):
    extract()
    shutil.copytree("set", "other")
    for folder, seed in (("other", 10), ("set", 20)):
        for i in range(3):
            write_video(f"{folder}/{i}.mp4", 6, seed=seed + i)
    assert len(extract(source="other/labels.csv", status=1)["failed"]) == 3
    assert extract() == (3, 0)
    label("0.mp4,test,1,", name="other/labels.csv")
    assert extract("--prune", source="other/labels.csv") == (1, 0) and counts() == {"0.mp4": 1}


def test_corrections_reach_videos_that_are_gone_or_not_asked_for(clips, extract):
    extract()
    Path("set/0.mp4").unlink()
    label("0.mp4,train,1,", "1.mp4,train,2,", "2.mp4,val,3,")
    extract("--skip-missing", "--split", "train")
    assert counts() == {"0.mp4": 1, "1.mp4": 2, "2.mp4": 3}


def test_a_store_keeps_its_weights_and_grid(clips, extract, here):
    extract("--limit", 1, "--grid", 3)
    assert ask("extract", "set/labels.csv", "--plan", "dense", "--split", "valid")["extracted"] == 1
    assert open_store("features.zarr").read("2.mp4", "dense").features.shape == (3, 3, 3, 256)
    assert "--grid 3" in extract("--grid", 2, status=1)["error"]
    save_file(random_weights(seed=1), "other.safetensors")
    assert "encoder weights" in extract("--weights", "other.safetensors", status=1)["error"]
    held = b"".join(file.read_bytes() for file in Path("features.zarr").rglob("*.json"))
    assert str(here.parent).encode() not in held and getpass.getuser().encode() not in held


def test_train_names_the_very_command_that_adds_a_view(clips, extract):
    shutil.move("set/labels.csv", "my labels.csv")
    extract("--videos", "set", source="my labels.csv")
    command = invoke("train", "--head", "fca", status=1).stderr.split("`")[1]
    assert ask(*shlex.split(command)[1:])["extracted"] == 2


def test_too_little_disk_stops_it_before_any_encoding(clips, extract, monkeypatch):
    monkeypatch.setattr(files, "free_bytes", lambda path: 1000)
    assert "MB of disk" in extract(status=1)["error"]
    assert not Path("features.zarr").exists()


def test_shards_and_devices_add_up_to_one_process(clips, extract):
    extract()
    assert [extract("--shard", f"{i}/2", "--store", "shared.zarr")[0] for i in range(2)] == [2, 1]
    for i in range(2):
        extract("--shard", f"{i}/2", "--store", f"{i}.h5", "--device", "cpu")
    extract("--shard", "5/6", "--store", "empty.h5")
    invoke("store", "merge", "0.h5", "1.h5", "empty.h5", "merged.zarr")
    assert contents("shared.zarr") == contents("merged.zarr") == contents("features.zarr")
    invoke("extract", "set", "--shard", "2/2", status=2)


def test_videos_that_many_threads_share_give_the_store_of_one(here, monkeypatch):
    for i in range(2):
        write_video(f"{i}.mp4", 40, seed=i, options={"g": "6"}, fps=90)
    label("0.mp4,,,4-20", "1.mp4,,,", name="m.csv")
    command = "extract", "m.csv", "--encoder", "light", "--plan", "dense", "--plan", "fca"
    monkeypatch.setattr("extract.engine.batching.allotted_cores", lambda: 1)
    assert "Device: cpu." in invoke(*command, "--store", "one.zarr", "--device", "cpu").stdout

    together, opening = threading.Barrier(2, timeout=60), ChunkDecoder.__init__
    first = iter([together.wait] * 2)
    monkeypatch.setattr("extract.engine.batching.allotted_cores", lambda: 4)
    monkeypatch.setattr("extract.engine.decoder_threads._BYTES_OF_A_LARGE_JOB", 0)
    monkeypatch.setattr("extract.video.decode.WORTH_SKIPPING", 0)
    monkeypatch.setattr("extract.video.seeking._PACKETS_IN_A_CHUNK", 4)
    # No thread gets past the first video until a second has joined it.
    monkeypatch.setattr(ChunkDecoder, "__init__", lambda *a: (next(first, int)(), opening(*a))[1])
    assert ask(*command, "--device", "cpu")["device"] == "cpu"
    assert contents("features.zarr") == contents("one.zarr")
    assert ask(*command)["device"] is None


def test_mmaction2_is_an_engine(clips, extract):
    pytest.importorskip("mmaction")
    extract("--limit", 1, "--engine", "mmaction2")
    extract("--limit", 1, "--precision", "fp32", "--store", "tuned.zarr")
    theirs, ours = (open_store(s).read("0.mp4", "dense") for s in ("features.zarr", "tuned.zarr"))
    assert theirs.made_by == {"device": "cpu", "engine": "mmaction2", "precision": "fp32"}
    np.testing.assert_allclose(ours.features, theirs.features, atol=4e-3)


def stored(location):
    try:
        return open_store(location).ids()
    except PipelineError:
        return []


@pytest.mark.parametrize("name", ["s.zarr", "s.h5"])
def test_killed_at_random_and_rerun_it_ends_the_same(name, here, extract, narrow):
    for i in range(16):
        write_video(f"set/{i}.mp4", 32, seed=i)
    extract(source="set")
    moments, finished = random.Random(name), []
    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        process = spawn("extract", "set", "--plan", "dense", "--weights", narrow, "--store", name)
        while len(stored(name)) <= len(finished) and process.poll() is None:
            time.sleep(0.01)
        time.sleep(moments.uniform(0, 0.05))
        process.send_signal(stop)
        errors = process.communicate(timeout=20)[1]
        assert process.returncode == (130 if stop == signal.SIGINT else -9), errors
        assert "Traceback" not in errors and set(finished) < set(stored(name))
        finished = stored(name)
    assert extract("--store", name, source="set") == (16 - len(finished), len(finished))
    assert contents(name) == contents("features.zarr")


def test_what_is_past_a_limit_is_refused_in_little_memory(here, narrow):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))

    Path("huge.y4m").write_bytes(b"YUV4MPEG2 W16000 H16000 F30:1 C420\nFRAME\n" + bytes(99))
    write_video("long.mp4", [numbered(0, size=(16, 16))] * 2100, options={"preset": "ultrafast"})
    label("huge.y4m,,,", "long.mp4,,,0-1", name="m.csv")
    process = spawn("extract", "m.csv", "--weights", narrow, preexec_fn=cap)
    output = process.communicate()[0]
    assert process.returncode == 1
    assert "16000x16000, is past the limit" in output and "8400 tokens" in output


def test_a_view_that_no_store_could_hold_is_refused_before_it_is_encoded(here, narrow):
    write_video("set/long.mp4", 12)
    write_video("set/brief.mp4", 2)
    with mock.patch("data.limits.ENTRY_BYTES", 5 * 3 * 3 * 256 * 2):
        result = ask("extract", "set", "--plan", "dense", "--weights", narrow, status=1)
    [failed] = result["failed"]
    assert result["extracted"] == 1 and "smaller --grid" in failed["reason"]
    with mock.patch("data.limits.ENTRY_BYTES", 1000):
        [failed] = ask("predict", "set/long.mp4", status=1)["failed"]
    assert "--start and --end" in failed["reason"]


def test_the_longest_video_fits_the_views_that_predict_makes():
    video = record("a", limits.VIDEO_SECONDS * 30)
    for kind in PUBLISHED_SPECS:
        tokens = DENSE.cut(video, kind.dense_rate).tokens
        assert 2 * tokens * DENSE_GRID**2 * kind.channels <= limits.ENTRY_BYTES


def test_names_cannot_drive_the_terminal(here):
    Path("set").mkdir()
    Path("set/[red]\x1b]0;x\x07.mp4").touch()
    output = invoke("extract", "set", status=1).output
    assert r"[red]\x1b]0;x\x07.mp4" in output and "\x1b" not in output


def test_a_namesake_is_not_taken_for_the_source_when_only_part_of_it_is_read(
    clips, extract, monkeypatch
):
    extract()
    shutil.copytree("features.zarr", "bo/features.zarr")
    monkeypatch.chdir("bo")
    for i in range(4):
        write_video(f"set/{i}.mp4", 6, seed=10 + i)
    label("0.mp4,train,1,", "1.mp4,train,1,", "2.mp4,val,1,", "3.mp4,test,1,")
    assert extract("--split", "test") == (1, 0)
    assert len(extract(status=1)["failed"]) == 3 and counts()["0.mp4"] == 2


def test_rows_that_are_not_asked_for_are_corrected_in_every_shard_and_when_replacing(
    clips, extract
):
    extract()
    label("0.mp4,train,1,0-4", "1.mp4,val,1,0-4", "2.mp4,val,1,")
    extract("--shard", "0/2")
    assert set(counts().values()) == {1}
    label("0.mp4,train,2,", "1.mp4,train,2,", "2.mp4,val,2,", name="set/renamed.csv")
    extract("--limit", 1, "--replace", source="set/renamed.csv")
    assert set(counts().values()) == {2}
