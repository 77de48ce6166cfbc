"""New training videos from cached features."""

from dataclasses import replace

import numpy as np
import torch

from heads.recipes import Augment
from heads.samples import Sample
from heads.targets import Floats

_COUNTS = (1.5, 30)  # Retimed videos have this many cycles, log-uniformly.
_SHORTEST = 0.7  # of the video's length: stretching further would repeat most tokens
_TEMPO_JITTER = 0.1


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
    first = sample.features[0]
    signs = torch.from_numpy(rng.choice([-1.0, 1.0], first.shape[1:])).to(first.dtype)
    return replace(sample, features=tuple(view * signs for view in sample.features))


def reversed_in_time(sample: Sample) -> Sample:
    mirror = sample.edges[0] + sample.edges[-1]
    cycles = None if sample.cycles is None else mirror - sample.cycles[::-1, ::-1]
    times = [mirror - shown for shown in sample.shown_at]
    return replace(_showing(sample, times), cycles=cycles)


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

    def source_time(times: Floats) -> Floats:
        piece = np.searchsorted(begins, times, "right") - 1
        return cuts[order[piece]] + (times - begins[piece]) / stretch[piece]

    cycles = sample.cycles
    if cycles is not None:
        cycles = begins[:, None] + (cycles[order] - cuts[order, None]) * stretch[:, None]
        cycles = cycles.clip(start, end)
    shown = _showing(sample, [source_time(times) for times in sample.shown_at])
    return replace(shown, count=per_piece * len(order), cycles=cycles)


def _showing(sample: Sample, times: list[Floats]) -> Sample:
    """Fill each view's tokens with those of its own that lie nearest to the given times."""
    features = tuple(
        view.index_select(0, torch.from_numpy(np.abs(wanted[:, None] - shown).argmin(1)))
        for view, shown, wanted in zip(sample.features, sample.shown_at, times, strict=True)
    )
    return replace(sample, features=features)
