"""New training videos from cached features."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from heads.recipes import Augment
from heads.samples import Sample
from heads.targets import Floats

_COUNTS = (1.5, 30)  # Retimed videos have this many cycles, log-uniformly.
_SHORTEST = 0.7  # of the video's length: stretching further would repeat most tokens
_TEMPO_JITTER = 0.1
_MOST_FLIPPED = 0.3  # of the channels, in each round of a retimed video


def augmented(sample: Sample, shares: Augment, rng: np.random.Generator) -> Sample:
    if rng.random() < shares.retime:
        sample = retimed(sample, rng)
    if rng.random() < shares.reverse:
        sample = reversed_in_time(sample)
    if rng.random() < shares.scramble:
        sample = scrambled(sample, rng)
    return sample


def scrambled(sample: Sample, rng: np.random.Generator) -> Sample:
    """Flip the sign of random channels: distances stay, and what the video shows is lost."""
    signs = _signs(sample, 1, 0.5, rng)
    return replace(sample, features=tuple(view * signs for view in sample.features))


def reversed_in_time(sample: Sample) -> Sample:
    mirror = sample.edges[0] + sample.edges[-1]
    cycles = None if sample.cycles is None else mirror - sample.cycles[::-1, ::-1]
    views = zip(sample.features, sample.shown_at, strict=True)
    features = tuple(_nearest(view, shown, mirror - shown) for view, shown in views)
    return replace(sample, features=features, cycles=cycles)


def retimed(sample: Sample, rng: np.random.Generator) -> Sample:
    """Play a run of whole cycles, going round as often as needed, in the same number of tokens."""
    start, end = sample.edges[[0, -1]]
    # A piece is a cycle and the pause after it. Without cycles, the whole video is one piece.
    cuts = np.array([start, *([] if sample.cycles is None else sample.cycles[1:, 0]), end])
    pieces = len(cuts) - 1
    per_piece = (sample.count or 0) / pieces
    wanted = np.exp(rng.uniform(*np.log(_COUNTS))) / max(per_piece, 1)
    order = (rng.integers(pieces) + np.arange(round(wanted) + pieces)) % pieces
    enough = np.searchsorted(np.cumsum(np.diff(cuts)[order]), _SHORTEST * (end - start)) + 1
    order = order[: max(round(wanted), enough)]

    stretch = np.exp(rng.normal(0, _TEMPO_JITTER, len(order)))
    stretch *= (end - start) / (stretch * np.diff(cuts)[order]).sum()
    begins = start + np.cumsum([0, *(stretch * np.diff(cuts)[order])[:-1]])

    # Real cycles never match exactly, and a head that learns from exact copies misses them.
    signs = _signs(sample, (len(order) - 1) // pieces + 1, rng.uniform(0, _MOST_FLIPPED), rng)
    features = []
    for view, shown in zip(sample.features, sample.shown_at, strict=True):
        piece = np.searchsorted(begins, shown, "right") - 1
        source = cuts[order[piece]] + (shown - begins[piece]) / stretch[piece]
        features.append(_nearest(view, shown, source) * signs[piece // pieces])

    cycles = sample.cycles
    if cycles is not None:
        cycles = begins[:, None] + (cycles[order] - cuts[order, None]) * stretch[:, None]
        cycles = cycles.clip(start, end)
    return replace(sample, features=tuple(features), count=per_piece * len(order), cycles=cycles)


def _nearest(view: Tensor, shown: Floats, wanted: Floats) -> Tensor:
    """The tokens that show the times nearest to those wanted."""
    return view.index_select(0, torch.from_numpy(np.abs(wanted[:, None] - shown).argmin(1)))


def _signs(sample: Sample, rows: int, flipped: float, rng: np.random.Generator) -> Tensor:
    view = sample.features[0]
    return 1 - 2 * torch.from_numpy(rng.random((rows, *view.shape[1:])) < flipped).to(view.dtype)
