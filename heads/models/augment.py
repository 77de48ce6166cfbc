"""Data augmentation on cached features."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from data.views import SAMPLES_PER_CYCLE
from heads.inputs.samples import Sample
from heads.inputs.targets import Floats
from heads.recipes import Augment

_COUNTS = (1.5, 30)  # Retimed videos have this many cycles, log-uniformly.
_SHORTEST = 0.7  # of the video's length: stretching further would repeat most tokens
_TEMPO_JITTER = 0.1
_MOST_FLIPPED = 0.3  # of the channels, in each round of a retimed video
_RESTING = 0.05  # A video has no pause if less than this share of it is outside its cycles.
_LONGEST_PAUSE = 10  # first cycles
_FIDGET = (2, 12)  # tokens, between which the pose of a pause changes course


def augmented(sample: Sample, shares: Augment, rng: np.random.Generator) -> Sample:
    if rng.random() < shares.retime:
        sample = retimed(sample, rng)
    if rng.random() < shares.reverse:
        sample = reversed_in_time(sample)
    if rng.random() < shares.scramble:
        sample = scrambled(sample, rng)
    return sample


def scrambled(sample: Sample, rng: np.random.Generator) -> Sample:
    """Flip the sign of random channels. This keeps distances, and hides the video's appearance."""
    signs = _signs(sample, 1, 0.5, rng)
    return replace(sample, features=tuple(view * signs for view in sample.features))


def reversed_in_time(sample: Sample) -> Sample:
    mirror = sample.edges[0] + sample.edges[-1]
    cycles = None if sample.cycles is None else mirror - sample.cycles[::-1, ::-1]
    views = zip(sample.features, sample.shown_at, strict=True)
    features = tuple(_nearest(view, shown, mirror - shown) for view, shown in views)
    return replace(sample, features=features, cycles=cycles)


def retimed(sample: Sample, rng: np.random.Generator) -> Sample:
    """Resample consecutive whole cycles, looped if needed, into the same number of tokens."""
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


def paused(sample: Sample, rng: np.random.Generator) -> Sample:
    """Add a pause before or after a cycle of the `cycle` view, in which the pose wanders.

    A video that has no pause is not changed, so that no pauses are learned from trimmed clips.
    """
    edges, cycles, first = sample.edges, sample.cycles, sample.first_token or 0
    if cycles is None or np.diff(cycles).sum() >= (1 - _RESTING) * (edges[-1] - edges[0]):
        return sample
    at = int(np.abs(edges - rng.choice([*cycles[:, 0], cycles[-1, 1]])).argmin())
    if first < at < first + SAMPLES_PER_CYCLE:
        return sample
    view, shown = sample.features[0], sample.shown_at[0]
    pairs = int(rng.integers(1, max(2, min(2 * _LONGEST_PAUSE, sample.tokens // 2))))
    # Windows overlap, so the view's tokens come in similar pairs. The pause's tokens do too.
    poses = (np.arange(2 * pairs) + (at - first + 1) % 2) // 2
    pause = view[min(at, sample.tokens - 1)] + _wandering(view.float(), pairs + 1, rng)[poses]
    step = (edges[first + SAMPLES_PER_CYCLE] - edges[first]) / SAMPLES_PER_CYCLE
    added = step * np.arange(1, len(pause) + 1)

    def stretched(times: Floats, kept: int) -> Floats:
        return np.concatenate([times[:kept], edges[at] + added, times[kept:] + added[-1]])

    return replace(
        sample,
        features=(torch.cat([view[:at], pause.to(view.dtype), view[at:]]),),
        edges=stretched(edges, at + 1),
        shown_at=(stretched(shown, at),),
        cycles=cycles + added[-1] * (cycles.mean(1, keepdims=True) > edges[at]),
        first_token=first + len(pause) if at <= first else first,
    )


def _wandering(view: Tensor, poses: int, rng: np.random.Generator) -> Tensor:
    """A smooth random path from zero, along the video's own movements or sign-flipped ones."""
    movements = (view - view.mean(0)).flatten(1)
    knots = max(2, int(2 * poses / rng.uniform(*_FIDGET)) + 1)
    path = (
        torch.from_numpy(rng.normal(0, len(view) ** -0.5, (knots, len(view)))).float() @ movements
    )
    if rng.random() < 0.5:
        path = path * torch.from_numpy(rng.choice([-1, 1], path.shape[1]))
    path = F.interpolate(path.T[None], poses, mode="linear", align_corners=True)[0].T
    return (rng.random() * (path - path[:1])).unflatten(1, view.shape[1:])


def _nearest(view: Tensor, shown: Floats, wanted: Floats) -> Tensor:
    """The tokens that show the times nearest to those wanted."""
    return view.index_select(0, torch.from_numpy(np.abs(wanted[:, None] - shown).argmin(1)))


def _signs(sample: Sample, rows: int, flipped: float, rng: np.random.Generator) -> Tensor:
    view = sample.features[0]
    return 1 - 2 * torch.from_numpy(rng.random((rows, *view.shape[1:])) < flipped).to(view.dtype)
