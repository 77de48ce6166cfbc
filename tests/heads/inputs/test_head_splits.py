"""Which videos fit, choose and are scored, however a dataset came to be listed."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from head_helpers import make_store, make_video, make_videos, relabel, small_request
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.sparse.csgraph import connected_components
from support import ask, invoke

from data.errors import PipelineError
from data.labels.history import set_rows
from data.records import Listed
from data.views import UNIFORM
from heads.evaluation import evaluate
from heads.inputs.splits import assign_roles, select_test_videos
from heads.runs.run import open_run
from heads.training import train

STORE, RUN, VIEWS = Path("features.zarr"), Path("runs/htrm"), [UNIFORM[1]]
QUICK = ("--epochs", 1, "--set", "width=64")


def labelled(video, **labels):
    return replace(video, labels=replace(video.labels, **labels))


def listing(rows):
    """All that the splits ask of a store."""
    by_id = {row.id: row for row in rows}
    return SimpleNamespace(
        location="store", rows=lambda: by_id, videos=lambda: rows, has=lambda *_: True
    )


def write_manifest(name, rows):
    """Rows of (name, split, count, group), with features to import."""
    for video, *_ in rows:
        np.save(f"{video}.npy", np.random.default_rng(list(video.encode())).normal(size=(64, 4)))
    body = "".join(f"{video}.npy,{split},{count},{group}\n" for video, split, count, group in rows)
    Path(name).write_text(f"video,split,count,group\n{body}")


@pytest.mark.parametrize(
    ("sizes", "chooser", "scored"),
    [
        ({"train": 12, "val": 3, "test": 3}, "val", "test"),
        ({"train": 12, "val": 3}, "train", "val"),
        ({"train": 12, "test": 3}, "train", "test"),
        ({"unsplit": 15}, None, "unseen"),
    ],
)
def test_fitting_choosing_and_scoring_share_no_group(sizes, chooser, scored):
    videos = [labelled(v, group=f"{i // 3}") for i, v in enumerate(make_videos(**sizes))]
    store = listing(videos + [make_video(100 + i, videos[0].split) for i in range(3)])
    roles = assign_roles(store, "htrm", VIEWS, 0.15)
    seen = {video.content for video in roles.train + roles.validation}
    selection = select_test_videos(store, "htrm", VIEWS, None, seen)
    parts = [
        {v.labels.group or v.id for v in p}
        for p in (roles.train, roles.validation, selection.videos)
    ]
    assert all(parts) and sum(map(len, parts)) == len(set.union(*parts))
    assert ({video.split for video in roles.validation}, selection.split) == ({chooser}, scored)
    assert bool(roles.notices) == (scored == "unseen")


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.sets(st.sampled_from(["val", "test"])))
def test_no_chain_of_files_and_groups_joins_two_roles(seed, others):
    rng, splits = np.random.default_rng(seed), ["train", "train", *sorted(others)]
    videos = [
        labelled(
            make_video(int(rng.integers(90)), splits[i % len(splits)], f"{i}"),
            group=f"g{rng.integers(40)}" if rng.random() < 0.7 else None,
        )
        for i in range(32)
    ]
    tied = [
        [a.content == b.content or a.labels.group == (b.labels.group or "") for a in videos]
        for b in videos
    ]
    component = connected_components(np.array(tied))[1]

    def of(chosen):
        return {component[int(video.id)] for video in chosen}

    roles = assign_roles(listing(videos), "htrm", VIEWS, 0.15)
    seen = {video.content for video in roles.train + roles.validation}
    selection = select_test_videos(listing(videos), "htrm", VIEWS, None, seen)
    whole_split = [video for video in videos if video.split == selection.split]
    assert not of(roles.train) & of(roles.validation + selection.videos)
    assert not of(roles.validation) & of(selection.videos + whole_split)
    assert not {v.id for v in selection.training} & {v.id for v in selection.videos}
    if others:  # and nothing else is lost
        assert of(selection.videos) == of(whole_split) - of(roles.train)


def test_a_group_in_two_manifests_is_neither_scored_nor_chooses(here):
    write_manifest("a.csv", [("a0", "train", 2, "ann"), ("a1", "train", 3, "bo")])
    later = [("v0", "val", 2, "bo"), ("v1", "val", 3, "cy"), ("t0", "test", 2, "ann")]
    write_manifest("b.csv", [*later, ("t1", "test", 4, "di")])
    for manifest in ("a.csv", "b.csv"):
        invoke("store", "import", manifest, "--plan", "htrm", "--fps", 25)
    trained = invoke("train", *QUICK)
    assert "groups are in train or test: v0.npy" in trained.stderr
    assert "on the 1 validation video)" in trained.stdout
    result = ask("evaluate")
    assert [row["id"] for row in result["predictions"]] == ["t1.npy"]
    assert result["left_out"] == [{"id": "t0.npy", "reason": "the run was trained on its group"}]

    invoke("store", "copy", STORE, "test.zarr", "--split", "test")
    assert "groups of the same names (ann)" in invoke("evaluate", "--store", "test.zarr").stdout


def test_a_crop_of_a_training_video_is_not_held_out_and_names_do_not_order_crops():
    whole, *rest = make_videos(train=3, test=1)

    def roles(first, second):
        crops = [replace(whole, id=id, crop=(x, 0, 9, 9)) for id, x in ((first, 0), (second, 9))]
        return assign_roles(listing([*crops, *rest]), "htrm", VIEWS, 0.15)

    assert [v.crop for v in roles("a", "b").train] == [v.crop for v in roles("b", "a").train]
    store = listing([whole, *rest, replace(whole, id="crop", split="test", crop=(0, 0, 9, 9))])
    assert select_test_videos(store, "htrm", VIEWS, None, {whole.content}).videos == rest[-1:]


def test_a_count_with_a_blank_split_is_named_and_an_unlabelled_video_is_not(project):
    bare = labelled(make_video(91, None, "bare.mp4"), count=None, cycles=())
    make_store(STORE, [make_video(90, None, "blank.mp4"), bare])
    trained = invoke("train", "--out", "new", *QUICK).stderr
    assert "blank.mp4: it has a count but no split" in trained and "bare.mp4" not in trained
    assert evaluate(RUN).notes == [
        "Neither trained on nor scored, because they have no split: blank.mp4."
    ]


@pytest.mark.parametrize(("deferred", "fitted"), [(True, 10), (False, 8)])
def test_videos_are_withheld_only_if_the_val_split_cannot_come(here, deferred, fitted):
    store = make_store(STORE, make_videos(train=10))
    set_rows(store, [Listed(id="val/010.mp4", split="val", deferred=deferred)])
    result = invoke("train", *QUICK, "--set", "holdout=0")
    assert f"Training on {fitted} videos" in result.stderr and "has no val" not in result.stderr
    if deferred:
        with pytest.raises(PipelineError, match="pipeline extract"):
            evaluate(RUN)
        make_store(STORE, [make_video(10, "val")])
        assert ask("train", *QUICK, "--set", "holdout=0")["state"] == "up to date"
    assert evaluate(RUN).videos == (1 if deferred else 2)


def test_a_draft_neither_fits_chooses_nor_is_scored(project):
    before = evaluate(RUN)
    splits = ["train", "train", "train", "val", "test"]
    drafts = [labelled(make_video(90 + i, s), count=1, draft=True) for i, s in enumerate(splits)]
    store = make_store(STORE, drafts)
    assert train(small_request(STORE, RUN)).state == "up to date"
    after = evaluate(RUN)
    assert (after.predictions, after.constant) == (before.predictions, before.constant)
    assert [problem.reason for problem in after.left_out] == [
        "it is a draft that nobody has checked"
    ]
    sample = open_run(RUN).read_sample(store, drafts[0])
    assert (sample.count, sample.cycles) == (None, None)


def test_the_constant_is_not_fitted_on_the_videos_that_are_scored(here):
    make_store(STORE, [labelled(video, count=9) for video in make_videos(train=10)])
    train(small_request(STORE, RUN, epochs=1))
    for row in evaluate(RUN).predictions:
        relabel(STORE, row.id, count=1)  # Two of these would outweigh eight nines.
    constant = evaluate(RUN).constant
    assert (constant.answer, constant.chosen_on, constant.mae) == (9, "training videos", 8)
    assert evaluate(RUN, split="train").constant.chosen_on == "scored videos"
