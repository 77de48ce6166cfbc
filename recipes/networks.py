"""Training on the corpus: the shipped network, and one kept from each fold."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from scipy.optimize import minimize
from scipy.special import log_expit

from heads.dense.confidence import predictors_of
from heads.dense.hypotheses import Hypothesis, best_hypothesis
from heads.dense.network import PREDICTORS, PeriodNetwork, load_network
from heads.inputs.targets import Floats
from recipes.datasets import FOLDS
from recipes.features import ENCODINGS, Real, made_features, real_features
from recipes.training.loop import train_networks
from recipes.training.recordings import recordings_of

START = Path(__file__).with_name("start.safetensors")  # trained on generated clips alone
UPDATES = 1200  # More fit the few real clips, and count unseen ones worse.
SEED = 0
_RIDGE = 0.3  # keeps the calibration's weights small, since there are few misses to fit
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
) -> Hypothesis:
    sample = item.sample
    hint = sample.first_cycle if hinted else None
    return best_hypothesis(network, sample.features[0].numpy(), sample.edges, hint, repeats)


def calibration_from(items: Sequence[Real], hypotheses: Sequence[Hypothesis]) -> Floats:
    """Each hypothesis must be by a network that has not seen its clip."""
    errors = [
        hypothesis.count - item.sample.count
        for item, hypothesis in zip(items, hypotheses, strict=True)
    ]
    return fit_calibration(
        np.stack([predictors_of(hypothesis) for hypothesis in hypotheses]), np.abs(errors) <= 1
    )


def fit_calibration(predictors: Floats, within_one: Floats) -> Floats:
    """From counts [n, PREDICTORS] that were made by networks that had not seen their videos."""
    outcomes = np.where(within_one, 1, -1)

    def cost(weights: Floats) -> float:
        return float(
            _RIDGE * weights @ weights / 2 - log_expit(outcomes * (predictors @ weights)).sum()
        )

    return minimize(cost, np.zeros(PREDICTORS)).x


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
