"""Fit a trained network's two logistic regressions: the segment classifier and the confidence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_expit

from heads.dense.classifier import segment_predictors
from heads.dense.confidence import predictors_of
from heads.dense.hypotheses import decode, hypothesis_along, hypothesis_without_pauses
from heads.dense.network import COUNT_PREDICTORS, SEGMENT_PREDICTORS, PeriodNetwork
from heads.dense.period_path import likeliest_path
from heads.dense.period_scores import PeriodScores, resample_at_rates, score_periods
from heads.inputs.targets import Floats
from heads.scenes.changes import find_shots
from heads.scenes.clips import Clip
from recipes.datasets import FOLDS
from recipes.training.examples import Recording

_RIDGE = 0.3  # keeps the weights small, since there are few misses to fit
# The weights of segments, where an action weighs 1. A count in a video where nothing repeats is
# the worst mistake. Clips of one repetition are far commoner in the training clips than in use.
_NO_ACTION, _NOTHING_REPEATS, _ONE_REPETITION = 2.0, 6.0, 0.2
_LARGEST_FACTOR = 2.5  # A segment that counts half or double is still an action.


class Scored(NamedTuple):
    """A recording with its shots' scores, from a network that did not see its fold."""

    recording: Recording
    shots: list[PeriodScores]


@torch.no_grad()
def held_out_scores(
    networks: Mapping[int | None, PeriodNetwork], recordings: Sequence[Recording]
) -> Iterator[Scored]:
    """Drawings have no fold. Every network has seen them, and they take turns."""
    for number, one in enumerate(recordings):
        network = networks[number % FOLDS if one.fold is None else one.fold]
        clip = Clip(one.features, one.edges)
        shots = [clip.tokens(*ends) for ends in find_shots(clip)]
        yield Scored(
            one, [score_periods(network, resample_at_rates(s.features, s.edges)) for s in shots]
        )


def calibrate(networks: Mapping[int | None, PeriodNetwork], scored: Sequence[Scored]) -> None:
    """`networks` are keyed by the fold that they did not see, and are fitted without that fold."""
    segments = [(one.recording, *row) for one in scored for row in labelled_segments(one)]
    for fold, network in networks.items():
        rows = [row for row in segments if fold is None or row[0].fold != fold]
        predictors = np.reshape([row[1] for row in rows], (-1, SEGMENT_PREDICTORS))
        is_action = np.array([row[2] for row in rows], bool)
        weights = np.array([_weight_of(row[0], row[2]) for row in rows])
        # More evidence must never make an action less likely, whatever the sample suggests.
        fitted = fit_logistic(predictors, is_action, weights, rising=True)
        network.classifier.copy_(torch.from_numpy(fitted))
    counts = [
        (one.recording.fold, *_judged_count(one, networks[one.recording.fold]))
        for one in scored
        if one.recording.label is not None
    ]
    for fold, network in networks.items():
        judged = [row for row in counts if row[0] != fold]
        predictors = np.reshape([row[1] for row in judged], (-1, COUNT_PREDICTORS))
        fitted = fit_logistic(predictors, np.array([row[2] for row in judged], bool))
        network.confidence.copy_(torch.from_numpy(fitted))


def labelled_segments(scored: Scored) -> Iterator[tuple[Floats, bool]]:
    """The predictors of each segment that the classifier would see, and whether it is an action."""
    recording = scored.recording
    for scores in scored.shots:
        found = hypothesis_along(likeliest_path(scores.probabilities), scores)
        found = found if found.count else hypothesis_without_pauses(scores)
        rows = segment_predictors(found.segments, found.path)
        for segment, predictors in zip(found.segments, rows, strict=True):
            labelled = np.ptp(np.interp(segment.times[[0, -1]], recording.edges, recording.done))
            yield (
                predictors,
                bool(1 / _LARGEST_FACTOR < labelled / segment.cycles < _LARGEST_FACTOR),
            )


def _weight_of(recording: Recording, is_action: bool) -> float:
    if is_action:
        return _ONE_REPETITION if recording.label == 1 else 1
    return _NO_ACTION if recording.done[-1] else _NOTHING_REPEATS


def _judged_count(scored: Scored, network: PeriodNetwork) -> tuple[Floats, bool]:
    """The predictors of the shot with most repetitions, and whether it is counted within one."""
    recording, classifier = scored.recording, network.classifier.numpy()
    shots = [decode(replace(scores, classifier=classifier)) for scores in scored.shots]
    found = max(shots, key=lambda shot: shot.count)
    features = found.scores.features
    span = features.times(0, len(features))[[0, -1]]
    share = np.ptp(np.interp(span, recording.edges, recording.done)) / (recording.done[-1] or 1)
    return predictors_of(found), abs(found.count - round(share * (recording.label or 0))) <= 1


def fit_logistic(
    predictors: Floats,
    outcomes: NDArray[np.bool_],
    weights: Floats | float = 1,
    rising: bool = False,
) -> Floats:
    """Ridge logistic regression. With `rising`, only the first coefficient may be negative."""
    signs, size = np.where(outcomes, 1, -1), predictors.shape[1]

    def cost(coefficients: Floats) -> float:
        likelihood = (weights * log_expit(signs * (predictors @ coefficients))).sum()
        return float(_RIDGE * coefficients @ coefficients / 2 - likelihood)

    bounds = [(0 if rising and number else None, None) for number in range(size)]
    return minimize(cost, np.zeros(size), bounds=bounds).x
