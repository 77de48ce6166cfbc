"""Swin's kernels for bf16 on a CPU. Torch's own would account for a third of the forward pass.

Each loop here makes one pass over memory where torch makes several. Numba compiles them once for
a machine. Numba has no bf16, so such values are passed as uint16: the upper half of a float32.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from extract.encoders.swin.kernels import EPSILON, BiasGroup, Kernels
from extract.encoders.swin.weights import HEAD_WIDTH

Bits = NDArray[np.uint16]
Floats = NDArray[np.float32]
Loop = Callable[..., None]

_LOGITS_IN_CACHE = 1 << 20
_LOG2_E = np.float32(np.log2(np.e))
_LARGEST_POWER = np.float32(100)  # of 2, at which exponentials are clamped
_LARGEST_SUM = 2.0**80  # Up to this and down to its inverse, clamping has changed nothing.
_POWER_OF_2 = tuple(map(np.float32, [0.69511664, 0.22764543, 0.07706705]))  # 0 to 1, within 1e-4


class CpuBf16Kernels(Kernels):
    def standardise(self, x: Tensor, centres: Tensor | None = None) -> Tensor:
        centres = x.new_zeros(1, x.shape[1]) if centres is None else centres
        out = torch.empty_like(x, dtype=self.dtype)
        windows = len(centres), -1, x.shape[1]
        _standardise(x.numpy().reshape(windows), centres.numpy(), _bits(out).reshape(windows))
        return out

    def add(self, x: Tensor, branch: Tensor) -> None:
        _add(x.numpy(), _bits(branch))

    def attend(self, qkv: Tensor, bias_groups: Sequence[BiasGroup]) -> Tensor:
        """For such small windows, torch's fused kernel costs more in overhead than in work."""
        out, first = torch.empty_like(qkv[:, :, 0]), 0
        for windows, bias in bias_groups:
            at_once, end = max(1, _LOGITS_IN_CACHE // bias.numel()), first + windows
            for start in range(first, end, at_once):
                part = slice(start, min(start + at_once, end))
                _attend(qkv[part], bias, out[part])
            first = end
        return out


def _attend(qkv: Tensor, bias: Tensor, out: Tensor) -> None:
    """The softmax subtracts no maximum, and divides the output instead of the weights."""
    q, k, v = qkv.permute(2, 0, 3, 1, 4).contiguous().unbind()
    weights = q @ k.mT
    sums = np.empty(q.shape[:-1], np.float32)
    _exponentiate(_bits(weights), _bits(bias), sums)
    extreme = (sums < 1 / _LARGEST_SUM) | (sums > _LARGEST_SUM)
    if extreme.any():
        # Only these rows change, so a window's features still do not depend on its neighbours.
        rows = torch.from_numpy(extreme)
        weights[rows], sums[extreme] = (q @ k.mT + bias)[rows].softmax(-1), 1
    _divide(_bits(weights @ v), sums, _bits(out))


def _bits(x: Tensor) -> Bits:
    return x.view(torch.uint16).numpy()


def _compiled(signature: str) -> Callable[[Loop], Loop]:
    options: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}

    def compile_loop(loop: Loop) -> Loop:
        try:
            return numba.njit(signature, cache=True, **options)(loop)
        except (RuntimeError, OSError):  # With no cache folder, each start compiles again.
            return numba.njit(signature, **options)(loop)

    return compile_loop


@numba.njit
def _widened(bits: np.uint16) -> np.float32:
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


@numba.njit
def _rounded(number: np.float32) -> np.uint16:
    return np.uint16(np.uint32(np.float32(number).view(np.uint32) + 0x8000) >> 16)


@numba.njit(inline="always")
def _standardise_rows(x: Floats, centres: Floats, out: Bits, width: int) -> None:
    for window in range(x.shape[0]):
        for row in range(x.shape[1]):
            total = squares = np.float32(0)
            for i in range(width):
                total += x[window, row, i]
                squares += x[window, row, i] * x[window, row, i]
            mean = total / np.float32(width)
            variance = max(squares / np.float32(width) - mean * mean, np.float32(0))
            scale = np.float32(1) / np.sqrt(variance + np.float32(EPSILON))
            for i in range(width):
                normed = (x[window, row, i] - mean) * scale
                out[window, row, i] = _rounded(normed - centres[window, i])


@_compiled("void(f4[:, :, ::1], f4[:, ::1], u2[:, :, ::1])")
def _standardise(x: Floats, centres: Floats, out: Bits) -> None:
    if x.shape[2] == 96:  # Rows this short fill the vectors only if the compiler knows the width.
        _standardise_rows(x, centres, out, 96)
    else:
        _standardise_rows(x, centres, out, x.shape[2])


@_compiled("void(f4[:, ::1], u2[:, ::1])")
def _add(x: Floats, branch: Bits) -> None:
    sums, terms = x.reshape(-1), branch.reshape(-1)
    for i in range(len(sums)):
        sums[i] += _widened(terms[i])


@numba.njit(fastmath=True)
def _exp(number: np.float32) -> np.float32:
    """A polynomial gives 2 ** fraction, and the whole part is added to the exponent's bits."""
    power = max(min(number * _LOG2_E, _LARGEST_POWER), -_LARGEST_POWER)
    whole = np.floor(power)
    fraction, (a, b, c) = power - whole, _POWER_OF_2
    mantissa = np.float32(1) + fraction * (a + fraction * (b + fraction * c))
    bits = np.float32(mantissa).view(np.int32) + np.int32(np.int32(whole) << 23)
    return np.int32(bits).view(np.float32)


@_compiled("void(u2[:, :, :, ::1], u2[:, :, ::1], f4[:, :, ::1])")
def _exponentiate(logits: Bits, bias: Bits, sums: Floats) -> None:
    """Replace logits [windows, heads, N, N] by exp(logit + bias), and sum each row."""
    for window in range(logits.shape[0]):
        for head in range(logits.shape[1]):
            rows = logits[window, head]
            cells, biases = rows.reshape(-1), bias[head].reshape(-1)
            for i in range(len(cells)):
                cells[i] = _rounded(_exp(_widened(cells[i]) + _widened(biases[i])))
            for row in range(rows.shape[0]):
                total = np.float32(0)
                for i in range(rows.shape[1]):
                    total += _widened(rows[row, i])
                sums[window, head, row] = total


@_compiled("void(u2[:, :, :, ::1], f4[:, :, ::1], u2[:, :, :, ::1])")
def _divide(mixed: Bits, sums: Floats, out: Bits) -> None:
    """Divide [windows, heads, N, 32] by its sums, into [windows, N, heads, 32]."""
    for window in range(out.shape[0]):
        for row in range(out.shape[1]):
            for head in range(out.shape[2]):
                scale = np.float32(1) / sums[window, head, row]
                for i in range(HEAD_WIDTH):
                    value = _widened(mixed[window, head, row, i])
                    out[window, row, head, i] = _rounded(value * scale)
