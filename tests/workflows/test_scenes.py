"""Sets, hints and subjects, from the video file to the result."""

import math
from pathlib import Path

import av
import figures
import numpy as np
import pytest
from support import SHARED, ask, invoke, needs_shared, record, write_video

import pipeline
from data.sources.reading import read_source
from data.sync.jobs import PlannedEntry, jobs_for
from data.views import CELLS, DENSE

CASES = SHARED / "cases"


def filmed(path, *people, seed=0):
    people = [(figures.timeline(steps), x, height) for steps, x, height in people]
    return write_video(path, figures.film(*people, seed=seed), fps=figures.FPS)


def quva(name):
    return next((SHARED / "datasets/quva").rglob(f"{name}.mp4"))


def sets_of(counted):
    return " ".join(f"{one.action}{one.count}" for one in counted.sets)


def middle(subject):
    x, y, width, height = subject.region
    return x + width / 2, y + height / 2


def centre(subject):
    return middle(subject)[0]


@pytest.fixture(scope="module")
def workout(tmp_path_factory):
    """Squats of 1 s from 3 s on, kicks from 9 s on, and squats again from 18 s on."""
    steps = [("enter", 4, 3), ("squat", 6, 6), ("kick", 4, 6), ("rest", 0, 3), ("squat", 4, 4)]
    steps += [("rest", 0, 1), ("leave", 3, 3)]
    return filmed(tmp_path_factory.mktemp("clips") / "workout.mp4", (steps, 0.5, 0.7))


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    people = ([("squat", 4, 8)], 0.25, 0.6), ([("jack", 9, 8)], 0.72, 0.6)
    return filmed(tmp_path_factory.mktemp("clips") / "pair.mp4", *people)


@needs_shared
@pytest.mark.parametrize(
    ("name", "outcomes"),
    [
        ("steady", ["A4"]),
        ("four_with_rests", ["A4"]),
        ("uneven_rests", ["A1 A8"]),
        ("two_exercises", ["A4 B6"]),
        ("walk_in_and_out", ["A4"]),
        ("both_then_alternate", ["A10", "A7", "A4 B6", "A4 B3"]),
    ],
)
def test_one_person_s_cases(name, outcomes):
    counted = pipeline.count(CASES / f"{name}.mp4")
    assert sets_of(counted) in outcomes and len(counted.subjects) == 1
    if name == "two_exercises":
        assert [one.tempo for one in counted.sets] == pytest.approx([30, 60], rel=0.05)


@needs_shared
def test_the_case_of_two_people():
    left, right = sorted(pipeline.count(CASES / "two_people.mp4").subjects, key=centre)
    assert (left.count, right.count) == (5, 8) and centre(left) < 160 < centre(right)


@needs_shared
def test_the_case_of_four_worms():
    subjects = pipeline.count(CASES / "four_worms.mp4").subjects
    subjects.sort(key=lambda one: (middle(one)[1] > 120, centre(one)))
    assert [one.count for one in subjects] == [12, 16, 8, 14]


def test_eight_worms_are_eight_subjects(here):
    places = [(x, y) for y in (35, 120, 205) for x in (45, 160, 275) if (x, y) != (160, 120)]
    counts = [7, 11, 9, 13, 8, 12, 15, 10]
    pictures = figures.dish(*zip(counts, places, places, strict=True))
    subjects = pipeline.count(write_video("a.mp4", pictures, fps=20)).subjects
    assert len(subjects) == 8
    nearest = [min(subjects, key=lambda one: math.dist(middle(one), place)) for place in places]
    assert len({one.region for one in nearest}) == 8
    # The network counts some worms' bends to the left and to the right separately.
    assert all(one.count in (n, 2 * n) for one, n in zip(nearest, counts, strict=True))


def test_worms_that_pass_each_other_are_followed_and_a_region_is_the_whole_route(here):
    worms = (13, (60, 60), (260, 60)), (21, (260, 180), (60, 180))
    counted = pipeline.count(write_video("a.mp4", figures.dish(*worms, seconds=14), fps=20))
    upper, lower = sorted(counted.subjects, key=lambda one: one.region[1])
    assert [upper.count, lower.count] == pytest.approx([13, 21], abs=1)
    assert min(upper.region[2], lower.region[2]) > 200


@needs_shared
@pytest.mark.parametrize(("name", "count"), [("053_stirring", 6), ("000_rope_beach", 17)])
def test_a_still_in_front_and_a_mirror_leave_a_count_as_it_is(name, count):
    with av.open(str(quva(name))) as video:
        frames = [
            frame.to_ndarray(format="rgb24", width=320, height=180)
            for frame in video.decode(video=0)
        ]
    changed = [frames[0]] * 120 + frames if count == 6 else [frame[:, ::-1] for frame in frames]
    assert pipeline.count(changed, fps=30).count == count


@needs_shared
def test_a_brush_that_moves_on_is_not_walking():
    assert pipeline.count(quva("057_painting")).count == pytest.approx(11, abs=1)


