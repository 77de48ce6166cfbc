"""Train the pose embedding: samples that are a whole cycle apart must be the most alike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from data.support.console import progress
from data.views import DENSE_GRID
from heads.dense.distances import squared_distances
from heads.dense.embedding import CHANNELS, Context, PoseEmbedding
from heads.settings import Settings
from heads.training.optimisation import Optimisation
from recipes.random_draws import log_uniform
from recipes.training.examples import Fold, Recording

EMBEDDING_UPDATES = 800  # With more, it only learns its training clips by heart.
SETTINGS = Settings(lr=0.003, muon_lr=0.01, weight_decay=0.1)

_BATCH = 18
_SAMPLES, _LONGEST_CONTEXT = 32, 160  # in a cut, and around it
_SAMPLES_IN_A_CYCLE = 7, 16
_COMPARED = 0.3, 1.7  # Samples that are so many cycles apart are compared.
_SAME_PHASE = 0.17  # of a cycle: the labels assume an even pace, so they are no more exact
_SHARPNESS = 3.0
_DROPOUT = 0.3
_SCENE_NOISE = 0.5  # deviations, by which a cut's mean features are moved


class Cuts(NamedTuple):
    """One cut, or a batch of them. A short one is padded by repeating its last sample."""

    features: Tensor  # [samples, regions, channels]
    mean: Tensor
    deviation: Tensor
    phase: Tensor  # [samples], in cycles
    is_active: Tensor  # [samples]: false in a pause, and in the padding


def train_embeddings(
    recordings: Sequence[Recording], folds: Sequence[Fold], updates: int, seed: int
) -> dict[Fold, PoseEmbedding]:
    """Train an embedding without each of `folds`. The one for None sees every fold."""
    recordings = [one for one in recordings if _teaches(one)]
    embeddings = {fold: _untrained(recordings, fold, seed) for fold in folds}
    optimisers = {fold: Optimisation(embeddings[fold], SETTINGS, 1.0, updates) for fold in folds}
    rng = np.random.default_rng(seed)
    with progress("Training the embedding", updates) as advance:
        for _, (cuts, cut_folds) in zip(range(updates), _batches(rng, recordings), strict=False):
            kept = (rng.random((_BATCH, 1, 1, CHANNELS)) > _DROPOUT) / (1 - _DROPOUT)
            noise = rng.normal(0, _SCENE_NOISE, kept.shape)
            inputs = *cuts, torch.from_numpy(kept).float(), torch.from_numpy(noise).float()
            for fold, embedding in embeddings.items():
                seen = [i for i, own in enumerate(cut_folds) if fold is None or own != fold]
                *own_cuts, own_kept, own_noise = (tensor[seen] for tensor in inputs)
                optimisers[fold].step(_loss(embedding, Cuts(*own_cuts), own_kept, own_noise))
            advance()
    return {fold: embedding.eval() for fold, embedding in embeddings.items()}


def cycle_loss(distances: Tensor, phase: Tensor, is_active: Tensor) -> Tensor:
    """[cuts]: a contrastive loss (InfoNCE) on distances [cuts, samples, samples]."""
    apart = (phase[:, :, None] - phase[:, None]).abs()
    is_compared = (apart > _COMPARED[0]) & (apart < _COMPARED[1])
    is_compared &= is_active[:, :, None] & is_active[:, None]
    is_match = is_compared & ((apart - 1).abs() < _SAME_PHASE)
    usual = (distances * is_compared).sum(2) / is_compared.sum(2).clamp_min(1)
    likeness = -_SHARPNESS * distances / (usual[..., None] + 1e-6)
    every, matches = (likeness.masked_fill(~m, -1e4).logsumexp(2) for m in (is_compared, is_match))
    has_match = is_match.any(2)
    return ((every - matches) * has_match).sum(1) / has_match.sum(1).clamp_min(1)


def _loss(embedding: PoseEmbedding, cuts: Cuts, kept: Tensor, noise: Tensor) -> Tensor:
    shift = noise * embedding.scale
    with torch.autocast("cpu", torch.bfloat16):
        context = Context(cuts.mean + shift, cuts.deviation)
        poses = embedding(cuts.features + shift, context, kept)
    return cycle_loss(squared_distances(poses), cuts.phase, cuts.is_active).sum() / _BATCH


def _teaches(recording: Recording) -> bool:
    """Drawings are left out, so that the network learns how far to trust it on unusual pictures."""
    is_light = recording.features.shape[1:] == (DENSE_GRID, DENSE_GRID, CHANNELS)
    return bool(is_light and recording.fold is not None and recording.done[-1] > 1)


def _untrained(recordings: Sequence[Recording], held_out: Fold, seed: int) -> PoseEmbedding:
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        embedding = PoseEmbedding()
    seen = [one.features[0] for one in recordings if held_out is None or one.fold != held_out]
    if seen:
        cells = torch.from_numpy(np.reshape(seen, (-1, CHANNELS))).float()
        embedding.centre, embedding.scale = cells.mean(0), cells.std(0)
    return embedding


def _batches(rng: Generator, recordings: Sequence[Recording]) -> Iterator[tuple[Cuts, list[Fold]]]:
    weights = np.array([one.weight for one in recordings])
    while True:
        drawn = [recordings[i] for i in rng.choice(len(weights), _BATCH, p=weights / weights.sum())]
        cuts = (cut_of(rng, one) for one in drawn)
        yield Cuts(*map(torch.stack, zip(*cuts, strict=True))), [one.fold for one in drawn]


def cut_of(rng: Generator, recording: Recording) -> Cuts:
    features, _, done = recording[:3]
    is_active = np.diff(done) > 1e-6
    period = is_active.sum() / done[-1]
    stride = max(1, round(period / rng.uniform(*_SAMPLES_IN_A_CYCLE)))
    tokens = np.arange(rng.integers(min(stride, len(features))), len(features), stride)
    for length in (round(log_uniform(rng, _SAMPLES, _LONGEST_CONTEXT)), _SAMPLES):
        around, tokens = tokens, tokens[rng.integers(max(len(tokens) - length, 0) + 1) :][:length]
    is_present = np.arange(_SAMPLES) < len(tokens)
    tokens = np.pad(tokens, (0, _SAMPLES - len(tokens)), "edge")
    own, context = (torch.from_numpy(features[t]).flatten(1, 2).float() for t in (tokens, around))
    phase = ((done[tokens] + done[tokens + 1]) / 2).astype(np.float32)
    labels = map(torch.from_numpy, (phase, is_active[tokens] & is_present))
    return Cuts(own, *Context.of(context), *labels)
