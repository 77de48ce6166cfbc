"""The base class of heads, and the count that a head returns."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from data.prediction import Alternative
from data.support.devices import choose_devices
from heads.catalog import blaming_plugin, spec_of
from heads.inputs.samples import Sample
from heads.inputs.targets import Floats
from heads.settings import Settings


@dataclass(frozen=True)
class Count:
    """A head's answer for one video."""

    density: Floats  # [tokens]: repetitions in each span of `edges`; the sum is the estimate
    edges: Floats  # [tokens + 1], in seconds
    repetitions: Floats | None = None  # [n, 2] in seconds. If given, n is the whole count.
    confidence: float | None = None  # the probability that the count is within one
    doubt: str | None = None  # why the count is doubtful, if it is
    alternatives: tuple[Alternative, ...] = ()  # at most two, the likeliest first

    @property
    def estimate(self) -> float:
        return max(float(self.density.sum()), 0.0)

    @property
    def whole(self) -> int:
        if self.repetitions is None:
            return math.floor(self.estimate + 0.5)
        return len(self.repetitions)


class Phase(NamedTuple):
    """A part of training. It starts from the best weights of the phase before it."""

    name: str
    length: float = 1.0  # as a multiple of the epochs that the settings ask for
    lr: float = 1.0  # as a multiple of their learning rate


class Head(nn.Module, ABC):
    """A network that counts repetitions in an encoder's features.

    Samples arrive on the CPU. A head moves what it needs to `self.device`.

    The constructor gives the weights that training starts from. `channels` and `grid` are those
    of the features that it is trained on.
    """

    def __init__(self, settings: Settings, channels: int, grid: int) -> None:
        super().__init__()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def loss(self, samples: Sequence[Sample], rng: np.random.Generator) -> Tensor:
        """The loss of a batch of labelled samples. Augment with `rng` only."""

    @abstractmethod
    def count(self, sample: Sample) -> Count:
        """Count a sample, in eval mode and without gradients."""

    def phases(self) -> list[Phase]:
        return [Phase("train")]

    def own_rates(self) -> Mapping[nn.Module, float]:
        """Submodules that have their own learning rate, which is the same in every phase."""
        return {}

    def refresh(self, phase: Phase, training: Iterable[Sample]) -> None:
        """Update state derived from the training videos, before a phase and after each epoch."""


def build_head(name: str, settings: Settings, channels: int, grid: int) -> Head:
    with blaming_plugin(name):
        head_class = pkgutil.resolve_name(spec_of(name).head)
        head = head_class(settings=settings, channels=channels, grid=grid)
        if not isinstance(head, Head):
            raise TypeError(f"{spec_of(name).head} is not a Head")
    return head


def pick_device(name: str = "auto") -> torch.device:
    return torch.device(choose_devices(name, torch, most=1)[0])
