"""The network's inputs beside the profiles: the tempo, echoes, and the movement of each region.

An echo is the same movement at another time. All cues are [periods, steps, size] for one clip,
and do not depend on the direction in which it is played.
"""

import numpy as np
import torch
from torch import Tensor

from heads.dense.distances import Window
from heads.dense.profiles import (
    BINS_PER_OCTAVE,
    Pairs,
    periods_within,
    shifted,
    stretched,
    window_means,
)

_TEMPO_SIZE, _ECHO_SIZE, _REGION_SIZE = 1, 5, 21
CUE_SIZE = _TEMPO_SIZE + _ECHO_SIZE + _REGION_SIZE

_TEMPO_RANGE = 1 / 8, 2.0  # seconds: beyond these, people count all periods alike
_ECHO_LENGTHS = 2 ** np.arange(2, 9)  # samples
_ECHO_POINTS = np.linspace(-0.5, 0.5, 5)  # where a stretch is compared, in its own length
_ECHO_PLACES = 12  # that are tried in each length of the clip
_ECHO_APART = 0.75  # lengths: a nearer stretch is the same one
_LOUD = 0.9  # the quantile of movement that is taken as the size of the clip's main action
_FAINTEST = 1e-3  # of the main action's movement, below which all is equally still
_STILLEST = 1e-4  # the same for a region, in the units of `regional_distances`


def all_cues(window: Window, steps: int) -> Tensor:
    distances, regions, interval, _ = window
    periods = periods_within(len(distances))
    seconds = torch.from_numpy((periods * interval).clip(*_TEMPO_RANGE)).float()
    tempo = (seconds.log2() + 1)[:, None, None].expand(-1, steps, _TEMPO_SIZE)
    regional = torch.zeros(len(periods), steps, _REGION_SIZE)
    if regions is not None:
        regional = _region_cues(regions, periods, steps)
    return torch.cat([tempo, _echo_cues(distances, periods, steps), regional], -1)


def _echo_cues(distances: Tensor, periods: np.ndarray, steps: int) -> Tensor:
    """Whether the movement around a step is made anywhere else, and how large it is.

    A lone repetition has an echo, and a codec's pattern in a rest is dwarfed by the action.
    """
    lengths = _ECHO_LENGTHS[: np.searchsorted(_ECHO_LENGTHS, periods[-1]) + 1]
    echo, energy = torch.stack([_echoes(distances, length, steps) for length in lengths], 1)
    loud = energy.quantile(_LOUD, dim=1, keepdim=True) + 1e-20
    size = (energy / loud + _FAINTEST).log() / 2

    def at(measure: Tensor, factor: float) -> Tensor:
        place = np.interp(np.log(periods * factor), np.log(lengths), np.arange(len(lengths)))
        weights = (1 - np.abs(place[:, None] - np.arange(len(lengths)))).clip(0)
        return torch.from_numpy(weights).float() @ measure

    echoes = (at(3 * echo - 1, factor) for factor in (0.5, 1, 2))
    return torch.stack([*echoes, at(size, 1), at(size, 4)], -1)


def _echoes(distances: Tensor, length: int, steps: int) -> Tensor:
    """[2, steps]: the best likeness of a stretch to any other, and the energy of its movement."""
    samples = len(distances)
    here = (np.arange(steps) + 0.5) * samples / steps
    there = np.linspace(0, samples, min(samples, _ECHO_PLACES * samples // length) + 1)
    ours, theirs = (
        torch.from_numpy((centres + length * _ECHO_POINTS[:, None]).clip(0, samples - 1)).long()
        for centres in (here, there)
    )
    rows = distances.index_select(0, ours.flatten()).unflatten(0, ours.shape)
    moved = rows.diff(dim=0)  # [legs, steps, samples]
    starts, ends = (
        moved.gather(2, points[:, None].expand(-1, steps, -1))
        for points in (theirs[:-1], theirs[1:])
    )
    energy, other = (distances[points[:-1], points[1:]].sum(0) for points in (ours, theirs))
    likeness = starts.sub_(ends).sum(0) / (energy[:, None] + (other + 1e-20))
    same = torch.from_numpy(np.abs(here[:, None] - there) < _ECHO_APART * length)
    return torch.stack([likeness.masked_fill_(same, 0).amax(1).clamp(0, 1), energy])


def _region_cues(regions: Tensor, periods: np.ndarray, steps: int) -> Tensor:
    """How far the regions move, and how rhythmically.

    An action is large in a few regions. A codec's pulse is small in all, and a pan large in all.
    """
    lags, lag_of = np.unique(periods.round().astype(np.int64), return_inverse=True)
    pairs = Pairs(regions, lags)
    product, lengths = pairs.movements(1 / 3)
    lengths = lengths + _STILLEST
    measures = torch.stack([lengths.log(), product / lengths, torch.ones_like(lengths)], 2)
    # Only the windows that span or surround a step are the same in both directions.
    means = window_means(measures * pairs.inside[..., None], lags, steps)[lag_of, 2:]
    log_size, cosine, seen = means.transpose(1, 2).unbind(3)  # [periods, steps, 2, regions]
    size, rhythm = log_size / 2 + 1.5 * seen, stretched(cosine)
    best, clearest = rhythm.max(-1)
    loudest = (rhythm * (2 * size).softmax(-1)).sum(-1)
    rhythms = [best, loudest, rhythm.mean(-1), rhythm.amin(-1)]
    sizes = [
        size.amax(-1),
        size.mean(-1),
        size.amin(-1),
        size.gather(-1, clearest[..., None])[..., 0],
    ]
    widely = torch.stack([best[..., 1], loudest[..., 1]], -1)
    known = torch.ones(len(periods), steps, 1)
    return torch.cat([*rhythms, *sizes, *shifted(widely, BINS_PER_OCTAVE), known], -1)
