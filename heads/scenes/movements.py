"""Comparing repetitions by the look of their movement, whatever their phase and tempo."""

import numpy as np

from heads.inputs.targets import Floats
from heads.scenes.clips import Clip, TimeRange, Vectors

_POSES = 8  # that stand for a repetition
_NEIGHBOURS = 3  # repetitions on each side of a possible change
_BRIEFEST = 2.5  # seconds of an action: less is a hand that moves on while it works
_SAME = 0.7  # the similarity below which two perfectly regular actions differ
_REGULAR = 0.85  # the similarity that a lone repetition is taken to have to its own kind
_AKIN = 0.55  # of the similarity within an action, which a later set of it needs
_LOOSE = 0.75  # of the steadiest action's similarity: less may be a stride
_STEADY = 0.7  # the similarity of an action that stays in one place
_TRAVEL = 0.3  # of the picture's width, which strides cover
_EVEN = 0.3  # of the clearest pose: less says little about which action it belongs to


def samples_of(clip: Clip, spans: Floats | TimeRange) -> Vectors:
    """[..., poses, features], spread over each span."""
    starts, ends = np.split(np.asarray(spans), 2, axis=-1)
    return clip.vectors(
        clip.token_at(starts + (ends - starts) * (np.arange(_POSES) + 0.5) / _POSES)
    )


def movement_of(clip: Clip, span: Floats | TimeRange) -> Vectors:
    """Poses about their mean, scaled so that their similarity to themselves is one."""
    poses = samples_of(clip, span)
    poses -= poses.mean(0)
    return poses / (np.linalg.norm(poses @ poses.T) ** 0.5 + 1e-20)


def similarity(one: Vectors, other: Vectors) -> float:
    """From 0 to 1: how far two movements change the same features (the RV coefficient's root)."""
    return float(np.linalg.norm(one @ other.T))


def is_same_action(ones: list[Vectors], others: list[Vectors]) -> bool:
    """From a few movements of each."""
    between = float(np.median([similarity(one, other) for one in ones for other in others]))
    within = [float(np.mean([*map(similarity, few, few[1:])])) for few in (ones, others) if few[1:]]
    # Two irregular actions show no contrast, but that does not make them one.
    is_akin = between >= _AKIN * max(within, default=_REGULAR)
    return is_akin and _contrast(between, min(within, default=_REGULAR)) < 1


class Movements:
    """How alike each of a clip's repetitions is to the few that follow it."""

    def __init__(self, clip: Clip, spans: Floats) -> None:
        self._alike = np.full((len(spans), 2 * _NEIGHBOURS), np.nan)  # [repetitions, distance]
        self._spans, self._centres = spans, np.zeros(len(spans))
        recent: list[Vectors] = []
        for i, span in enumerate(spans):
            recent = [movement_of(clip, span), *recent[: 2 * _NEIGHBOURS - 1]]
            for distance, earlier in enumerate(recent):
                self._alike[i - distance, distance] = similarity(recent[0], earlier)
            self._centres[i] = _centre(recent[0], clip.grid)

    def strides(self) -> np.ndarray:
        """Which repetitions cross the picture, in a clip where some action stays in one place."""
        best = np.zeros(len(self._alike))
        for distance in (1, 2):  # Alternate strokes are alike too.
            alike = self._alike[:-distance, distance]
            best[:-distance] = np.maximum(best[:-distance], alike)
            best[distance:] = np.maximum(best[distance:], alike)
        steadiest = best.max(initial=0)
        is_stride = (best < _LOOSE * steadiest) & (steadiest >= _STEADY)
        # Before each repetition, and after the last.
        is_break = np.pad(self._spans[1:, 0] > self._spans[:-1, 1], 1, constant_values=True)
        for first, last in runs_of(is_stride):
            route = self._centres[max(first - 1, 0) : last + 1]
            if is_break[first] and is_break[last]:
                is_walk = float(np.ptp(route)) >= _TRAVEL
            else:  # It must lead to or from the action, and one odd repetition is no walk.
                is_open = is_break[first] or is_break[last]
                is_walk = is_open and last - first > 1 and abs(route[-1] - route[0]) >= _TRAVEL
            is_stride[first:last] = is_walk
        return is_stride

    def changes(self, first: int, last: int) -> list[int]:
        """The repetitions, among some, that begin another action."""
        contrasts = {at: self._contrast_at(first, at, last) for at in range(first + 2, last - 1)}
        found: list[int] = []
        for at in sorted(contrasts, key=contrasts.__getitem__, reverse=True):
            if contrasts[at] >= 1 and all(abs(at - other) > 1 for other in found):
                # A change that was found already may explain this one.
                low = max((other for other in found if other < at), default=first)
                high = min((other for other in found if other > at), default=last)
                found += [at] if self._contrast_at(low, at, high) >= 1 else []
        return sorted(found)

    def _contrast_at(self, first: int, at: int, last: int) -> float:
        starts, ends = self._spans.T
        if min(ends[at - 1] - starts[first], ends[last - 1] - starts[at]) < _BRIEFEST:
            return 0
        before = np.arange(max(first, at - _NEIGHBOURS), at)[:, None]
        after = np.arange(at, min(last, at + _NEIGHBOURS))
        within = min(self._alike[side[:-1], 1].mean() for side in (before, after))
        return _contrast(self._alike[before, after - before].mean(), within)


def change_between(clip: Clip, before: Floats | TimeRange, after: Floats | TimeRange) -> int:
    """The token at which poses like those of one span give way to those of a later one."""
    first, last = clip.token_at([before[1], after[0]])
    if first >= last:
        return int(last)
    poses = clip.vectors(slice(first, last))
    earlier, later = (_nearest(poses, samples_of(clip, span)) for span in (before, after))
    # Poses that both actions have, such as standing, favour neither: then the middle is taken.
    leaning = (earlier - later) / (np.abs(earlier - later).max() + 1e-20)
    leaning += np.linspace(-1, 1, len(poses)) * _EVEN
    return int(first + np.append(0, leaning.cumsum()).argmin())


def runs_of(flags: np.ndarray) -> list[list[int]]:
    """The first and the end of each run of true values."""
    return np.flatnonzero(np.diff(np.pad(flags, 1))).reshape(-1, 2).tolist()


def _contrast(between: float, within: float) -> float:
    """From 1 on, two actions differ. The less regular they are, the more it takes."""
    return float(_SAME * within**2 / (between + 1e-9))


def _nearest(poses: Vectors, others: Vectors) -> Floats:
    return np.min([np.square(poses - other).sum(1) for other in others], axis=0)


def _centre(movement: Vectors, grid: int) -> float:
    """Where it happens, as a share of the picture's width."""
    energy = np.square(movement).reshape(len(movement), grid, grid, -1).sum((0, 3))
    weights = (energy / (energy.max() + 1e-20)) ** 3 + 1e-20  # Faint cells would pull it inwards.
    return float(np.average(np.linspace(0, 1, grid), weights=weights.sum(0)))
