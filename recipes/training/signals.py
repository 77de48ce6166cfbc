"""Generated signals of a few channels, such as a sensor's: waves, pulses and steps."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from heads.dense.distances import window_of
from recipes.random_draws import fitful_wander, log_uniform, normal
from recipes.schedules import exact_schedule, fading, idle_schedule, repeating_schedule

_IDLE, _EXACT = 0.15, 0.45  # shares of the signals


def generate_signal(rng: Generator, samples: int) -> tuple[Tensor, np.ndarray]:
    """Squared distances [samples, samples] and the true repetitions per sample [samples]."""
    kind, channels = rng.random(), int(rng.choice([1, 1, 1, 2, 3, 6]))
    make = exact_schedule if kind < _EXACT else repeating_schedule
    phase, rate, period = (idle_schedule if kind > 1 - _IDLE else make)(rng, samples)
    phase = phase + rng.choice([0, rng.random()]) * rate.all()
    values = np.column_stack([_wave(rng, phase, period) for _ in range(channels)])
    values = values * fading(rng, samples)[:, None]
    if rng.random() < (0.3 if kind < _EXACT else 0.8):
        size = values.std() or 1
        values += normal(rng, samples, channels) * size * log_uniform(rng, 0.01, 0.5)
        drift = fitful_wander(rng, samples, channels, period * rng.uniform(3, 12))
        values += drift * size * rng.choice([0, 0.3, 1.5])
    return window_of(torch.from_numpy(values[:, None]).float(), 1).distances, rate


def _wave(rng: Generator, phase: np.ndarray, period: float) -> np.ndarray:
    within = (phase + 1e-9) % 1
    swing = (1 - np.cos(2 * np.pi * phase)) / 2
    width = max(rng.choice([0, 0, rng.uniform(0.03, 0.5), 0.5]), 1.001 / period)
    shapes = [
        swing,
        swing ** log_uniform(rng, 0.4, max(1, period / 2)),
        (within > 0.25) & (within <= 0.25 + width),  # a pulse, as short as one sample
        (within > 0.25) & (within <= 0.25 + width),
        within,  # a sawtooth
        np.sin(2 * np.pi * phase) + rng.uniform(0, 0.7) * np.sin(4 * np.pi * phase),
    ]
    return shapes[rng.integers(len(shapes))].astype(float)
