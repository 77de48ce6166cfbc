"""`light`: the last stage of a ResNet-18, on small pictures."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from data.errors import PipelineError
from extract.encoders.base import IMAGENET_SCALING, Encoder, Network
from extract.encoders.checkpoints import Tensors, fingerprint, first_misfit, hub_file, read_tensors
from extract.encoders.choice import Choice
from extract.encoders.onednn import onednn_runs

REPOSITORY = "timm/resnet18.a1_in1k"
REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"

_WIDTHS = (64, 128, 256, 512)
_NORM = ("weight", "bias", "running_mean", "running_var")
_EPSILON = 1e-5


class Light(Encoder):
    picture, grid, channels = 160, 5, _WIDTHS[-1]
    preprocessing = "upright RGB, whole picture to 160x160 bilinear, ImageNet mean and deviation"
    revision = REVISION
    batch = 16
    halves = True

    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        path = choice.path or hub_file(REPOSITORY, REVISION)
        self.tensors = {
            name: tensor.float()
            for name, tensor in read_tensors(path).items()
            if not (name.startswith("fc.") or name.endswith("num_batches_tracked"))
        }
        if misfit := first_misfit(self.tensors, dict(_shapes())):
            raise PipelineError(f"{path} is not a ResNet-18: {misfit}. Name that of {REPOSITORY}.")
        self.fingerprint = fingerprint(self.tensors)

    def network(self, device: torch.device, dtype: torch.dtype) -> Network:
        tensors = {name: tensor.to(device) for name, tensor in self.tensors.items()}
        # A whole row's worth, so that scaling does not run along rows of 3.
        scaling = torch.tensor(IMAGENET_SCALING, device=device)
        mean, deviation = scaling.repeat(1, self.picture)

        def layer(conv: str, norm: str, stride: int) -> _Convolution:
            return _Convolution(tensors, conv, norm, stride, dtype)

        stem = layer("conv1", "bn1", 2)
        blocks = [
            (
                layer(f"{name}.conv1", f"{name}.bn1", stride),
                layer(f"{name}.conv2", f"{name}.bn2", 1),
                layer(f"{name}.downsample.0", f"{name}.downsample.1", 2) if stride > 1 else None,
            )
            for name, stride, _ in _blocks()
        ]

        def encode(frames: Tensor) -> Tensor:
            x = frames.flatten(2).float().sub_(mean).div_(deviation).to(dtype).view(frames.shape)
            x = F.max_pool2d(stem(x.permute(0, 3, 1, 2)), 3, 2, 1)
            for first, second, shortcut in blocks:
                x = second.add_to(shortcut(x, relu=False) if shortcut else x, first(x))
            return x.permute(0, 2, 3, 1)

        return encode


class _Convolution:
    """With its batch norm folded in. On the CPU, oneDNN also applies the ReLU and the residual."""

    def __init__(
        self, tensors: Tensors, conv: str, norm: str, stride: int, dtype: torch.dtype
    ) -> None:
        gain, shift, mean, variance = (tensors[f"{norm}.{part}"] for part in _NORM)
        scale = gain / (variance + _EPSILON).sqrt()
        weight = tensors[f"{conv}.weight"] * scale[:, None, None, None]
        self.weight = weight.to(dtype, memory_format=torch.channels_last)
        self.bias = (shift - mean * scale).to(dtype)
        self.stride, self.padding = [stride] * 2, [weight.shape[-1] // 2] * 2
        self.geometry = self.padding, self.stride, [1, 1], 1
        self.packed = weight.is_cpu and onednn_runs(dtype)
        if self.packed:
            size = [Light.batch, weight.shape[1], 16, 16]
            pack = torch.ops.mkldnn._reorder_convolution_weight
            self.weight = pack(self.weight, *self.geometry, size)

    def __call__(self, x: Tensor, relu: bool = True) -> Tensor:
        if self.packed:
            fused = torch.ops.mkldnn._convolution_pointwise
            after = "relu" if relu else "none"
            return fused(x, self.weight, self.bias, *self.geometry, after, [], "")
        x = F.conv2d(x, self.weight, self.bias, self.stride, self.padding)
        return x.relu_() if relu else x

    def add_to(self, residual: Tensor, x: Tensor) -> Tensor:
        """Add the convolution of `x` to `residual`, which is overwritten, and apply a ReLU."""
        if self.packed:
            fused = torch.ops.mkldnn._convolution_pointwise_.binary
            after = "add", None, "relu", (), ""
            return fused(residual, x, self.weight, self.bias, *self.geometry, *after)
        return residual.add_(self(x, relu=False)).relu_()


def _blocks() -> Iterator[tuple[str, int, int]]:
    """Each block's name, stride and width."""
    for stage, width in enumerate(_WIDTHS, start=1):
        yield f"layer{stage}.0", min(stage, 2), width
        yield f"layer{stage}.1", 1, width


def _shapes() -> Iterator[tuple[str, tuple[int, ...]]]:
    layers = [("conv1", "bn1", (_WIDTHS[0], 3, 7, 7))]
    for name, stride, width in _blocks():
        layers.append((f"{name}.conv1", f"{name}.bn1", (width, width // stride, 3, 3)))
        layers.append((f"{name}.conv2", f"{name}.bn2", (width, width, 3, 3)))
        if stride > 1:
            shortcut = f"{name}.downsample"
            layers.append((f"{shortcut}.0", f"{shortcut}.1", (width, width // 2, 1, 1)))
    for conv, norm, shape in layers:
        yield f"{conv}.weight", shape
        yield from ((f"{norm}.{part}", shape[:1]) for part in _NORM)
