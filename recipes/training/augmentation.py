"""Changes to a recording's features [samples, regions, channels] that leave its count as it is."""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from heads.inputs.targets import Floats
from recipes.random_draws import log_uniform, normal, wander

_CLUTTER = 0.3, 4.0  # times the energy of a clip's own movement
_MOVEMENT_LAG = 4  # samples


def uneven_edges(rng: Generator, tokens: int) -> Floats:
    """Times from 0 to `tokens` for the tokens' edges, at a pace that wanders."""
    pace = np.exp(rng.uniform(0.05, 0.25) * wander(rng, tokens, 1, log_uniform(rng, 15, 150), True))
    return np.append(0, pace.cumsum(dtype=float) * tokens / pace.sum(dtype=float))


def alternating(rng: Generator, features: Tensor, phase: Floats) -> Tensor:
    """Every other repetition is done with the other side, as people still count each stroke."""
    effort = torch.from_numpy(np.sin(np.pi * phase) ** 2).float()[:, None, None]
    movement = features - ((-8 * effort).softmax(0) * features).sum(0)
    if (side := math.isqrt(features.shape[1])) > 1:
        mirrored = movement.unflatten(1, (side, side)).flip(2).flatten(1, 2)
    else:
        mirrored = movement.flip(2)
    is_odd = torch.from_numpy(phase % 2 >= 1)[:, None, None]
    return features.lerp(features - movement + mirrored, rng.uniform(0.2, 1) * is_odd * effort**0.5)


def cluttered(rng: Generator, features: Tensor, idle: Tensor) -> Tensor:
    """With the movement of a clip in which nothing repeats, all over or in some regions."""
    weights = rng.random(features.shape[1]) ** rng.choice([0, 1, 4])
    clutter = (idle - idle.mean(0)) * torch.from_numpy(weights).float()[:, None]
    own, other = (
        (clip[_MOVEMENT_LAG:] - clip[:-_MOVEMENT_LAG]).square().mean()
        for clip in (features, clutter)
    )
    # A still's noise is not blown up into a movement.
    return (
        features
        + clutter * min(float(log_uniform(rng, *_CLUTTER) * own / (other + 1e-12)), 4) ** 0.5
    )


def with_halts(rng: Generator, features: Tensor, phase: Floats) -> tuple[Tensor, Floats]:
    """Freeze the picture at an end, or between repetitions. `phase` is at the samples' edges."""
    samples, rate = len(features), np.diff(phase)
    between = np.flatnonzero(np.diff(np.floor(phase)) > 0)
    is_between = len(between) and rng.random() < 0.5
    places = rng.choice(between, rng.integers(1, 4)) if is_between else [rng.choice([0, -1])]
    period = 1 / np.median(rate[rate > 0]) if rate.any() else samples
    shortest, longest = (max(0.7 * period, 6), 3 * period + 6) if is_between else (8, 150)
    shown = np.ones(samples, int)
    shown[places] = [min(log_uniform(rng, shortest, longest), 150) for _ in places]
    index = np.arange(samples).repeat(shown)
    halted = features[index]
    step = features.diff(dim=0).square().mean((1, 2)).median().sqrt()
    drift = wander(rng, len(index), 8, log_uniform(rng, 0.3, 20), False)
    noise = torch.from_numpy(drift @ normal(rng, 8, halted[0].numel())).view(halted.shape)
    halted += noise * step * rng.choice([0, 0.02, 0.1, 0.3])
    return halted, np.where(np.diff(index, prepend=-1), rate[index], 0)


def rippled(rng: Generator, features: Tensor) -> Tensor:
    """Add the faint beat of a codec's groups of frames, or of frames that are shown twice."""
    samples, beat = len(features), rng.choice([2, 3, 4, 4, 4, 5, 6, 8, log_uniform(rng, 2, 8)])
    phase = (np.arange(samples) / beat + rng.random()) % 1
    if rng.random() < 0.3:
        return features[(np.arange(samples) - (phase * beat < 1)).clip(0)]
    waves = np.column_stack([np.cos(2 * np.pi * phase), np.sin(2 * np.pi * phase), phase < 0.3])
    ripple = torch.from_numpy(waves @ normal(rng, 3, features[0].numel())).float()
    step = features.diff(dim=0).square().mean((1, 2)).median().sqrt()
    return features + ripple.view(features.shape) * step * log_uniform(rng, 0.08, 0.35)


def with_glitches(rng: Generator, keypoints: Tensor) -> Tensor:
    """Make some keypoints jump or stick for a few samples, as a detector's do."""
    samples, _, channels = keypoints.shape
    keypoints, size = keypoints.clone(), keypoints.std(0).mean() * log_uniform(rng, 0.5, 6)
    for _ in range(1 + int(samples * log_uniform(rng, 0.005, 0.08))):
        first, length = rng.integers(samples), round(log_uniform(rng, 1, 10))
        chosen = rng.permutation(channels)[: round(log_uniform(rng, 1, channels))]
        jump = size * torch.from_numpy(normal(rng, len(chosen))) * (rng.random() < 0.8)
        keypoints[first : first + length, :, chosen] = keypoints[first, :, chosen] + jump
    return keypoints


def reframed(rng: Generator, features: Tensor) -> Tensor:
    """Now and then the features of a coarser grid, or of a corner of the picture."""
    side = math.isqrt(features.shape[1])
    framing = rng.choice(["whole", "corner", "pooled"], p=[0.84, 0.1, 0.06])
    if side < 3 or framing == "whole":
        return features
    if framing == "pooled":
        return features.mean(1, keepdim=True)
    top, left = rng.integers(2, size=2)
    grid = features.unflatten(1, (side, side))
    return grid[:, top : top + side - 1, left : left + side - 1].flatten(1, 2)
