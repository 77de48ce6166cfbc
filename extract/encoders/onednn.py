"""Linear and convolution layers on oneDNN's fused CPU kernels, or else on torch's usual operators.

The fused kernels are private in torch, so each is used only if a trial gives the usual result.
"""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Layer = Callable[[Tensor], Tensor]

_TOLERANCE = 0.02  # relative: above 16 bits' rounding, and far below a wrong result


def linear(weight: Tensor, bias: Tensor, dtype: torch.dtype, gelu: bool = False) -> Layer:
    """A frozen linear layer over the rows of a matrix, with GELU after it if asked."""
    is_fused = weight.is_cpu and _linear_works(dtype)
    return (_fused_linear if is_fused else _plain_linear)(weight.to(dtype), bias, gelu)


def convolution(
    weight: Tensor, bias: Tensor, dtype: torch.dtype, stride: int, relu: bool = False
) -> Layer:
    """A frozen convolution with half its kernel as padding, with ReLU after it if asked.

    It is depthwise if its weight is.
    """
    is_fused = weight.is_cpu and _convolution_works(dtype)
    weight = weight.to(dtype, memory_format=torch.channels_last)
    return (_fused_convolution if is_fused else _plain_convolution)(weight, bias, stride, relu)


def _plain_linear(weight: Tensor, bias: Tensor, gelu: bool) -> Layer:
    product = functools.partial(F.linear, weight=weight, bias=bias.to(weight.dtype))
    return (lambda x: F.gelu(product(x))) if gelu else product


def _fused_linear(weight: Tensor, bias: Tensor, gelu: bool) -> Layer:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 1024)
    product = torch.ops.mkldnn._linear_pointwise.default
    after = ("gelu", (), "none") if gelu else ("none", (), "")
    return lambda x: product(x, packed, bias, *after)


def _plain_convolution(weight: Tensor, bias: Tensor, stride: int, relu: bool) -> Layer:
    (padding, groups), bias = _padding_and_groups(weight), bias.to(weight.dtype)

    def convolve(x: Tensor) -> Tensor:
        x = F.conv2d(x, weight, bias, stride, padding, groups=groups)
        return x.relu_() if relu else x

    return convolve


def _fused_convolution(weight: Tensor, bias: Tensor, stride: int, relu: bool) -> Layer:
    """`conv2d` picks another kernel for a small batch, so features would depend on the batch."""
    (padding, groups), bias = _padding_and_groups(weight), bias.to(weight.dtype)
    geometry = [padding] * 2, [stride] * 2, [1, 1], groups
    typical_input = 16, groups * weight.shape[1], 20, 20
    packed = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, typical_input)
    convolve = torch.ops.mkldnn._convolution_pointwise.default
    return lambda x: convolve(x, packed, bias, *geometry, "relu" if relu else "none", (), "")


def _padding_and_groups(weight: Tensor) -> tuple[int, int]:
    return weight.shape[-1] // 2, len(weight) if weight.shape[1] == 1 else 1


@functools.cache
def _linear_works(dtype: torch.dtype) -> bool:
    operands = _trial_values(24, 32), _trial_values(48, 32) / 16, _trial_values(48)
    return all(_agree(_fused_linear, _plain_linear, dtype, *operands, g) for g in (False, True))


@functools.cache
def _convolution_works(dtype: torch.dtype) -> bool:
    operands = (
        _trial_values(2, 8, 8, 16).movedim(3, 1),
        _trial_values(16, 1, 3, 3),
        _trial_values(16),
    )
    return _agree(_fused_convolution, _plain_convolution, dtype, *operands, 2, True)


def _agree(
    fused: Callable[..., Layer],
    plain: Callable[..., Layer],
    dtype: torch.dtype,
    x: Tensor,
    weight: Tensor,
    *others: object,
) -> bool:
    # On other CPUs, oneDNN may be correct but uses its slow reference kernels.
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    expected = plain(weight, *others)(x)
    try:
        error = fused(weight.to(dtype), *others)(x.to(dtype)) - expected
    except (AttributeError, RuntimeError, TypeError):  # The private operator has changed.
        return False
    return bool(error.norm() < _TOLERANCE * expected.norm())


def _trial_values(*shape: int) -> Tensor:
    """Return varied values, without using the caller's random state."""
    return torch.arange(torch.Size(shape).numel()).square().sin().view(shape)
