"""Encoders that wrap another library's `nn.Module`."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data import limits
from data.errors import PipelineError
from extract.encoders.base import Encoder, Network, avoid_cudnn_attention
from extract.encoders.checkpoints import Tensors, first_mismatch

_LARGEST_PICTURE = 2048
_LONGEST_CLIP = 128


class ModuleEncoder(Encoder):
    """A subclass's constructor reads the weights, and then calls `measure`."""

    batch = 1  # Torch picks kernels by a batch's size, so features would depend on it.

    @abstractmethod
    def module(self) -> nn.Module:
        """Build the library's module on the CPU, with every weight loaded.

        Each call must return a new module, because `network` converts its weights in place.
        """

    @abstractmethod
    def maps(self, module: nn.Module, pixels: Tensor) -> Tensor:
        """Map normalised pixels [N, 3, H, W] to [N, C, h, w], or [N, 3, T, H, W] to 5 axes."""

    def measure(self, picture: int, scaling: Sequence[Sequence[float]], frames: int = 0) -> None:
        """Set the preprocessing, and find the grid and the channels by a trial forward pass.

        `scaling` is the mean and the standard deviation of pixels from 0 to 255. `frames` is a
        video model's clip length.
        """
        name = self.choice.name
        if not (0 < picture <= _LARGEST_PICTURE and 0 <= frames <= _LONGEST_CLIP):
            raise PipelineError(
                f"{name} asks for {frames or 1} frames of {picture} pixels, and the limits are "
                f"{_LONGEST_CLIP} and {_LARGEST_PICTURE}. Choose another model."
            )
        self.picture, self.frames, self.scaling = picture, frames, [list(row) for row in scaling]
        self.frames_per_token = 2 if frames else 1
        numbers = [" ".join(f"{number:.6g}" for number in row) for row in self.scaling]
        self.preprocessing = (
            f"upright RGB, whole picture to {picture}x{picture} bilinear, mean {numbers[0]}, "
            f"deviation {numbers[1]}" + (f", windows stretched to {frames} frames" * bool(frames))
        )
        trial = torch.arange(picture * picture * 3).byte().view(1, picture, picture, 3)
        try:
            network = self.network(torch.device("cpu"), torch.float32)
            with torch.inference_mode():
                *_, height, self.grid, self.channels = network(
                    trial[None] if frames else trial
                ).shape
        except PipelineError:
            raise
        except Exception as error:  # Another library's model can fail in any way.
            raise PipelineError(f"{name} does not run here ({error}). Choose another.") from error
        if not height == self.grid <= limits.GRID:
            raise PipelineError(
                f"{name} gives a map of {height}x{self.grid}, which is not a square of up to "
                f"{limits.GRID}. Choose another model."
            )

    def network(self, device: torch.device, dtype: torch.dtype) -> Network:
        avoid_cudnn_attention(device)
        module = self.module().to(device)
        module.eval()  # Some of mmaction2's return None.
        for layer in module.modules():
            if isinstance(layer, nn.Linear):  # Autocast would convert its weights in every call.
                layer.to(dtype)
        mean, deviation = torch.tensor(self.scaling, device=device)

        def maps(frames: Tensor) -> Tensor:
            pixels = ((frames - mean) / deviation).movedim(-1, 1)
            with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                found = self.maps(module, pixels)
            if not isinstance(found, Tensor) or found.ndim != pixels.ndim:
                raise PipelineError(
                    f"{self.choice.name} gives no map of the picture. Choose another model."
                )
            return found.float()

        def of_clips(clips: Tensor) -> Tensor:
            length = clips.shape[1]
            middles = (2 * torch.arange(self.frames) + 1) * length // (2 * self.frames)
            return pool_in_time(maps(clips[:, middles]), (length + 1) // 2).movedim(1, -1)

        return of_clips if self.frames else lambda frames: maps(frames).movedim(1, -1)

    def load_strictly(self, module: nn.Module, tensors: Tensors) -> nn.Module:
        """Load the weights, and refuse a file that has missing or unexpected ones."""
        state = module.state_dict()
        # Only some versions save the buffers that a module computes for itself.
        derived = {name for name, buffer in module.named_buffers() if name not in state}
        derived |= {name for name, tensor in state.items() if not tensor.is_floating_point()}
        shapes = {name: tensor.shape for name, tensor in state.items() if name not in derived}
        tensors = {name: tensor for name, tensor in tensors.items() if name not in derived}
        if mismatch := first_mismatch(tensors, shapes):
            raise PipelineError(
                f"{self.choice.weights or 'The download'} does not fit {self.choice.name}: "
                f"{mismatch}. Name that model's own checkpoint."
            )
        module.load_state_dict({**state, **tensors})
        return module


def pool_in_time(maps: Tensor, steps: int) -> Tensor:
    """Average [N, C, T, h, w] into as many equal stretches of time."""
    return F.adaptive_avg_pool3d(maps, (steps, None, None))


def as_map(tokens: Tensor) -> Tensor:
    """Reshape [N, tokens, C] to [N, C, side, side], and drop any leading class tokens."""
    side = math.isqrt(tokens.shape[1])
    return tokens[:, -side * side :].mT.unflatten(2, (side, side))
