"""Count one video, or one stretch of it."""

import numpy as np
import torch
from numpy.typing import NDArray

from heads.base import Count
from heads.dense.bouts import TimeRange, density_of
from heads.dense.confidence import confidence_of
from heads.dense.network import PeriodNetwork
from heads.dense.reading import Reading, read_video
from heads.dense.verdict import alternatives_to, doubt_about
from heads.inputs.targets import Floats


@torch.no_grad()
def count_repetitions(
    network: PeriodNetwork,
    features: NDArray[np.floating],
    edges: Floats,
    first_cycle: TimeRange | None = None,
    repeats: bool = False,
) -> Count:
    """Count features [tokens, ..., channels] whose tokens own the spans `edges`, in seconds."""
    reading = read_video(network, features, edges, first_cycle, repeats)
    return count_of(reading, edges, network.calibration.cpu().numpy(), first_cycle)


def count_of(
    reading: Reading, edges: Floats, calibration: Floats, first_cycle: TimeRange | None = None
) -> Count:
    spans = [np.empty((0, 2)), *(bout.spans(first_cycle) for bout in reading.bouts)]
    confidence = round(float(confidence_of(reading.signs(), calibration)), 3)
    # A marked cycle has settled what one repetition is.
    alternatives = () if first_cycle else alternatives_to(reading)
    doubt = doubt_about(reading, confidence, bool(alternatives))
    density = density_of(reading.bouts, edges)
    return Count(density, edges, np.concatenate(spans), confidence, doubt, alternatives)
