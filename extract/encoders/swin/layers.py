"""Swin's frozen layers, over tokens that are the rows of one matrix, in their windows' order."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from extract.encoders.base import IMAGENET_SCALING
from extract.encoders.checkpoints import Tensors
from extract.encoders.onednn import linear
from extract.encoders.swin.kernels import EPSILON, BiasGroup, Kernels
from extract.encoders.swin.weights import HEAD_WIDTH

_VALUES_IN_CACHE = 600_000  # of the stream, while they pass through an MLP


class Embedding:
    """Embeds patches of uint8 pixels. It runs in fp32, because bf16 would quadruple the error."""

    def __init__(self, tensors: Tensors, frames: int, kernels: Kernels) -> None:
        kernel, bias = parameters(tensors, "patch_embed.proj")
        mean, deviation = kernel.new_tensor(IMAGENET_SCALING)
        # A single frame is padded with zeros, which the kernel's second half would only multiply.
        kernel = kernel[:, :, :frames].movedim(1, -1) / deviation
        weight, bias = kernel.flatten(1), bias - (kernel * mean).flatten(1).sum(1)
        # Outputs whose mean is zero need only the cheaper RMS norm.
        self.project = linear(weight - weight.mean(0), bias - bias.mean(), torch.float32)
        self.scale, self.shift = parameters(tensors, "patch_embed.norm")
        self.stream = kernels.stream

    def __call__(self, patches: Tensor) -> Tensor:
        parts = [self._embed(part) for part in _pieces(patches)]
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def _embed(self, patches: Tensor) -> Tensor:
        x = self.project(patches.float())
        return F.rms_norm(x, x.shape[1:], self.scale, EPSILON).add_(self.shift).to(self.stream)


class Attention:
    """Adds attention within windows to the residual stream."""

    def __init__(self, tensors: Tensors, block: str, kernels: Kernels) -> None:
        self.kernels = kernels
        qkv, proj = _attention_parameters(tensors, block)
        self.qkv, self.proj = linear(*qkv, kernels.dtype), linear(*proj, kernels.dtype)

    def __call__(self, x: Tensor, bias_groups: Sequence[BiasGroup]) -> None:
        self._attend(x, self._project(self.kernels.standardise(x), bias_groups), bias_groups)

    def _project(self, normed: Tensor, bias_groups: Sequence[BiasGroup]) -> Tensor:
        heads, length, _ = bias_groups[0].bias.shape
        return self.qkv(normed).view(-1, length, 3, heads, HEAD_WIDTH)

    def _attend(self, x: Tensor, qkv: Tensor, bias_groups: Sequence[BiasGroup]) -> None:
        self.kernels.add(x, self.proj(self.kernels.attend(qkv, bias_groups).reshape(x.shape)))


class CentredAttention(Attention):
    """The same function, with bf16 rounding only how each token differs from its window's mean.

    Neighbouring patches are nearly alike, and in bf16 what they share would drown the rest. The
    mean goes through in fp32: it shifts the queries, softmax ignores it in the keys, and the
    weights of the values sum to one.
    """

    def __init__(self, tensors: Tensors, block: str, kernels: Kernels) -> None:
        self.kernels = kernels
        layers = _attention_parameters(tensors, block)
        self.qkv, self.proj = (linear(w, torch.zeros_like(b), kernels.dtype) for w, b in layers)
        self.exact_qkv, self.exact_proj = (linear(w, b, torch.float32) for w, b in layers)

    def __call__(self, x: Tensor, bias_groups: Sequence[BiasGroup]) -> None:
        windows = x.view(sum(group.windows for group in bias_groups), -1, x.shape[1])
        centres = F.layer_norm(windows.mean(1), x.shape[1:])
        qkv = self._project(self.kernels.standardise(x, centres), bias_groups)
        query, _, value = self.exact_qkv(centres).chunk(3, 1)
        qkv[:, :, 0].flatten(2).add_(query[:, None].to(qkv.dtype))
        windows += self.exact_proj(value.contiguous())[:, None]
        self._attend(x, qkv, bias_groups)


class Block:
    """A transformer block. It changes the residual stream in place."""

    def __init__(self, tensors: Tensors, name: str, kernels: Kernels, centred: bool) -> None:
        self.kernels, dtype = kernels, kernels.dtype
        self.attention = (CentredAttention if centred else Attention)(tensors, name, kernels)
        self.fc1 = linear(*_after_norm(tensors, f"{name}.norm2", f"{name}.mlp.fc1"), dtype, True)
        self.fc2 = linear(*parameters(tensors, f"{name}.mlp.fc2"), dtype)

    def __call__(self, x: Tensor, bias_groups: Sequence[BiasGroup]) -> Tensor:
        self.attention(x, bias_groups)
        for part in _pieces(x):
            self.kernels.add(part, self.fc2(self.fc1(self.kernels.standardise(part))))
        return x


class Merge:
    """Patch merging: it joins each four rows into one."""

    def __init__(self, tensors: Tensors, name: str, kernels: Kernels) -> None:
        self.kernels = kernels
        folded = _after_norm(tensors, f"{name}.norm", f"{name}.reduction")
        self.reduction = linear(*folded, kernels.dtype)

    def __call__(self, x: Tensor, bias_groups: Sequence[BiasGroup]) -> Tensor:
        return self.reduction(self.kernels.standardise(x.view(-1, 4 * x.shape[1]))).to(x.dtype)


def parameters(tensors: Tensors, name: str) -> tuple[Tensor, Tensor]:
    weight = tensors[f"{name}.weight"]
    return weight, tensors.get(f"{name}.bias", weight.new_zeros(len(weight)))


def _attention_parameters(tensors: Tensors, block: str) -> list[tuple[Tensor, Tensor]]:
    weight, bias = _after_norm(tensors, f"{block}.norm1", f"{block}.attn.qkv")
    for queries in (weight.chunk(3)[0], bias.chunk(3)[0]):
        queries *= HEAD_WIDTH**-0.5
    return [(weight, bias), parameters(tensors, f"{block}.attn.proj")]


def _after_norm(tensors: Tensors, norm: str, layer: str) -> tuple[Tensor, Tensor]:
    """Fold a norm's scale and shift into the linear layer that follows it."""
    (scale, shift), (weight, bias) = parameters(tensors, norm), parameters(tensors, layer)
    # A matrix product would round by where the weights lie in memory, which differs under Ray.
    return weight * scale, bias + (weight * shift).sum(1)


def _pieces(x: Tensor) -> Sequence[Tensor]:
    return x.chunk(max(1, x.numel() // _VALUES_IN_CACHE)) if x.is_cpu else [x]
