"""From features to the distances between tokens, which are all that the network sees."""

from torch import Tensor

_SHARED = 0.7  # of what all regions have in common is taken away


def balance(features: Tensor) -> Tensor:
    """[ticks, regions, channels] -> [ticks, regions * channels], with nuisances turned down.

    What all regions share is mostly lighting, focus and flicker, and a channel that jumps from
    tick to tick is mostly noise.
    """
    if features.shape[1] > 1:
        features = features - _SHARED * features.mean(1, keepdim=True)
    features = features.flatten(1)
    unrest = features.diff(dim=0).square().sum(0)
    return features / (unrest + 0.1 * unrest.mean() + 1e-12).sqrt()


def squared_distances(features: Tensor) -> Tensor:
    """[tokens, channels] -> [tokens, tokens]."""
    centred = features - features.mean(0)
    gram = centred @ centred.T
    norms = gram.diagonal()
    return (norms[:, None] + norms).sub_(gram, alpha=2).clamp_min_(0)
