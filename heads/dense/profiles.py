"""The network's main input: how alike samples are at fractions and multiples of each period.

Lengths are in samples. Periods and lags lie on logarithmic grids and every averaging window grows
with its lag, so a slow action and a fast one give the same picture, shifted along the periods.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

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

    The steps divide the clip evenly. Periods longer than the clip are left out. The result
    is a view of memory whose outermost axis is the last one, which a linear layer reads as it is.
    """
    clips, samples, _ = distances.shape
    periods = periods_within(samples)
    lags = _LAGS[: max(1, np.searchsorted(_LAGS, samples))]
    means = window_means(_pair_measures(distances, lags), lags, steps)
    # Periods share most of their taps, so each distinct lag is worked out once.
    twelfths = np.round(12 * np.log2(periods)).astype(np.int64) + _TAPS[:, None]
    distinct, tap_of = np.unique(twelfths, return_inverse=True)
    taps = _interpolated(means.permute(3, 1, 0, 2, 4), lags, 2.0 ** (distinct / 12))
    taps[1:3] = stretched(taps[1:3])
    taps[3] *= 4

    profile = torch.empty(PROFILE_SIZE, len(periods), steps, clips)
    by_tap = profile[: 5 * len(_TAPS) * _WINDOWS].unflatten(0, (5, len(_TAPS), _WINDOWS))
    rows = np.arange(5 * _WINDOWS).reshape(5, 1, _WINDOWS, 1) * len(distinct) + tap_of[:, None]
    index = torch.from_numpy(rows.ravel())
    torch.index_select(taps.flatten(0, 2), 0, index, out=by_tap.flatten(0, 3))

    # Means were weighted by how much of their window lies in the clip; `seen` is that share.
    contrast, seen = by_tap[0], by_tap[4]
    weight = seen.sum(0) + 1e-3
    level = contrast.sum(0) / weight
    contrast.addcmul_(level, seen, value=-1)
    spread = (contrast.square().sum(0) / weight).sqrt() + 0.03
    contrast /= spread
    seen -= 0.5
    profile[-2 * _WINDOWS - 2 : -2] = torch.cat([level, spread.log() + 1])

    # Only the shortest periods are special: their lags fall between samples.
    profile[-2:] = torch.from_numpy(np.stack([4 / periods, (3 / periods) ** 3]))[..., None, None]
    return profile.permute(1, 2, 3, 0)


class Pairs:
    """The pairs of samples (t, t + lag) of some clips. Results are [lags, samples, clips]."""

    def __init__(self, distances: Tensor, lags: np.ndarray) -> None:
        self._samples, self._lags = distances.shape[1], lags[:, None]
        # NumPy transposes a few long rows ten times as quickly as torch does.
        self._table = torch.from_numpy(np.stack(list(distances.flatten(1).numpy()), 1))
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
    padded = F.pad(cells, (0, 0) * (cells.ndim - 1) + (bins, bins))
    return padded[: len(cells)], padded[2 * bins :]


def stretched(cosine: Tensor) -> Tensor:
    """Magnify small cosines with asinh, which is written out because torch's own is slow."""
    scaled = 8 * cosine
    return scaled.square().add_(1).sqrt_().add_(scaled).log_().div_(1.5)


def window_means(measures: Tensor, lags: np.ndarray, steps: int) -> Tensor:
    """[lags, windows, steps, measures, clips], from measures whose last is a one.

    The windows hold the pairs that start at, end at, span and surround a step.
    """
    samples = measures.shape[1]
    lag = lags[:, None, None].astype(np.float64)
    centre = (np.arange(steps) + 0.5) * samples / steps - lag * np.array([[0], [1], [0.5], [0.5]])
    reach = lag * np.array([[0.15], [0.15], [0.5], [1.5]]) + np.array([[1], [1], [2], [6]])
    start, stop = np.round(centre - reach), np.round(centre + reach)
    running = F.pad(measures.cumsum(1), (0, 0, 0, 0, 1, 0)).flatten(0, 1)
    rows = np.arange(len(lags))[:, None, None] * (samples + 1)

    def total_before(position: np.ndarray) -> Tensor:
        index = rows + position.clip(0, samples).astype(np.int64)
        return running.index_select(0, torch.from_numpy(index.ravel()))

    sums = (total_before(stop) - total_before(start)).unflatten(0, start.shape)
    # A window is short of pairs only if fewer than a third of it lies inside the clip.
    enough = torch.from_numpy((stop - start) / 3).float()[..., None, None]
    return sums / torch.maximum(sums[..., -1:, :], enough)


def _interpolated(means: Tensor, lags: np.ndarray, wanted: np.ndarray) -> Tensor:
    """Interpolate the third axis from `lags` to `wanted`. Beyond the longest lag there is zero."""
    position = np.interp(wanted, [*lags, lags[-1] * 1.06], np.arange(len(lags) + 1))
    below = np.minimum(position.astype(np.int64), len(lags) - 1)
    padded = F.pad(means, (0, 0, 0, 0, 0, 1)).contiguous()
    lower, upper = (padded.index_select(2, torch.from_numpy(below + up)) for up in (0, 1))
    return lower.lerp_(upper, torch.from_numpy(position - below).float()[:, None, None])
