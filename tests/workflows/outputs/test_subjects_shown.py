"""Saying who is who: each subject's place, and its counter in the overlay."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from data.sets import SetSpans, subject_of
from workflows.outputs.overlay_drawing import CountPainter, running_count
from workflows.outputs.places import places_of


def subject(region, start=0, name=None):
    return replace(subject_of([SetSpans(np.array([[start, start + 1]]), name=name)]), region=region)


def grid(across, down):
    return [(160 * x, 120 * y, 160, 120) for y in range(down) for x in range(across)]


@pytest.mark.parametrize(
    ("regions", "places"),
    [
        (grid(1, 1), [""]),
        ([None, None], ["", ""]),
        ([(200, 0, 100, 50), (0, 150, 100, 50)], ["right", "left"]),
        (grid(1, 2), ["top", "bottom"]),
        (grid(3, 1), ["left", "middle", "right"]),
        (grid(4, 1), ["left", "2nd from the left", "3rd from the left", "right"]),
        (grid(2, 2), ["top left", "top right", "bottom left", "bottom right"]),
    ],
)
def test_places(regions, places):
    assert places_of([*map(subject, regions)]) == places


def test_no_two_subjects_share_a_place():
    rng = np.random.default_rng(0)
    for _ in range(200):
        regions = rng.integers(1, 300, (rng.integers(2, 9), 4)).tolist()
        assert len({*places_of([*map(subject, regions)])} - {""}) == len(regions)


@pytest.mark.parametrize("shape", [(2, 1), (4, 2)])
def test_each_counter_is_in_its_own_subjects_box(shape):
    regions, size = grid(*shape)[::-1], (160 * shape[0], 120 * shape[1])
    captions = CountPainter([subject(box, i, "squat") for i, box in enumerate(regions)], size, size)

    def drawn(time):
        captions.draw(picture := Image.new("RGB", size, "grey"), time)
        return np.asarray(picture)

    for i, (x, y, width, height) in enumerate(regions):
        changed = (drawn(i + 0.5) != drawn(i + 1.5)).any(axis=2)
        assert changed[y : y + height, x : x + width].sum() == changed.sum() > 0


def test_the_overlay_names_the_set():
    assert running_count(subject(None, name="squat"), 2) == ["1", "squat"]
    sets = [SetSpans(np.array([[0, 1]]), name="squat"), SetSpans(np.array([[5, 6]]), name="jump")]
    assert running_count(subject_of(sets), 5.5) == ["1", "jump", "set 2: 0"]
