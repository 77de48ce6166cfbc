"""Count one video: probabilities, a path, bouts with their phase, and repetitions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from data.views import DENSE_RATE
from heads.base import Count
from heads.dense.impostors import is_busy, only_drifts
from heads.dense.network import PeriodNetwork
from heads.dense.path import doubt, likeliest_rates, with_hint
from heads.dense.phase import lock_phase, turning_point
from heads.dense.scoring import STRIDE, WINDOW, state_probabilities, step_edges
from heads.dense.tokens import EvenTokens
from heads.targets import Floats

_DONE = 0.7  # of a repetition makes it count
_REPEATED = 1.3  # cycles: less is something that happened once
_HINT_TICKS = 90  # A marked cycle that is longer slows the clock.
_TICKS_PER_MISS = 60  # A count of zero is judged as if it had missed one cycle in so many ticks.


@dataclass(frozen=True)
class Bout:
    """Repetitions without a pause, from the tick `first` on."""

    first: int
    times: Floats  # the ticks' edges, in seconds
    phase: Floats  # cycles done by each time

    @property
    def count(self) -> int:
        return int(self.phase[-1] + 1 - _DONE)


@torch.no_grad()
def count_repetitions(
    network: PeriodNetwork,
    features: NDArray[np.floating],
    edges: Floats,
    first_cycle: tuple[float, float] | None = None,
) -> Count:
    """Count features [tokens, ..., channels] whose tokens own the spans `edges`, in seconds."""
    length = first_cycle[1] - first_cycle[0] if first_cycle else 0.0
    tokens = EvenTokens(features, edges, 1 / max(1 / DENSE_RATE, length / _HINT_TICKS))
    probabilities = state_probabilities(network, tokens)
    steps = step_edges(len(tokens))
    if first_cycle and length > 0:
        times = edges[0] + steps * tokens.tick
        middles = (times[:-1] + times[1:]) / 2
        marked = (middles >= first_cycle[0]) & (middles < first_cycle[1])
        probabilities = with_hint(probabilities, length / tokens.tick, marked)
    may_be_faint = bool(first_cycle) or is_busy(tokens.window(0, STRIDE * WINDOW))
    rates = likeliest_rates(probabilities, may_be_faint)

    bouts = [bout for bout in _bouts(tokens, steps, rates, bool(first_cycle)) if bout.count]
    if not first_cycle and sum(bout.phase[-1] for bout in bouts) < _REPEATED:
        bouts = []
    spans = np.concatenate([np.empty((0, 2)), *(_spans(tokens, b, first_cycle) for b in bouts)])
    error = doubt(rates, probabilities) @ np.diff(steps)
    error /= max(2, len(spans) or len(tokens) / _TICKS_PER_MISS)
    confidence = float(np.exp(-error)) * tokens.share_seen**0.5
    return Count(_density(bouts, edges), edges, spans, round(confidence, 3))


def _bouts(tokens: EvenTokens, steps: Floats, rates: Floats, hinted: bool) -> Iterator[Bout]:
    running = np.append(0, np.cumsum(rates * np.diff(steps)))
    changes = np.flatnonzero(np.diff(np.pad(rates > 0, 1)))
    for first, last in steps[changes].round().astype(int).reshape(-1, 2):
        phase = np.interp(np.arange(first, last + 1), steps, running)
        shown = min(last - first, STRIDE * WINDOW)
        period = float(shown / (phase[shown] - phase[0]))
        if hinted or not only_drifts(tokens.window(first, first + shown), period):
            yield Bout(
                first, tokens.times(first, last), lock_phase(tokens, first, phase - phase[0])
            )


def _spans(tokens: EvenTokens, bout: Bout, first_cycle: tuple[float, float] | None) -> Floats:
    """[count, 2]: whole cycles, in step with the marked one or else from a turning point."""
    spare = bout.phase[-1] - bout.count
    if first_cycle and bout.times[0] < np.mean(first_cycle) < bout.times[-1]:
        marked = np.interp(first_cycle[0], bout.times, bout.phase)
        origin = marked - round(marked - spare / 2)
    else:
        origin = turning_point(tokens, bout.first, bout.phase, np.linspace(0, spare, 12))
    bounds = np.interp(origin + np.arange(bout.count + 1), bout.phase, bout.times)
    return np.column_stack([bounds[:-1], bounds[1:]])


def _density(bouts: list[Bout], edges: Floats) -> Floats:
    """Cycles in each span. Unfinished ones add to the sum only so far that it rounds right."""
    density = np.zeros(len(edges) - 1)
    for bout in bouts:
        low, high = np.searchsorted(edges, bout.times[[0, -1]])
        low = max(low - 1, 0)
        density[low:high] += np.diff(np.interp(edges[low : high + 1], bout.times, bout.phase))
    count, cycles = sum(bout.count for bout in bouts), density.sum()
    return density * np.clip(cycles, count - 0.49, count + 0.49) / max(cycles, 1e-9)
