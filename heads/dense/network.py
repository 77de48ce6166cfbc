"""The network that scores, at each step, every candidate period and "not repeating"."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from heads.dense.cues import CUE_SIZE, all_cues
from heads.dense.distances import Window
from heads.dense.embedding import PoseEmbedding
from heads.dense.profiles import BINS_PER_OCTAVE, PERIODS, PROFILE_SIZE, period_profiles, shifted

SHIPPED_WEIGHTS = Path(__file__).with_name("builtin.safetensors")

SEGMENT_PREDICTORS, COUNT_PREDICTORS = 9, 9  # in `classifier.py` and in `confidence.py`

FORWARDS, BACKWARDS, BOTH_WAYS = slice(0, 1), slice(1, 2), slice(0, 2)

_WIDTH = 64
_MESSAGE = 16  # channels that a cell sends along each of its links
_IMPOSSIBLE = -30.0
_TARGET_WIDTH = 0.6  # in bins of period


class NetworkInput(NamedTuple):
    profiles: Tensor  # [periods, steps, clips, PROFILE_SIZE]
    cues: Tensor  # [periods, steps, clips, CUE_SIZE]
    samples: int
    # The profiles in the pose embedding. They are zero for a clip that has none.
    pose_profiles: Tensor | None = None


def two_way_input(window: Window, steps: int, ways: slice = BOTH_WAYS) -> NetworkInput:
    """The input for two clips: the window played forwards, and played backwards.

    `ways` may select one of them.
    """

    def profiles(distances: Tensor) -> Tensor:
        return period_profiles(torch.stack([distances, distances.flip(0, 1)][ways]), steps)

    cues = all_cues(window, steps)
    mirrored = torch.stack([cues, cues.flip(1)][ways], 2)
    poses = None if window.poses is None else profiles(window.poses)
    return NetworkInput(profiles(window.distances), mirrored, len(window.distances), poses)


class MixingBlock(nn.Module):
    """Each (period, step) cell is mixed with other steps, near periods and its harmonics.

    Cells are [periods, steps, clips, width].
    """

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(_WIDTH)
        self.mix = nn.Linear(_WIDTH + 7 * _MESSAGE, _WIDTH)
        self.rivals = nn.Linear(2 * _MESSAGE, _WIDTH, bias=False)
        self.out = nn.Linear(_WIDTH, _WIDTH)

    def forward(self, cells: Tensor, kernels: Tensor) -> Tensor:
        own = self.norm(cells)
        near, wide, adjacent, strongest = own.split(_MESSAGE, -1)
        before, after, around = (
            (kernel @ message.flatten(2)).view(message.shape)
            for kernel, message in zip(kernels, (near, near, wide), strict=True)
        )
        links = [before, after, around, *shifted(adjacent, 1), *shifted(wide, BINS_PER_OCTAVE)]
        best = torch.cat([strongest, around], -1).amax(0)
        hidden = self.mix(torch.cat([own, *links], -1)).add_(self.rivals(best))
        return cells + self.out(hidden.relu_())


class PeriodNetwork(nn.Module):
    """NetworkInput -> log-probabilities [clips, steps, periods + 1].

    The last state is "not repeating". Two logistic regressions are fitted to the trained network:
    `classifier` tells which segments are actions, and `confidence` how sure a count is.
    """

    classifier: Tensor
    confidence: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.embed_cues = (
            nn.Sequential(nn.Linear(size, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH))
            for size in (PROFILE_SIZE, CUE_SIZE)
        )
        self.pose_embedding = PoseEmbedding().requires_grad_(False)  # It is trained beforehand.
        self.embed_poses = nn.Sequential(
            nn.Linear(PROFILE_SIZE, _WIDTH, bias=False),
            nn.ReLU(),
            nn.Linear(_WIDTH, _WIDTH, bias=False),
        )
        nn.init.zeros_(self.embed_poses.get_parameter("2.weight"))  # It starts with no effect.
        self.blocks = nn.ModuleList(MixingBlock() for _ in range(4))
        self.norm = nn.LayerNorm(_WIDTH)
        self.score = nn.Linear(_WIDTH, 1)
        self.register_buffer("classifier", torch.zeros(SEGMENT_PREDICTORS))
        self.register_buffer("confidence", torch.zeros(COUNT_PREDICTORS))

    def forward(self, inputs: NetworkInput) -> Tensor:
        device = self.score.weight.device
        cells = self.embed(inputs.profiles.to(device)) + self.embed_cues(inputs.cues.to(device))
        if inputs.pose_profiles is not None:
            cells = cells + self.embed_poses(inputs.pose_profiles.to(device))
        kernels = _time_kernels(len(cells), cells.shape[1], inputs.samples, cells.dtype).to(device)
        for block in self.blocks:
            cells = block(cells, kernels)
        # "Not repeating" is the fixed score, zero, that a period has to beat.
        scores = 3 * self.score(self.norm(cells))[..., 0].float().permute(2, 1, 0) - 3
        scores = F.pad(scores, (0, len(PERIODS) - len(cells)), value=_IMPOSSIBLE)
        return F.pad(scores, (0, 1)).log_softmax(-1)


def load_network(weights: Path = SHIPPED_WEIGHTS) -> PeriodNetwork:
    """Load a network, by default with the weights that `recipes/` made."""
    network = PeriodNetwork()
    network.load_state_dict(load_file(weights))
    return network.eval()


def period_loss(scores: Tensor, rates: np.ndarray) -> Tensor:
    """Cross-entropy of one clip's scores against its repetitions per sample."""
    rate = torch.from_numpy(rates).float()[..., None]
    octaves = (torch.from_numpy(PERIODS).float() * rate.clamp_min(1e-6)).log2()
    periods = (-0.5 * (octaves * BINS_PER_OCTAVE / _TARGET_WIDTH) ** 2).softmax(-1)
    resting = torch.where(rate > 0, 0.0, 1.0)
    states = torch.cat([periods * (1 - resting), resting], -1)
    targets = F.interpolate(states.T[None], len(scores), mode="linear")[0].T
    return -(targets.to(scores.device) * scores).sum(-1).mean()


@functools.lru_cache(maxsize=4)
def _time_kernels(periods: int, steps: int, samples: int, dtype: torch.dtype) -> Tensor:
    """[3, periods, steps, steps]: averages over the cycle before, the one after, and several."""
    period = torch.from_numpy(PERIODS[:periods]).float()[:, None]
    offset = torch.arange(1 - steps, steps) * (samples / steps)
    side, wide = 0.4 * period + 1, 2 * period + 15
    reach = [(offset + side) / side, (offset - side) / side, offset / (2 * wide)]
    by_offset = (1 - torch.stack(reach).abs() / 1.5).clamp_min(0)
    weights = by_offset.unfold(-1, steps, 1).flip(-2)
    return weights.div_(weights.sum(-1, keepdim=True)).to(dtype)
