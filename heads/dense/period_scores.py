"""Run the network over a video of any length: at several sample rates, one window at a time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from data.support.devices import cpu_has_bf16
from data.support.memory import keep_freed_memory
from data.support.parallel import cores, in_parallel
from heads.dense.distances import window_of
from heads.dense.network import BACKWARDS, BOTH_WAYS, FORWARDS, PeriodNetwork, two_way_input
from heads.dense.profiles import BINS_PER_OCTAVE, PERIODS
from heads.dense.resampling import ResampledFeatures
from heads.inputs.targets import Floats

STRIDE = 3  # samples in a step, at the lowest sample rate
WINDOW = 600  # samples that the network sees at once
_HOP = 0.8  # the largest offset between two neighbouring windows, as a share of their length
_BF16_SAMPLES = 300  # In a shorter window, compiling kernels for bf16 costs what they would save.
# A long recording is played forwards at one sample rate and backwards at the next, which halves
# the work. docs/speed.md has the effect on counts.
_LONGEST_BOTH_WAYS = 120  # seconds
_MOST_THREADS = 4  # Each holds about 100 MB for its window.
HIGHEST_RATE, _SLOWEST_RATE = 60, 9.5  # samples a second
# The weight of one sample rate's scores is lowest for the periods at either end of its range.
_TRUST = np.interp(PERIODS, [3, 6, 90, 181], [0.1, 1, 1, 0.1])


@dataclass(frozen=True)
class PeriodScores:
    """The network's output for a video. Periods are those of `period_grid`, in samples."""

    features: ResampledFeatures  # at the highest sample rate
    probabilities: Floats  # [steps, periods + 1]: of each period and, last, of not repeating
    classifier: Floats  # the weights with which this network's segments are classified

    @property
    def steps(self) -> Floats:
        """The steps' edges, in samples."""
        return np.linspace(0, len(self.features), len(self.probabilities) + 1)


def resample_at_rates(features: NDArray[np.floating], edges: Floats) -> list[ResampledFeatures]:
    """Resample at the tokens' own rate (at most 60 Hz), at half of that, and so on to 10 Hz."""
    versions = [ResampledFeatures(features, edges, len(features)).at_most(HIGHEST_RATE)]
    while (rate := 0.5 / versions[-1].interval) >= _SLOWEST_RATE and len(versions[-1]) > 2 * STRIDE:
        versions.append(versions[-1].at_most(rate))
    return versions


def steps_in(samples: int) -> int:
    return -(-samples // STRIDE)


@contextmanager
def without_torch_threads() -> Iterator[None]:
    """Run each operation on one thread.

    The head's operations are small. Torch's threads would spend most of their time spinning while
    they wait for each other, above all on a busy machine.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def score_periods(network: PeriodNetwork, versions: Sequence[ResampledFeatures]) -> PeriodScores:
    """Pool the scores of a video's versions. Each has half the sample rate of the one before."""
    steps = steps_in(len(versions[-1]))
    bins = len(PERIODS) + BINS_PER_OCTAVE * (len(versions) - 1)
    scores, trust = np.zeros((steps, bins)), np.zeros(bins)
    takes_turns = len(versions) > 1 and versions[0].duration > _LONGEST_BOTH_WAYS
    for octave, resampled in enumerate(versions):
        ways = (FORWARDS, BACKWARDS)[octave % 2] if takes_turns else BOTH_WAYS
        periods = BINS_PER_OCTAVE * octave + np.arange(len(PERIODS))
        scores[:, periods] += _TRUST * _log_odds(network, resampled, steps, ways)
        trust[periods] += _TRUST
    probabilities = softmax(np.pad(scores / trust, ((0, 0), (0, 1))), axis=1)
    return PeriodScores(versions[0], probabilities, network.classifier.cpu().numpy())


def window_scores(
    network: PeriodNetwork, features: Tensor, interval: float, steps: int, ways: slice = BOTH_WAYS
) -> Tensor:
    """Features [samples, regions, channels] -> log-probabilities [steps, periods + 1].

    By default the window is scored forwards and backwards, and the two results are averaged.
    """
    window = window_of(features, interval, network.pose_embedding.poses(features))
    inputs = two_way_input(window, steps, ways)
    is_long = len(features) >= _BF16_SAMPLES and not torch.is_grad_enabled()
    in_bf16 = is_long and cpu_has_bf16(torch.cpu.get_capabilities())
    with torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
        clips = network(inputs)
    pairs = zip(clips, [False, True][ways], strict=True)
    in_order = [clip.flip(0) if is_backwards else clip for clip, is_backwards in pairs]
    return torch.stack(in_order).mean(0).log_softmax(-1)


def _log_odds(
    network: PeriodNetwork, resampled: ResampledFeatures, steps: int, ways: slice
) -> Floats:
    """[steps, periods]: the log-odds of each period against "not repeating"."""
    edges = np.linspace(0, len(resampled), steps + 1).round().astype(np.int64)
    windows = list(_windows(steps, round(WINDOW * steps / len(resampled))))

    @torch.no_grad()
    def probabilities_in(window: tuple[int, int]) -> Floats:
        first, last = window
        features = resampled.window(edges[first], edges[last])
        scores = window_scores(network, features, resampled.interval, last - first, ways)
        # A step counts most in the window that shows most of its surroundings.
        return np.hanning(last - first + 2)[1:-1, None] * scores.double().exp().cpu().numpy()

    keep_freed_memory()
    total, threads = np.zeros((steps, len(PERIODS) + 1)), min(cores(), _MOST_THREADS)
    with without_torch_threads():
        found = in_parallel(probabilities_in, windows, threads)
        for (first, last), probabilities in zip(windows, found, strict=True):
            total[first:last] += probabilities
    return np.log(total[:, :-1] / total[:, -1:])


def _windows(steps: int, size: int) -> Iterator[tuple[int, int]]:
    spare = max(steps - size, 0)
    for first in np.linspace(0, spare, math.ceil(spare / (_HOP * size)) + 1).round().astype(int):
        yield first, min(first + size, steps)
