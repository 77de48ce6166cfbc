"""Lock a bout's phase to the features, as a phase vocoder does, so that errors do not add up."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve

from heads.dense.tokens import EvenTokens
from heads.targets import Floats

_HOP = 0.5  # cycles between the frames that are compared; each is two cycles long
_LAGS = (2, 4)  # in frames
_FRAMES_AT_ONCE = 32
_TRUST = 0.02  # in the network's own rate, against a perfect match's one


def lock_phase(tokens: EvenTokens, first: int, phase: Floats) -> Floats:
    """Correct the phase, in cycles from zero, at the tick edges from `first` on."""
    for lags in (_LAGS[:1], _LAGS, _LAGS):
        frames = int((phase[-1] - 1.5) / _HOP) + 1
        if frames <= _LAGS[0]:
            break
        centres = phase[-1] / 2 + _HOP * (np.arange(frames) - (frames - 1) / 2)
        matches = _matches(tokens, first, (phase[:-1] + phase[1:]) / 2, centres)
        phase = phase + np.interp(phase, centres, _corrections(matches, lags))
        phase = np.maximum.accumulate(phase - phase[0])
    return phase


def _matches(tokens: EvenTokens, first: int, phase: Floats, centres: Floats) -> np.ndarray:
    """[frames, lags]: each frame's complex correlation with later ones.

    Its angle is how far the action gets ahead of `phase` between the two.
    """
    matches = np.zeros((len(centres), len(_LAGS)), complex)
    for start in range(0, len(centres), _FRAMES_AT_ONCE):
        part = centres[start : start + _FRAMES_AT_ONCE + _LAGS[-1]]
        low, high = np.searchsorted(phase, [part[0] - 1, part[-1] + 1])
        offsets = phase[low:high] - part[:, None]
        window = np.cos(np.pi / 2 * offsets.clip(-1, 1)) ** 2 * np.gradient(phase)[low:high] + 1e-12
        features = tokens.window(first + low, first + high).flatten(1)
        features = features - features.mean(0)
        wave = np.exp(-2j * np.pi * phase[low:high])
        wave = window * (wave - (window @ wave / window.sum(1))[:, None])  # blind to a constant
        parts = torch.from_numpy(np.stack([wave.real, wave.imag])).float() @ features
        spectra = torch.nn.functional.normalize(torch.complex(*parts), eps=1e-20)
        products = (spectra.conj() @ spectra.T).numpy()
        for column, lag in enumerate(_LAGS):
            found = products.diagonal(lag)[:_FRAMES_AT_ONCE]
            matches[start : start + len(found), column] = found
    return matches


def _corrections(matches: np.ndarray, lags: tuple[int, ...]) -> Floats:
    """The shift of each frame, in cycles, that agrees best with the matches."""
    frames = len(matches)

    def difference(lag: int) -> sparse.csr_array:
        return sparse.eye_array(frames - lag, frames, k=lag) - sparse.eye_array(
            frames - lag, frames
        )

    normal = _TRUST * difference(1).T @ difference(1) + 1e-9 * sparse.eye_array(frames)
    pull = np.zeros(frames)
    for column, lag in enumerate(lag for lag in lags if lag < frames):
        match = matches[:-lag, column]
        weighted = difference(lag).T * np.abs(match) ** 4
        normal = normal + weighted @ difference(lag)
        pull += weighted @ np.angle(match) / (2 * np.pi)
    return spsolve(sparse.csc_array(normal), pull)
