"""Count one video: probabilities, a path, bouts with their phase, and repetitions."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from heads.base import Count
from heads.dense.network import PeriodNetwork
from heads.dense.path import best_path, doubt, favour, rates_along
from heads.dense.phase import lock_phase
from heads.dense.scoring import state_probabilities, step_edges
from heads.dense.tokens import EvenTokens
from heads.metrics import whole
from heads.targets import Floats

_LEAST_IN_BOUT, _LEAST_IN_VIDEO = 0.6, 1.3  # cycles


class Bout(NamedTuple):
    """Repetitions without a pause."""

    times: Floats  # in seconds
    phase: Floats  # cycles done by each time


@torch.no_grad()
def count_repetitions(
    network: PeriodNetwork,
    features: NDArray[np.floating],
    edges: Floats,
    first_cycle: tuple[float, float] | None = None,
) -> Count:
    """Count features [tokens, ..., channels] whose tokens own the spans `edges`, in seconds."""
    tokens = EvenTokens(features, edges)
    probabilities = state_probabilities(network, tokens)
    steps = step_edges(len(tokens))
    if first_cycle:
        probabilities = favour(probabilities, (first_cycle[1] - first_cycle[0]) / tokens.tick)
    rates = rates_along(best_path(probabilities), probabilities)
    bouts = _bouts(tokens, steps, rates)
    done = sum((np.interp(edges, *bout) for bout in bouts), np.zeros(len(edges)))
    error = doubt(rates, probabilities) @ np.diff(steps) / max(done[-1], 2)
    confidence = round(float(np.exp(-2 * error)), 3)
    return Count(np.diff(done), edges, _repetitions(bouts, whole(done[-1])), confidence)


def _bouts(tokens: EvenTokens, steps: Floats, rates: Floats) -> list[Bout]:
    running = np.append(0, np.cumsum(rates * np.diff(steps)))
    changes = np.flatnonzero(np.diff(np.pad(rates > 0, 1)))
    bouts = []
    for first, last in steps[changes].round().astype(int).reshape(-1, 2):
        ticks = np.arange(first, last + 1)
        phase = np.interp(ticks, steps, running)
        if phase[-1] - phase[0] >= _LEAST_IN_BOUT:
            phase = lock_phase(tokens, first, phase - phase[0])
            bouts.append(Bout(tokens.times(first, last), phase))
    return bouts if sum(bout.phase[-1] for bout in bouts) >= _LEAST_IN_VIDEO else []


def _repetitions(bouts: list[Bout], count: int) -> Floats:
    """[count, 2]: the whole count is shared among the bouts by largest remainder."""
    cycles = np.array([bout.phase[-1] for bout in bouts])
    shares = cycles.astype(int)
    shares[np.argsort(shares - cycles)[: count - shares.sum()]] += 1
    spans = [np.empty((0, 2))]
    for bout, share in zip(bouts, shares, strict=True):
        marks = np.arange(share + 1) + (bout.phase[-1] - share) / 2
        bounds = np.interp(marks, bout.phase, bout.times)
        spans.append(np.column_stack([bounds[:-1], bounds[1:]]))
    return np.concatenate(spans)
