"""Cuts between shots, and the stills that an editor puts beside them."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter

from heads.scenes.clips import Clip

_SUDDEN = 3.0  # times any other step nearby
_NEARBY = [1, 1, 1, 1, 0, 1, 1, 1, 1]  # tokens
_SHORTEST_SHOT = 2.0  # seconds: a run of quicker cuts is counted as one shot
_STILL = 0.02  # of the greatest squared distance in a shot
_TOKENS_AT_ONCE = 1024


def shots_of(clip: Clip) -> list[Clip]:
    """At a cut the cells change, all at once, by more than they differ among themselves."""
    if clip.grid == 1 or len(clip) < 2:
        return [clip]
    steps, spreads = [], []
    for first in range(0, len(clip) - 1, _TOKENS_AT_ONCE):
        cells = clip.features[first : first + _TOKENS_AT_ONCE + 1].astype(np.float32)
        steps.append(np.square(np.diff(cells, axis=0)).mean((1, 2, 3)))
        spread = cells.var((1, 2)).mean(1)
        spreads.append((spread[:-1] + spread[1:]) / 2)
    step = np.concatenate(steps)
    sudden = _SUDDEN * maximum_filter(step, footprint=_NEARBY, mode="constant")
    cuts = 1 + np.flatnonzero(step > np.maximum(np.concatenate(spreads), sudden))
    is_long = np.diff(clip.edges[[0, *cuts, -1]]) >= _SHORTEST_SHOT
    bounds = [0, *cuts[is_long[:-1] | is_long[1:]], len(clip)]
    shots = [clip.tokens(first, last) for first, last in pairwise(bounds)]
    return [part for shot in shots for part in _without_stills(shot)] if shots[1:] else shots


def _without_stills(shot: Clip) -> list[Clip]:
    """Part a held picture from either end: beside it, a faint rhythm would seem to be none."""
    lengths = []
    for tokens in (np.arange(len(shot)), np.arange(len(shot))[::-1]):
        poses = shot.vectors(tokens[:_TOKENS_AT_ONCE])
        distances = np.square(poses - poses[0]).sum(1)
        lengths.append(int(np.argmax(distances > _STILL * distances.max())))
    rate = len(shot) / np.ptp(shot.edges)
    first, spare = (length if length >= _SHORTEST_SHOT * rate else 0 for length in lengths)
    bounds = sorted({0, first, len(shot) - spare, len(shot)})
    return [shot.tokens(*ends) for ends in pairwise(bounds)]
