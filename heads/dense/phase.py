"""Lock a segment's phase to the features, as a phase vocoder does, so that errors do not add up.

A phase is the number of cycles done at each sample edge, from the sample `first` on.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import solveh_banded

from heads.dense.distances import balance
from heads.dense.resampling import ResampledFeatures
from heads.inputs.targets import Floats

# An analysis frame is two reaches long, and frames are half a reach apart. Short frames follow
# uneven cycles. Long frames then suppress the harmonics that alias in a fast action.
_REACHES = (1, 1, 3)  # in cycles
_LAGS = (2, 4)  # in frames
_SAMPLES_AT_ONCE = 600
_TEMPLATE_CYCLES = 12
_TRUST = 0.02  # the weight of the network's own rate, where a perfect match weighs 1


def lock_phase(features: ResampledFeatures, first: int, phase: Floats) -> Floats:
    """Correct a phase that starts at zero, so that samples a whole cycle apart are alike."""
    harmonic = _clearest_harmonic(features, first, phase)
    phase = phase * harmonic
    for reach in _REACHES:
        centres, matches = _matches(features, first, phase, reach)
        if len(centres) > _LAGS[0]:
            phase = phase + np.interp(phase, centres, _corrections(matches))
            phase = np.maximum.accumulate(phase - phase[0])
    return phase / harmonic


def turning_point(
    features: ResampledFeatures, first: int, phase: Floats, candidates: Floats
) -> float:
    """The candidate phase whose pose is farthest from the pose half a cycle later."""
    middles = _middles(_opening(phase))
    nearness = torch.from_numpy(8 * np.cos(2 * np.pi * (middles - candidates[:, None]))).float()
    contrast = nearness.softmax(1) - (-nearness).softmax(1)
    reach = (contrast @ balance(features.window(first, first + len(middles)))).norm(dim=1)
    return float(candidates[int(reach.argmax())])


def _clearest_harmonic(features: ResampledFeatures, first: int, phase: Floats) -> int:
    """Choose the harmonic to lock to: a cycle of two equal strokes has no fundamental."""
    fastest = np.clip(len(phase) / phase[-1] // 4, 1, 3)
    clarity = [
        np.abs(_matches(features, first, _opening(phase) * harmonic, harmonic)[1]).sum()
        for harmonic in range(1, int(fastest) + 1)
    ]
    return 1 if clarity[0] >= 0.6 * max(clarity) else 1 + int(np.argmax(clarity))


def _matches(
    features: ResampledFeatures, first: int, phase: Floats, reach: int
) -> tuple[Floats, NDArray[np.complex128]]:
    """The frames' centres, and [frames, lags] of their complex correlations with later frames.

    The angle of one is how far the action gets ahead of `phase` between the two frames.
    """
    frames = max(int(2 * phase[-1] / reach) - 2, 0)
    centres = (phase[-1] + reach * (np.arange(frames) - (frames - 1) / 2)) / 2
    middles, speed = _middles(phase), np.diff(phase)
    matches = np.zeros((frames, len(_LAGS)), complex)
    at_once = max(4, _SAMPLES_AT_ONCE * frames // len(phase))
    for start in range(0, frames - _LAGS[0], at_once):
        part = centres[start : start + at_once + _LAGS[-1]]
        low, high = np.searchsorted(middles, [part[0] - reach, part[-1] + reach])
        offsets = ((middles[low:high] - part[:, None]) / reach).clip(-1, 1)
        window = np.cos(np.pi / 2 * offsets) ** 2 * speed[low:high] + 1e-12
        wave = np.exp(-2j * np.pi * middles[low:high])
        wave = window * (wave - (window @ wave / window.sum(1))[:, None])  # removes the mean
        balanced = balance(features.window(first + low, first + high))
        parts = torch.from_numpy(np.stack([wave.real, wave.imag])).float() @ balanced
        spectra = torch.complex(*(parts / (parts.square().sum((0, 2)).sqrt()[:, None] + 1e-9)))
        for column, lag in enumerate(_LAGS):
            found = torch.linalg.vecdot(spectra[:-lag], spectra[lag:])[:at_once]
            matches[start : start + len(found), column] = found.numpy()
    return centres, matches


def _corrections(matches: NDArray[np.complex128]) -> Floats:
    """The shift of each frame, in cycles, that agrees best with the matches."""
    frames = len(matches)
    terms = [(1, np.full(frames - 1, _TRUST), np.zeros(frames - 1))]
    for lag, match in zip(_LAGS, matches.T, strict=True):
        terms.append((lag, np.abs(match[:-lag]) ** 4, np.angle(match[:-lag]) / (2 * np.pi)))
    # The normal equations of a weighted least squares. Row `lag` is that diagonal of the matrix.
    bands, pull = np.zeros((_LAGS[-1] + 1, frames)), np.zeros(frames)
    bands[0] = 1e-9
    for lag, weights, lead in terms:
        bands[0, :-lag] += weights
        bands[0, lag:] += weights
        bands[lag, :-lag] -= weights
        pull[:-lag] -= weights * lead
        pull[lag:] += weights * lead
    return solveh_banded(bands[:frames], pull, lower=True)


def _opening(phase: Floats) -> Floats:
    return phase[: np.searchsorted(phase, _TEMPLATE_CYCLES) + 1]


def _middles(phase: Floats) -> Floats:
    return (phase[:-1] + phase[1:]) / 2
