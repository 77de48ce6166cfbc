"""Clustering the cells of the picture into subjects, with two fitted classifiers.

One gives the odds that two cells show different things, by which cells are merged into clusters.
The other decides whether two clusters are two subjects, and not parts or background.
"""

import numpy as np

from heads.inputs.targets import Floats
from heads.scenes.classifiers import Classifier
from heads.scenes.rhythms import Rhythms

MOST_SUBJECTS = 8


def odds_of_pairs(classifier: Classifier, predictors: Floats) -> Floats:
    """[n, n]: log odds that do not depend on which of the two comes first."""
    odds = classifier.log_odds(predictors)
    return (odds + odds.T) / 2


def merged(rhythm: Floats, apart: Floats) -> Floats:
    """Average-linkage clustering, until the log odds `apart` are positive for any two clusters.

    Returns [clusters, cells]: the rhythm of each one's own cells. The strongest is first.
    """
    weights, sums, apart = np.diag(rhythm), rhythm.copy(), apart.copy()
    np.fill_diagonal(apart, np.inf)
    while apart.min() < 0:
        both = one, other = list(divmod(int(apart.argmin()), len(apart)))
        apart[one] = apart[:, one] = sums[both] @ apart[both] / sums[both].sum()
        apart[other] = apart[:, other] = np.inf
        weights[one] += weights[other]
        sums[both] = sums[both].sum(), 0
    return weights[np.argsort(-sums)[: np.count_nonzero(sums)]]


def cluster_predictors(weights: Floats, rhythms: Rhythms, apart: Floats) -> Floats:
    """[clusters, clusters, n]: the means of their cells' predictors, across and within them."""
    shares = weights / weights.sum(1, keepdims=True)
    means = shares @ np.tensordot(shares, np.dstack([rhythms.predictors, apart]), 1)
    within = means.diagonal().T
    cosines = means[..., :2] / np.sqrt(within[:, None, :2] * within[:, :2]).clip(1e-20)
    sizes = np.log([weights.sum(1) / weights.sum() + 1e-3, np.square(shares).sum(1)]).T
    each = np.broadcast_to(np.hstack([within[:, [0, 1, -1]], sizes]), (*means.shape[:2], 5))
    return np.dstack([means, cosines, each, each.swapaxes(0, 1)])


def subjects_among(odds: Floats) -> dict[int, float]:
    """Each cluster that is separate from all stronger subjects, with the log odds of that."""
    kept = {0: 0.0}
    for cluster in range(1, len(odds)):
        if (least := odds[cluster, [*kept]].min()) > 0 and len(kept) < MOST_SUBJECTS:
            kept[cluster] = least
    return kept | {0: max(kept.values())}
