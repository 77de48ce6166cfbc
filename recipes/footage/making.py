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
from recipes.footage.camera import SCENE, at_a_distance, camera_path, filmed, record
from recipes.footage.figures import figure_pictures
from recipes.footage.replays import Replay, any_schedule, as_it_was, there_and_back, with_pauses

DRAWN = 390  # videos, by default
_FROZEN_SHARE = 60 / DRAWN  # of the drawn videos show one picture throughout
_SOURCE_FRAMES = 600  # of a real clip are used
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
    made, frozen = [], round(drawn * _FROZEN_SHARE)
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
            kind, take = (
                ("drawn", _drawn_take) if number < drawn - frozen else ("frozen", _frozen_take)
            )
            place = folder / f"{kind}-{number:03}"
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


def _fill(place: Path, takes: Iterable[_Take]) -> None:
    unfinished = place.with_name(f".{place.name}")
    unfinished.mkdir(parents=True, exist_ok=True)
    for take in takes:
        record(take.rng, take.frames, take.fps, unfinished / f"{take.name}.mp4")
        np.save(unfinished / f"{take.name}.rate.npy", take.rate)
    unfinished.rename(place)


def _drawn_take(rng: Generator) -> _Take:
    schedule = any_schedule(rng, repeats=rng.random() < 0.8)
    path = camera_path(rng, len(schedule.rate), "calm")
    if rng.random() < 0.5:
        path[:] = path[0]
    fps = int(rng.choice([15, 30]))
    frames = filmed(rng, figure_pictures(rng, schedule), path)
    return _Take("drawn", frames, schedule.rate, fps, rng)


def _frozen_take(rng: Generator) -> _Take:
    """One picture throughout, so that the codec's pattern is all that changes."""
    drawn, rate = _drawn_take(rng), np.zeros(rng.integers(30, 110))
    return _Take("frozen", [next(iter(drawn.frames))] * len(rate), rate, drawn.fps, rng)


def _takes_of(rng: Generator, clip: Clip) -> Iterator[_Take]:
    timeline, convert = clip.timeline(), Converter()
    frames = decode(clip.row.path, timeline.n_frames, clip.frames()[:_SOURCE_FRAMES])
    source = [Image.fromarray(convert(frame, *SCENE)) for frame in frames]
    for name, (track, rate) in _replays(rng, clip, len(source)).items():
        pictures = _shown(source, track)
        if rate.any() and rng.random() < 0.3:
            pictures = at_a_distance(rng, pictures)
        path = camera_path(rng, len(track), "restless" if name == "idle" else "calm")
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
    # Under half a cycle holds no repetition of its own.
    stretch = (end - start) / count / 2.5 if count else _STRETCH
    replays = {"idle": there_and_back(rng, frames, stretch, repeats=False)}
    if not count or rng.random() < 0.6:
        replays["looped"] = there_and_back(rng, frames, stretch, repeats=True)
    if len(cycles):
        replays["again"] = as_it_was(rng, rate)
        replays["paused"] = with_pauses(rng, rate, cycles[:, 0].round())
    if not count:
        replays |= {f"again{take}": as_it_was(rng, rate) for take in range(3)}
    return replays


def _shown(source: Sequence[Image.Image], track: np.ndarray) -> Iterator[Image.Image]:
    for position in track.clip(0, len(source) - 1):
        before, share = source[int(position)], position % 1
        yield Image.blend(before, source[int(position) + 1], share) if share else before
