"""Training on the corpus: the shipped network, and one kept from each fold."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from corpus.clips import FOLDS
from corpus.features import ENCODINGS, Real, made_features, real_features
from corpus.recordings import recordings_of
from heads.dense.confidence import fit_calibration
from heads.dense.network import PeriodNetwork, load_network
from heads.dense.reading import Reading, read_video
from heads.inputs.targets import Floats
from heads.training.builtin_weights import train_networks

START = Path(__file__).with_name("start.safetensors")  # trained on generated clips alone
UPDATES = 1200  # More fit the few real clips, and count unseen ones worse.
SEED = 0
ALL_FOLDS = "all"


def trained_networks(datasets: Path, work: Path, updates: int) -> dict[int | str, PeriodNetwork]:
    """By the fold that each has not seen, and ALL_FOLDS. `work` keeps them for the next call."""
    held_out = {fold: [fold] for fold in range(FOLDS)} | {ALL_FOLDS: []}
    files = {name: work / f"networks-{updates}" / f"{name}.safetensors" for name in held_out}
    if lacking := [name for name, file in files.items() if not file.exists()]:
        encodings = [encoding for encoding in ENCODINGS if encoding.made_step]
        real, made = (load(datasets, work, encodings) for load in (real_features, made_features))
        torch.set_num_threads(1)  # Sums then come out the same whatever the number of cores.
        torch.manual_seed(SEED)
        start = load_network(START)
        recordings = recordings_of(real, made, start)
        folds = [held_out[name] for name in lacking]
        networks = train_networks(start, recordings, folds, updates, SEED)
        for name, network in zip(lacking, networks, strict=True):
            files[name].parent.mkdir(exist_ok=True)
            save_file(network.state_dict(), files[name])
    return {name: load_network(file) for name, file in files.items()}


@torch.no_grad()
def read(
    network: PeriodNetwork, item: Real, hinted: bool = False, repeats: bool = False
) -> Reading:
    sample = item.sample
    hint = sample.first_cycle if hinted else None
    return read_video(network, sample.features[0].numpy(), sample.edges, hint, repeats)


def calibration_from(items: Sequence[Real], readings: Sequence[Reading]) -> Floats:
    """Each reading must be by a network that has not seen its clip."""
    errors = [
        reading.count - item.sample.count for item, reading in zip(items, readings, strict=True)
    ]
    return fit_calibration(np.stack([reading.signs() for reading in readings]), np.abs(errors) <= 1)


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
