"""The virtual camera that undoes a hand-held camera's sway."""

import cv2
import numpy as np
import pytest
from figures import film, timeline
from support import write_video

import pipeline
from extract.motion.camera import camera_between
from extract.video.pictures import reframed
from heads.scenes import steadying
from heads.scenes.steadying import steadied_framings

FPS, SIDE = 15, 160


def filmed(sway, pan=0.0, seed=0):
    """Four squats in a cluttered room, from a camera that shifts, rolls and pans.

    Also the place of one point of the room in each frame, in shares of the picture.
    """
    rng, frames, points = np.random.default_rng(seed), [], []
    clutter = cv2.resize(rng.normal(0, 30, (24, 24, 3)), (240, 240), interpolation=cv2.INTER_CUBIC)
    speeds, phases = rng.uniform(1.5, 3.5, 3), rng.uniform(0, 6, 3)
    for number, frame in enumerate(film((timeline([("squat", 4, 6)]), 0.5, 0.5), size=(240, 240))):
        right, down, roll = sway * np.sin(number / FPS * speeds + phases)
        view = cv2.getRotationMatrix2D((120, 120), np.degrees(roll), 0.8)
        view[:, 2] += SIDE * np.array([right + pan * number / FPS, down]) - 40
        scene = (frame + clutter).clip(0, 255).astype(np.uint8)
        frames.append(cv2.warpAffine(scene, view, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT))
        points.append(view @ [120, 150, 1] / SIDE)
    return frames, np.array(points)


def framings_of(frames):
    steps = np.stack([*map(camera_between, [frames[0], *frames[:-1]], frames)])
    times = np.arange(len(frames)) / FPS
    return steadied_framings(steps, times, times)


@pytest.mark.parametrize("seed", range(3))
def test_the_room_hardly_moves_for_the_virtual_camera(seed):
    frames, points = filmed(0.08, seed=seed)
    framings = framings_of(frames)
    seen = np.linalg.solve(framings[..., :2], (points - framings[..., 2])[..., None])[..., 0]
    assert np.abs(np.diff(seen, axis=0)).mean() < 0.25 * np.abs(np.diff(points, axis=0)).mean()


@pytest.mark.parametrize("pan", [0, 0.03])
def test_a_camera_that_is_fixed_or_pans_evenly_is_not_steadied(pan):
    assert framings_of(filmed(0, pan)[0]) is None


def test_the_smoother_solves_its_least_squares_problem():
    values = np.random.default_rng(0).normal(size=(30, 2))
    bends = np.diff(np.eye(30), 2, axis=0)
    expected = np.linalg.solve(np.eye(30) + 50 * bends.T @ bends, values)
    np.testing.assert_allclose(steadying._smoothed(values, 50), expected)


def test_a_framing_cuts_out_its_part_of_the_picture():
    picture = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    framing = np.array([[0.5, 0, 0.25], [0, 0.5, 0.5]])
    np.testing.assert_array_equal(reframed(picture, framing, 20), picture[20:, 10:30])


def test_a_swaying_video_is_counted_right_from_a_file_and_from_memory(here):
    frames = np.stack(filmed(0.1)[0])
    write_video(here / "swaying.mp4", frames, fps=FPS)
    counter = pipeline.Counter()
    assert [counter.count("swaying.mp4").count, counter.count(frames, FPS).count] == [4, 4]


def test_a_cut_is_no_movement_of_the_camera():
    shots = [filmed(0, seed=seed)[0][0] for seed in range(5)]
    assert not np.any([*map(camera_between, shots, shots[1:])])


def test_a_nearly_certain_count_is_steadied_only_under_a_strong_sway():
    times = np.arange(150) / FPS
    path = np.sin(3 * times)[:, None, None, None] * np.ones((2, 2, 2))
    steadied = [
        steadied_framings(sway * np.gradient(path, axis=0), times, times, doubt) is not None
        for sway, doubt in [(0.04, 0.01), (0.04, 0.1), (0.2, 0.01)]
    ]
    assert steadied == [False, True, True]
