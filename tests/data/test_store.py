import errno
import json
import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import msgspec
import numpy as np
import psutil
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import KIND, ROOT, ask, contents, features_of, fill, flip_byte, invoke, record

from data import open_store
from data.errors import DamagedError, PipelineError, VideoError
from data.labels.history import set_rows
from data.records import FeatureSpec, LabelledSet
from data.store.formats.base import with_checksum
from data.store.store import Store
from data.support import files
from data.views import DENSE, VIEWS

FORMATS = ["s.zarr", "s.h5", "s.zip"]
VIDEOS = [record("a/1.mp4", count=3), record("b/深.mp4", 90, "val", count=5, cycles=((0, 9),))]
FIXTURES = ROOT / "tests" / "fixtures" / "store-v1"


def entry_folder(video=VIDEOS[0], view="uniform4"):
    return Path("s.zarr/views", view, VIEWS[view].key(video))


@pytest.mark.parametrize("name", FORMATS)
def test_format_version_1_opens_whole(name):
    store = open_store(FIXTURES / name)
    assert store.kind == KIND and store.videos() == VIDEOS
    for video in VIDEOS:
        clip = store.read(video.id, "dense")
        np.testing.assert_array_equal(clip.features, features_of(video, "dense"))
        np.testing.assert_array_equal(clip.frames[:2], [[0, 1], [2, 3]])


STEPS = st.lists(
    st.tuples(st.sampled_from("abc"), st.sampled_from("xyz"), st.integers(0, 2), st.booleans()),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=6)
@given(STEPS)
def test_a_store_behaves_as_a_dictionary(tmp_path_factory, name, steps):
    location, model = tmp_path_factory.mktemp("store") / name, {}
    for key, content, count, clean in steps:
        model[key] = record(key, content=content, count=count)
        fill(location, [model[key]], ["dense"])
        if clean:
            invoke("store", "clean", location)
            assert len(open_store(location).keys(DENSE)) == len({v.content for v in model.values()})
    store = open_store(location)
    assert store.ids() == sorted(model)
    for key, video in model.items():
        assert store.info(key) == video
        np.testing.assert_array_equal(
            store.read(key, "dense").features, features_of(video, "dense")
        )


def test_stock_zarr_and_h5py_read_a_store(here):
    fill("s.zarr", VIDEOS), fill("s.h5", VIDEOS)
    expected = features_of(VIDEOS[0], "uniform4")
    path = f"views/uniform4/{VIDEOS[0].content[:24]}-0-40"
    np.testing.assert_array_equal(zarr.open_group("s.zarr", mode="r")[path][:], expected)
    with h5py.File("s.h5") as file:
        np.testing.assert_array_equal(file[path][:], expected)
    assert sorted(path.name for path in here.iterdir()) == [".s.h5.lock", "s.h5", "s.zarr"]


DAMAGE = {
    "a flipped byte": lambda: flip_byte(entry_folder() / "c/0/0/0/0"),
    "a lost chunk": lambda: (entry_folder() / "c/0/0/0/0").unlink(),
    "an empty chunk": lambda: (entry_folder() / "c/0/0/0/0").write_bytes(b""),
    "lost metadata": lambda: (entry_folder() / "zarr.json").unlink(),
    "a changed frame": lambda: edit_entry(lambda m: m["attributes"]["frames"][3].reverse()),
    "a huge shape": lambda: edit_entry(lambda m: m.update(shape=[10**9, 7, 7, 768])),
    "another codec": lambda: edit_entry(lambda m: m["codecs"].append({"name": "numcodecs.pickle"})),
}


def edit_entry(change):
    change(metadata := json.loads((entry_folder() / "zarr.json").read_text()))
    (entry_folder() / "zarr.json").write_text(json.dumps(metadata))


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_and_repaired(damage, here):
    expected = contents(fill("s.zarr", VIDEOS).location)
    DAMAGE[damage]()
    with pytest.raises(DamagedError, match=r"a/1\.mp4"):
        open_store("s.zarr").read("a/1.mp4", "uniform4")
    assert [p["id"] for p in ask("store", "verify", "s.zarr", status=1)["problems"]] == ["a/1.mp4"]
    invoke("store", "verify", "s.zarr", "--repair")
    assert contents(fill("s.zarr", VIDEOS).location) == expected


