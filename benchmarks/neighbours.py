"""What FCA-RAC's neighbours do, on generated features with flawed first cycles.

    python benchmarks/neighbours.py DATASETS

DATASETS is as for generated.py. Each training video has one of the flaws, or none, and each test
video is scored with all of them. The head is the paper's, on the light stem. Every row is
fine-tuned from the same pre-training, all but the last for longer and faster than by default.
"""

import hashlib
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np
import torch
from generated import frame_features, repcount_videos, write_store

from data.store.store import Store
from data.views import CYCLE
from heads.counting import count_sample
from heads.evaluation import metrics
from heads.inputs.samples import Sample, read_sample
from heads.models.fca import FcaRac
from heads.request import TrainRequest
from heads.settings import read_settings
from heads.training import plan_training
from heads.training.checkpoint import Checkpoint
from heads.training.loop import Trainer

FLAWS = ("none", "noisy", "unusual")
AS_PUBLISHED = {"output": "density", "motion": False, "supervise": "first", "augment.pause": 0}
SCHEDULE = {"tka.length": 0.3, "tka.lr": 1}
CONTROL = "Fine-tuned on its own cycle alone"
ROWS: dict[str, dict[str, Any]] = {
    "K = 0": {"tka.k": 0},
    CONTROL: {"tka.k": 1, "tka.attention_lr": 0},
    "K = 1, which is max pooling": {"tka.fusion": "max"},
    "K = 10": {"tka.k": 10},
    "K = 10, averaged": {"tka.k": 10, "tka.fusion": "average"},
    "K = 10, on the default schedule": {"tka.k": 10, "tka.length": 0.1, "tka.lr": 0.25},
}


def flawed_store(path: Path, datasets: Path, step: int) -> Store:
    """The test split becomes three, each named after its flaw."""
    sources, videos = {}, []
    marked = [video for video in repcount_videos(datasets) if video.labels.first_cycle]
    for turn, video in enumerate(marked[::step]):
        for flaw in FLAWS if video.split == "test" else [FLAWS[turn % len(FLAWS)]]:
            name, split = f"{flaw}/{video.id}", flaw if video.split == "test" else video.split
            content = hashlib.sha256(name.encode()).hexdigest()
            videos.append(msgspec.structs.replace(video, id=name, content=content, split=split))
            sources[name] = video, flaw
    return write_store(path, videos, ["fca"], features_of=lambda v: frame_features(*sources[v.id]))


def trained_rows(store: Store, settings: dict[str, Any]) -> dict[str, FcaRac]:
    heads, before = {}, None
    for row, own in ROWS.items():
        request = TrainRequest(store.location, "fca", settings=settings | own)
        resolved, roles, recipe = plan_training(request, store)
        trainer, state = Trainer(recipe, resolved, store, roles), Checkpoint(recipe)
        head = trainer.head
        assert isinstance(head, FcaRac)
        if row == CONTROL:
            head.fusion.rank_bias.data[0] = 100
        if before:
            start = before.best | head.fusion.state_dict(prefix="fusion.")
            state = Checkpoint(recipe, list(before.history), before.best_epoch, start)
        deque(trainer.epochs(state), maxlen=0)
        head.load_state_dict(state.best)
        heads[row], before = head.eval(), before or state
    return heads


def scores(head: FcaRac, samples: list[Sample]) -> tuple[float, float, float]:
    """MAE, OBO, and the share of the attention that the video's own cycle has."""
    counts = [count_sample(head, sample, first_cycle=True).whole for sample in samples]
    score = metrics.score([round(sample.count or 0) for sample in samples], counts)
    with torch.no_grad():
        given = [sum(n.share for n in head.neighbours(sample)) for sample in samples]
    return score.mae or 0, score.obo, 1 - float(np.mean(given))


@click.command(help=__doc__)
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", default=2, show_default=True)
@click.option("--set", "pairs", metavar="KEY=VALUE", multiple=True)
@click.option("--step", default=1, show_default=True, help="Take one video in so many.")
def main(datasets: Path, seeds: int, pairs: tuple[str, ...], step: int) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        store = flawed_store(Path(temporary) / "flawed.zarr", datasets, step)
        tests = [
            [read_sample(store, video, [CYCLE]) for video in store.videos() if video.split == flaw]
            for flaw in FLAWS
        ]
        found: dict[str, list[Any]] = {row: [] for row in ROWS}
        for seed in range(seeds):
            settings = AS_PUBLISHED | SCHEDULE | read_settings(None, pairs) | {"seed": seed}
            for row, head in trained_rows(store, settings).items():
                found[row].append([scores(head, samples) for samples in tests])
    click.echo(f"{len(tests[0])} videos. MAE ± its deviation over seeds / OBO (own cycle's share)")
    click.echo(f"| | {' | '.join(FLAWS)} |")
    for row, figures in found.items():
        cells = [
            f"{mae:.3f} ± {deviation:.3f} / {obo:.2f} ({share:.0%})"
            for (mae, obo, share), (deviation, _, _) in zip(
                np.mean(figures, 0), np.std(figures, 0, ddof=min(1, seeds - 1)), strict=True
            )
        ]
        click.echo(f"| {row} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
