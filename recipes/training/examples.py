"""An endless, seeded stream of training batches: cuts of recordings, and generated clips."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from heads.dense.distances import Window, window_of
from heads.dense.embedding import PoseEmbedding
from heads.dense.resampling import ResampledFeatures
from heads.inputs.targets import Floats
from recipes.footage.replays import there_and_back
from recipes.random_draws import log_uniform
from recipes.training.augmentation import (
    alternating,
    cluttered,
    reframed,
    rippled,
    uneven_edges,
    with_glitches,
    with_halts,
)
from recipes.training.signals import generate_signal
from recipes.training.trajectories import generate_clip

_BATCH = 4  # examples of one length
_LENGTHS = np.unique(np.geomspace(16, 600, 28).round().astype(int))  # in samples
_GENERATED = 0.3  # of the examples
_SIGNALS = 0.25  # of the generated ones
_SAMPLE_RATES = 15, 30  # samples a second, at which recordings are read
_GENERATED_INTERVALS = 1 / 60, 1 / 15, 1 / 15, 1 / 30, 1 / 2  # seconds
_WHOLE, _TRIMMED, _RETIMED, _JOINED = 0.5, 0.5, 0.5, 0.08  # probabilities
_UNEVEN, _ALTERNATING, _CLUTTERED = 0.3, 0.08, 0.2  # likewise
_HALTED, _LOOPED, _GLITCHED, _RIPPLED = 0.18, 0.03, 0.3, 0.2
_NOT_EMBEDDED, _SHUFFLED = 0.25, 0.04
_SPEEDS = 0.65, 1.5
_PERIODS = 2.4, 175  # samples: the network has no others
# A cut of up to so many cycles holds no repetition, and one of at least so many clearly repeats.
_NONE, _REPEATED = 0.55, 1.45
_SHORTEST_LOOP = 6  # tokens
_SLOWER_THAN_RIPPLES = 0.07  # repetitions per sample
_MOST_OF_ONE = 0.85  # the share of a single repetition that a cut must hold
_HAIR = 0.01  # of a cycle
_MOST_CHANNELS = 192  # A sample of a wide encoder's channels gives much the same distances.
_SIZE_SPREAD = 0.4  # of the log of the regions' distances, which differ between encoders

Fold = int | None
# For each fold, an embedding that did not see it. The network must learn how far to trust the
# embedding of a new video, and that of a training video is better.
Embeddings = Mapping[Fold, PoseEmbedding]


class Recording(NamedTuple):
    """A video's or a pose file's features, with known repetitions."""

    features: NDArray[np.floating]  # [tokens, grid, grid, channels]
    edges: Floats  # [tokens + 1], in seconds
    done: Floats  # [tokens + 1]: the repetitions that are done by each edge
    fold: int | None  # the fold of the real clip that it comes from, if any
    weight: float  # how often it is drawn
    label: int | None = None  # the count of a whole real clip


class Example(NamedTuple):
    window: Window
    rate: np.ndarray  # [samples]: repetitions per sample
    fold: int | None


def batches(
    rng: Generator, recordings: Sequence[Recording], embeddings: Embeddings
) -> Iterator[list[Example]]:
    waiting: dict[int, list[Example]] = defaultdict(list)
    while True:
        is_generated = rng.random() < _GENERATED or not recordings
        example = _generated(rng) if is_generated else _recorded(rng, recordings, embeddings)
        if example:
            samples = len(example.rate)
            waiting[samples].append(example)
            if len(waiting[samples]) == _BATCH:
                yield waiting.pop(samples)


def _generated(rng: Generator) -> Example:
    generate = generate_signal if rng.random() < _SIGNALS else generate_clip
    distances, rate = generate(rng, int(rng.choice(_LENGTHS)))
    return Example(Window(distances, None, float(rng.choice(_GENERATED_INTERVALS))), rate, None)


def _recorded(
    rng: Generator, recordings: Sequence[Recording], embeddings: Embeddings
) -> Example | None:
    """A cut of a recording, or of two joined. None if the cut has no clear label."""
    recording = _draw(rng, recordings)
    if rng.random() < _LOOPED and recording.done[-1]:
        recording = _looped(rng, recording)
    width = recording.features.shape[-1]
    channels = np.sort(rng.permutation(width)[:_MOST_CHANNELS])
    features, rate, interval = _cut(rng, recording, channels)
    # Only its own fold's recordings are mixed in, so that a network can be kept from a fold.
    shape, fold = recording.features.shape[1:], recording.fold
    similar = [one for one in recordings if one.fold == fold and one.features.shape[1:] == shape]
    if rng.random() < _JOINED:
        more_features, more_rate, _ = _cut(rng, _draw(rng, similar), channels)
        features, rate = torch.cat([features, more_features]), np.append(rate, more_rate)
    if len(rate) < _LENGTHS[0]:
        return None
    samples = _LENGTHS[np.searchsorted(_LENGTHS, len(rate), "right") - 1]
    first = rng.integers(len(rate) - samples + 1)
    features, rate = features[first : first + samples], rate[first : first + samples]
    # A single repetition is learnt only from clips in which people counted one.
    is_single = 0 < recording.done[-1] < _REPEATED
    if rate.sum() < _NONE * min(recording.done[-1], 1) or not rate.any():
        rate = np.zeros(samples)
    elif rate.sum() < (_MOST_OF_ONE * recording.done[-1] if is_single else _REPEATED):
        return None
    if rate.any() and not _PERIODS[0] < 1 / np.median(rate[rate > 0]) < _PERIODS[1]:
        return None
    if features.shape[1] == 1 and rng.random() < _GLITCHED:
        features = with_glitches(rng, features)
    if features.shape[1] > 1 and rate.max() < _SLOWER_THAN_RIPPLES and rng.random() < _RIPPLED:
        features = rippled(rng, features)
    if rng.random() < _CLUTTERED and (idle := [one for one in similar if not one.done[-1]]):
        features = cluttered(
            rng, features, _stretch(rng, _draw(rng, idle), channels, samples, interval)
        )
    if rng.random() < 0.5:
        features, rate = features.flip(0), rate[::-1].copy()
    features = reframed(rng, features)
    poses = _poses(rng, features, embeddings[fold])
    some = rng.permutation(len(channels))[: round(width * rng.uniform(0.5, 1))]
    window = window_of(features[..., some], interval, poses)
    if window.regions is not None:
        window.regions.mul_(float(np.exp(rng.normal(0, _SIZE_SPREAD))))
    return Example(window, rate, recording.fold)


def _poses(rng: Generator, features: Tensor, embedding: PoseEmbedding) -> Tensor | None:
    """Now and then there are none, or they mean nothing, as with another encoder's features."""
    if rng.random() < _NOT_EMBEDDED:
        return None
    if rng.random() < _SHUFFLED:
        features = features[..., rng.permutation(features.shape[-1])]
    return embedding.poses(features)


