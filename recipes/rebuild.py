"""Rebuild the weights of `builtin`, and the record of how they were made.

    python benchmarks/rebuild.py DATASETS WORK

WORK keeps the footage, the features and the networks, so only the first run makes them.
"""

import json
from collections import Counter
from pathlib import Path

import click
import torch
from safetensors.torch import save_file

from data.sources.content import content_hash
from data.support.console import show_notices
from heads.dense.network import SHIPPED_WEIGHTS
from heads.evaluation.builtin import BUILTIN_VIDEOS, list_videos
from recipes.features import ENCODINGS, LIGHT, POSES, real_features
from recipes.networks import (
    ALL_FOLDS,
    SEED,
    START,
    UPDATES,
    calibration_from,
    digest,
    read,
    trained_networks,
)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default=SHIPPED_WEIGHTS)
@click.option("--updates", type=click.IntRange(1), default=UPDATES)
def main(datasets: Path, work: Path, out: Path, updates: int) -> None:
    show_notices()
    networks = trained_networks(datasets, work, updates)
    items = real_features(datasets, work, [e for e in ENCODINGS if e.name == LIGHT])
    hypotheses = [read(networks[item.clip.fold], item) for item in items]
    shipped = networks[ALL_FOLDS]
    shipped.calibration.copy_(torch.from_numpy(calibration_from(items, hypotheses)))
    save_file(shipped.state_dict(), out)
    record = {
        "sha256": digest(out),
        "start_sha256": digest(START),
        "seed": SEED,
        "updates": updates,
        "torch": torch.__version__,
        "features": [*(encoding.encoder for encoding in ENCODINGS if encoding.made_step), POSES],
        "clips": Counter(item.clip.dataset for item in items),
    }
    out.with_suffix(".json").write_text(json.dumps(record, indent=2) + "\n")
    if out == SHIPPED_WEIGHTS:
        list_videos(BUILTIN_VIDEOS, (content_hash(item.clip.row.path) for item in items))


if __name__ == "__main__":
    main()
