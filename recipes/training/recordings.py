"""Turn features into recordings: label each with its repetitions, and weigh it for sampling."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from data.support.console import log
from heads.dense.network import PeriodNetwork
from heads.inputs.samples import Sample
from heads.inputs.targets import Floats
from recipes.features import LIGHT, POSES, MadeFeatures, RealFeatures, Refilmed
from recipes.training.examples import Recording
from recipes.training.placing import repetitions_done

# How often each kind of recording is drawn. In an idle one, nothing repeats.
_SHARES = {
    "real": 0.32,
    "real, once": 0.04,
    "real, idle": 0.13,
    "refilmed": 0.16,
    "refilmed, idle": 0.055,
    "still": 0.05,
    "poses": 0.11,
    "again": 0.04,
    "again, idle": 0.02,
    "idle": 0.04,
    "drawn": 0.1,
    "exact": 0.05,
    "frozen": 0.03,
}
_REAL_KINDS = {0: "real, idle", 1: "real, once"}
_OTHER_ENCODER = 0.7  # the weight of a recording whose features are not from `light`


def recordings_of(
    real: Sequence[RealFeatures],
    refilmed: Refilmed,
    made: Sequence[MadeFeatures],
    network: PeriodNetwork,
) -> list[Recording]:
    """`network` places the counts that come with no cycles. It must have seen no real clip."""
    kinds, unplaced = defaultdict(list), 0
    in_group = Counter(item.clip.group for item in real)
    takes = defaultdict(list)
    for clip, _, sample in refilmed.takes:
        takes[clip.source, clip.row.id].append(sample)
    for clip, encoder, sample in real:
        done: Floats | None
        if len(ranges := clip.ranges()):
            starts, ends, cycles = ranges.T
            done = ((sample.edges[:, None] - starts) / (ends - starts)).clip(0, 1) @ cycles
        else:
            done = repetitions_done(sample, network, clip.source.is_trimmed)
        if done is None or not sample.features[0].any():
            unplaced += 1
            continue
        kind = POSES if encoder == POSES else _REAL_KINDS.get(clip.count, "real")
        # A long clip has more to teach than a short one, and a group's clips are much alike.
        weight = (np.ptp(sample.edges).clip(2, 24) / in_group[clip.group]) ** 0.4
        kinds[kind].append(
            _recording(sample, done, clip.fold, encoder, weight)._replace(label=clip.count)
        )
        for take in takes.pop((clip.source, clip.row.id), []):
            own = np.interp(take.edges, sample.edges, done)
            kind = "refilmed" if np.ptp(own) else "refilmed, idle"
            recording = _recording(take, own - own[0], clip.fold, LIGHT, weight)
            is_whole = np.isclose(np.ptp(own), done[-1], atol=0.02)
            kinds[kind].append(recording._replace(label=clip.count if is_whole else None))
    log.info("%d of %d real recordings are left out: no cycles were found.", unplaced, len(real))
    for clip, encoder, sample in refilmed.stills:
        kinds["still"].append(_recording(sample, np.zeros(len(sample.edges)), clip.fold, encoder))
    for video, encoder, sample in made:
        by_frame = np.append(0, video.rate.cumsum())
        done = np.interp(sample.edges, np.linspace(0, sample.edges[-1], len(by_frame)), by_frame)
        kind = video.path.stem
        if kind == "again" and not done.any():
            kind = "again, idle"
        kinds[kind].append(_recording(sample, done, video.fold, encoder))
    totals = {kind: sum(one.weight for one in members) for kind, members in kinds.items()}
    return [
        one._replace(weight=_SHARES[kind] * one.weight / totals[kind])
        for kind, members in kinds.items()
        for one in members
    ]


def _recording(
    sample: Sample, done: Floats, fold: int | None, encoder: str, weight: float = 1
) -> Recording:
    weight *= 1 if encoder == LIGHT else _OTHER_ENCODER
    return Recording(sample.features[0].numpy(), sample.edges, done, fold, weight)
