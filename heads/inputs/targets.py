"""From labelled cycles to a density over tokens, and from a density back to repetitions."""

import numpy as np
import torch
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_FAINT = 0.15  # Below this share of the density's self-weighted mean, a span counts as a pause.


def density_target(edges: Floats, cycles: Floats, count: float) -> Floats:
    """Spread `count` over the spans between `edges`, as a Gaussian for each of `cycles` [n, 2]."""
    starts, ends = cycles[:, :1], cycles[:, 1:]
    middles, lengths = (starts + ends) / 2, ends - starts
    owners = np.searchsorted(edges, middles.clip(max=np.nextafter(edges[-1], -np.inf)), "right")
    owners = (owners[:, 0] - 1).clip(0)
    is_point = lengths[:, 0] < np.maximum(np.diff(edges)[owners], 1e-9)
    density = np.bincount(owners[is_point], minlength=len(edges) - 1).astype(float)
    spread = np.flatnonzero(~is_point)
    for part in np.array_split(spread, 1 + len(spread) * len(edges) // 1_000_000):
        deviations = ((edges - middles[part]) / (lengths[part] / 6)).clip(-3, 3)
        mass = np.diff(torch.special.ndtr(torch.from_numpy(deviations)).numpy())
        density += (mass / mass.sum(1, keepdims=True)).sum(0)
    return density * count / len(cycles)


def repetitions_from(density: Floats, edges: Floats, count: int) -> Floats:
    """Cut a density into `count` equal masses. Return their starts and ends, [count, 2]."""
    density = density.clip(0) + 1e-9
    # Small densities add up over a long pause, and would stretch a repetition across it.
    is_faint = density < _FAINT * np.average(density, weights=density)
    running = np.append(0, np.cumsum(np.where(is_faint, 1e-9, density)))
    quarters = np.interp(np.linspace(0, running[-1], 4 * count + 1), running, edges)
    early, middles, late = quarters[1::4], quarters[2::4], quarters[3::4]
    bounds = np.concatenate([quarters[:1], (late[:-1] + early[1:]) / 2, quarters[-1:]])
    # A cycle's Gaussian ends 2.25 interquartile ranges from its middle; beyond lies a pause.
    reach = 2.25 * (late - early)
    starts, ends = np.maximum(bounds[:-1], middles - reach), np.minimum(bounds[1:], middles + reach)
    return np.stack([starts, ends], axis=1)


def cycles_done(cycles: Floats, times: Floats) -> Floats:
    """The repetitions that are done by each time, with each spread evenly over its span."""
    starts, ends = cycles.T
    return ((times[:, None] - starts) / np.maximum(ends - starts, 1e-6)).clip(0, 1).sum(1)
