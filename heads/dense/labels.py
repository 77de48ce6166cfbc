"""Where in time to lay a count that comes with no cycles."""

import numpy as np

from heads.dense.counting import count_repetitions
from heads.dense.network import PeriodNetwork
from heads.inputs.samples import Sample
from heads.inputs.targets import Floats


def cycles_seen(network: PeriodNetwork, sample: Sample) -> Floats:
    """The cycles that the network sees done by each edge, or else a steady one."""
    density = count_repetitions(network, sample.features[0].numpy(), sample.edges).density
    steady = np.diff(sample.edges) / np.ptp(sample.edges)
    return np.append(0, np.cumsum(density if density.any() else steady))
