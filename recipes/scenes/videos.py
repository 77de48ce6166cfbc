"""Encoded videos whose subjects are known: single clips, and collages of several."""

import itertools
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from data.support.console import progress
from data.views import CELLS, DENSE_RATE
from extract.encoders.choice import counting_encoder
from extract.encoders.loading import load_encoder
from extract.engine.runner import EncoderRunner
from extract.video.decode import decode
from extract.video.pictures import Converter, Picture, reframed
from heads.inputs.targets import Floats
from heads.scenes.clips import Clip
from recipes import datasets
from recipes.footage.figures import figure_pictures
from recipes.footage.shapes import shape_pictures
from recipes.random_draws import fitful_wander, log_uniform
from recipes.schedules import exact_schedule, repeating_schedule

NOBODY = -1  # the owner of a cell that lies in no tile, or in two

_SIDE, _GRID = 160, CELLS.enough_grid or 1
_BATCH, _DRAWN, _COLLAGES = 40, 8, 64  # A batch of real clips gets so many of the other kinds.
_LONGEST, _COLLAGE_SECONDS = 16.0, (3.0, 9.0)
_FEWEST_CYCLES = 2.5
# The rows and columns of a collage, and how often each is chosen.
_LAYOUTS = {(1, 1): 2, (1, 2): 12, (2, 1): 2, (1, 3): 2, (2, 2): 3, (2, 3): 2, (3, 3): 2}


class KnownVideo(NamedTuple):
    name: str  # of a real clip that is shown by itself, or else empty
    fold: int
    cells: Clip
    owners: NDArray[np.int64]  # [cells]: the tile that each shows
    repeats: NDArray[np.bool_]  # [tiles]
    ranges: Floats  # [n, 3]: the evenly paced ranges of a single clip


class _Source(NamedTuple):
    name: str
    pictures: list[Picture]
    fps: float
    ranges: Floats  # [n, 3]: the start, the end and the cycles of each

    @property
    def best_range(self) -> Floats:
        """The one with the most cycles, or else the whole clip with none."""
        whole = np.array([0, len(self.pictures) / self.fps, 0])
        return max([whole, *self.ranges], key=lambda one: one[2])

    def at(self, times: Floats) -> list[Picture]:
        frames = (times * self.fps).round().clip(0, len(self.pictures) - 1)
        return [self.pictures[frame] for frame in frames.astype(int)]


def known_videos(clips: Sequence[datasets.Clip], work: Path) -> list[KnownVideo]:
    """Make the batches that `work` lacks. Only `wild` is used, without other datasets' groups."""
    others = {clip.group for clip in clips if clip.source is not datasets.WILD}
    clips = [clip for clip in clips if clip.is_trained_on and clip.group not in others]
    clips = [clips[i] for i in np.random.default_rng(0).permutation(len(clips))]
    by_fold = [[clip for clip in clips if clip.fold == fold] for fold in range(datasets.FOLDS)]
    batches = [some[at : at + _BATCH] for some in by_fold for at in range(0, len(some), _BATCH)]
    work.mkdir(parents=True, exist_ok=True)
    videos = []
    with (
        EncoderRunner(load_encoder(counting_encoder(None, None))) as runner,
        progress("Making videos", len(batches)) as advance,
    ):
        for number, batch in enumerate(batches):
            path = work / f"{number:03}.pickle"
            if not path.exists():
                made = list(_videos_of(np.random.default_rng(number), batch, runner))
                path.with_suffix(".part").write_bytes(pickle.dumps(made))
                path.with_suffix(".part").rename(path)
            videos += pickle.loads(path.read_bytes())
            advance()
    return videos


def _videos_of(
    rng: Generator, clips: Sequence[datasets.Clip], runner: EncoderRunner
) -> Iterator[KnownVideo]:
    def encoded(pictures: list[Picture]) -> Clip:
        features = runner.submit([[picture] for picture in pictures], [_GRID]).result()[_GRID]
        return Clip(features[:, 0], np.arange(len(pictures) + 1) / DENSE_RATE)

    real, fold, share = [*map(_decoded, clips)], clips[0].fold, len(clips) / _BATCH
    drawn = [_drawn(rng) for _ in range(max(round(share * _DRAWN), 1))]
    for one in real + drawn:
        cells = encoded(one.at(np.arange(0, len(one.pictures) / one.fps, 1 / DENSE_RATE)))
        repeats = np.array([len(one.ranges) > 0])
        yield KnownVideo(one.name, fold, cells, np.zeros(_GRID**2, int), repeats, one.ranges)
    # A clip with a cycle or two is neither a subject nor a background.
    real = [one for one in real if not 0 < one.best_range[2] < _FEWEST_CYCLES]
    for _ in range(round(share * _COLLAGES)):
        pictures, owners, repeats = _collage(rng, real if real and rng.random() < 0.8 else drawn)
        yield KnownVideo("", fold, encoded(pictures), owners, repeats, np.empty((0, 3)))