@pytest.mark.parametrize("name", ["s.h5", "s.zip"])
def test_no_flipped_byte_in_a_file_changes_what_is_read(name, here):
    expected = contents(fill(name, VIDEOS[:1], ["dense"]).location)
    whole, noticed = Path(name).read_bytes(), 0
    for position in np.random.default_rng(0).integers(len(whole), size=60):
        Path(name).write_bytes(whole)
        flip_byte(name, position)
        try:
            assert contents(name) == expected
        except PipelineError:
            noticed += 1
            invoke("store", "verify", name, status=1)
    assert noticed > 20


def test_a_large_entry_is_written_and_read_with_no_second_copy(here):
    features = np.random.default_rng(0).integers(1 << 14, size=(2000, 7, 7, 768), dtype=np.uint16)
    features, store = features.view(np.float16), fill("s.zarr", VIDEOS)
    tracemalloc.start()
    store.format.add("views/dense/large", {}, features)
    read = store.format.features("views/dense/large")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert read.tobytes() == features.tobytes() and peak < 1.4 * features.nbytes


def test_a_lost_label_revision_is_noticed(here):
    for count in (1, 2, 3):
        fill("s.zarr", [record("a", count=count)])
    shutil.rmtree(sorted(Path("s.zarr/labels/default").glob("0*"))[1])
    with pytest.raises(DamagedError, match="revision"):
        open_store("s.zarr").info("a")
    invoke("store", "verify", "s.zarr", "--repair")
    assert open_store("s.zarr").info("a").labels.count == 3


def test_features_that_are_not_finite_are_never_stored(here):
    store, video = fill("s.zarr", VIDEOS), record("c")
    features = features_of(video, "dense")
    features[3, 0, 0, 0] = np.nan
    with pytest.raises(VideoError, match="not finite"):
        store.write(video, DENSE, DENSE.cut(video), features, {})
    assert not open_store("s.zarr").has(video, "dense")


@pytest.mark.parametrize("field", ["encoder", "preprocessing"])
def test_another_kind_is_refused_by_field(field, here):
    fill("s.zarr", VIDEOS)
    with pytest.raises(PipelineError, match=field):
        fill("s.zarr", VIDEOS, kind=msgspec.structs.replace(KIND, **{field: "other"}))


def test_a_newer_format_is_refused(here):
    fill("s.zarr", VIDEOS)
    header = json.loads(Path("s.zarr/zarr.json").read_text())
    header["attributes"] = with_checksum(header["attributes"] | {"format_version": 4})
    Path("s.zarr/zarr.json").write_text(json.dumps(header))
    assert "Upgrade" in invoke("store", "info", "s.zarr", status=1).stderr


@pytest.mark.parametrize("name", FORMATS)
def test_what_is_not_a_store_is_left_alone(name, here):
    precious = here / name / "notes.txt" if name == "s.zarr" else here / name
    precious.parent.mkdir(exist_ok=True)
    precious.write_text("precious")
    with pytest.raises(PipelineError):
        fill(name, VIDEOS)
    assert precious.read_text() == "precious"


def test_other_files_in_an_archive_are_never_lost(here):
    fill("both/s.zarr", VIDEOS[:1])
    for folder in ("both", "mine"):
        (here / folder).mkdir(exist_ok=True)
        (here / folder / "notes.txt").write_text("precious")
        shutil.make_archive(folder, "zip", folder)
    h5py.File("mine.h5", "w").close()
    for name in ("mine.zip", "mine.h5"):
        with pytest.raises(PipelineError, match="not a feature store"):
            fill(name, VIDEOS)
    Path("both.zip").chmod(0o600)
    assert len(fill("both.zip", VIDEOS).ids()) == 2
    assert zipfile.ZipFile("both.zip").read("notes.txt") == b"precious"
    assert Path("both.zip").stat().st_mode & 0o777 == 0o600


def test_what_a_partial_download_lacks_is_reported_and_never_cleaned(here):
    fill("origin.zarr", VIDEOS)
    invoke("store", "copy", "origin.zarr", "s.zarr")
    shutil.rmtree(entry_folder())
    assert [p["id"] for p in ask("store", "verify", "s.zarr", status=1)["problems"]] == ["a/1.mp4"]
    shutil.rmtree("s.zarr/labels/default")
    assert "lost labels" in invoke("store", "clean", "s.zarr", status=1).stderr
    assert ask("store", "copy", "origin.zarr", "s.zarr")["copied"] == 1
    invoke("store", "verify", "s.zarr")


