"""The probability that a count is within one: a logistic regression on a few signs."""

import numpy as np
from scipy.special import expit, log_expit

from heads.inputs.targets import Floats

SIGN_SIZE = 6

_LEAST = 0.02  # is added before a logarithm is taken
_RIDGE = 0.3  # keeps the weights modest, since misses are few


def signs_of_count(count: int, support: float, share_seen: float) -> Floats:
    """`support` is the mean probability of the periods that were counted."""
    odds = (support + _LEAST) / (1 - support + _LEAST)
    return np.array([1, np.log(odds), np.log(count), 0, 0, np.log(share_seen + _LEAST)])


def signs_of_zero(rhythmic: float, share_seen: float) -> Floats:
    """`rhythmic` is the share of the video in which the network expects repetitions."""
    return np.array([0, 0, 0, 1, np.log(rhythmic + _LEAST), np.log(share_seen + _LEAST)])


def confidence_of(signs: Floats, calibration: Floats) -> Floats:
    return expit(signs @ calibration)


def fit_calibration(signs: Floats, within_one: Floats) -> Floats:
    """From counts [n, SIGN_SIZE] that were made by networks that had not seen their videos."""
    from scipy.optimize import minimize

    outcomes = np.where(within_one, 1, -1)

    def cost(weights: Floats) -> float:
        return float(_RIDGE * weights @ weights / 2 - log_expit(outcomes * (signs @ weights)).sum())

    return minimize(cost, np.zeros(SIGN_SIZE)).x
