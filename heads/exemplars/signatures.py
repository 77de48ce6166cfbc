"""Describe a counted action, so that it can be recognised in other videos."""

import math

import numpy as np
from numpy.typing import NDArray

from data.prediction import Observation, Signature
from heads.inputs.targets import Floats
from heads.scenes.clips import Clip
from heads.scenes.regions import Box
from heads.scenes.stretches import Stretch

_CYCLES, _POSES = 6, 8  # The signature is taken from so many cycles, at so many phases of each.
_DIRECTIONS = 24  # of movement in the space of channels, and at most a quarter of the channels


def observe(clip: Clip, stretch: Stretch, box: Box, slowdown: float = 1) -> Observation | None:
    """The `box` separates one subject from any others.

    A stretch that was counted 0 is observed by its faint rhythm, and without one gives None.
    """
    count = stretch.count
    found = [count.repetitions, *(other.repetitions for other in count.alternatives)]
    candidates = [spans for spans in found if spans is not None and len(spans)]
    if not candidates:
        return None
    signature = _signature(clip, candidates[0], box)
    span = float(count.edges[0]), float(count.edges[-1])
    facts = count.whole > 0, stretch.action, slowdown
    return Observation(signature, span, candidates[0], candidates[1:], *facts)


def _signature(clip: Clip, spans: Floats, box: Box) -> Signature:
    chosen = spans[np.unique(np.linspace(0, len(spans) - 1, _CYCLES).round().astype(int))]
    times = chosen[:, :1] + np.diff(chosen) * (np.arange(_POSES) + 0.5) / _POSES
    poses = clip.features[clip.token_at(times)].astype(np.float32)
    top, left, bottom, right = np.multiply(box, clip.grid)
    own = poses[:, :, int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
    scene = poses.mean((0, 1))
    scene -= scene.mean((0, 1))
    return Signature(_directions(own), _unit(scene.ravel()))


def _directions(poses: NDArray[np.float32]) -> NDArray[np.float32]:
    """Which channels change together within a cycle, wherever in the picture that happens.

    Its product with itself is the square root of the channels' correlation matrix, at a low rank.
    """
    channels = poses.shape[-1]
    moves = (poses - poses.mean(1, keepdims=True)).reshape(-1, channels)
    _, sizes, axes = np.linalg.svd(moves / (moves.std(0) + 1e-9), full_matrices=False)
    directions = np.zeros((min(_DIRECTIONS, channels // 4), channels), np.float32)
    rank = min(len(directions), len(sizes))
    directions[:rank] = np.sqrt(_unit(sizes[:rank]))[:, None] * axes[:rank]
    return directions


def _unit(vector: NDArray[np.float32]) -> NDArray[np.float32]:
    return vector / (np.linalg.norm(vector) + 1e-20)
