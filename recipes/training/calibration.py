"""Fit the logistic regression that gives a count's confidence."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_expit

from heads.dense.confidence import predictors_of
from heads.dense.hypotheses import best_hypothesis
from heads.dense.network import PREDICTORS, PeriodNetwork
from heads.inputs.targets import Floats
from recipes.features import LIGHT, POSES, RealFeatures

_RIDGE = 0.3  # keeps the weights small, since there are few misses to fit


@torch.no_grad()
def calibrate(networks: Mapping[int | None, PeriodNetwork], real: Sequence[RealFeatures]) -> None:
    """Set each network's calibration. `networks` are keyed by the fold that they did not see.

    Each clip is counted by the network that did not see it. A fold's network is calibrated on the
    other folds' counts, so that its confidence can be tested on its own fold.
    """
    items = [item for item in real if item.encoder in (LIGHT, POSES)]
    predictors, within_one = np.empty((len(items), PREDICTORS)), np.empty(len(items), bool)
    for row, (clip, _, sample) in enumerate(items):
        features = sample.features[0].numpy()
        found = best_hypothesis(networks[clip.fold], features, sample.edges, None, False)
        predictors[row], within_one[row] = predictors_of(found), abs(found.count - clip.count) <= 1
    for fold, network in networks.items():
        others = [item.clip.fold != fold for item in items]
        weights = fit_calibration(predictors[others], within_one[others])
        network.calibration.copy_(torch.from_numpy(weights))


def fit_calibration(predictors: Floats, within_one: NDArray[np.bool_]) -> Floats:
    """Ridge logistic regression on predictors [counts, PREDICTORS]."""
    outcomes = np.where(within_one, 1, -1)

    def cost(weights: Floats) -> float:
        likelihood = log_expit(outcomes * (predictors @ weights)).sum()
        return float(_RIDGE * weights @ weights / 2 - likelihood)

    return minimize(cost, np.zeros(PREDICTORS)).x
