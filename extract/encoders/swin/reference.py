"""mmaction2's own SwinTransformer3D: the reference for parity and speed."""

import warnings

import torch
from torch import Tensor

from extract.encoders.base import IMAGENET_SCALING
from extract.encoders.checkpoints import Tensors
from extract.encoders.swin.weights import HEAD_WIDTH, Architecture


class ReferenceSwin:
    """Takes and returns what `VideoSwin` does. Below fp32 it runs under stock autocast."""

    def __init__(self, weights: Tensors, device: torch.device, dtype: torch.dtype) -> None:
        from extract.encoders.mmaction import import_models  # It loads mmengine, which is slow.

        self.device, self.dtype = device, dtype
        size = Architecture.of(weights)
        heads = [(size.width << stage) // HEAD_WIDTH for stage in range(len(size.depths))]
        arch = {"embed_dims": size.width, "depths": size.depths, "num_heads": heads}
        with warnings.catch_warnings(action="ignore"):
            self.model = import_models().get("SwinTransformer3D")(arch=arch, pretrained2d=False)
        renamed = {f"norm3{k[4:]}" if k.startswith("norm.") else k: t for k, t in weights.items()}
        self.model.load_state_dict(dict(self.model.named_buffers()) | renamed, strict=True)
        self.model.to(device).eval()

    def __call__(self, clips: Tensor) -> Tensor:
        mean, deviation = torch.tensor(IMAGENET_SCALING, device=self.device)
        pixels = (clips - mean) / deviation
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            return self.model(pixels.permute(0, 4, 1, 2, 3)).permute(0, 2, 3, 4, 1)
