"""Generated clips with known repetitions.

A hidden pose follows a closed path once per repetition. A clip is only its matrix of squared
distances: a sum of parts for the pose, the scene, and the faults of codecs and detectors.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from heads.dense.distances import squared_distances
from recipes.random_draws import fitful_wander, log_uniform, normal, wander
from recipes.schedules import Schedule, fading, idle_schedule, lone_schedule, repeating_schedule

_POSE = 8


def generate_clip(rng: Generator, tokens: int) -> tuple[Tensor, np.ndarray]:
    """Squared distances [tokens, tokens] and the true repetitions per token [tokens]."""
    kind = rng.random()
    if kind > 0.95:
        return _noise(rng, tokens), np.zeros(tokens)
    if tokens >= 30 and kind < 0.06:
        return _looped_clip(rng, tokens)
    if tokens >= 90 and kind > 0.7:
        schedule = lone_schedule(rng, tokens)
        return _filmed(rng, schedule), schedule.rate
    if tokens >= 90 and kind < 0.26:
        return _edited_clip(rng, tokens)
    return _scene(rng, tokens, idle_chance=0.16)


def _looped_clip(rng: Generator, tokens: int) -> tuple[Tensor, np.ndarray]:
    """A clip joined to itself: its exact long period is not the one to count."""
    distances, rate = _scene(rng, -(-tokens // int(rng.choice([2, 2, 2, 3]))), idle_chance=0)
    index = np.arange(tokens) % len(rate)
    noise = _at_lag(distances, 1) * rng.uniform(0, 1) * (1 - torch.eye(tokens))
    return distances[index][:, index] + noise, rate[index]


def _edited_clip(rng: Generator, tokens: int) -> tuple[Tensor, np.ndarray]:
    """Unrelated scenes, one after another, each with its own scale of movement."""
    scenes = int(rng.integers(2, 4))
    lengths = 20 + rng.multinomial(tokens - 20 * scenes, rng.dirichlet([1.5] * scenes))
    blocks, rates = zip(*(_scene(rng, int(n), idle_chance=0.35) for n in lengths), strict=True)
    grams = [
        (block.mean(0) + block.mean(1)[:, None] - block.mean() - block)
        * (log_uniform(rng, 0.2, 3) / (2 * block.mean() + 1e-9))
        for block in blocks
    ]
    gram = torch.block_diag(*(gram + log_uniform(rng, 0.3, 20) for gram in grams))
    norms = gram.diagonal()
    return (norms + norms[:, None] - 2 * gram).clamp_min(0), np.concatenate(rates)


def _scene(rng: Generator, tokens: int, idle_chance: float) -> tuple[Tensor, np.ndarray]:
    kind = rng.random() / max(idle_chance, 1e-9)
    if kind < 0.5:
        distances = _still(rng, tokens) if kind < 0.22 else _pan(rng, tokens)
        return _spoilt(rng, distances, tokens / 4, deep=True), np.zeros(tokens)
    schedule = (idle_schedule if kind < 1 else repeating_schedule)(rng, tokens)
    return _filmed(rng, schedule), schedule.rate


def _filmed(rng: Generator, schedule: Schedule) -> Tensor:
    tokens, period = len(schedule.rate), schedule.period
    deep = rng.random() < 0.68  # an encoder's features, or else coordinates such as a pose's
    drawn = rng.random() < 0.08
    shot, pose = _shots(rng, schedule), _poses(rng, schedule, drawn)
    if rng.random() < 0.6:  # Seen from elsewhere, a movement has nothing in common but its timing.
        views = np.linalg.qr(normal(rng, shot[-1] + 1, _POSE, _POSE)).Q
        pose = np.einsum("tp,tpq->tq", pose, views[shot])
    pose += normal(rng, shot[-1] + 1, _POSE)[shot] * rng.uniform(0, 1.2)
    distances = _seen(rng, pose, deep)
    distances /= _at_lag(distances, period / 2) + 1e-9

    # An action too faint to see would teach nothing about where pauses are.
    most = min(10 if schedule.rate.all() else 3.5, period)
    clutter = log_uniform(rng, 0.15, most) if deep else log_uniform(rng, 0.01, 1)
    clutter *= 0.02 if drawn else 1
    for share, size in zip(rng.dirichlet([3, 1]), (32, int(log_uniform(rng, 2, 16))), strict=True):
        scene = fitful_wander(rng, tokens, size, log_uniform(rng, 2, 20 * period))
        part = _seen(rng, scene * 2, deep)
        distances += part * (clutter * share / _at_lag(part, period / 2))
    if not drawn or rng.random() < 0.5:
        distances = _spoilt(rng, distances, period / 2, deep)
    if shot[-1]:
        distances += _apart(normal(rng, shot[-1] + 1, _POSE)[shot] * log_uniform(rng, 0.1, 2))
    if period > 8 and rng.random() < 0.05:  # duplicated frames
        run = rng.uniform(1.1, min(3, period / 6))
        index = (np.floor(np.arange(tokens) / run) * run).astype(np.int64)
        distances = distances[index][:, index]
    return distances


def _shots(rng: Generator, schedule: Schedule) -> np.ndarray:
    """[tokens]: how many cuts there have been. Some leave a repetition alone in its view."""
    tokens, phase = len(schedule.rate), schedule.phase
    cuts = np.zeros(tokens, bool)
    if rng.random() < 0.15:
        cuts = rng.random(tokens) < min(2 / tokens, 0.3 / schedule.period)
    if phase[-1] > 3 and rng.random() < 0.12:
        cuts[np.searchsorted(phase, rng.choice([1, round(phase[-1]) - 1]))] = True
    return cuts.cumsum()


def _noise(rng: Generator, tokens: int) -> Tensor:
    """A detector's jitter on somebody who keeps still. In few channels it is rhythmic by chance."""
    size = int(log_uniform(rng, 1, 64))
    return _apart(wander(rng, tokens, size, log_uniform(rng, 0.05, 1), False))