def _decoded(clip: datasets.Clip) -> _Source:
    timeline, convert = clip.timeline(), Converter()
    frames = decode(clip.row.path, timeline.n_frames, clip.frames()[: int(_LONGEST * timeline.fps)])
    pictures = [convert(frame, _SIDE, _SIDE) for frame in frames]
    starts, ends, cycles = clip.ranges().T
    seen = np.minimum(ends, len(pictures) / timeline.fps)
    ranges = np.column_stack([starts, seen, cycles * (seen - starts) / (ends - starts)])
    return _Source(clip.row.id, pictures, timeline.fps, ranges[seen > starts])


def _drawn(rng: Generator) -> _Source:
    schedule = (exact_schedule if rng.random() < 0.5 else repeating_schedule)(rng, 8 * DENSE_RATE)
    drawings = (figure_pictures if rng.random() < 0.6 else shape_pictures)(rng, schedule)
    pictures = [np.asarray(drawing.resize((_SIDE, _SIDE))) for drawing in drawings]
    first, last = np.flatnonzero(schedule.rate)[[0, -1]] / DENSE_RATE
    return _Source("", pictures, DENSE_RATE, np.array([[first, last, schedule.rate.sum()]]))


def _collage(
    rng: Generator, sources: list[_Source]
) -> tuple[list[Picture], NDArray[np.int64], NDArray[np.bool_]]:
    """Clips in tiles before a still picture. Returns it, its cells' owners, and which repeat."""
    tiles = _tiles(rng)
    chosen = [sources[i] for i in rng.permutation(len(sources))[: len(tiles)]]
    lengths = sorted(np.ptp(one.best_range[:2]) for one in chosen)
    seconds = np.clip(lengths[(len(chosen) - 1) // 2], *_COLLAGE_SECONDS)
    times = np.arange(0, seconds, 1 / DENSE_RATE)
    pictures = np.repeat(sources[rng.integers(len(sources))].pictures[:1], len(times), axis=0)
    owners = np.full(_GRID**2, NOBODY)
    for number, (one, (rows, columns)) in enumerate(zip(chosen, tiles, strict=False)):
        start, end, _ = one.best_range
        shown = one.at(start + times * log_uniform(rng, 0.8, 1.25) % (end - start))
        place, covered = pictures[:, rows, columns], np.zeros((_SIDE, _SIDE))
        size = place.shape[2], place.shape[1]
        place[:] = [cv2.resize(picture, size, interpolation=cv2.INTER_AREA) for picture in shown]
        covered[rows, columns] = 1
        shares = cv2.resize(covered, (_GRID, _GRID), interpolation=cv2.INTER_AREA)
        owners[shares.ravel() > 0.5] = number
    repeats = np.array([one.best_range[2] > 0 for one in chosen])
    return _hand_held(rng, pictures) if rng.random() < 0.25 else [*pictures], owners, repeats


def _tiles(rng: Generator) -> list[tuple[slice, slice]]:
    """The rows and columns of up to eight tiles. Half of the collages leave gaps between them."""
    chances = np.array([*_LAYOUTS.values()]) / sum(_LAYOUTS.values())
    layout, has_gaps = [*_LAYOUTS][rng.choice(len(_LAYOUTS), p=chances)], rng.random() < 0.5
    lines = [np.append(0, rng.uniform(0.8, 1.2, parts).cumsum()) for parts in layout]
    places = itertools.product(*(itertools.pairwise(_SIDE * one / one[-1]) for one in lines))

    def inside(low: float, high: float) -> slice:
        gaps = rng.uniform(0, 0.2, 2) * (high - low) * has_gaps
        return slice(round(low + gaps[0]), round(high - gaps[1]))

    tiles = [(inside(*down), inside(*across)) for down, across in places]
    return [tiles[i] for i in rng.permutation(len(tiles))[:8]]


def _hand_held(rng: Generator, pictures: NDArray[np.uint8]) -> list[Picture]:
    """One camera shakes all of the subjects together."""
    sway = fitful_wander(rng, len(pictures), 2, log_uniform(rng, 5, 50))
    shifts = sway * log_uniform(rng, 0.005, 0.04)
    framings = (np.column_stack([np.eye(2), shift]) for shift in shifts)
    return [reframed(one, framing, _SIDE) for one, framing in zip(pictures, framings, strict=True)]
