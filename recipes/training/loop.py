"""Train the shipped network, and others kept from some folds, on one stream of examples."""

import copy
import itertools
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor

from data.support.console import progress
from heads.dense.cues import all_cues
from heads.dense.network import NetworkInput, PeriodNetwork, period_loss
from heads.dense.profiles import period_profiles
from heads.settings import Settings
from heads.training.optimisation import Optimisation
from recipes.training.examples import Example, Recording, batches

_BATCHES = 3  # in an update
_SETTINGS = Settings(lr=0.002, muon_lr=0.008, weight_decay=0.02)
_STEPS_SCALE = 2.0  # Long clips are scored at fewer places, which are less alike.


def train_networks(
    start: PeriodNetwork,
    recordings: Sequence[Recording],
    held_out: Sequence[Collection[int]],
    updates: int,
    seed: int,
) -> list[PeriodNetwork]:
    """One network for each set of folds in `held_out`. None depends on which others are trained."""
    networks = [copy.deepcopy(start) for _ in held_out]
    optimisations = [Optimisation(network, _SETTINGS, 1.0, updates) for network in networks]
    stream = batches(np.random.default_rng(seed), recordings)
    with progress("Training", updates) as advance:
        for _ in range(updates):
            shown = [(batch, _network_input(batch)) for batch in itertools.islice(stream, _BATCHES)]
            for network, optimisation, folds in zip(networks, optimisations, held_out, strict=True):
                losses = [loss for batch in shown for loss in _losses(network, *batch, folds)]
                if losses:
                    optimisation.step(torch.stack(losses).mean())
            advance()
    return [network.eval() for network in networks]


def _network_input(batch: Sequence[Example]) -> NetworkInput:
    samples = len(batch[0].rate)
    steps = min(samples // 3 + 1, round(_STEPS_SCALE * samples**0.5))
    profiles = period_profiles(torch.stack([example.window.distances for example in batch]), steps)
    cues = torch.stack([all_cues(*example.window, steps) for example in batch], 2)
    return NetworkInput(profiles.bfloat16(), cues.bfloat16(), samples)


def _losses(
    network: PeriodNetwork,
    batch: Sequence[Example],
    inputs: NetworkInput,
    held_out: Collection[int],
) -> list[Tensor]:
    """Those of the examples that this network may see."""
    allowed = [i for i, example in enumerate(batch) if example.fold not in held_out]
    if not allowed:
        return []
    profiles, cues = inputs.profiles[:, :, allowed], inputs.cues[:, :, allowed]
    with torch.autocast("cpu", torch.bfloat16):
        scores = network(NetworkInput(profiles, cues, inputs.samples))
    return [period_loss(clip, batch[i].rate) for clip, i in zip(scores, allowed, strict=True)]