@pytest.mark.parametrize("name", FORMATS[:2])
def test_a_full_disk_is_reported_and_loses_nothing(name, here, monkeypatch):
    before = contents(fill(name, VIDEOS[:1]).location)[2]
    sync = files.sync

    def full(path):
        if path.name == "0" or path.suffix == ".h5":
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(path)

    with monkeypatch.context() as patch:
        patch.setattr(files, "sync", full)
        with pytest.raises(PipelineError, match="No space left"):
            fill(name, VIDEOS)
    assert contents(name)[2] == before
    assert fill(name, VIDEOS).ids() == [video.id for video in VIDEOS]


@pytest.mark.parametrize("name", FORMATS[:2])
def test_two_writers_at_once_lose_nothing(name, here):
    script = (
        "import sys; from support import *; print(flush=True); input()\n"
        "for i in range(12):\n"
        "  fill(sys.argv[1], [record(f'{sys.argv[2]}{i}'), record(f'both{i}')], ['dense'])"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": ROOT / "tests"}
    writers = [
        subprocess.Popen([sys.executable, "-c", script, here / name, who], **pipes) for who in "ab"
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0]
    assert len(open_store(name).ids()) == ask("store", "verify", name)["entries"] == 36


def test_cleaning_spares_a_live_writer(here):
    fill("s.zarr", VIDEOS)
    (here / "s.zarr" / ".staging-dead").mkdir()
    with Store("s.zarr").format._staging() as live:
        live.mkdir()
        assert ask("store", "clean", "s.zarr")["abandoned"] == 1
        assert live.exists() and not (here / "s.zarr" / ".staging-dead").exists()


def test_an_archive_or_link_cannot_write_outside_the_target(here):
    fill("in/s.zip", VIDEOS)
    with zipfile.ZipFile("in/s.zip", "a") as archive:
        for name in ("../escaped/zarr.json", "labels/../../escaped/zarr.json"):
            archive.writestr(name, archive.read("zarr.json"))
    invoke("store", "copy", "in/s.zip", "out/s.zarr")
    assert not list(here.rglob("escaped"))
    shutil.move("out/s.zarr/views/dense", "elsewhere")
    Path("out/s.zarr/views/dense").symlink_to(here / "elsewhere")
    with pytest.raises(PipelineError, match="leads out"):
        fill("out/s.zarr", [record("c")])
    assert len(list(Path("elsewhere").iterdir())) == 3


def test_hdf5_links_to_other_files_are_not_followed(here):
    fill("s.h5", VIDEOS), fill("other.h5", VIDEOS)
    path = f"views/dense/{DENSE.key(VIDEOS[0])}"
    with h5py.File("s.h5", "r+") as file:
        del file[path]
        file[path] = h5py.ExternalLink("other.h5", path)
    with pytest.raises(DamagedError, match="link"):
        open_store("s.h5").read("a/1.mp4", "dense")


@pytest.mark.parametrize("lost", ["000000", "000001"])
def test_a_copied_folder_that_lacks_a_revision_does_not_open_with_old_labels(lost, here):
    for count in (1, 2):
        fill("origin.zarr", [record("a", count=count)])
        invoke("store", "copy", "origin.zarr", "s.zarr")
    shutil.rmtree(f"s.zarr/labels/default/{lost}")
    with pytest.raises(DamagedError, match=lost):
        open_store("s.zarr").info("a")
    invoke("store", "copy", "origin.zarr", "s.zarr")
    assert contents("s.zarr") == contents("origin.zarr")


def test_a_killed_cleaning_leaves_no_damage(here, monkeypatch):
    fill("origin.zarr", VIDEOS)
    invoke("store", "copy", "origin.zarr", "s.zarr")
    set_rows(Store("s.zarr"), [], dropped=[VIDEOS[0].id])
    rename = Path.rename

    def killed(path, target):
        rename(path, target)
        raise SystemExit(9)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", killed)
        invoke("store", "clean", "s.zarr", status=9)
    assert not ask("store", "verify", "s.zarr")["problems"]
    assert len(ask("store", "clean", "s.zarr")["superseded"]) == 1


@pytest.mark.parametrize("name", FORMATS[1:])
@pytest.mark.parametrize("was_new", [False, True])
def test_an_unfinished_write_joins_only_the_file_that_it_was_for(name, was_new, here, monkeypatch):
    if not was_new:
        fill(name, VIDEOS[:1])
    with monkeypatch.context() as killed:
        killed.setattr(Store, "commit", lambda _: None)
        unfinished = contents(fill(name, VIDEOS).location)
    shutil.copytree(here, "elsewhere", ignore=shutil.ignore_patterns("elsewhere"))
    Store(f"elsewhere/{name}").commit()
    assert contents(f"elsewhere/{name}") == unfinished

    other = contents(fill(f"other/{name}", [record("c")]).location)
    shutil.copy(f"other/{name}", name)
    assert contents(name) == other
    assert fill(name, [record("d")]).ids() == ["c", "d"]
    assert len(list(here.glob(f"{name}.*.pending"))) == 1


@pytest.mark.parametrize("name", FORMATS)
def test_a_store_can_be_sent_to_another_process(name, here, monkeypatch):
    store = fill(name, VIDEOS, labels="mine")
    sent, expected = pickle.dumps(store), store.read(VIDEOS[0].id, "dense").features
    monkeypatch.chdir("..")
    received = pickle.loads(sent)
    assert received.labels == "mine"
    np.testing.assert_array_equal(received.read(VIDEOS[0].id, "dense").features, expected)


def test_format_version_2_opens_whole():
    store = open_store(FIXTURES.with_name("store-v2") / "s.zip")
    assert [(v.labels.count, v.labels.draft) for v in store.videos()] == [(4, False), (3, True)]
    assert store.label_set().claims["0.npy"].count[0].startswith("fix.csv#")
    expected = np.random.default_rng(1).normal(size=(20, 1, 1, 3)).astype(np.float16)
    np.testing.assert_array_equal(store.read("1.npy", "dense").features, expected)


def test_format_version_3_opens_whole():
    store = open_store(FIXTURES.with_name("store-v3") / "s.zip")
    [video] = store.videos()
    assert (store.version, video.filmed_fps, video.labels.cycles) == (3, 240, ((0, 4), (10, 15)))
    assert video.labels.sets == (LabelledSet(0, 4, "squat"), LabelledSet(10, 15))
    assert store.label_set().claims["0.npy"].sets[0].startswith("labels.csv#")
    expected = np.random.default_rng(0).normal(size=(20, 1, 1, 3)).astype(np.float16)
    np.testing.assert_array_equal(store.read("0.npy", "dense").features, expected)


def test_imported_features_of_version_1_are_described_as_new_ones_are():
    spec = open_store(FIXTURES.with_name("imported-v1") / "s.zip").kind
    assert spec == FeatureSpec.imported(spec.preprocessing, 1, spec.channels)


@pytest.mark.parametrize("name", FORMATS[1:])
def test_a_file_is_not_open_when_it_is_replaced_and_its_readers_go_on(name, here, monkeypatch):
    reader, replace = fill(name, VIDEOS[:1]), Path.replace
    before, old = reader.read(VIDEOS[0].id, "dense"), reader.format._file()

    def replace_as_windows_does(path, target):
        held = {Path(file.path) for file in psutil.Process().open_files()}
        assert not held & {path.resolve(), target.resolve()}
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_as_windows_does)
    set_rows(fill(name, VIDEOS), [], dropped=[VIDEOS[1].id])
    assert ask("store", "clean", name)["superseded"]
    during = old.features(f"views/dense/{DENSE.key(VIDEOS[0])}")
    assert before.features.tobytes() == during.tobytes()


def test_a_lock_that_a_writer_is_about_to_take_is_not_removed(here):
    fill("s.zarr", VIDEOS[:1])
    new, old = (Path(f"s.zarr/.staging-{name}.lock") for name in ("new", "old"))
    new.touch(), old.touch(), os.utime(old, (0, 0))
    assert ask("store", "clean", "s.zarr")["abandoned"] == 1
    assert list(Path("s.zarr").glob(".staging-*")) == [new]
