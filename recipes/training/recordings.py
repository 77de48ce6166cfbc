"""The corpus as training material: where each recording's repetitions lie, and its weight."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from heads.dense.head import cycles_seen
from heads.dense.network import PeriodNetwork
from heads.inputs.targets import Floats, cycles_done
from recipes.datasets import COUNTIX, NOTHING
from recipes.features import LIGHT, POSES, Encoded, Real
from recipes.training.examples import Recording

# The share of the recorded examples that each kind makes up.
_SHARES = {
    "real": 0.22,
    "real, idle": 0.08,
    "poses": 0.12,
    "again": 0.18,
    "again, idle": 0.08,
    "looped": 0.06,
    "idle": 0.1,
    "drawn": 0.13,
    "frozen": 0.03,
}
_OTHER_ENCODER = 0.7  # the weight of a recording that is not `light`'s
_AGREES = 0.15  # of a count


def recordings_of(
    real: Sequence[Real], made: Sequence[Encoded], network: PeriodNetwork
) -> list[Recording]:
    """`network` places the counts that come with no cycles. It must have seen no real clip."""
    kinds = defaultdict(list)
    for item in real:
        done, sample = _done(item, network), item.sample
        if done is not None and sample.features[0].any():
            kind = "real, idle" if item.clip.dataset == NOTHING else "real"
            kinds[POSES if item.encoding == POSES else kind].append((item, done, item.clip.fold))
    for item in made:
        frames = np.append(0, item.made.rate.cumsum())
        done = np.interp(
            item.sample.edges, np.linspace(0, item.sample.edges[-1], len(frames)), frames
        )
        kind = item.made.path.stem
        if kind.startswith(("again", "paused")):
            kind = "again" if done.any() else "again, idle"
        kinds[kind].append((item, done, item.made.fold))
    recordings = []
    for kind, members in kinds.items():
        weights = [1 if item.encoding == LIGHT else _OTHER_ENCODER for item, _, _ in members]
        for (item, done, fold), weight in zip(members, weights, strict=True):
            features, share = item.sample.features[0].numpy(), _SHARES[kind] * weight / sum(weights)
            recordings.append(Recording(features, item.sample.edges, done, fold, share))
    return recordings


def _done(item: Real, network: PeriodNetwork) -> Floats | None:
    """None where a count cannot be placed with any confidence."""
    sample = item.sample
    if sample.cycles is not None:
        return cycles_done(sample.cycles, sample.edges)
    if not sample.count:
        return np.zeros(len(sample.edges))
    seen = cycles_seen(network, sample)
    misses = np.abs(seen[-1] * np.array([1, 2]) - sample.count)  # The label may count strokes.
    if seen[-1] > 1.5 and misses.min() <= max(1, _AGREES * sample.count):
        return seen * sample.count / seen[-1]
    is_trimmed = item.clip.dataset == COUNTIX
    return np.linspace(0, sample.count, len(sample.edges)) if is_trimmed else None
