"""Changes to a recording's features [samples, regions, channels] that leave its count as it is."""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from heads.inputs.targets import Floats
from recipes.random_draws import log_uniform, wander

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
