"""The pictures by which a set is named: its subject at the start and the turn of repetitions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from data.prediction import Set, Subject
from data.records import Crop, Video
from extract.encoders.image_text import SIDE
from extract.video.decode import Source, decode, picture_size
from extract.video.pictures import Converter

_PLACES = 0.25, 0.75  # in a set, of the repetitions that are shown
_WIDER = 1.2  # A region holds what moves, and the rest of the body lies around it.


def pose_times(one: Set) -> list[float]:
    """Where no turn was measured, the middle of the repetition is taken."""
    shown = [one.repetitions[int(place * one.count)] for place in _PLACES]
    return [time for r in shown for time in (r.start, r.turn or (r.start + r.end) / 2)]


def pose_pictures(source: Source, video: Video, subjects: Sequence[Subject]) -> NDArray[np.uint8]:
    """Return `[sets, poses, SIDE, SIDE, 3]`, for the sets of one subject after another."""
    area = video.crop or (0, 0, *picture_size(source, video.timeline.n_frames))
    regions = [_region_shown(one, subjects, area) for one in subjects for _ in one.sets]
    times = [pose_times(one) for subject in subjects for one in subject.sets]
    numbers = video.timeline.frame_of(times).round().astype(int).clip(video.start, video.end - 1)
    pictures = np.empty((*numbers.shape, SIDE, SIDE, 3), np.uint8)
    converters = {region: Converter(region) for region in regions}
    wanted = sorted({0, *numbers.ravel().tolist()})
    for number, frame in zip(wanted, decode(source, video.timeline.n_frames, wanted), strict=True):
        for converter in converters.values():
            converter.is_sideways(frame)  # Only the first frame may state the orientation.
        for row, pose in np.argwhere(numbers == number):
            pictures[row, pose] = converters[regions[row]](frame, SIDE, SIDE)
    return pictures


def _region_shown(subject: Subject, subjects: Sequence[Subject], area: Crop) -> Crop:
    """A square around a lone subject. Beside others, a square would show them too."""
    if subjects[1:] or not subject.region:
        return subject.region or area
    corner, size = np.reshape(subject.region, (2, 2))
    wider = np.minimum(_WIDER * size.max(), area[2:]).astype(int)
    corner = np.clip(corner + (size - wider) / 2, area[:2], np.add(area[:2], area[2:]) - wider)
    return int(corner[0]), int(corner[1]), int(wider[0]), int(wider[1])
