"""A floor under `builtin` on video, so that a fault in the encoder or the head shows.

The shipped weights were trained on the real clips, so this is no measure of their accuracy:
benchmarks/counting.py is. They were not trained on the drawn cases.
"""

import pytest
from figures import film, timeline
from support import DATASETS, SHARED, ask, needs_shared, write_video

REAL = {
    "quva/videos/005_bmx.mp4": 5,
    "quva/videos/025_fitness.mp4": 4,
    "quva/videos/057_painting.mp4": 11,
    "quva/videos/085_kitchen.mp4": 8,
    "quva/videos/089_hoolahoop.mp4": 5,
    "ucfrep/UCF-101/JumpingJack/v_JumpingJack_g13_c02.avi": 3,
    "nothing-repeats/Human_v_Archery_g03_c03.avi": 0,
    "nothing-repeats/LipNet_lwbsza.mpg": 0,
    "nothing-repeats/sample_thanks.mkv": 0,
}


def predicted(path, *options):
    return ask("predict", path, "--encoder", *options)["predictions"][0]


@needs_shared
def test_real_clips_are_counted_as_labelled():
    counts = {name: predicted(DATASETS / name, "light")["count"] for name in REAL}
    assert sum(abs(counts[name] - truth) for name, truth in REAL.items()) <= 1, counts


@needs_shared
def test_swin_s_features_are_counted_too():
    assert (
        predicted(DATASETS / "quva/videos/089_hoolahoop.mp4", "swin", "--weights", "imagenet")[
            "count"
        ]
        == 5
    )


@needs_shared
@pytest.mark.parametrize(
    ("name", "truth"), [("steady", 4), ("four_with_rests", 4), ("uneven_rests", 9)]
)
def test_a_codec_s_pattern_is_no_action_and_a_lone_repetition_is(name, truth):
    assert predicted(SHARED / "cases" / f"{name}.mp4", "light")["count"] == truth


@needs_shared
def test_of_cycles_within_cycles_one_level_is_counted_and_a_hint_picks_either():
    video = SHARED / "cases/work_cycle.mp4"
    plain = predicted(video, "light")
    assert (plain["count"], plain["alternatives"][0]["count"]) == (32, 4)
    for hint, truth in [("0s-28s", 4), ("8.5s-9.75s", 32)]:
        assert predicted(video, "light", "--first-cycle", hint)["count"] == truth


@needs_shared
@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("fading_taps", 20),
        ("skipped_beats", 16),
        ("slow_last_rep", 5),
        ("ends_at_top", 5),
        ("camera_clock", 0),
    ],
)
def test_halts_a_held_last_lift_and_a_burnt_in_clock(name, truth):
    assert predicted(SHARED / "cases" / f"{name}.mp4", "light")["count"] == truth


def test_a_frozen_picture_counts_nothing(here):
    write_video("frozen.mp4", film((timeline([("rest", 0, 3)]), 0.5, 0.7)), fps=15)
    assert predicted("frozen.mp4", "light")["count"] == 0