def test_one_repetition_on_each_side_of_a_cut(here):
    steps = figures.timeline([("rest", 0, 0.4), ("squat", 1, 2), ("rest", 0, 0.4)])
    near, far = figures.film((steps, 0.3, 0.8)), figures.film((steps, 0.7, 0.6), seed=1)
    counted = pipeline.count(near + far, fps=figures.FPS)
    middles = [(one.start + one.end) / 2 for one in counted.repetitions]
    assert middles == pytest.approx([1.4, 4.2], abs=0.4)


def test_a_workout_is_its_sets_without_the_walking(workout):
    counted = pipeline.count(workout)
    assert sets_of(counted) == "A6 B4 A4" and round(counted.estimate) == counted.count == 14
    bounds = [(one.start, one.end) for one in counted.sets]
    np.testing.assert_allclose(bounds, [(3, 9), (9, 15), (18, 22)], atol=0.6)
    assert counted.tempo == pytest.approx(60, rel=0.07)  # that of the squats
    with_walking = counted.alternatives[0]
    assert with_walking.count > 14 and "cross the picture" in with_walking.reason
    confidences = [one.confidence for one in counted.sets]
    assert np.prod(confidences) == pytest.approx(counted.confidence, abs=0.01)


@pytest.mark.parametrize(
    ("hints", "sets"),
    [
        (["9s-10.5s"], "A6 B4 A4"),
        (["3s-5s"], "A3 B4 A2"),
        (["9s-12s"], "A6 B2 A4"),
        (["9s-12s", "18s-20s"], "A3 B2 A2"),
    ],
)
def test_a_hint_changes_only_the_action_that_it_marks(workout, hints, sets):
    assert sets_of(pipeline.count(workout, first_cycle=hints)) == sets


def test_a_hint_picks_its_subject_and_spares_the_other(pair):
    for hint, counts in (("0s-2s", [4, 9]), ((0, 13), [9, 4])):
        counted = pipeline.count(pair, first_cycle=hint)
        assert [subject.count for subject in counted.subjects] == counts
        assert counted.count == counts[0] and counted.hinted
    outside = ask("predict", pair, "--first-cycle", "0-30", "--first-cycle", "9s-11s", status=1)
    assert "9s-11s" in outside["failed"][0]["reason"]


def test_every_output_shows_both_subjects(pair, here):
    options = "--csv", "reps.csv", "--manifest", "drafts.csv", "--overlay", "shown.mp4"
    text = invoke("predict", pair, *options).stdout
    subjects = pipeline.count(pair).subjects
    assert len(Path("reps.csv").read_text().splitlines()) == 1 + 4 + 9
    drafts = {(row.crop, row.count, row.draft) for row in read_source("drafts.csv").rows}
    assert drafts == {(subject.region, subject.count, True) for subject in subjects}
    plain, shown = (
        next(av.open(str(path)).decode(video=0)).to_ndarray(format="rgb24").astype(int)
        for path in (pair, "shown.mp4")
    )
    is_drawn = np.abs(shown - plain).max(2) > 25
    for subject in subjects:
        x, y, width, _ = subject.region
        assert is_drawn[y, x : x + width].mean() > 0.8
        assert f"--crop {','.join(map(str, subject.region))}" in text


def test_two_in_step_and_one_person_s_limbs_are_one_subject(here):
    jacks = [("jack", 5, 6)]
    for people in ([(jacks, 0.5, 0.8)], [(jacks, 0.25, 0.6), (jacks, 0.75, 0.5)]):
        [subject] = pipeline.count(filmed("a.mp4", *people)).subjects
        assert subject.count == 5


def test_a_cut_parts_exercises_and_a_crop_keeps_the_picture_s_pixels(here):
    shots = [
        figures.film((figures.timeline([step]), 0.7, 0.6), seed=seed)
        for seed, step in enumerate([("squat", 3, 4), ("kick", 5, 5)])
    ]
    night = [255 - picture for picture in shots[1]]
    counted = pipeline.count(write_video("a.mp4", shots[0] + night, fps=15), crop="120,0,200,240")
    assert sets_of(counted) == "A3 B5"
    assert centre(counted.subjects[0]) == pytest.approx(0.7 * 320, abs=35)


def test_a_file_is_counted_exactly_as_its_stored_features_are(workout, here):
    invoke("extract", workout, "--encoder", "light", "--plan", "dense")
    [stored] = pipeline.predict(store="features.zarr", measures=False).predictions
    assert pipeline.count(workout, measures=False).sets == stored.sets


def test_a_long_video_s_two_grids_come_from_one_pass():
    video = record("long.mp4", n_frames=30 * 3600)
    wanted = [
        PlannedEntry(video, view, view.cut(video, 60), view.enough_grid) for view in (DENSE, CELLS)
    ]
    [job] = jobs_for(wanted, {video.content: (Path("long.mp4"), None)})
    assert [entry.cut.tokens for entry in job.entries] == [30 * 3600, 15 * 3600]
