"""Generated feature trajectories with known repetitions: all that the shipped weights have seen.

A hidden pose follows a closed path once per repetition. Random cosine features of that pose give
distances that saturate as a deep encoder's do, and nuisances are added on top.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

_POSE = 6
_CHANNELS = 64
_SHORTEST, _LONGEST = 2.4, 170.0


@dataclass(frozen=True)
class Timeline:
    """For each token: repetitions done so far, the rate of repeating, and zero inside a pause."""

    phase: np.ndarray
    rate: np.ndarray
    period: float


def generate_clip(rng: Generator, tokens: int) -> tuple[np.ndarray, np.ndarray]:
    """Features [tokens, channels] and the true repetitions per token [tokens]."""
    if tokens >= 24 and rng.random() < 0.06:
        return _looped_clip(rng, tokens)
    timeline = _idle_timeline(rng, tokens) if rng.random() < 0.13 else _timeline(rng, tokens)
    return _render(rng, timeline), timeline.rate


def _looped_clip(rng: Generator, tokens: int) -> tuple[np.ndarray, np.ndarray]:
    """A clip joined to itself: its exact long period is not the one to count."""
    timeline = _timeline(rng, -(-tokens // int(rng.choice([2, 2, 2, 3]) if tokens > 36 else 2)))
    index = np.arange(tokens) % len(timeline.rate)
    features = _render(rng, timeline)[index]
    noise = _unit(_normal(rng, tokens, _CHANNELS)) * _spread(features) * rng.uniform(0, 0.5)
    return features + noise, timeline.rate[index]


def _timeline(rng: Generator, tokens: int) -> Timeline:
    """Bouts of repetitions, with rests inside the cycles and pauses between the bouts."""
    trimmed = rng.random() < 0.5
    fewest = max(2.0 if trimmed else 3.0, tokens / _LONGEST)
    most = max(fewest, min(tokens / _SHORTEST, 36))
    cycles = fewest * (most / fewest) ** (rng.random() ** 1.2)
    period = max(tokens / cycles, _SHORTEST)
    jitter = _log_uniform(rng, 0.02, 0.22)
    rest = rng.uniform(0, 0.6) * (rng.random() < 0.5) * (period > 6)
    hold = rng.uniform(0, 0.4) * (rng.random() < 0.3) * (period > 6)
    turn = rng.uniform(0.35, 0.65)
    speed_changes, pauses = rng.random() < 0.25, not trimmed and rng.random() < 0.6

    times, phases = [0.0], [0.0]
    spans: list[tuple[float, float]] = []
    now = 0.0 if trimmed or rng.random() < 0.3 else rng.uniform(0, 0.45) * tokens
    until = (
        tokens if trimmed or rng.random() < 0.3 else tokens - rng.uniform(0, 0.5) * (tokens - now)
    )
    tempo = 0.0
    while len(spans) < 2 or now + period * np.exp(tempo) / 2 < until:
        tempo += rng.normal() * jitter * 0.3
        if speed_changes and rng.random() < 1.5 / cycles:
            tempo = rng.uniform(-0.6, 0.6)
        # Rest before, go out, hold, come back, rest after.
        parts = np.array([rest / 2, turn, hold, 1 - turn, rest / 2])
        parts *= np.exp(rng.normal(size=5) * jitter * np.array([4, 1.2, 3, 1.2, 4])).clip(0, 4)
        length = np.clip(period * np.exp(tempo) * parts.sum() / (1 + rest + hold), 2.3, 180)
        times += [now, *(now + length * parts.cumsum() / parts.sum())]
        phases += [len(spans) + share for share in (0, 0, 0.5, 0.5, 1, 1)]
        spans.append((now, now + length))
        now += length
        if pauses and rng.random() < 1.5 / cycles:
            now += period * _log_uniform(rng, 0.8, 5)

    first, last = 0.0, max(tokens, spans[1][1])
    if trimmed:
        first, last = 0.0, now
        if len(spans) > 2 and rng.random() < 0.5:
            first, last = rng.uniform(0, 0.5) * period, now - rng.uniform(0, 0.5) * period
    stride = (last - first) / tokens
    time = first + (np.arange(tokens) + 0.5) * stride
    starts, ends = np.array(spans).T
    cycle = (np.searchsorted(starts, time) - 1).clip(0)
    rate = ((time >= starts[cycle]) & (time < ends[cycle])) * stride / (ends - starts)[cycle]
    origin = rng.random() if trimmed and rest == 0 else 0.0
    return Timeline(np.interp(time, times, phases) + origin, rate, period / stride)


def _idle_timeline(rng: Generator, tokens: int) -> Timeline:
    """Nothing repeats: no movement, half of one, or a single one."""
    length = tokens * _log_uniform(rng, 0.1, 1)
    start = rng.uniform(0, tokens - length)
    phase = ((np.arange(tokens) - start) / length).clip(0, 1) * rng.choice([0, 0.5, 1, 1])
    return Timeline(phase, np.zeros(tokens), _log_uniform(rng, 3, max(tokens, 4)))


def _render(rng: Generator, timeline: Timeline) -> np.ndarray:
    tokens, period = len(timeline.rate), timeline.period
    pose = _cycle_poses(rng, timeline.phase)
    pose += _wander(rng, tokens, _POSE, period * rng.uniform(0.2, 1)) * _log_uniform(rng, 0.03, 0.5)
    if rng.random() < 0.6:  # the body or the camera travels
        pose += _wander(rng, tokens, _POSE, period * rng.uniform(2, 8)) * _log_uniform(rng, 0.1, 2)
    idle = timeline.rate == 0
    if idle.any() and rng.random() < 0.65:  # other business during the pauses
        drive = _wander(rng, tokens, _POSE, period * _log_uniform(rng, 0.2, 3), gate=idle)
        pose += drive * _log_uniform(rng, 0.2, 3)
    shot = np.zeros(tokens, np.int64)
    if rng.random() < 0.25:
        shot = (rng.random(tokens) < min(2 / tokens, 0.4 / period)).cumsum()
    pose += _normal(rng, shot[-1] + 1, _POSE)[shot] * rng.uniform(0, 1.5)

    sharpness = _log_uniform(rng, 0.25, 2.2) * np.exp(0.6 * _normal(rng, _CHANNELS))
    angles = pose.astype(np.float32) @ (_normal(rng, _POSE, _CHANNELS) * sharpness)
    features = np.cos(angles + 7 * _normal(rng, _CHANNELS))
    features /= np.sqrt(np.sum(1 - np.exp(-(sharpness**2))) / 2)
    if shot[-1]:
        features *= np.exp(0.3 * _normal(rng, shot[-1] + 1, 1))[shot]
        features += _unit(_normal(rng, shot[-1] + 1, _CHANNELS))[shot] * _log_uniform(rng, 0.3, 4)
    return _spoil(rng, features, period).astype(np.float32)


def _cycle_poses(rng: Generator, phase: np.ndarray) -> np.ndarray:
    """[tokens, pose]: there and back or round a loop, never twice quite the same."""
    angle = 2 * np.pi * phase
    loop = rng.uniform(0.3, 1) if rng.random() < 0.45 else rng.uniform(0, 0.25)
    out = (1 - np.cos(angle)) / 2
    curves = [2 * out ** _log_uniform(rng, 0.6, 2), loop * np.sin(angle)]
    overtone = rng.uniform(0, 0.5)
    # Two similar halves that still make one repetition, as in a figure of eight.
    if rng.random() < 0.12:
        overtone = rng.uniform(0.6, 1.2)
    curves += [overtone * np.cos(2 * angle), overtone * loop * np.sin(2 * angle)]
    curves += [rng.uniform(0, 0.25) * np.cos(3 * angle + loop * rng.normal())]
    # Left and right repetitions that differ a little are still two.
    curves += [(rng.random() < 0.2) * rng.uniform(0, 0.5) * np.sin(angle / 2 + rng.normal())]
    pose = np.stack(curves, 1)
    cycle = phase.astype(np.int64)
    variety = _log_uniform(rng, 0.03, 0.3)
    pose *= np.exp(variety * rng.normal(size=cycle[-1] + 1))[cycle, None] ** out[:, None]
    return pose + variety * 0.7 * out[:, None] * rng.normal(size=(cycle[-1] + 1, _POSE))[cycle]


def _spoil(rng: Generator, features: np.ndarray, period: float) -> np.ndarray:
    """Add what a background, an encoder and a codec add. The signal's spread is about one."""
    tokens = len(features)
    severity = _log_uniform(rng, 0.08, 1.5) if rng.random() < 0.4 else rng.uniform(0.4, 1.7)
    unevenness = np.exp(rng.uniform(0, 0.45) * _wander(rng, tokens, 1, rng.uniform(0.5, 8)))
    noise = _unit(_normal(rng, tokens, _CHANNELS)) * rng.uniform(0.2, 1)
    for memory in (rng.uniform(1, 5), period * _log_uniform(rng, 0.3, 6)):
        rank = int(_log_uniform(rng, 3, 32))
        mixing = _unit(_normal(rng, rank, _CHANNELS))
        rough = _wander(rng, tokens, rank, memory, smooth=rng.random() < 0.4)
        noise = noise + rough @ mixing * rng.uniform(0, 1.1)
    features = features + severity * unevenness * noise
    time = np.arange(tokens)
    if rng.random() < 0.15:  # something faint repeats at a rate of its own
        angle = 2 * np.pi * time / _log_uniform(rng, 2, 40)
        circle = np.stack([np.cos(angle), np.sin(angle) * rng.random()], 1)
        features += circle @ _unit(_normal(rng, 2, _CHANNELS)) * rng.uniform(0, 0.25) * severity
    if rng.random() < 0.15:  # each keyframe renews the compression error
        group = (time / _log_uniform(rng, 4, 30) + rng.random()).astype(np.int64)
        errors = _unit(_normal(rng, group[-1] + 1, _CHANNELS))
        features += errors[group] * rng.uniform(0.2, 1) * severity
    if rng.random() < 0.25:  # flashes, blur, a detector that jumps to someone else
        lost = _wander(rng, tokens, 1, _log_uniform(rng, 0.3, 6))[:, 0] > rng.uniform(1, 2.5)
        wrong = _normal(rng, 1, _CHANNELS) + rng.random() * _normal(rng, lost.sum(), _CHANNELS)
        features[lost] += _unit(wrong) * _log_uniform(rng, 0.7, 4)
    if period > 8 and rng.random() < 0.06:  # duplicated frames
        run = rng.uniform(1.1, min(3, period / 6))
        features = features[(np.floor(time / run) * run).astype(np.int64)]
    return features


def _wander(
    rng: Generator,
    tokens: int,
    size: int,
    memory: float,
    smooth: bool = True,
    gate: np.ndarray | None = None,
) -> np.ndarray:
    """[tokens, size] of norm about one, which forgets itself in `memory` tokens.

    It stands still wherever `gate` is false.
    """
    keep = np.exp(-(2 if smooth else 1) / memory)
    start = rng.normal(size=(1, size))
    steps = _normal(rng, tokens, size)
    path = lfilter([np.sqrt(1 - keep**2)], [1, -keep], steps, axis=0, zi=keep * start)[0]
    if smooth:
        path = 1.3 * lfilter([1 - keep], [1, -keep], path, axis=0, zi=keep * start / 1.3)[0]
    if gate is not None:
        path = path[(gate.cumsum() - 1).clip(0)]
    return np.asarray(path / np.sqrt(size), np.float32)


def _normal(rng: Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, dtype=np.float32)


def _unit(noise: np.ndarray) -> np.ndarray:
    return noise / _CHANNELS**0.5


def _spread(features: np.ndarray) -> float:
    return float(np.sqrt(features.var(0).sum()))


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())
