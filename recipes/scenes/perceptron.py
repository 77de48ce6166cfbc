"""Fitting one `Classifier`."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from heads.inputs.targets import Floats
from heads.scenes.classifiers import Classifier

_UPDATES, _BATCH, _LEARNING_RATE = 2500, 1024, 0.01


class Examples(NamedTuple):
    predictors: Floats  # [n, predictors]
    answers: NDArray[np.bool_]
    weights: Floats


def fit_classifier(examples: Iterable[Examples], units: int, ridge: float) -> Classifier:
    """Minimise the weighted cross-entropy, and `ridge` times the squares of the weights."""
    predictors, answers, weights = map(np.concatenate, zip(*examples, strict=True))
    mean, deviation = predictors.mean(0), predictors.std(0) + 1e-6
    inputs = torch.from_numpy((predictors - mean) / deviation).float()
    targets, rng = torch.from_numpy(answers).float(), np.random.default_rng(0)
    torch.manual_seed(0)
    hidden, output = torch.nn.Linear(len(mean), units), torch.nn.Linear(units, 1)
    optimiser = torch.optim.Adam([*hidden.parameters(), *output.parameters()], _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _UPDATES)
    for batch in rng.choice(len(weights), (_UPDATES, _BATCH), p=weights / weights.sum()):
        odds = output(hidden(inputs[batch]).tanh())[:, 0]
        penalty = hidden.weight.square().sum() + output.weight.square().sum()
        optimiser.zero_grad()
        (F.binary_cross_entropy_with_logits(odds, targets[batch]) + ridge * penalty).backward()
        optimiser.step()
        schedule.step()
    first, first_bias, last, last_bias = (
        one.detach().double().numpy() for one in (*hidden.parameters(), *output.parameters())
    )
    first = np.ascontiguousarray((first / deviation).T)
    return Classifier(first, first_bias - mean @ first, last[0], last_bias)
