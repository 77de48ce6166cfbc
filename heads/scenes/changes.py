"""The search for changes, which `predict` and `live` share.

A possible change is where the items on its two sides are furthest from each other. Among tokens, a
fitted classifier decides whether it is a cut. Among repetitions, it may be a change of action, or
the start or the end of a walk.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from heads.inputs.targets import Floats
from heads.scenes.classifiers import shipped
from heads.scenes.clips import Clip, Vectors
from heads.scenes.movements import distance, movement_of, place_of

# Another action needs: distance across > ratio * distance within + margin.
_RATIO, _MARGIN = 2.5, 0.55
SIDE = 3  # items that are compared on each side of a possible change
SHORTEST = 2.0  # seconds that a shot, a still or an action lasts

# A still changes by less than these shares of how much its cells differ among themselves, and of
# how much the rest of its shot changes.
_STILL = 0.04, 0.25
TRAVEL = 0.15  # A walk covers this share of the picture's width.
_STRIDE = 0.04  # Each of its strides covers this share. A brush moves on more slowly.
_IRREGULAR = 0.8  # Neighbours that are further apart than this show no action of their own.
_TOKENS_AT_ONCE = 1024


class Series(NamedTuple):
    """Consecutive repetitions of one action, from `first` up to `last`."""

    first: int
    last: int
    is_walk: bool


class _Contrasts(NamedTuple):
    """The distances between the items around each possible change."""

    mean_across: Floats
    least_across: Floats
    within_steadier: Floats  # the mean between neighbours, on the side where that is smaller
    within_other: Floats


def _possible_changes(distances: Floats) -> tuple[NDArray[np.int64], _Contrasts]:
    """The items that may follow a change, and the distances around each.

    `distances[i, lag]` is from item i to item i + lag. A change needs two items on each side.
    """
    items, sides = len(distances), np.arange(SIDE)
    padded = np.pad(distances, ((SIDE, SIDE), (0, 0)), constant_values=np.nan)
    starts = np.arange(2, items - 1)[:, None] + SIDE
    across = padded[(starts - 1 - sides)[..., None], 1 + sides[:, None] + sides]
    before, after = padded[starts - 2 - sides[:-1], 1], padded[starts + sides[:-1], 1]
    within = np.nanmean([before, after], axis=2).T
    mean_across, least_across = np.nanmean(across, axis=(1, 2)), np.nanmin(across, axis=(1, 2))
    excess = mean_across - within.mean(1)
    peaks = np.flatnonzero(excess == maximum_filter1d(excess, 2 * SIDE - 1))
    return 2 + peaks, _Contrasts(mean_across[peaks], least_across[peaks], *np.sort(within[peaks]).T)


def possible_cuts(clip: Clip) -> tuple[NDArray[np.int64], Floats]:
    """The tokens that may follow a cut, and the classifier's predictors for each."""
    tokens, contrasts = _possible_changes(_token_distances(clip))
    return tokens, np.log1p(np.column_stack(contrasts))


def _distances_and_places(clip: Clip, spans: Floats) -> tuple[Floats, Floats]:
    """The distances [repetitions, lags] between repetitions, and the place of each one."""
    distances, places = np.full((len(spans), 2 * SIDE), np.nan), np.zeros(len(spans))
    recent: list[Vectors] = []
    for i, span in enumerate(spans):
        movement = movement_of(clip, span)
        places[i] = place_of(movement, clip.grid)
        for lag, earlier in enumerate(recent, start=1):
            distances[i - lag, lag] = distance(movement, earlier)
        recent = [movement, *recent[: 2 * SIDE - 2]]
    return distances, places


