"""SigLIP's two transformers. Importing those of `transformers` takes longer than a short count."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from extract.encoders.checkpoints import Tensors

_HEAD_WIDTH = 64
_EPSILON = 1e-6


class Siglip:
    """`tensors` have the names that `transformers` gives them. Results are [inputs, channels]."""

    def __init__(self, tensors: Tensors, device: torch.device, dtype: torch.dtype) -> None:
        self._tensors, self._device, self._dtype = tensors, device, dtype
        self._loaded: dict[str, Tensor] = {}

    def of_pixels(self, pixels: Tensor) -> Tensor:
        """`pixels` are [pictures, 3, height, width], from -1 to 1."""
        kernel, bias = self._layer("vision_model.embeddings.patch_embedding")
        patches = F.conv2d(pixels.to(kernel), kernel, bias, stride=kernel.shape[-1])
        x = self._encode("vision_model", patches.flatten(2).mT)
        x = self._norm("vision_model.post_layernorm", x)
        # A learned query pools the patches.
        head = "vision_model.head"
        weight, bias = (self._tensor(f"{head}.attention.in_proj_{p}") for p in ("weight", "bias"))
        probe = self._tensor(f"{head}.probe").expand(len(x), -1, -1)
        pooled = _attend(*map(F.linear, (probe, x, x), weight.chunk(3), bias.chunk(3)))
        x = self._linear(f"{head}.attention.out_proj", pooled[:, 0])
        return x + self._mlp(f"{head}.mlp", self._norm(f"{head}.layernorm", x))

    def of_tokens(self, tokens: Tensor) -> Tensor:
        """`tokens` are [texts, length]. The last one stands for its text."""
        words = self._tensors["text_model.embeddings.token_embedding.weight"][tokens]
        x = self._encode("text_model", words.to(self._device, self._dtype))[:, -1]
        return self._linear("text_model.head", self._norm("text_model.final_layer_norm", x))

    def _encode(self, tower: str, x: Tensor) -> Tensor:
        x = x + self._tensor(f"{tower}.embeddings.position_embedding.weight")
        blocks = (f"{tower}.encoder.layers.{number}" for number in itertools.count())
        for block in itertools.takewhile(lambda b: f"{b}.mlp.fc1.bias" in self._tensors, blocks):
            normed = self._norm(f"{block}.layer_norm1", x)
            qkv = (self._linear(f"{block}.self_attn.{part}_proj", normed) for part in "qkv")
            x = x + self._linear(f"{block}.self_attn.out_proj", _attend(*qkv))
            x = x + self._mlp(f"{block}.mlp", self._norm(f"{block}.layer_norm2", x))
        return x

    def _mlp(self, name: str, x: Tensor) -> Tensor:
        hidden = F.gelu(self._linear(f"{name}.fc1", x), approximate="tanh")
        return self._linear(f"{name}.fc2", hidden)

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, *self._layer(name))

    def _norm(self, name: str, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *self._layer(name), _EPSILON)

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self._tensor(f"{name}.weight"), self._tensor(f"{name}.bias")

    def _tensor(self, name: str) -> Tensor:
        """The weights are mapped from their file, so those that are never used are never read."""
        if name not in self._loaded:
            self._loaded[name] = self._tensors[name].to(self._device, self._dtype)
        return self._loaded[name]


def _attend(*qkv: Tensor) -> Tensor:
    """Queries, keys and values are each [inputs, length, channels]."""
    q, k, v = (part.unflatten(2, (-1, _HEAD_WIDTH)).transpose(1, 2) for part in qkv)
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
