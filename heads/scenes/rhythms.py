"""Measuring the rhythm of each cell of the picture, and comparing the cells two by two."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from data.store.formats.base import Features
from data.views import DENSE_RATE
from heads.inputs.targets import Floats
from heads.scenes.clips import Clip

_WINDOW = 8.0  # seconds that are measured together
DRIFT = 2.5  # seconds: a slower change is not a rhythm
_SMOOTH = 0.15  # seconds: samples that are nearer in time always look alike
_TINY = 1e-20


class Rhythms(NamedTuple):
    """The cells of a few seconds of video."""

    tokens: slice
    rate: float  # samples a second
    changes: Floats  # [samples, cells]: each sample's share of a cell's change
    energy: Floats  # [cells]: the squared distance from the drifting mean
    rhythm: Floats  # [cells]: the part of the energy that comes back after some delay
    # [cells, cells, n]. The first two are the cosines of their autocorrelations, and of their
    # matrices of self-similarity.
    predictors: Floats


def rhythms_of(clip: Clip) -> Iterator[Rhythms]:
    """Measure a clip in consecutive windows."""
    rate = len(clip) / np.ptp(clip.edges)
    step = max(round(rate / DENSE_RATE), 1)
    windows = np.clip(round(len(clip) / rate / _WINDOW), 1, len(clip))
    for first, last in pairwise(np.linspace(0, len(clip), windows + 1).astype(int).tolist()):
        tokens = slice(first, last, step)
        yield Rhythms(tokens, rate / step, *_measure(clip.features[tokens], rate / step))


def _measure(features: Features, rate: float) -> list[Floats]:
    cells = torch.from_numpy(features).flatten(1, 2).transpose(0, 1).float()
    samples = torch.arange(cells.shape[1])
    lags = (samples[:, None] - samples).abs()
    near = (lags <= DRIFT * rate / 2).float()
    near /= near.sum(1, keepdim=True)
    moved = cells - near @ cells  # [cells, samples, channels]
    # Each channel is measured against its own spread, so that no encoder's scale matters.
    spread = (cells - cells.mean((0, 1))).square().mean((0, 1))
    moved /= (spread + 0.1 * spread.mean() + _TINY).sqrt()
    products = moved @ moved.mT
    by_lag = torch.zeros(len(cells), len(samples))
    by_lag.index_add_(1, lags.flatten(), products.flatten(1))
    by_lag[:, 1:] /= 2
    energy = by_lag[:, 0] + _TINY
    rhythm, period = (by_lag - by_lag.cummin(1).values).max(1)
    rhythm += _TINY
    steps = torch.linalg.vector_norm(moved.diff(dim=1, prepend=moved[:, :1]), dim=2)

    # Short lags weigh least, because every slow movement has the same ones.
    agreement = _cosines(by_lag * (samples / (len(samples) - samples)).sqrt())
    patterns = products.mul_(lags > _SMOOTH * rate).flatten(1)
    likeness = _cosines(patterns)
    # Limbs may move at multiples of one tempo. When the slower one returns, so does the faster.
    returns = F.normalize(patterns.relu().square_(), p=1) @ patterns.T * len(samples) / energy
    busy = steps @ near.T
    of_both = [
        agreement,
        likeness,
        returns,
        returns.T,
        _cosines(steps - busy),
        _cosines(busy - busy.mean(1, keepdim=True)),
        _cosines(likeness * rhythm.sqrt()),
        _strongest_chains(likeness),
        *_placement(rhythm, features.shape[1]),
    ]
    periods = ((period + 1) / rate).log()
    of_each = [
        _log_share(rhythm),
        _log_share(energy),
        rhythm / energy,
        (energy / moved[0].numel() + 1e-4).log(),
        (steps.square().sum(1) / energy + 0.01).log(),
        periods,
        returns.diagonal(),
        (likeness - torch.eye(len(cells))).amax(1),
    ]
    of_all = [np.log(len(samples) / rate), 1 / features.shape[1]]
    columns = [*of_both, (periods[:, None] - periods).abs(), *map(torch.tensor, of_all)]
    columns += [side for one in of_each for side in (one[:, None], one)]
    predictors = torch.stack(torch.broadcast_tensors(*columns), dim=-1)
    measures = F.normalize(steps.square(), p=1).T, energy, rhythm, predictors
    return [measure.double().numpy() for measure in measures]


def _cosines(vectors: Tensor) -> Tensor:
    products = vectors @ vectors.T
    norms = products.diagonal().sqrt()
    return products / (norms[:, None] * norms + _TINY)


def _log_share(values: Tensor) -> Tensor:
    return (values / values.max() + 1e-3).log()


def _placement(rhythm: Tensor, side: int) -> list[Tensor]:
    """How far apart two cells are, down and across, and how much rhythm lies between them."""
    places = torch.from_numpy(np.indices((side, side)).reshape(2, -1))
    offsets = (places[:, :, None] - places[:, None]).abs()
    weaker = torch.minimum(rhythm[:, None], rhythm)
    return [*offsets / side, _strongest_chains(weaker * (offsets.amax(0) <= 1)) / weaker]


def _strongest_chains(links: Tensor) -> Tensor:
    """For each two cells, the weakest link in the strongest chain between them."""
    chains = links.numpy()
    for via in range(len(chains)):
        chains = np.maximum(chains, np.minimum(chains[:, via, None], chains[via]))
    return torch.from_numpy(chains)