def _still(rng: Generator, tokens: int) -> Tensor:
    """Noise, and the error that a codec renews at each keyframe."""
    noise = _seen(rng, wander(rng, tokens, 32, log_uniform(rng, 0.2, 30), False), deep=True)
    renewed = _keyframe_errors(rng, tokens) * log_uniform(rng, 0.1, 10)
    return noise / _at_lag(noise, 1) + _apart(renewed)


def _pan(rng: Generator, tokens: int) -> Tensor:
    """Steady movement, which ripples as the picture slides over the encoder's grid of patches."""
    pace = np.exp(wander(rng, tokens, 1, tokens, True) * rng.choice([0, 0, 0, 0.3]))
    cells = pace.cumsum(0) / log_uniform(rng, 5, 80)
    angles = 2 * np.pi * cells * [1, 2, 4, 8]
    depths = log_uniform(rng, 0.02, 0.25) * rng.uniform(0.2, 1, 4)
    hidden = np.concatenate([cells, depths * np.cos(angles), depths * np.sin(angles)], 1)
    distances = _seen(rng, hidden * rng.uniform(0.15, 0.7), deep=True)
    scenery = _seen(rng, wander(rng, tokens, 32, log_uniform(rng, 2, 60), False), deep=True)
    share = log_uniform(rng, 0.1, 4) * _at_lag(distances, 5) / _at_lag(scenery, 5)
    return distances + scenery * share


def _poses(rng: Generator, schedule: Schedule, drawn: bool) -> np.ndarray:
    """[tokens, pose]: the action, never twice quite the same, and whatever else the body does."""
    tokens, period = len(schedule.rate), schedule.period
    idle = schedule.rate == 0
    origin = rng.random() if not idle.any() and rng.random() < 0.5 else 0
    pose = _cycle_poses(rng, schedule.phase + origin, fast=period < 7.5)
    pose = pose[0] + (pose - pose[0]) * fading(rng, tokens)[:, None]
    wobble = wander(rng, tokens, _POSE, period * rng.uniform(0.2, 1.5), True)
    pose += wobble * (0.002 if drawn else log_uniform(rng, 0.03, 0.6 if idle.any() else 1))
    if rng.random() < (0.2 if drawn else 0.6):  # the body or the camera travels
        travel = fitful_wander(rng, tokens, _POSE, period * rng.uniform(3, 12))
        pose += travel * log_uniform(rng, 0.1, 3)
    if idle.any() and rng.random() < 0.7:  # other business during the pauses
        size = int(rng.integers(2, _POSE + 1))
        business = fitful_wander(rng, tokens, size, period * log_uniform(rng, 0.3, 3))
        turned = business @ normal(rng, size, _POSE) / _POSE**0.5
        pose += turned[(idle.cumsum() - 1).clip(0)] * log_uniform(rng, 0.2, 3)
    return pose


