"""How well predicted counts agree with checked ones, in the terms that studies report."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from data.prediction import Agreement, Prediction

_LIMIT = 1.96  # standard deviations, within which 95% of normal differences lie


def count_pairs(predictions: Sequence[Prediction]) -> list[tuple[int, int]]:
    """The predicted and the labelled count of each video that has both."""
    compared = (one for one in predictions if not one.corrected)
    return [(one.count, one.labelled) for one in compared if one.labelled is not None]


def agreement_of(pairs: Sequence[tuple[int, int]]) -> Agreement | None:
    if not pairs:
        return None
    counts = np.array(pairs, float)
    differences = counts[:, 0] - counts[:, 1]
    bias, errors, limits = differences.mean(), np.abs(differences), None
    if len(pairs) > 1:
        spread = _LIMIT * differences.std(ddof=1)
        limits = _rounded(bias - spread), _rounded(bias + spread)
    return Agreement(
        videos=len(pairs),
        bias=_rounded(bias),
        limits=limits,
        icc=intraclass_correlation(counts),
        mean_absolute_error=_rounded(errors.mean()),
        exact=_rounded((errors == 0).mean()),
        within_one=_rounded((errors <= 1).mean()),
    )


def intraclass_correlation(ratings: NDArray[np.float64]) -> float | None:
    """ICC(2,1) of Shrout and Fleiss (1979), for a row for each target and a column for each rater.

    It is undefined for one target, and where neither the targets nor the raters differ.
    """
    targets, raters = ratings.shape
    if targets < 2:
        return None
    by_target, by_rater = ratings.mean(axis=1, keepdims=True), ratings.mean(axis=0)
    residuals = ratings - by_target - by_rater + ratings.mean()
    # The mean squares of a two-way analysis of variance.
    between_targets, between_raters = raters * by_target.var(ddof=1), targets * by_rater.var(ddof=1)
    error = np.square(residuals).sum() / ((targets - 1) * (raters - 1))
    total = between_targets + (raters - 1) * error + raters * (between_raters - error) / targets
    return None if np.isclose(total, 0) else _rounded((between_targets - error) / total)


def _rounded(value: float) -> float:
    return round(float(value), 6) + 0.0  # never -0.0
