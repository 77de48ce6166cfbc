"""What the tests of the encoders share."""

import pickle

import numpy as np
import torch
from support import numbered

from extract.encoders.choice import choose
from extract.encoders.loading import load_encoder

CPU = torch.device("cpu")


def load(name, weights=None):
    """As a Ray worker gets it."""
    return pickle.loads(pickle.dumps(load_encoder(choose(None, name, weights and str(weights)))))


def encoded(encoder, frames, dtype=torch.float32):
    with torch.inference_mode():
        return encoder.network(CPU, dtype)(torch.as_tensor(frames))


def drawn(*shape, side=224):
    pictures = [numbered(5 * i, size=(side, side)) for i in range(np.prod(shape))]
    return np.reshape(pictures, (*shape, side, side, 3))


def normalised(frames, mean=(0.485, 0.456, 0.406), deviation=(0.229, 0.224, 0.225)):
    """The channels come before the rows and columns."""
    scaled = (torch.as_tensor(frames) / 255 - torch.tensor(mean)) / torch.tensor(deviation)
    return scaled.movedim(-1, -3)


def relative_error(ours, theirs):
    ours, theirs = torch.as_tensor(ours).float(), theirs.detach()
    assert ours.shape == theirs.shape
    return float((ours - theirs).norm() / theirs.norm())


def scrambled(module):
    """New modules have zeros and ones, behind which a misplaced tensor could hide."""
    generator = torch.Generator().manual_seed(0)
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.02 * torch.randn(tensor.shape, generator=generator)
    module.eval()
    return module
