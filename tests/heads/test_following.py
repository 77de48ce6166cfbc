"""The virtual camera that follows a subject."""

import cv2
import numpy as np
from figures import film, timeline

from extract.motion.flow import flow_between
from extract.video.pictures import reframed
from heads.measures.following import framings_for

FPS, SIDE = 15, 160


def filmed(sway):
    """Squats, from a camera that shifts and rolls. Also the place of one point of the room."""
    frames, points = [], []
    for number, frame in enumerate(film((timeline([("squat", 4, 6)]), 0.5, 0.5), size=(240, 240))):
        right, down, roll = sway * np.sin(number / FPS * np.array([2.1, 3.3, 1.7]))
        view = cv2.getRotationMatrix2D((120, 120), np.degrees(roll), 0.8)
        view[:, 2] += SIDE * np.array([right, down]) - 40
        frames.append(cv2.warpAffine(frame, view, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT))
        points.append(view @ [120, 150, 1] / SIDE)
    return frames, np.array(points)


def framings_of(frames):
    flow = np.stack([*map(flow_between, [frames[0], *frames[:-1]], frames)])
    return framings_for(flow, len(frames) / FPS, 1)


def test_the_room_moves_much_less_for_the_virtual_camera():
    frames, points = filmed(0.08)
    framings = framings_of(frames)
    seen = np.linalg.solve(framings[..., :2], (points - framings[..., 2])[..., None])[..., 0]
    assert np.abs(np.diff(seen, axis=0)).mean() < 0.6 * np.abs(np.diff(points, axis=0)).mean()


def test_a_subject_that_stays_before_a_fixed_camera_is_not_followed():
    assert framings_of(filmed(0)[0]) is None


def test_a_framing_cuts_out_its_part_of_the_picture():
    picture = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    framing = np.array([[0.5, 0, 0.25], [0, 0.5, 0.5]])
    np.testing.assert_array_equal(reframed(picture, framing, 20), picture[20:, 10:30])
