"""mmaction2's own SwinTransformer3D: the reference for parity and speed."""

import importlib
import sys
import types
import warnings
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from data.errors import PipelineError
from extract.encoders.swin.model import normalise
from extract.encoders.swin.weights import HEAD_WIDTH, Architecture


class ReferenceSwin:
    """Takes and returns what `VideoSwin` does. Below fp32 it runs under stock autocast."""

    def __init__(
        self, weights: Mapping[str, Tensor], device: torch.device, dtype: torch.dtype
    ) -> None:
        self.device, self.dtype = device, dtype
        size = Architecture.of(weights)
        heads = [(size.width << stage) // HEAD_WIDTH for stage in range(len(size.depths))]
        arch = {"embed_dims": size.width, "depths": size.depths, "num_heads": heads}
        with warnings.catch_warnings(action="ignore"):
            self.model = _import_backbone()(arch=arch, pretrained2d=False)
        renamed = {f"norm3{k[4:]}" if k.startswith("norm.") else k: t for k, t in weights.items()}
        self.model.load_state_dict(dict(self.model.named_buffers()) | renamed, strict=True)
        self.model.to(device).eval()

    def __call__(self, clips: Tensor) -> Tensor:
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            return self.model(normalise(clips).permute(0, 4, 1, 2, 3)).permute(0, 2, 3, 4, 1)


def _import_backbone() -> type[nn.Module]:
    # The 1.2.0 wheel imports a localizer that it does not contain.
    missing = types.ModuleType("mmaction.models.localizers.drn.drn")
    missing.__dict__["DRN"] = None
    sys.modules.setdefault(missing.__name__, missing)
    try:
        # Its multimodal models fail to import beside a current transformers.
        importlib.import_module("mmaction.utils.dependency").__dict__["WITH_MULTIMODAL"] = False
        return importlib.import_module("mmaction.models.backbones.swin").SwinTransformer3D
    except ImportError as error:
        raise PipelineError(
            f"mmaction2 cannot be imported ({error}). Install the 'mmaction' extra and libGL, "
            "or use --engine tuned."
        ) from error
