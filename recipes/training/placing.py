"""Place a clip's repetitions in time when its label is only a count."""

import itertools
from dataclasses import replace

import numpy as np
import torch

from heads.dense.head import cycles_seen
from heads.dense.network import PeriodNetwork
from heads.dense.period_path import PeriodPath, likeliest_path
from heads.dense.period_scores import PeriodScores, resample_at_rates, score_periods
from heads.dense.profiles import period_grid
from heads.inputs.samples import Sample
from heads.inputs.targets import Floats, cycles_done

_AGREEMENT = 0.15  # Cycles are used if their number is within this share of the count.
_ACTIVE_SHARES = 1, 0.7, 0.5, 0.35  # of the clip, that the action is assumed to fill
_PRIOR_WIDTH = 0.4  # octaves
_REPEATING_ODDS = 1, 10  # by which repeating is favoured over resting
_FLOOR = 1e-3  # is added to a probability before its logarithm is taken


def repetitions_done(sample: Sample, network: PeriodNetwork, is_trimmed: bool) -> Floats | None:
    """The repetitions that are done by each token edge, or None if they cannot be placed."""
    if sample.cycles is not None:
        return cycles_done(sample.cycles, sample.edges)
    if not sample.count:
        return np.zeros(len(sample.edges))
    seen = cycles_seen(network, sample)
    # The label may count each stroke where the network counts pairs, or the reverse.
    if seen[-1] > 1.5 and any(_agrees(factor * seen[-1], sample.count) for factor in (1, 2, 0.5)):
        return seen * sample.count / seen[-1]
    if is_trimmed:
        return np.linspace(0, sample.count, len(sample.edges))
    return _guided_by_count(sample, network, sample.count) if sample.count > 1 else None


@torch.no_grad()
def _guided_by_count(sample: Sample, network: PeriodNetwork, count: float) -> Floats | None:
    """Favour the periods that would give the count, and take the likeliest path that gives it.

    This keeps the clips that the network counts wrongly, from which it has the most to learn.
    """
    scores = score_periods(network, resample_at_rates(sample.features[0].numpy(), sample.edges))
    probabilities, features = scores.probabilities, scores.features
    periods, paths = period_grid(probabilities.shape[1] - 1), []
    for share, odds, may_rest in itertools.product(_ACTIVE_SHARES, _REPEATING_ODDS, (True, False)):
        octaves_off = np.log2(periods * count / (share * len(features)))
        prior = np.append(odds * np.exp(-0.5 * (octaves_off / _PRIOR_WIDTH) ** 2), 1)
        favoured = probabilities * prior
        path = likeliest_path(favoured / favoured.sum(1, keepdims=True), may_rest)
        path = replace(path, probabilities=probabilities)
        if path.repeating.any() and _agrees(_cycles_along(path, scores)[-1], count):
            paths.append(path)
    if not paths:
        return None
    done = _cycles_along(max(paths, key=_log_likelihood), scores)
    times = features.times(0, 0) + scores.steps * features.interval
    return np.interp(sample.edges, times, done) * count / done[-1]


def _agrees(cycles: float, count: float) -> bool:
    return abs(cycles - count) <= max(1, _AGREEMENT * count)


def _cycles_along(path: PeriodPath, scores: PeriodScores) -> Floats:
    """The cycles that are done by the edge of each step."""
    return np.append(0, np.cumsum(path.rates() * np.diff(scores.steps)))


def _log_likelihood(path: PeriodPath) -> float:
    resting = path.probabilities[:, -1]
    return float(np.log(np.where(path.repeating, path.support(), resting) + _FLOOR).mean())
