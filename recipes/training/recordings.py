"""Turn features into recordings: label each with its repetitions, and weigh it for sampling."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from data.support.console import log
from heads.dense.network import PeriodNetwork
from heads.inputs.samples import Sample
from heads.inputs.targets import Floats
from recipes.features import LIGHT, POSES, MadeFeatures, RealFeatures
from recipes.training.examples import Recording
from recipes.training.placing import repetitions_done

# How often each kind of recording is drawn. In an idle one, nothing repeats.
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
_OTHER_ENCODER = 0.7  # the weight of a recording whose features are not from `light`


def recordings_of(
    real: Sequence[RealFeatures], made: Sequence[MadeFeatures], network: PeriodNetwork
) -> list[Recording]:
    """`network` places the counts that come with no cycles. It must have seen no real clip."""
    kinds, unplaced = defaultdict(list), 0
    for clip, encoder, sample in real:
        done = repetitions_done(sample, network, clip.source.is_trimmed)
        if done is None or not sample.features[0].any():
            unplaced += 1
            continue
        kind = POSES if encoder == POSES else "real" if clip.count else "real, idle"
        kinds[kind].append(_recording(sample, done, clip.fold, encoder))
    log.info("%d of %d real recordings are left out: no cycles were found.", unplaced, len(real))
    for video, encoder, sample in made:
        by_frame = np.append(0, video.rate.cumsum())
        done = np.interp(sample.edges, np.linspace(0, sample.edges[-1], len(by_frame)), by_frame)
        kind = video.path.stem
        if kind.startswith(("again", "paused")):
            kind = "again" if done.any() else "again, idle"
        kinds[kind].append(_recording(sample, done, video.fold, encoder))
    totals = {kind: sum(one.weight for one in members) for kind, members in kinds.items()}
    return [
        one._replace(weight=_SHARES[kind] * one.weight / totals[kind])
        for kind, members in kinds.items()
        for one in members
    ]


def _recording(sample: Sample, done: Floats, fold: int | None, encoder: str) -> Recording:
    weight = 1 if encoder == LIGHT else _OTHER_ENCODER
    return Recording(sample.features[0].numpy(), sample.edges, done, fold, weight)
