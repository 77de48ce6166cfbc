"""The small fitted classifiers that find subjects and cuts. `recipes/scenes/` fits them."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from heads.inputs.targets import Floats

WEIGHTS = Path(__file__).with_name("classifiers.safetensors")


class Classifier(NamedTuple):
    """A perceptron with one hidden layer. No predictor has a unit, so any encoder will do."""

    hidden: Floats  # [predictors, units]
    hidden_bias: Floats
    output: Floats  # [units]
    output_bias: Floats

    def log_odds(self, predictors: Floats) -> Floats:
        """[...] from [..., predictors]. The answer is yes above zero."""
        return np.tanh(predictors @ self.hidden + self.hidden_bias) @ self.output + self.output_bias


@functools.cache
def shipped(name: str) -> Classifier:
    weights = load_file(WEIGHTS)
    return Classifier(*(weights[f"{name}.{part}"] for part in Classifier._fields))
