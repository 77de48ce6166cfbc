"""`light`: the first 12 blocks of MobileNetV3-Large, on small pictures, for every frame.

docs/counting.md has the measurements that chose the network, the cut and the size.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from data.errors import PipelineError
from extract.encoders.base import IMAGENET_SCALING, Encoder, Network
from extract.encoders.checkpoints import (
    Tensors,
    fingerprint,
    first_mismatch,
    hub_file,
    read_tensors,
)
from extract.encoders.choice import Choice
from extract.encoders.onednn import Layer, convolution

REPOSITORY = "timm/mobilenetv3_large_100.ra_in1k"
REVISION = "96f46a1c52932f27492dff66c72378eb99b443a7"

Shapes = Iterator[tuple[str, tuple[int, ...]]]


class _Block(NamedTuple):
    """An inverted residual: expansion, depthwise convolution, squeeze-and-excite, projection."""

    name: str
    kernel: int
    stride: int
    inner: int  # channels
    squeezed: int  # channels of its squeeze-and-excite, if it has one
    out: int
    activation: Callable[..., Tensor]


_STEM = 16  # channels
_BLOCKS = (
    _Block("blocks.0.0", 3, 1, _STEM, 0, 16, F.relu),
    _Block("blocks.1.0", 3, 2, 64, 0, 24, F.relu),
    _Block("blocks.1.1", 3, 1, 72, 0, 24, F.relu),
    _Block("blocks.2.0", 5, 2, 72, 24, 40, F.relu),
    _Block("blocks.2.1", 5, 1, 120, 32, 40, F.relu),
    _Block("blocks.2.2", 5, 1, 120, 32, 40, F.relu),
    _Block("blocks.3.0", 3, 2, 240, 0, 80, F.hardswish),
    _Block("blocks.3.1", 3, 1, 200, 0, 80, F.hardswish),
    _Block("blocks.3.2", 3, 1, 184, 0, 80, F.hardswish),
    _Block("blocks.3.3", 3, 1, 184, 0, 80, F.hardswish),
    _Block("blocks.4.0", 3, 1, 480, 120, 112, F.hardswish),
    _Block("blocks.4.1", 3, 1, 672, 168, 112, F.hardswish),
)
_NORM = ("weight", "bias", "running_mean", "running_var")
_EPSILON = 1e-5


class Light(Encoder):
    picture, grid, channels = 160, 10, _BLOCKS[-1].out
    preprocessing = "upright RGB, whole picture to 160x160 bilinear, ImageNet mean and deviation"
    dense_rate = 60
    revision = REVISION
    batch = 16
    supports_16_bits = True

    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        path, shapes = choice.path or hub_file(REPOSITORY, REVISION), dict(_shapes())
        self.weights_path = path
        self.tensors = {
            name: tensor.float() for name, tensor in read_tensors(path).items() if name in shapes
        }
        if mismatch := first_mismatch(self.tensors, shapes):
            raise PipelineError(
                f"{path} is not a MobileNetV3-Large: {mismatch}. Name that of {REPOSITORY}."
            )
        self.fingerprint = fingerprint(self.tensors)

    def network(self, device: torch.device, dtype: torch.dtype) -> Network:
        tensors = {name: tensor.to(device) for name, tensor in self.tensors.items()}
        # These are repeated for a whole row of pixels, because broadcasting over 3 values is slow.
        scaling = torch.tensor(IMAGENET_SCALING, device=device)
        mean, deviation = scaling.repeat(1, self.picture)
        stem = _convolution(tensors, "conv_stem", "bn1", dtype, 2, F.hardswish)
        blocks = [_inverted_residual(tensors, block, dtype) for block in _BLOCKS]

        def encode(frames: Tensor) -> Tensor:
            x = frames.flatten(2).float().sub_(mean).div_(deviation).to(dtype).view(frames.shape)
            x = stem(x.permute(0, 3, 1, 2))
            for block in blocks:
                x = block(x)
            return x.permute(0, 2, 3, 1)

        return encode


def _inverted_residual(tensors: Tensors, block: _Block, dtype: torch.dtype) -> Layer:
    *activated, last = _layer_names(block)
    layers = [
        _convolution(
            tensors, conv, norm, dtype, block.stride if conv.endswith("dw") else 1, block.activation
        )
        for conv, norm in activated
    ]
    narrowing = _convolution(tensors, *last, dtype)
    excite = _squeeze_and_excite(tensors, block.name, dtype) if block.squeezed else None

    def run(x: Tensor) -> Tensor:
        y = x
        for layer in layers:
            y = layer(y)
        y = narrowing(excite(y) if excite else y)
        return y.add_(x) if y.shape == x.shape else y

    return run


def _convolution(
    tensors: Tensors,
    conv: str,
    norm: str,
    dtype: torch.dtype,
    stride: int = 1,
    activation: Callable[..., Tensor] | None = None,
) -> Layer:
    """Build a convolution with its batch norm folded in."""
    gain, shift, mean, variance = (tensors[f"{norm}.{part}"] for part in _NORM)
    scale = gain / (variance + _EPSILON).sqrt()
    weight = tensors[f"{conv}.weight"] * scale[:, None, None, None]
    layer = convolution(weight, shift - mean * scale, dtype, stride, relu=activation is F.relu)
    if activation is None or activation is F.relu:
        return layer
    return lambda x: activation(layer(x), inplace=True)


def _squeeze_and_excite(tensors: Tensors, name: str, dtype: torch.dtype) -> Layer:
    def linear(conv: str) -> Layer:
        weight, bias = (tensors[f"{name}.se.{conv}.{part}"] for part in ("weight", "bias"))
        matrix = weight.flatten(1).T.contiguous()
        # A product for each frame, so that none depends on the batch's size.
        return lambda x: torch.baddbmm(bias, x, matrix.expand(len(x), -1, -1))

    reduce, expand = linear("conv_reduce"), linear("conv_expand")

    def run(x: Tensor) -> Tensor:
        means = x.permute(0, 2, 3, 1).flatten(1, 2).mean(1, keepdim=True).float()
        gates = F.hardsigmoid(expand(reduce(means).relu_()))
        return x.mul_(gates.to(dtype).view(len(x), -1, 1, 1))

    return run


def _layer_names(block: _Block) -> list[tuple[str, str]]:
    """Its convolutions and their norms, as timm names them. The first block does not widen."""
    convs = ("conv_dw", "conv_pw") if block is _BLOCKS[0] else ("conv_pw", "conv_dw", "conv_pwl")
    return [(f"{block.name}.{conv}", f"{block.name}.bn{n}") for n, conv in enumerate(convs, 1)]


def _shapes() -> Shapes:
    yield from _normed_shapes("conv_stem", "bn1", (_STEM, 3, 3, 3))
    width = _STEM
    for block in _BLOCKS:
        inner, names = block.inner, _layer_names(block)
        shapes = (
            (inner, width, 1, 1),
            (inner, 1, block.kernel, block.kernel),
            (block.out, inner, 1, 1),
        )
        for (conv, norm), shape in zip(names, shapes[-len(names) :], strict=True):
            yield from _normed_shapes(conv, norm, shape)
        if block.squeezed:
            sizes = {"reduce": (block.squeezed, inner), "expand": (inner, block.squeezed)}
            for conv, size in sizes.items():
                yield f"{block.name}.se.conv_{conv}.weight", (*size, 1, 1)
                yield f"{block.name}.se.conv_{conv}.bias", size[:1]
        width = block.out


def _normed_shapes(conv: str, norm: str, shape: tuple[int, ...]) -> Shapes:
    yield f"{conv}.weight", shape
    yield from ((f"{norm}.{part}", shape[:1]) for part in _NORM)
