"""Generated features that follow a video's labelled cycles, and stores of them."""

import csv
import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from data import views
from data.labels.history import set_rows
from data.records import FeatureSpec, Video
from data.sources.placement import resolve
from data.sources.reading import read_source
from data.store.store import Store
from data.timeline import Timeline

CHANNELS = 32
KIND = FeatureSpec("generated", "none", CHANNELS, "generated")

_HARMONICS = np.array([1, 2, 3])


def repcount_videos(datasets: Path) -> list[Video]:
    """RepCount-A's label rows, placed on the lengths of their videos."""
    with (datasets / "repcount-lengths.csv").open() as file:
        lengths = {row["name"]: row for row in csv.DictReader(file)}
    dataset, videos = read_source(datasets / "repcount"), []
    for row in dataset.rows:
        length = lengths[row.path.name]
        timeline = Timeline.constant(int(float(length["frames"])), float(length["fps"]))
        content = hashlib.sha256(row.id.encode()).hexdigest()
        videos.append(resolve(row, dataset, content, timeline)[0])
    return videos


def frame_features(video: Video) -> np.ndarray:
    """[frames, CHANNELS]: a loop that is walked once in each cycle, amid what does not repeat.

    Half of the loop's shape is its action's, and half is the video's own. In pauses the pose
    wanders about the start of the loop. Looks, drift and noise are added throughout.
    """
    own, shared = _seeded(video.content), _seeded(video.labels.action or "")
    frames = video.timeline.n_frames
    phase, resting = np.zeros(frames), np.ones(frames)
    for start, end in video.labels.cycles:
        phase[start:end], resting[start:end] = np.linspace(0, 1, end - start, endpoint=False), 0
    waves = np.exp(2j * np.pi * phase[:, None] * _HARMONICS) / _HARMONICS
    waves, size = np.hstack([waves.real, waves.imag]), (2 * len(_HARMONICS), CHANNELS)
    personal, common = own.normal(size=size), shared.normal(size=size)
    loop = waves @ ((personal + common) / 2**0.5)

    def wandering(seconds: float) -> np.ndarray:
        knots = np.arange(0, frames + seconds * video.fps, seconds * video.fps)
        paths = own.normal(size=(CHANNELS, len(knots)))
        return np.stack([np.interp(np.arange(frames), knots, path) for path in paths], axis=1)

    fidgeting = 0.5 * gaussian_filter1d(resting, 3)[:, None] * wandering(1)
    looks, noise = 3 * own.normal(size=CHANNELS), 0.2 * own.normal(size=loop.shape)
    return loop + fidgeting + 0.4 * wandering(10) + looks + noise


def write_store(path: Path, videos: Iterable[Video], plans: Iterable[str], grid: int = 1) -> Store:
    """Each token is the mean of the features of its two frames."""
    store, videos, plans = Store(path), list(videos), list(plans)
    store.prepare(KIND, dict.fromkeys(views.views_of(plans), (grid,)))
    set_rows(store, videos)
    for video in videos:
        missing = [
            view
            for view in views.views_of(plans)
            if view.exists_for(video) and not store.has(video, view)
        ]
        features = frame_features(video) if missing else np.empty(0)
        for view in missing:
            cut = view.cut(video)
            tokens = features[cut.frames].mean(axis=1)[:, None, None]
            store.write(video, view, cut, np.tile(tokens, (1, grid, grid, 1)), {})
    store.commit()
    return store


def _seeded(name: str) -> np.random.Generator:
    return np.random.default_rng(list(hashlib.sha256(name.encode()).digest()))