def find_shots(clip: Clip) -> list[tuple[int, int]]:
    """The tokens of each shot, without any still at its ends. A signal is one shot."""
    if clip.grid == 1:
        return [(0, len(clip))]
    tokens, predictors = possible_cuts(clip)
    cuts = tokens[shipped("cuts").log_odds(predictors) > 0]
    is_long = np.diff(clip.edges[[0, *cuts, -1]]) >= SHORTEST
    # A run of quick cuts is one shot, because the cuts themselves may be what repeats.
    bounds = [0, *cuts[is_long[:-1] | is_long[1:]].tolist(), len(clip)]
    shots = []
    for first, last in pairwise(bounds):
        tokens = np.arange(first, last)
        start, end = first + _still_length(clip, tokens), last - _still_length(clip, tokens[::-1])
        shots.append((start, end) if start < end else (first, last))
    return shots


def find_series(clip: Clip, spans: Floats) -> list[Series]:
    """Split a shot's repetitions where the action changes.

    A series that crosses the picture is a walk, if another series stays for a while elsewhere.
    """
    distances, places = _distances_and_places(clip, spans)

    def travels(first: int, last: int) -> bool:
        return bool(np.ptp(places[first:last]) >= max(TRAVEL, _STRIDE * (last - first)))

    def lasts(first: int, last: int) -> bool:
        return bool(spans[last - 1, 1] - spans[first, 0] >= SHORTEST)

    def is_action(first: int, last: int) -> bool:
        stays = np.ptp(places[first:last]) < TRAVEL
        is_regular = last - first > 1 and np.median(distances[first : last - 1, 1]) <= _IRREGULAR
        return bool(lasts(first, last) and stays and is_regular)

    items, contrasts = _possible_changes(distances)
    changes = items[contrasts.mean_across > _RATIO * contrasts.within_steadier + _MARGIN].tolist()
    ranges = [*pairwise([0, *changes, len(spans)])] if len(spans) else []
    middles = {ends: np.median(places[slice(*ends)]) for ends in ranges}
    stations = [middle for ends, middle in middles.items() if lasts(*ends) and not travels(*ends)]
    series, has_action = list[Series](), False
    for (first, last), middle in middles.items():
        is_walk = travels(first, last) and any(abs(middle - at) >= TRAVEL for at in stations)
        is_own = is_action(first, last)
        # What is neither a walk nor an action of its own joins its neighbour.
        if series and not (is_walk or series[-1].is_walk or (has_action and is_own)):
            first, is_own = series.pop().first, has_action or is_own
        series.append(Series(first, last, is_walk))
        has_action = is_own
    return series


def _token_distances(clip: Clip) -> Floats:
    """[tokens, lags], in units of how much the cells of the picture differ among themselves."""
    distances = np.full((len(clip), 2 * SIDE), np.nan)
    for first in range(0, len(clip), _TOKENS_AT_ONCE):
        cells = clip.features[first : first + _TOKENS_AT_ONCE + 2 * SIDE].astype(np.float32)
        vectors, spreads = cells.reshape(len(cells), -1), cells.var((1, 2)).mean(1)
        for lag in range(1, min(2 * SIDE, len(cells))):
            steps = vectors[lag:] - vectors[:-lag]
            squares = np.einsum("ij,ij->i", steps, steps) / steps.shape[1]
            scale = (spreads[lag:] + spreads[:-lag]) / 2 + 1e-20
            distances[first : first + len(steps), lag] = np.sqrt(squares / scale)
    return distances


def _still_length(clip: Clip, tokens: NDArray[np.int64]) -> int:
    """How many of the first tokens show a still. Beside one, a faint rhythm would be missed."""
    vectors = clip.vectors(tokens[:_TOKENS_AT_ONCE])
    distances = np.sqrt(np.square(vectors - vectors[0]).mean(1))
    spread = np.sqrt(vectors[0].reshape(clip.grid**2, -1).var(0).mean())
    length = int(np.argmax(distances > np.multiply(_STILL, [spread, distances.max()]).min()))
    return length if abs(clip.edges[tokens[length]] - clip.edges[tokens[0]]) >= SHORTEST else 0
