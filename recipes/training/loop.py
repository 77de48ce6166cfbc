"""Train several networks on one stream of examples, so that each input is computed only once."""

import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from data.support import files
from data.support.console import log, progress
from heads.dense.cues import all_cues
from heads.dense.network import NetworkInput, PeriodNetwork, period_loss
from heads.dense.profiles import period_profiles
from heads.settings import Settings
from heads.training.optimisation import Optimisation
from recipes.training.examples import Embeddings, Example, Fold, Recording, batches

PRETRAINING = Settings(lr=0.005, muon_lr=0.02, weight_decay=0.02)
FINE_TUNING = Settings(lr=0.002, muon_lr=0.006, weight_decay=0.02)
CHECKPOINT_EVERY = 100  # updates

_BATCHES = 3  # in an update
_STEPS_SCALE = 2.0  # Long clips are scored at fewer steps, which are less alike.


class Label(NamedTuple):
    rate: np.ndarray  # [samples]: repetitions per sample
    fold: Fold


def train_networks(
    starts: Mapping[Fold, PeriodNetwork],
    recordings: Sequence[Recording],
    embeddings: Embeddings,
    settings: Settings,
    updates: int,
    seed: int,
    checkpoint: Path,
) -> dict[Fold, PeriodNetwork]:
    """Train a copy of each of `starts`, without its fold. For None, the network sees every fold.

    A network does not depend on which others are trained, nor on whether training was resumed.
    """
    networks = {fold: copy.deepcopy(start) for fold, start in starts.items()}
    optimisers = {fold: Optimisation(networks[fold], settings, 1.0, updates) for fold in starts}
    done = _resume(checkpoint, networks, optimisers) if checkpoint.exists() else 0
    with progress("Training", updates - done) as advance:
        for first in range(done, updates, CHECKPOINT_EVERY):
            last, losses = min(first + CHECKPOINT_EVERY, updates), []
            rng = np.random.default_rng([seed, first])
            stream = _each_twice(
                rng, batches(rng, recordings, embeddings), _BATCHES * (last - first)
            )
            for _ in range(first, last):
                inputs = list(itertools.islice(stream, _BATCHES))
                for fold, network in networks.items():
                    own = [loss for batch in inputs for loss in _losses(network, *batch, fold)]
                    # With no example to see, the step only keeps the schedule in time.
                    loss = torch.stack(own).mean() if own else torch.zeros((), requires_grad=True)
                    optimisers[fold].step(loss)
                    losses.append(loss.item())
                advance()
            log.info("Update %d of %d: loss %.3f.", last, updates, np.mean(losses))
            _save(checkpoint, networks, optimisers, last)
    return {fold: network.eval() for fold, network in networks.items()}


def _each_twice(
    rng: np.random.Generator, stream: Iterator[list[Example]], total: int
) -> Iterator[tuple[list[Label], NetworkInput]]:
    """Yield `total` batches, each of them twice: making one costs more than learning from it."""
    made = []
    for batch in itertools.islice(stream, -(-total // 2)):
        made.append(([Label(one.rate, one.fold) for one in batch], _network_input(batch)))
        yield made[-1]
    yield from (made[number] for number in rng.permutation(len(made)))


def _network_input(batch: Sequence[Example]) -> NetworkInput:
    samples = len(batch[0].rate)
    steps = min(samples // 3 + 1, round(_STEPS_SCALE * samples**0.5))
    profiles = period_profiles(torch.stack([example.window.distances for example in batch]), steps)
    cues = torch.stack([all_cues(example.window, steps) for example in batch], 2)
    poses = torch.zeros(profiles.shape, dtype=torch.bfloat16)
    known = {i: one.window.poses for i, one in enumerate(batch) if one.window.poses is not None}
    if known:
        poses[:, :, [*known]] = period_profiles(torch.stack([*known.values()]), steps).bfloat16()
    return NetworkInput(profiles.bfloat16().contiguous(), cues.bfloat16(), samples, poses)


def _losses(
    network: PeriodNetwork, batch: Sequence[Label], inputs: NetworkInput, held_out: Fold
) -> list[Tensor]:
    """The loss of each example that is not from the held-out fold."""
    allowed = [i for i, example in enumerate(batch) if held_out is None or example.fold != held_out]
    if not allowed:
        return []
    own = [part[:, :, allowed] if isinstance(part, Tensor) else part for part in inputs]
    with torch.autocast("cpu", torch.bfloat16):
        scores = network(NetworkInput._make(own))
    return [period_loss(clip, batch[i].rate) for clip, i in zip(scores, allowed, strict=True)]


def _save(
    path: Path,
    networks: Mapping[Fold, PeriodNetwork],
    optimisers: Mapping[Fold, Optimisation],
    done: int,
) -> None:
    tensors = {"done": torch.tensor(done)}
    for fold, network in networks.items():
        tensors |= network.state_dict(prefix=f"{fold}/network/")
        tensors |= {f"{fold}/optimiser/{name}": t for name, t in optimisers[fold].state().items()}
    files.write_whole(path, save(tensors))


def _resume(
    path: Path, networks: Mapping[Fold, PeriodNetwork], optimisers: Mapping[Fold, Optimisation]
) -> int:
    """Restore a checkpoint, and return the number of updates that it has had."""
    tensors = load(path.read_bytes())

    def under(prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

    done = int(tensors["done"])
    for fold, network in networks.items():
        network.load_state_dict(under(f"{fold}/network/"))
        optimisers[fold].restore(under(f"{fold}/optimiser/"), done)
    log.info("Resuming after update %d.", done)
    return done
