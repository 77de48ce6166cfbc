"""Finding, translating and checking Video Swin checkpoints.

Whatever its source, a checkpoint ends in the original's key layout without `backbone.`.
"""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from data.defaults import NAMED_WEIGHTS
from data.errors import PipelineError
from extract.encoders.checkpoints import Tensors, first_mismatch, hub_file, read_tensors
from extract.encoders.swin.windows import DEPTH, SIDE

KINETICS_URL = "https://download.pytorch.org/models/swin3d_t-7615ae03.pth"
KINETICS_HASH = "7615ae03"
IMAGENET_REPOSITORY = "timm/swin_tiny_patch4_window7_224.ms_in1k"
IMAGENET_REVISION = "4cc3a7275b50b53a7bec45f32c236ebe64227cff"
HEAD_WIDTH = 32

_PATCHES = "patch_embed.proj.weight"
_UNUSED = re.compile(r"^(cls_)?head\.|relative_position_index$|attn_mask$")


@dataclass(frozen=True)
class Architecture:
    width: int
    depths: tuple[int, ...]

    @classmethod
    def of(cls, weights: Tensors) -> "Architecture":
        """Tell tiny, small and base apart."""
        deep = any(name.startswith("layers.2.blocks.6.") for name in weights)
        return cls(len(weights[_PATCHES]), (2, 2, 18 if deep else 6, 2))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of every tensor that a checkpoint must hold."""
        layers: dict[str, tuple[int, ...]] = {
            "patch_embed.proj": (self.width, 3, 2, 4, 4),
            "patch_embed.norm": (self.width,),
            "norm": (8 * self.width,),
        }
        shapes: dict[str, tuple[int, ...]] = {}
        offsets = (2 * DEPTH - 1) * (2 * SIDE - 1) ** 2
        for stage, depth in enumerate(self.depths):
            width = self.width << stage
            for block in (f"layers.{stage}.blocks.{i}" for i in range(depth)):
                shapes[f"{block}.attn.relative_position_bias_table"] = offsets, width // HEAD_WIDTH
                layers |= {
                    f"{block}.norm1": (width,),
                    f"{block}.attn.qkv": (3 * width, width),
                    f"{block}.attn.proj": (width, width),
                    f"{block}.norm2": (width,),
                    f"{block}.mlp.fc1": (4 * width, width),
                    f"{block}.mlp.fc2": (width, 4 * width),
                }
            if stage < len(self.depths) - 1:
                layers[f"layers.{stage}.downsample.norm"] = (4 * width,)
                shapes[f"layers.{stage}.downsample.reduction.weight"] = 2 * width, 4 * width
        for name, shape in layers.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return shapes


def download_weights(name: str) -> Path:
    """Return the file of `kinetics400` or `imagenet`, fetching it once."""
    if name == "imagenet":
        return hub_file(IMAGENET_REPOSITORY, IMAGENET_REVISION)
    return _download_kinetics()


def load_weights(weights: str | Path) -> dict[str, Tensor]:
    """Load `kinetics400`, `imagenet` or a file, refusing any tensor that does not fit."""
    path = download_weights(str(weights)) if weights in NAMED_WEIGHTS else Path(weights)
    tensors = {name.removeprefix("backbone."): t for name, t in read_tensors(path).items()}
    tensors = {_original_key(k): t.float() for k, t in tensors.items() if not _UNUSED.search(k)}
    if _PATCHES not in tensors:
        mismatch: str | None = f"{_PATCHES} is missing"
    else:
        tensors = _inflate(tensors) if tensors[_PATCHES].ndim == 4 else tensors
        mismatch = first_mismatch(tensors, Architecture.of(tensors).shapes())
    if mismatch:
        raise PipelineError(
            f"{weights} is not a Video Swin checkpoint with a window of 8x7x7: {mismatch}. "
            "Name a file in the original's, mmaction2's, torchvision's or timm's key layout. "
            "For another encoder's weights, also pass --encoder."
        )
    return tensors


def _original_key(key: str) -> str:
    if torchvision := re.match(r"features\.(\d+)\.(.*)", key):
        stage, merging = divmod(int(torchvision[1]), 2)
        key = f"layers.{stage}.{'downsample' if merging else 'blocks'}.{torchvision[2]}"
    key = key.replace("mlp.0.", "mlp.fc1.").replace("mlp.3.", "mlp.fc2.")
    return re.sub(r"^norm3\.", "norm.", key)


def _inflate(timm: Tensors) -> dict[str, Tensor]:
    """Turn timm's image Swin into a video one, as Video Swin is initialised."""
    tensors = {}
    for name, tensor in timm.items():
        if name == _PATCHES:
            tensor = torch.stack([tensor / 2, tensor / 2], dim=2)
        elif name.endswith("bias_table"):
            tensor = tensor.repeat(2 * DEPTH - 1, 1)
        elif merging := re.match(r"layers\.(\d)(\.downsample.*)", name):
            name = f"layers.{int(merging[1]) - 1}{merging[2]}"
        tensors[name] = tensor
    return tensors


def _download_kinetics() -> Path:
    path = Path(torch.hub.get_dir(), "checkpoints", KINETICS_URL.rpartition("/")[2])
    if not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(KINETICS_URL, str(path), KINETICS_HASH, progress=False)
        except (OSError, RuntimeError) as error:
            raise PipelineError(
                f"Could not download the kinetics400 weights from {KINETICS_URL} ({error}). "
                "Fetch that file and pass --weights FILE, or use --weights imagenet."
            ) from error
    if not hashlib.sha256(path.read_bytes()).hexdigest().startswith(KINETICS_HASH):
        raise PipelineError(f"{path} does not have the published hash. Delete it and run again.")
    return path
