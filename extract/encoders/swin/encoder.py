"""`swin`: Video Swin, the papers' encoder."""

from collections.abc import Callable
from dataclasses import replace

import torch

from data import defaults
from extract.encoders.base import Encoder, Network
from extract.encoders.checkpoints import fingerprint
from extract.encoders.choice import Choice
from extract.encoders.swin.model import PICTURE, VideoSwin
from extract.encoders.swin.reference import ReferenceSwin
from extract.encoders.swin.weights import download_weights, load_weights
from extract.encoders.swin.windows import SIDE

_ENGINES: dict[str, Callable[..., Network]] = {"tuned": VideoSwin, "mmaction2": ReferenceSwin}


class Swin(Encoder):
    picture, grid, frames_per_token = PICTURE, SIDE, 2
    preprocessing = "upright RGB, whole picture to 224x224 bilinear, ImageNet mean and deviation"
    named_weights = defaults.NAMED_WEIGHTS
    engines = tuple(_ENGINES)

    def __init__(self, choice: Choice) -> None:
        weights = choice.weights or "kinetics400"
        super().__init__(replace(choice, weights=weights))
        self.weights_path = path = choice.path or download_weights(weights)
        self.tensors = load_weights(path)
        self.fingerprint = fingerprint(self.tensors)
        self.supports_16_bits = choice.engine == "tuned"
        self.channels = len(self.tensors["norm.weight"])

    def network(self, device: torch.device, dtype: torch.dtype) -> Network:
        return _ENGINES[self.choice.engine](self.tensors, device, dtype)
