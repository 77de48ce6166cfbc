"""How much to slow down a recording whose action is too fast for the head.

The head sees at most 60 samples a second. A high-speed recording is first sampled at that rate,
which is all that a slow action needs. A few short bursts of it are then counted at higher rates.
If one shows a fast action, the whole recording is played to the head in slow motion.
"""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import uniform_filter1d

from data.records import FrameRange, Video
from data.store.formats.base import Features
from heads.dense.period_scores import HIGHEST_RATE
from heads.scenes.clips import Clip, CountClip

_SAMPLES_PER_CYCLE = 6  # Fewer than this at the head's rate call for slow motion.
_BURST_SAMPLES, _BURSTS = 96, 2
_STRIDE_STEP = 8  # A burst shows cycles of 3 to about 30 samples, so this leaves no gap.
# A fast action needs this share of the busiest cell's movement. Flicker and codecs give less.
_LARGE = 0.2
_NEARBY = 120  # tokens
_TOKENS_AT_ONCE = 1024

# It gives the features of every so-manyth frame of a range.
EncodeBurst = Callable[[FrameRange, int], Features]


def slowdown_for(video: Video, period: float) -> float:
    """The head's seconds for each second of the file, for cycles of `period` frames."""
    fps, usual = video.timeline.fps, video.counting_scale
    if not is_high_speed(video) or period / fps * usual * HIGHEST_RATE >= _SAMPLES_PER_CYCLE:
        return usual
    frames_per_sample = max(period / (2 * _SAMPLES_PER_CYCLE), 1)
    return fps / frames_per_sample / HIGHEST_RATE


def is_high_speed(video: Video) -> bool:
    return video.timeline.fps / video.counting_scale > 1.1 * HIGHEST_RATE


def find_slowdown(
    count: CountClip, video: Video, features: Features, frames: np.ndarray, encode: EncodeBurst
) -> float:
    """Look for a fast action. `features` cover the whole video, and `frames` are their edges."""
    stride, frames_per_sample = 1, video.timeline.fps / video.counting_scale / HIGHEST_RATE
    while is_high_speed(video) and 3 * stride < _SAMPLES_PER_CYCLE * frames_per_sample:
        length = min(_BURST_SAMPLES * stride, video.n_frames)
        for token in _busiest(features, frames, length):
            first = int(np.clip(frames[token] - length // 2, video.start, video.end - length))
            burst = encode((first, first + length), stride)
            nearby = features[max(token - _NEARBY // 2, 0) :][:_NEARBY]
            if period := _period_of(count, burst, nearby):
                return slowdown_for(video, period * stride)
        stride *= _STRIDE_STEP
    return video.counting_scale


def _busiest(features: Features, frames: np.ndarray, length: int) -> list[int]:
    """The tokens around which the picture changes most, at least `length` frames apart."""
    starts = range(0, len(features), _TOKENS_AT_ONCE)
    parts = (features[at : at + _TOKENS_AT_ONCE + 1].astype(np.float32) for at in starts)
    steps = np.concatenate([np.square(np.diff(part, axis=0)).sum((1, 2, 3)) for part in parts])
    tokens = max(round(length * len(features) / np.ptp(frames)), 1)
    # The logarithm keeps one cut from outweighing a lasting movement.
    change = uniform_filter1d(np.log(np.append(steps, steps[-1:]) + 1e-12), tokens)
    found: list[int] = []
    for token in np.argsort(-change).tolist():
        if len(found) < _BURSTS and all(abs(token - other) >= tokens for other in found):
            found.append(token)
    return found


def _period_of(count: CountClip, burst: Features, nearby: Features) -> float | None:
    """The period of a burst's action in samples, if it has one that is large."""
    found = count(Clip(burst, np.arange(len(burst) + 1) / HIGHEST_RATE))
    if found.repetitions is None or found.whole < 3:
        return None
    period = float(np.median(np.diff(found.repetitions))) * HIGHEST_RATE
    samples = burst.astype(np.float32)
    fast = samples - uniform_filter1d(samples, round(period), axis=0)
    in_burst = np.square(fast).mean(axis=(0, 3)).max()  # Flicker is spread over all the cells.
    in_all = nearby.astype(np.float32).var(axis=0).mean(axis=-1).max()
    return period if in_burst >= _LARGE * in_all else None
