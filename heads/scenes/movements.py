"""Comparing repetitions by the look of their movement, whatever their phase and tempo."""

import numpy as np

from heads.inputs.targets import Floats
from heads.scenes.clips import Clip, TimeRange, Vectors

_SAMPLES = 8  # tokens that represent a repetition
_FURTHEST = 0.6  # Two sets of one action may be this much further apart than its repetitions.
_USUAL = 0.16  # the distance that is assumed between repetitions, where only one is known
_MIDDLE = 0.3  # how strongly a change is drawn to the middle of the tokens that could hold it
_SEARCHED = 64  # tokens that are tried as the ends of a single movement
_RETURN = 0.45  # It comes back by this share of the greatest distance in its shot.
_BREVITY = 0.15  # how strongly a shorter one is preferred
_ANY_VIEW = 0.65  # the similarity of two movements that are one action, seen from any side


def samples_of(clip: Clip, span: Floats | TimeRange) -> Vectors:
    """[samples, features], spread evenly over a span."""
    start, end = span
    return clip.vectors(
        clip.token_at(start + (end - start) * (np.arange(_SAMPLES) + 0.5) / _SAMPLES)
    )


def movement_of(clip: Clip, span: Floats | TimeRange) -> Vectors:
    """A span's samples less their mean, scaled so that their similarity to themselves is one."""
    samples = samples_of(clip, span)
    samples -= samples.mean(0)
    return samples / (np.linalg.norm(samples @ samples.T) ** 0.5 + 1e-20)


def similarity(one: Vectors, other: Vectors) -> float:
    """From 0 to 1: how far two movements change the same features (the RV coefficient's root)."""
    return float(np.linalg.norm(one @ other.T))


def distance(one: Vectors, other: Vectors) -> float:
    return float(-np.log(similarity(one, other) + 1e-9))


def is_same_action(ones: list[Vectors], others: list[Vectors]) -> bool:
    """Compare two sets by a few consecutive movements of each."""
    across = float(np.median([distance(one, other) for one in ones for other in others]))
    within = [float(np.mean([*map(distance, few, few[1:])])) for few in (ones, others) if few[1:]]
    return across <= min(within, default=_USUAL) + _FURTHEST


def single_movement(clip: Clip) -> TimeRange | None:
    """The span in which a clip most clearly leaves a pose and returns to it, if it does."""
    from scipy.spatial.distance import pdist, squareform  # Few counts need this slow import.

    tokens = np.unique(np.linspace(0, len(clip) - 1, _SEARCHED).astype(int))
    distances = squareform(pdist(clip.vectors(tokens)))
    distances /= distances.max() + 1e-20
    # From each start to each end: the furthest that it gets, less how far away it ends.
    returns = np.triu(np.maximum.accumulate(np.triu(distances), axis=1) - distances)
    lengths = (tokens - tokens[:, None]).clip(0) / len(clip)
    first, last = divmod(int(np.argmax(returns - _BREVITY * lengths)), len(tokens))
    span = float(clip.edges[tokens[first]]), float(clip.edges[tokens[last] + 1])
    return span if returns[first, last] >= _RETURN else None


def is_same_in_any_view(one: Vectors, other: Vectors, channels: int) -> bool:
    """Compare two movements by the channels that they change, in whichever cells."""
    ones, others = (movement.reshape(-1, channels) for movement in (one, other))
    scale = np.sqrt(similarity(ones, ones) * similarity(others, others))
    return bool(similarity(ones, others) > _ANY_VIEW * scale)


def place_of(movement: Vectors, grid: int) -> float:
    """Where a movement happens, from 0 at the picture's left to 1 at its right."""
    energy = np.square(movement).reshape(len(movement), grid, grid, -1).sum((0, 3))
    weights = (energy / (energy.max() + 1e-20)) ** 3 + 1e-20  # Faint cells would pull it inwards.
    return float(np.average(np.linspace(0, 1, grid), weights=weights.sum(0)))


def change_between(clip: Clip, before: Floats | TimeRange, after: Floats | TimeRange) -> int:
    """The token at which the look of one span gives way to that of a later one."""
    first, last = clip.token_at([before[1], after[0]])
    if first >= last:
        return int(last)
    tokens = clip.vectors(slice(first, last))
    earlier, later = (_nearest(tokens, samples_of(clip, span)) for span in (before, after))
    # A pose that both actions have, such as standing, favours neither.
    leaning = (earlier - later) / (np.abs(earlier - later).max() + 1e-20)
    leaning += np.linspace(-1, 1, len(tokens)) * _MIDDLE
    return int(first + np.append(0, leaning.cumsum()).argmin())


def _nearest(tokens: Vectors, others: Vectors) -> Floats:
    return np.min([np.square(tokens - other).sum(1) for other in others], axis=0)
