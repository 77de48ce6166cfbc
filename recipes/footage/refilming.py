"""Film a real clip again, in memory, with a moving camera.

It uses no codec, so it is quick enough for every clip.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from numpy.random import Generator

from extract.video.decode import decode
from extract.video.pictures import Converter, Picture
from recipes.datasets import Clip
from recipes.footage.camera import FILM, SCENE, camera_path
from recipes.random_draws import log_uniform

_MOST_FRAMES = 200
_FAST = 1.3  # repetitions a second
_FURTHEST = 1.8  # times as far away as the clip's own camera
_SHRINK = 0.6  # The encoder's pictures are small, so the scene need not be any larger.
_SIZE = [round(_SHRINK * side) for side in SCENE]
_STILL_FRAMES = 40, 130

Film = tuple[np.ndarray, np.ndarray]  # square pictures, and their edges in seconds


def refilmed(rng: Generator, clip: Clip, side: int) -> Film:
    """A random part of a clip, at about 15 frames a second, or 30 if its action is fast."""
    whole, timeline = clip.frames(), clip.timeline()
    is_fast = clip.count * timeline.fps / len(whole) > _FAST
    frames = whole[:: max(1, round(timeline.fps / (30 if is_fast else 15)))]
    frames = frames[rng.integers(max(len(frames) - _MOST_FRAMES, 0) + 1) :][:_MOST_FRAMES]
    path = camera_path(rng, frames[-1] + 1 - frames.start, "carried")[:: frames.step]
    seen = _seen(_pictures(clip, frames), path, rng.uniform(1, _FURTHEST), side)
    edges = np.append(frames, min(frames[-1] + frames.step, whole.stop))
    return np.stack([*seen]), timeline.time_of(edges)


def refilmed_still(rng: Generator, clip: Clip, side: int) -> Film:
    """One frame of a clip, over which a camera sways, pans or zooms. Nothing repeats."""
    first, length = int(rng.choice(clip.frames())), round(log_uniform(rng, *_STILL_FRAMES))
    [picture] = _pictures(clip, range(first, first + 1))
    path = camera_path(rng, length, "restless")
    seen = _seen([picture] * length, path, log_uniform(rng, 0.6, 1), side)
    return np.stack([*seen]), np.arange(length + 1) / 30


def _pictures(clip: Clip, frames: range) -> Iterator[Picture]:
    convert = Converter()
    return (convert(one, *_SIZE) for one in decode(clip.row.path, clip.timeline().n_frames, frames))


def _seen(
    pictures: Iterable[Picture], path: np.ndarray, distance: float, side: int
) -> Iterator[Picture]:
    """The surroundings are the first picture, mirrored at its edges."""
    views = path.reshape(-1, 2, 3) * [FILM[0] / side, FILM[1] / side, 1]
    views[..., 2] -= np.divide(SCENE, 2)
    views *= _SHRINK * distance
    views[..., 2] += np.multiply(_SIZE, 1.5)
    (width, height), scene = _SIZE, None
    for picture, view in zip(pictures, views, strict=True):
        if scene is None:
            scene = cv2.copyMakeBorder(picture, height, height, width, width, cv2.BORDER_REFLECT)
        scene[height:-height, width:-width] = picture
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        yield np.asarray(cv2.warpAffine(scene, view, (side, side), None, flags), np.uint8)
