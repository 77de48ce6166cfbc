"""The network's main input: how alike samples are at fractions and multiples of each period.

Lengths are in samples. Periods and lags lie on logarithmic grids and every averaging window grows
with its lag, so a slow action and a fast one give the same picture, shifted along the periods.
"""

import numpy as np
import torch
from torch import Tensor

BINS_PER_OCTAVE = 6


def period_grid(bins: int) -> np.ndarray:
    return 2.0 ** ((7 + np.arange(bins)) / BINS_PER_OCTAVE)


PERIODS = period_grid(39)  # 2.2 to 181 samples

# The lags looked at for a period P, in twelfths of an octave: P/8, P/4, P/2 ... P ... 2P, 3P.
_TAPS = np.array([-36, -24, -12, -7, -4, -2, -1, 0, 1, 2, 4, 7, 12, 19])
_LAGS = np.unique(np.round(2.0 ** (np.arange(102) / 12))).astype(np.int64)
_WINDOWS = 4
PROFILE_SIZE = _WINDOWS * (5 * len(_TAPS) + 2) + 2


def periods_within(samples: int) -> np.ndarray:
    return PERIODS[: max(1, np.searchsorted(PERIODS, samples))]


def period_profiles(distances: Tensor, steps: int) -> Tensor:
    """Squared distances [clips, samples, samples] -> [periods, steps, clips, PROFILE_SIZE].

    The steps divide the clip evenly. Periods longer than the clip are left out.
    """
    clips, samples, _ = distances.shape
    periods = periods_within(samples)
    lags = _LAGS[: max(1, np.searchsorted(_LAGS, samples))]
    means = window_means(_pair_measures(distances, lags), lags, steps)
    taps = _tap_weights(periods, lags) @ means.flatten(1)
    taps = taps.view(len(periods), len(_TAPS), _WINDOWS, steps, -1, clips)
    log_distance, coarse, fine, retraced, seen = taps.unbind(4)

    # Means were weighted by how much of their window lies in the clip; `seen` is that share.
    weight = seen.sum(1, keepdim=True) + 1e-3
    level = log_distance.sum(1, keepdim=True) / weight
    contrast = log_distance - level * seen
    spread = (contrast.square().sum(1, keepdim=True) / weight).sqrt() + 0.03
    cosines = stretched(coarse), stretched(fine)
    parts = [contrast / spread, *cosines, 4 * retraced, seen - 0.5, level, spread.log() + 1]
    profile = torch.cat(parts, 1).flatten(1, 2)

    # Only the shortest periods are special: their lags fall between samples.
    shortness = torch.tensor(np.stack([4 / periods, (3 / periods) ** 3], 1), dtype=torch.float32)
    profile = torch.cat([profile, shortness[..., None, None].expand(-1, -1, steps, clips)], 1)
    return profile.permute(0, 2, 3, 1).contiguous()


class Pairs:
    """The pairs of samples (t, t + lag) of some clips. Results are [lags, samples, clips]."""

    def __init__(self, distances: Tensor, lags: np.ndarray) -> None:
        self._samples, self._lags = distances.shape[1], lags[:, None]
        self._table = distances.flatten(1).T.contiguous()
        self._first = np.arange(self._samples)[None, :]
        self._second = self._first + self._lags
        self.inside = torch.from_numpy(self._second < self._samples).float()[..., None]

    def distance(self) -> Tensor:
        return self._between(self._first, self._second)

    def movements(self, share: float) -> tuple[Tensor, Tensor]:
        """The inner product of the movements around the two samples, and that of their lengths.

        A movement lasts for a share of the lag.
        """
        span = np.maximum(1, np.round(self._lags * share)).astype(np.int64)
        a, c = self._first - span // 2, self._second - span // 2
        b, d = a + span, c + span
        between = self._between
        product = (between(a, d) + between(b, c) - between(a, c) - between(b, d)) / 2
        return product, (between(a, b) * between(c, d)).sqrt()

    def _between(self, a: np.ndarray, b: np.ndarray) -> Tensor:
        index = a.clip(0, self._samples - 1) * self._samples + b.clip(0, self._samples - 1)
        return self._table.index_select(0, torch.from_numpy(index.ravel())).view(*index.shape, -1)


def _pair_measures(distances: Tensor, lags: np.ndarray) -> Tensor:
    """[lags, samples, 5, clips] for the pair (t, t + lag); zeros where it leaves the clip.

    The measures are the log distance, the cosine between the movements around the two samples
    at two scales (blind to drift and to one sample's own noise), how far one movement retraces
    the other, and a one.
    """
    pairs = Pairs(distances, lags)
    distance, inside = pairs.distance(), pairs.inside
    # A geometric mean, so that the great distances across a cut do not drown a small action.
    logs = (distance + 1e-3 * distance.mean((0, 1)) + 1e-20).log()
    typical = ((logs * inside).sum((0, 1)) / inside.sum().clamp_min(1)).exp()
    measures = [(distance / typical + 0.01).log()]
    for share in (1 / 3, 1 / 8):
        product, lengths = pairs.movements(share)
        measures.append(product / (lengths + 0.003 * typical))
    measures += [measures[-1].clamp_max(0).square(), torch.ones_like(distance)]
    return torch.stack(measures, 2) * inside[..., None]


def shifted(cells: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    """For each period along the first axis, the cells that are `bins` shorter and longer."""
    padded = torch.nn.functional.pad(cells, (0, 0) * (cells.ndim - 1) + (bins, bins))
    return padded[: len(cells)], padded[2 * bins :]


def stretched(cosine: Tensor) -> Tensor:
    """Magnify small cosines with asinh, which is written out because torch's own is slow."""
    scaled = 8 * cosine
    return (scaled + (scaled.square() + 1).sqrt()).log() / 1.5


def window_means(measures: Tensor, lags: np.ndarray, steps: int) -> Tensor:
    """[lags, windows, steps, measures, clips], from measures whose last is a one.

    The windows hold the pairs that start at, end at, span and surround a step.
    """
    samples = measures.shape[1]
    lag = lags[:, None, None].astype(np.float64)
    centre = (np.arange(steps) + 0.5) * samples / steps - lag * np.array([[0], [1], [0.5], [0.5]])
    reach = lag * np.array([[0.15], [0.15], [0.5], [1.5]]) + np.array([[1], [1], [2], [6]])
    start, stop = np.round(centre - reach), np.round(centre + reach)
    running = torch.nn.functional.pad(measures.cumsum(1), (0, 0, 0, 0, 1, 0)).flatten(0, 1)
    rows = np.arange(len(lags))[:, None, None] * (samples + 1)

    def total_before(position: np.ndarray) -> Tensor:
        index = rows + position.clip(0, samples).astype(np.int64)
        return running.index_select(0, torch.from_numpy(index.ravel()))

    sums = (total_before(stop) - total_before(start)).unflatten(0, start.shape)
    # A window is short of pairs only if fewer than a third of it lies inside the clip.
    enough = torch.from_numpy((stop - start) / 3).float()[..., None, None]
    return sums / torch.maximum(sums[..., -1:, :], enough)


def _tap_weights(periods: np.ndarray, lags: np.ndarray) -> Tensor:
    """[periods * taps, lags]: linear interpolation, with nothing beyond the longest lag."""
    wanted = (periods[:, None] * 2.0 ** (_TAPS / 12)).ravel()
    position = np.interp(wanted, [*lags, lags[-1] * 1.06], np.arange(len(lags) + 1))
    weights = 1 - np.abs(position[:, None] - np.arange(len(lags)))
    return torch.from_numpy(weights.clip(0)).float()