def _looped(rng: Generator, recording: Recording) -> Recording:
    """Under half of a cycle, played to and fro, as an animation is."""
    features, edges, done = recording[:3]
    active = np.flatnonzero(np.diff(done) > 0)
    stretch = len(active) / done[-1] / 2.5
    track, rate = there_and_back(rng, len(active), stretch, repeats=True)
    if stretch < _SHORTEST_LOOP:
        return recording
    return recording._replace(
        features=features[active[track.round().astype(int)]],
        edges=np.arange(len(track) + 1) * np.diff(edges).mean(),
        done=np.append(0, rate.cumsum()),
    )


def _draw(rng: Generator, recordings: Sequence[Recording]) -> Recording:
    weights = np.array([recording.weight for recording in recordings])
    return recordings[rng.choice(len(recordings), p=weights / weights.sum())]


def _cut(
    rng: Generator, recording: Recording, channels: np.ndarray
) -> tuple[Tensor, Floats, float]:
    """A span at some rate and speed: its features, its repetitions per sample, and the interval."""
    features, edges, done = recording[:3]
    token = float(np.diff(edges).mean())
    stride = max(1.0, round(1 / (rng.choice(_SAMPLE_RATES) * token)))  # tokens in a sample
    interval = stride * token
    first, last = _span(rng, done, int(stride * _LENGTHS[-1]))
    if rng.random() < _RETIMED:
        stride *= log_uniform(rng, *_SPEEDS)
        samples = _LENGTHS[np.abs(_LENGTHS - (last - first) / stride).argmin()]
        interval *= ((last - first) / samples / stride) * log_uniform(rng, *_SPEEDS) ** 0.5
    else:
        samples = max(1, int((last - first) // stride))
        last = min(last, first + int(samples * stride))
    span = features[first:last, ..., channels]
    is_uneven = rng.random() < _UNEVEN
    times = uneven_edges(rng, len(span)) if is_uneven else np.arange(len(span) + 1.0)
    resampled = ResampledFeatures(span, times, int(samples))
    phase = np.interp(resampled.times(0, samples), times, done[first : last + 1])
    cut, rate = resampled.window(0, samples), np.diff(phase)
    if rate.any() and rng.random() < _ALTERNATING:
        cut = alternating(rng, cut, phase[:-1] + rate / 2)
    if samples >= _LENGTHS[0] and rng.random() < _HALTED:
        cut, rate = with_halts(rng, cut, phase)
    return cut, np.where(rate > 1e-6, rate, 0), interval


def _stretch(
    rng: Generator, recording: Recording, channels: np.ndarray, samples: int, interval: float
) -> Tensor:
    """Take `samples` samples of a recording, which is slowed down if it is too short."""
    tokens = len(recording.features)
    length = min(tokens, round(samples * interval / np.diff(recording.edges).mean()) + 1)
    span = recording.features[rng.integers(tokens - length + 1) :][:length, ..., channels]
    return ResampledFeatures(span, np.arange(length + 1.0), samples).window(0, samples)


def _span(rng: Generator, done: Floats, most: int) -> tuple[int, int]:
    """Pick a range of tokens: all of them, some whole cycles, or any stretch."""
    tokens = len(done) - 1
    if tokens <= most and rng.random() < _WHOLE:
        return 0, tokens
    length = round(min(tokens, most) * log_uniform(rng, 0.25, 1))
    first = int(rng.integers(tokens - length + 1))
    if rng.random() < _TRIMMED:
        before, after = done[[first, first + length]].round()
        start, stop = np.searchsorted(done, [before + _HAIR, after - _HAIR])
        if stop - start > _LENGTHS[0]:
            return max(start - 1, 0), min(stop, tokens)
    return first, first + max(length, 1)