def _cycle_poses(rng: Generator, phase: np.ndarray, fast: bool) -> np.ndarray:
    """[tokens, pose]: there and back, or round a loop."""
    angle = 2 * np.pi * phase
    loop = rng.uniform(0.3, 1) if rng.random() < 0.45 else rng.uniform(0, 0.25)
    out = (1 - np.cos(angle)) / 2
    curves = [2 * out ** log_uniform(rng, 0.6, 2), loop * np.sin(angle)]
    # Two similar halves may still make one repetition, as in a figure of eight.
    overtone = rng.uniform(0.6, 1.4) if rng.random() < 0.15 else rng.uniform(0, 0.5)
    curves += [overtone * np.cos(2 * angle), overtone * loop * np.sin(2 * angle)]
    curves += [rng.uniform(0, 0.3) * np.cos(3 * angle + loop * rng.normal())]
    # Left and right repetitions that differ a little are still two, quick steps above all.
    sides = rng.uniform(0, 1 if fast else 0.5) * (rng.random() < (0.4 if fast else 0.2))
    curves += [sides * np.sin(angle / 2 + rng.normal())]
    pose = np.pad(np.stack(curves, 1), ((0, 0), (0, _POSE - len(curves))))
    cycle = phase.astype(np.int64)
    variety = log_uniform(rng, 0.02, 0.4)
    pose *= np.exp(variety * rng.normal(size=cycle[-1] + 1))[cycle, None] ** out[:, None]
    return pose + variety * 0.7 * out[:, None] * rng.normal(size=(cycle[-1] + 1, _POSE))[cycle]


def _seen(rng: Generator, hidden: np.ndarray, deep: bool) -> Tensor:
    """Distances as an encoder reports them: a deep one's grow ever more slowly."""
    sharpness = log_uniform(rng, 0.7, 40) if deep else log_uniform(rng, 0.05, 2)
    power = rng.uniform(-0.8, 0.6) if deep else rng.uniform(0.3, 1)
    return _apart(hidden).mul_(sharpness).log1p_().mul_(power).expm1_().div_(power)


def _spoilt(rng: Generator, distances: Tensor, half_period: float, deep: bool) -> Tensor:
    """Add the faults of sensors, codecs and detectors, in proportion to the movement."""
    tokens, time = len(distances), np.arange(len(distances))[:, None]
    step, swing = _at_lag(distances, 1) ** 0.5, _at_lag(distances, half_period) ** 0.5
    unevenness = np.exp(rng.uniform(0, 0.7) * wander(rng, tokens, 1, rng.uniform(0.5, 8), False))
    jitter = wander(rng, tokens, int(log_uniform(rng, 4, 32)), log_uniform(rng, 0.2, 2), False)
    parts = [jitter * unevenness * step * log_uniform(rng, 0.1, 0.6 if deep else 1.5)]
    if deep and rng.random() < 0.45:  # Codecs and changes of frame rate flicker.
        beat = rng.choice([3, 3, rng.uniform(2, 2.7), log_uniform(rng, 2, 8)])
        wave = np.cos(2 * np.pi * (time / beat + rng.random(2) * [1, rng.random()]))
        look = wander(rng, tokens, 12, log_uniform(rng, 10, 300), True)
        parts.append(wave.repeat(6, 1) * look * step * log_uniform(rng, 0.17, 0.8))
    if rng.random() < 0.1:  # Something faint repeats at a rate of its own.
        wave = np.cos(2 * np.pi * (time / log_uniform(rng, 2, 40) + rng.random(2)))
        parts.append(wave * swing * rng.uniform(0, 0.1))
    if deep and rng.random() < 0.2:
        parts.append(_keyframe_errors(rng, tokens) * step * log_uniform(rng, 0.3, 1.5))
    if rng.random() < (0.2 if deep else 0.6):  # flashes, blur, a detector that jumps
        lost = wander(rng, tokens, 1, log_uniform(rng, 0.3, 10), True) > rng.uniform(0.5, 2.5)
        wrong = normal(rng, 1, 8) + rng.random() * normal(rng, tokens, 8)
        parts.append(lost * wrong * swing * log_uniform(rng, 0.1, 0.5 if deep else 1.5))
    distances = distances + _apart(np.concatenate(parts, 1))
    # Noise in thousands of channels is at the same distance from everything else.
    noise = np.exp(rng.uniform(0, 0.5) * normal(rng, tokens)) * rng.uniform(0, 0.5) * deep
    own = torch.from_numpy(noise).float() * _at_lag(distances, 1)
    return distances.add_(own + own[:, None]).fill_diagonal_(0)


def _keyframe_errors(rng: Generator, tokens: int) -> np.ndarray:
    age = np.arange(tokens) / rng.choice([6, 7.2, 15, 30, log_uniform(rng, 4, 130)]) + rng.random()
    errors = normal(rng, int(age[-1]) + 1, 24)[age.astype(np.int64)] / 24**0.5
    return np.column_stack([errors, rng.uniform(0, 0.5) * np.exp(-3 * (age % 1))])


def _apart(points: np.ndarray) -> Tensor:
    return squared_distances(torch.from_numpy(points).float())


def _at_lag(distances: Tensor, lag: float) -> float:
    return float(distances.diagonal(int(np.clip(round(lag), 1, len(distances) // 2))).mean())
