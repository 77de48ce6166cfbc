"""Train the shipped network, and others kept from some folds, on one stream of examples."""

import copy
import itertools
from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor

from data.support.console import progress
from heads.dense.evidence import Evidence, evidence_of
from heads.dense.examples import Example, Recording, batches
from heads.dense.network import PeriodNetwork, period_loss
from heads.models.settings import Settings
from heads.training.optimisation import Optimisation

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
            shown = [(batch, _evidence(batch)) for batch in itertools.islice(stream, _BATCHES)]
            for network, optimisation, folds in zip(networks, optimisations, held_out, strict=True):
                losses = [loss for batch in shown for loss in _losses(network, *batch, folds)]
                if losses:
                    optimisation.step(torch.stack(losses).mean())
            advance()
    return [network.eval() for network in networks]


def _evidence(batch: Sequence[Example]) -> Evidence:
    ticks = len(batch[0].rate)
    steps = min(ticks // 3 + 1, round(_STEPS_SCALE * ticks**0.5))
    profiles, cues, _ = evidence_of([example.window for example in batch], steps)
    return Evidence(profiles.bfloat16(), cues.bfloat16(), ticks)


def _losses(
    network: PeriodNetwork, batch: Sequence[Example], evidence: Evidence, held_out: Collection[int]
) -> list[Tensor]:
    """Those of the examples that this network may see."""
    allowed = [i for i, example in enumerate(batch) if example.fold not in held_out]
    if not allowed:
        return []
    profiles, cues = evidence.profiles[:, :, allowed], evidence.cues[:, :, allowed]
    with torch.autocast("cpu", torch.bfloat16):
        scores = network(Evidence(profiles, cues, evidence.ticks))
    return [period_loss(clip, batch[i].rate) for clip, i in zip(scores, allowed, strict=True)]
