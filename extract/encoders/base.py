"""The base class of encoders."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from data import defaults
from data.records import FeatureSpec
from data.views import DENSE_RATE
from extract.encoders.choice import PUBLISHED_SPECS, Choice

Network = Callable[[Tensor], Tensor]

IMAGENET_SCALING = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # mean, deviation


class Encoder(ABC):
    """A frozen network's weights and settings. It is pickled for workers, so it holds no device.

    A subclass sets the attributes on the class, or in its constructor, which loads the weights.
    """

    fingerprint: str  # A hash of the weights: see `checkpoints.fingerprint`.
    picture: int  # Frames arrive upright, as uint8 RGB, resized whole to a square of this side.
    preprocessing: str  # How the frames are prepared, in words. Stores compare it.
    grid: int
    channels: int
    frames_per_token = 1  # 1 for an image network, and 2 for a video network
    dense_rate: float | None = DENSE_RATE  # tokens a second; None keeps every frame
    revision = ""  # The commit of the hub's repository that the weights came from.

    batch = 8  # How many of its own tokens the network takes at once on a CPU.
    supports_16_bits = False  # Whether `--precision auto` may choose fp16 or bf16.
    takes_model = False  # Whether it is named as `family:model`.
    named_weights: tuple[str, ...] = ()
    engines: tuple[str, ...] = defaults.ENGINES[:1]

    def __init__(self, choice: Choice) -> None:
        self.choice = choice
        self.weights_path = choice.path  # A subclass that downloads its weights sets it too.

    @abstractmethod
    def network(self, device: torch.device, dtype: torch.dtype) -> Network:
        """Build the function that several threads then call at once, without gradients.

        An image network maps [N, picture, picture, 3] to [N, grid, grid, channels]. A video
        network maps [N, F, picture, picture, 3], where F is 1, 2, 4 or 8, to
        [N, ceil(F / 2), grid, grid, channels].
        """

    @property
    def spec(self) -> FeatureSpec:
        path, weights = self.choice.path, self.choice.weights or ""
        if path:  # Stores never hold a path.
            weights = f"./{path.name}" if path.name in defaults.NAMED_WEIGHTS else path.name
        # A file with published weights is recorded by their name, so teammates can download them.
        published = {spec.encoder: spec.weights for spec in PUBLISHED_SPECS}
        weights = published.get(self.fingerprint, weights)
        return FeatureSpec(
            self.fingerprint,
            self.preprocessing,
            self.channels,
            weights,
            name=self.choice.name,
            revision=self.revision,
            picture=self.picture,
            frames_per_token=self.frames_per_token,
            grid=self.grid,
            dense_rate=self.dense_rate,
        )


def avoid_cudnn_attention(device: torch.device) -> None:
    """On an H100, torch would run attention in cuDNN, which plans each shape in each thread.

    The setting is global, so it is changed once: with `sdpa_kernel` around each call, one thread
    would restore it while another runs. The flash and memory-efficient kernels need no plan.
    """
    if device.type == "cuda":
        torch.backends.cuda.enable_cudnn_sdp(False)
