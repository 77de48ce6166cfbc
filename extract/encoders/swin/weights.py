"""Finding, translating and checking Video Swin checkpoints.

Whatever its source, a checkpoint ends in the original's key layout without `backbone.`.
"""

import hashlib
import pickle
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from data.errors import PipelineError
from extract.encoders.swin.windows import DEPTH, SIDE

KINETICS_URL = "https://download.pytorch.org/models/swin3d_t-7615ae03.pth"
KINETICS_HASH = "7615ae03"
IMAGENET_REPOSITORY = "timm/swin_tiny_patch4_window7_224.ms_in1k"
HEAD_WIDTH = 32

_UNUSED = re.compile(r"^(cls_)?head\.|relative_position_index$|attn_mask$")


@dataclass(frozen=True)
class Architecture:
    width: int
    depths: tuple[int, ...]

    @classmethod
    def of(cls, weights: Mapping[str, Tensor]) -> "Architecture":
        """Tell tiny, small and base apart."""
        deep = any(name.startswith("layers.2.blocks.6.") for name in weights)
        return cls(len(weights["patch_embed.proj.weight"]), (2, 2, 18 if deep else 6, 2))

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


def load_weights(weights: str) -> dict[str, Tensor]:
    """Load `kinetics400`, `imagenet` or a file, refusing any tensor that does not fit."""
    if weights == "imagenet":
        tensors = _inflate(_read(_download_imagenet()))
    else:
        tensors = _read(_download_kinetics() if weights == "kinetics400" else Path(weights))
    if any(name.startswith("backbone.") for name in tensors):
        tensors = {name.removeprefix("backbone."): tensor for name, tensor in tensors.items()}
    tensors = {_original_key(k): t.float() for k, t in tensors.items() if not _UNUSED.search(k)}
    if fault := _first_fault(tensors):
        raise PipelineError(
            f"{weights} is not a Video Swin checkpoint with a window of 8x7x7: {fault}. "
            "Name a file in the original's, mmaction2's or torchvision's key layout."
        )
    return tensors


def fingerprint(weights: Mapping[str, Tensor]) -> str:
    """Hash the tensors themselves, so that the key layout and file format do not matter."""
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(name.encode())
        digest.update(weights[name].contiguous().numpy().data)
    return digest.hexdigest()


def _first_fault(tensors: Mapping[str, Tensor]) -> str | None:
    if "patch_embed.proj.weight" not in tensors:
        return "patch_embed.proj.weight is missing"
    shapes = Architecture.of(tensors).shapes()
    if unexpected := tensors.keys() - shapes.keys():
        return f"{min(unexpected)} is unexpected"
    for name, shape in shapes.items():
        if name not in tensors:
            return f"{name} is missing"
        if tensors[name].shape != shape:
            return f"{name} has the shape {tuple(tensors[name].shape)}, not {shape}"
    return None


def _original_key(key: str) -> str:
    if torchvision := re.match(r"features\.(\d+)\.(.*)", key):
        stage, merging = divmod(int(torchvision[1]), 2)
        key = f"layers.{stage}.{'downsample' if merging else 'blocks'}.{torchvision[2]}"
    key = key.replace("mlp.0.", "mlp.fc1.").replace("mlp.3.", "mlp.fc2.")
    return re.sub(r"^norm3\.", "norm.", key)


def _inflate(timm: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Turn timm's image Swin into a video one, as Video Swin is initialised."""
    tensors = {}
    for name, tensor in timm.items():
        if name == "patch_embed.proj.weight":
            tensor = torch.stack([tensor / 2, tensor / 2], dim=2)
        elif name.endswith("bias_table"):
            tensor = tensor.repeat(2 * DEPTH - 1, 1)
        elif merging := re.match(r"layers\.(\d)(\.downsample.*)", name):
            name = f"layers.{int(merging[1]) - 1}{merging[2]}"
        tensors[name] = tensor
    return tensors


def _read(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise PipelineError(
            f"{path}: no such file. --weights takes kinetics400, imagenet or a file."
        )
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError) as error:
        raise PipelineError(
            f"{path} is damaged, or holds objects other than tensors, which are never loaded "
            "because they can run code. Download it again, or save only its state_dict."
        ) from error
    if isinstance(saved, dict):
        saved = saved.get("state_dict", saved.get("model", saved))
    if not isinstance(saved, dict) or not all(isinstance(t, Tensor) for t in saved.values()):
        raise PipelineError(f"{path} holds no state_dict. Name a Video Swin checkpoint.")
    return saved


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


def _download_imagenet() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(IMAGENET_REPOSITORY, "model.safetensors")
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(IMAGENET_REPOSITORY, "model.safetensors"))
    except Exception as error:  # The hub's errors have no common base.
        raise PipelineError(
            f"Could not download the imagenet weights, {IMAGENET_REPOSITORY} on Hugging Face "
            f"({error}). Connect once, or pass --weights FILE."
        ) from error
