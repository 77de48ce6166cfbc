"""Rebuild the shipped weights from a seed: `python -m heads.dense.rebuild`."""

from pathlib import Path

import click
import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from heads.dense.generated.synthetic import generate_clip
from heads.dense.network import SHIPPED_WEIGHTS, PeriodNetwork, period_loss

UPDATES = 7000
# Every update sees a batch of short clips and a batch of long ones: (clips, fewest, most tokens).
_BATCHES = ((8, 16, 140), (4, 100, 600))
_STEPS_SCALE = 2.3  # Long clips are scored at fewer places, which are less alike.


def train_network(seed: int, updates: int) -> PeriodNetwork:
    """Train on generated clips, each seen once."""
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = PeriodNetwork()
    matrices = [p for p in network.parameters() if p.ndim == 2 and len(p) > 1]
    others = [p for p in network.parameters() if p.ndim < 2 or len(p) == 1]
    optimisers = [
        torch.optim.Muon(matrices, lr=0.02, weight_decay=0.02, momentum=0.9),
        torch.optim.Adam(others, lr=0.005),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda n: min((n + 1) / 20, 1 - n / updates))
        for o in optimisers
    ]
    losses = []
    for update in range(1, updates + 1):
        network.zero_grad()
        loss = torch.stack([_batch_loss(network, rng, *batch) for batch in _BATCHES]).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        losses.append(loss.item())
        if update % 100 == 0:
            click.echo(f"update {update}/{updates}: loss {np.mean(losses[-100:]):.3f}", err=True)
    return network.eval()


def _batch_loss(
    network: PeriodNetwork, rng: np.random.Generator, clips: int, fewest: int, most: int
) -> Tensor:
    tokens = round(fewest * (most / fewest) ** rng.random())
    distances, rates = zip(*(generate_clip(rng, tokens) for _ in range(clips)), strict=True)
    steps = min(tokens // 3 + 1, round(_STEPS_SCALE * tokens**0.5))
    with torch.autocast("cpu", torch.bfloat16):
        scores = network(torch.stack(distances), steps)
    return period_loss(scores, np.stack(rates))


@click.command(context_settings={"show_default": True})
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default=SHIPPED_WEIGHTS)
@click.option("--seed", default=0)
@click.option("--updates", type=click.IntRange(1), default=UPDATES)
def main(out: Path, seed: int, updates: int) -> None:
    """Train the dense head's network on generated trajectories and save its weights."""
    torch.set_num_threads(1)  # sums then come out the same whatever the number of cores
    save_file(train_network(seed, updates).state_dict(), out)


if __name__ == "__main__":
    main()
