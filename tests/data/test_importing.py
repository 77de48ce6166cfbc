import numpy as np
import pytest
from support import ask, invoke

from data import open_store


def circling(frames, period, values=6):
    angles = 2 * np.pi * np.arange(frames)[:, None] / period + np.arange(values)
    return np.sin(angles) + np.random.default_rng(0).normal(0, 0.02, angles.shape)


def test_imported_features_are_counted_at_their_own_rate(here):
    np.save("a.npy", circling(240, 30))
    np.save("b.npy", circling(100, 20).reshape(100, 2, 3))
    (here / "m.csv").write_text("video,count,fps,split\na.npy,8,60,test\nb.mp4,5,12.5,test\n")
    assert ask("store", "import", "m.csv")["extracted"] == 2
    assert ask("store", "import", "m.csv")["reused"] == 2
    store = open_store("features.zarr")
    assert store.info("b.mp4").fps == 12.5
    np.testing.assert_allclose(
        store.read("a.npy", "dense").features[:, 0, 0], circling(240, 30), atol=1e-3
    )
    np.testing.assert_allclose(
        store.read("a.npy", "uniform1").features[4, 0, 0], circling(240, 30)[15], atol=1e-3
    )
    assert [p["count"] for p in ask("predict", "--store", "features.zarr")["predictions"]] == [8, 5]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{"runs": "code"}]), "not a whole array"),
        (np.full((9, 6), np.nan), "NaN"),
        (circling(50, 10) * 1e6, "65,504"),
        (circling(50, 10) * 1e-9, "too small"),
        (circling(50, 10, values=5), "5 values a frame"),
        (np.zeros((0, 6)), "not a"),
    ],
)
def test_a_bad_array_fails_alone(array, cause, here):
    (here / "set").mkdir()
    np.save("set/a.npy", circling(50, 10)), np.save("set/b.npy", circling(60, 10))
    np.save("set/bad.npy", array)
    result = ask("store", "import", "set", "--fps", 30, status=1)
    assert result["extracted"] == 2 and cause in result["failed"][0]["reason"]


def test_a_frame_rate_is_never_guessed_and_encoders_never_mix(here):
    np.save("a.npy", circling(50, 10)), np.save("b.npy", circling(60, 10))
    assert "--fps" in invoke("store", "import", "a.npy", status=2).stderr
    invoke("store", "import", "a.npy", "--fps", 30, "--encoder", "poses")
    assert (
        "poses against flow"
        in invoke("store", "import", "b.npy", "--fps", 30, "--encoder", "flow", status=1).stderr
    )


def test_each_row_takes_its_own_array(here):
    names = {"take": "take", "take.1": "take.1", "take.2": "take.2", "b.1.mp4": "b.1"}
    for frames, array in enumerate(names.values(), start=20):
        np.save(f"{array}.npy", circling(frames, 10))
    np.save("c.npy", circling(30, 10))
    (here / "m.csv").write_text("\n".join(["video", *names, "take.3", "c.mp4", "c.avi"]))
    result = ask("store", "import", "m.csv", "--fps", 30, status=1)
    assert result["missing"] == ["take.3"] and len(result["failed"]) == 3
    assert [open_store("features.zarr").info(name).n_frames for name in names] == [20, 21, 22, 23]


def test_a_spatial_grid_is_kept_or_pooled(here):
    cells = circling(64, 16, values=4 * 4 * 5).reshape(64, 4, 4, 5)
    np.save("a.npy", cells), np.save("b.npy", cells[:, :2, :2])
    invoke("store", "import", "a.npy", "--fps", 30)
    invoke("store", "import", "a.npy", "--fps", 30, "--grid", 2, "--store", "small.zarr")
    halved = cells.reshape(64, 2, 2, 2, 2, 5).mean(axis=(2, 4))
    for view in ("dense", "uniform1"):
        for store, expected in (("features.zarr", cells), ("small.zarr", halved)):
            found = open_store(store).read("a.npy", view).features
            np.testing.assert_allclose(found, expected, atol=2e-3)
    assert "2x2x5" in invoke("store", "import", "b.npy", "--fps", 30, status=1).stdout
    assert "imported imported" not in invoke("store", "info").stdout


def test_another_width_is_sent_to_a_new_store_and_leaves_this_one_usable(here):
    np.save("a.npy", circling(50, 10)), np.save("b.npy", circling(50, 10, values=5))
    invoke("store", "import", "a.npy", "--fps", 30)
    [failed] = ask("store", "import", "b.npy", "--fps", 30, status=1)["failed"]
    assert "new store with --store" in failed["reason"]
    assert [video.id for video in open_store("features.zarr").videos()] == ["a.npy"]
    assert ask("store", "import", "b.npy", "--fps", 30, "--store", "new.zarr")["extracted"] == 1
