"""Videos with known repetitions, or none, made from the real clips' pixels and from drawings."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image

from data.support.console import progress
from extract.video.decode import decode
from extract.video.pictures import Converter
from heads.inputs.targets import cycles_done
from recipes.datasets import Clip
from recipes.footage.camera import SCENE, as_drawn, at_a_distance, camera_path, filmed, record
from recipes.footage.figures import figure_pictures
from recipes.footage.replays import Replay, any_schedule, as_it_was, there_and_back
from recipes.footage.shapes import shape_pictures, with_clock
from recipes.random_draws import log_uniform
from recipes.schedules import exact_schedule

DRAWN = 300  # videos, by default
_SOURCE_FRAMES = 300  # of a real clip are used
_STRETCH = 20  # frames: the longest that is replayed where the labels give no cycles
_DRAWN_SEED = 1 << 16  # Real clips are seeded by their numbers, which stay below this.


class MadeVideo(NamedTuple):
    """A made video. Its repetitions per frame are in a file beside it."""

    path: Path
    fold: int | None  # the fold of the clip that it was made from. A drawing has none.

    @property
    def rate(self) -> np.ndarray:
        return np.load(self.path.with_suffix(".rate.npy"))


def make_footage(clips: Sequence[Clip], folder: Path, drawn: int) -> list[MadeVideo]:
    """Make the videos that the folder lacks. The same clips always give the same videos."""
    made = []
    clips = [clip for clip in clips if clip.source.is_augmented]
    with progress("Making footage", len(clips) + drawn) as advance:
        for number, clip in enumerate(clips):
            if clip.is_trained_on:
                place = folder / f"{number:03}-{clip.row.path.stem}"
                if not place.exists():
                    _fill(place, _takes_of(np.random.default_rng(number), clip))
                made += [MadeVideo(path, clip.fold) for path in sorted(place.glob("*.mp4"))]
            advance()
        for number in range(drawn):
            place, take = folder / f"drawn-{number:03}", _DRAWN_TAKES[number % len(_DRAWN_TAKES)]
            if not place.exists():
                _fill(place, [take(np.random.default_rng(_DRAWN_SEED + number))])
            made += [MadeVideo(path, None) for path in place.glob("*.mp4")]
            advance()
    return made


class _Take(NamedTuple):
    name: str
    frames: Iterable[np.ndarray]
    rate: np.ndarray
    fps: int
    rng: Generator
    is_lossless: bool = False


def _fill(place: Path, takes: Iterable[_Take]) -> None:
    unfinished = place.with_name(f".{place.name}")
    unfinished.mkdir(parents=True, exist_ok=True)
    for take in takes:
        record(take.rng, take.frames, take.fps, unfinished / f"{take.name}.mp4", take.is_lossless)
        np.save(unfinished / f"{take.name}.rate.npy", take.rate)
    unfinished.rename(place)


def _drawn_take(rng: Generator) -> _Take:
    schedule = any_schedule(rng, repeats=rng.random() < 0.8)
    path = camera_path(rng, len(schedule.rate), "calm")
    if rng.random() < 0.5:
        path[:] = path[0]
    fps = int(rng.choice([15, 30]))
    pictures = (figure_pictures if rng.random() < 0.75 else shape_pictures)(rng, schedule)
    return _Take("drawn", filmed(rng, pictures, path), schedule.rate, fps, rng)


def _exact_take(rng: Generator) -> _Take:
    """A drawing as a program makes it: with an exact period, and often with no noise at all."""
    schedule = exact_schedule(rng, round(log_uniform(rng, 50, 160)))
    pictures = (figure_pictures if rng.random() < 0.3 else shape_pictures)(rng, schedule)
    fps = int(rng.choice([15, 30]))
    return _Take("exact", as_drawn(pictures), schedule.rate, fps, rng, rng.random() < 0.6)


def _frozen_take(rng: Generator) -> _Take:
    """One picture throughout, so that the codec's pattern is all that changes."""
    drawn, rate = _drawn_take(rng), np.zeros(rng.integers(30, 110))
    return _Take("frozen", [next(iter(drawn.frames))] * len(rate), rate, drawn.fps, rng)


def _clock_take(rng: Generator) -> _Take:
    """Only a burnt-in clock changes."""
    fps, rate = int(rng.choice([2, 2, 2, 5, 15, 25])), np.zeros(rng.integers(60, 160))
    still = next(figure_pictures(rng, any_schedule(rng, repeats=False)))
    pictures = with_clock(rng, [still] * len(rate), fps)
    path = camera_path(rng, len(rate), "calm")[:1].repeat(len(rate), 0)
    return _Take("frozen", filmed(rng, pictures, path), rate, fps, rng)


_DRAWN_TAKES = [_drawn_take, _exact_take] * 6 + [_drawn_take] * 5
_DRAWN_TAKES += [_frozen_take, _clock_take, _clock_take]


def _takes_of(rng: Generator, clip: Clip) -> Iterator[_Take]:
    timeline, convert = clip.timeline(), Converter()
    frames = decode(clip.row.path, timeline.n_frames, clip.frames()[:_SOURCE_FRAMES])
    source = [Image.fromarray(convert(frame, *SCENE)) for frame in frames]
    for name, (track, rate) in _replays(rng, clip, len(source)).items():
        pictures = _shown(source, track)
        if rate.any() and rng.random() < 0.3:
            pictures = at_a_distance(rng, pictures)
        path = camera_path(rng, len(track), "restless" if name == "idle" else "carried")
        if rate.any() and rng.random() < 0.2:  # a change of view
            cut = rng.integers(len(track))
            path[cut:] = camera_path(rng, len(track), "calm")[cut:]
        yield _Take(name, filmed(rng, pictures, path), rate, round(timeline.fps), rng)


def _replays(rng: Generator, clip: Clip, frames: int) -> dict[str, Replay]:
    start, end = clip.frames().start, clip.frames().stop
    cycles, count = np.reshape(np.array(clip.row.cycles, float), (-1, 2)) - start, clip.count
    if clip.source.is_trimmed:
        bounds = np.linspace(0, end - start, count + 1)
        cycles = np.column_stack([bounds[:-1], bounds[1:]])
    rate = np.diff(cycles_done(cycles, np.arange(frames + 1.0)))
    replays = {"again": as_it_was(rng, rate)} if len(cycles) or not count else {}
    if rng.random() < 0.5:
        # Under half a cycle holds no repetition of its own.
        stretch = (end - start) / count / 2.5 if count else _STRETCH
        replays["idle"] = there_and_back(rng, frames, stretch, repeats=False)
    return replays


def _shown(source: Sequence[Image.Image], track: np.ndarray) -> Iterator[Image.Image]:
    for position in track.clip(0, len(source) - 1):
        before, share = source[int(position)], position % 1
        yield Image.blend(before, source[int(position) + 1], share) if share else before
