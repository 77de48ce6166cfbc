"""The network that scores, at each step, every candidate period and "not repeating"."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from heads.dense.profiles import BINS_PER_OCTAVE, PERIODS, PROFILE_SIZE, period_profiles

SHIPPED_WEIGHTS = Path(__file__).with_name("builtin.safetensors")

_WIDTH = 64
_MESSAGE = 16  # channels that a cell sends along each of its links
_IMPOSSIBLE = -30.0


class MixingBlock(nn.Module):
    """Each (period, step) cell hears from other times, from near periods and from its harmonics.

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
        links = [before, after, around, *_shifted(adjacent, 1), *_shifted(wide, BINS_PER_OCTAVE)]
        best = torch.cat([strongest, around], -1).max(0).values
        hidden = self.mix(torch.cat([own, *links], -1)) + self.rivals(best)
        return cells + self.out(F.relu(hidden))


class PeriodNetwork(nn.Module):
    """Squared distances [clips, tokens, tokens] -> log-probabilities [clips, steps, periods + 1].

    The last state is "not repeating".
    """

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(PROFILE_SIZE, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH)
        )
        self.blocks = nn.ModuleList(MixingBlock() for _ in range(4))
        self.norm = nn.LayerNorm(_WIDTH)
        self.score = nn.Linear(_WIDTH, 1)

    def forward(self, distances: Tensor, steps: int) -> Tensor:
        with torch.autocast("cpu", enabled=False):  # running sums need every bit
            profiles = period_profiles(distances, steps).to(self.score.weight.device)
        cells = self.embed(profiles)
        kernels = _time_kernels(len(cells), steps, distances.shape[1]).to(cells)
        for block in self.blocks:
            cells = block(cells, kernels)
        # "Not repeating" is the fixed score, zero, that a period has to beat.
        scores = 3 * self.score(self.norm(cells))[..., 0].float().permute(2, 1, 0) - 3
        scores = F.pad(scores, (0, len(PERIODS) - len(cells)), value=_IMPOSSIBLE)
        return F.pad(scores, (0, 1)).log_softmax(-1)


def shipped_network() -> PeriodNetwork:
    """The network with the weights that `python -m heads.dense.rebuild` made."""
    network = PeriodNetwork()
    network.load_state_dict(load_file(SHIPPED_WEIGHTS))
    return network.eval()


def period_loss(scores: Tensor, rates: np.ndarray) -> Tensor:
    """Cross-entropy of the network's output against repetitions per token [clips, tokens]."""
    rate = torch.from_numpy(rates).float()[..., None]
    octaves = (torch.from_numpy(PERIODS).float() * rate.clamp_min(1e-6)).log2()
    periods = (-0.5 * (octaves * BINS_PER_OCTAVE / 0.6) ** 2).softmax(-1)
    states = torch.cat([periods * (rate > 0), rate <= 0], -1)
    targets = F.interpolate(states.mT, scores.shape[1], mode="linear").mT
    return -(targets.to(scores.device) * scores).sum(-1).mean()


def _shifted(cells: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    padded = F.pad(cells, (0, 0, 0, 0, 0, 0, bins, bins))
    return padded[: len(cells)], padded[2 * bins :]


def _time_kernels(periods: int, steps: int, tokens: int) -> Tensor:
    """[3, periods, steps, steps]: averages over the cycle before, the one after, and several."""
    stride = tokens / steps
    period = torch.from_numpy(PERIODS[:periods]).float()[:, None, None]
    time = torch.arange(steps) * stride
    offset = time[None, :] - time[:, None]
    side, wide = 0.4 * period + 1, 2 * period + 15
    reach = [(offset + side) / side, (offset - side) / side, offset / (2 * wide)]
    weights = (1 - torch.stack(reach).abs() / 1.5).clamp_min(0)
    return weights / weights.sum(-1, keepdim=True)
