"""Choosing the spatial grid (N x N cells) of a view, and average-pooling features down to it."""

import numpy as np
from numpy.typing import NDArray

from data.errors import UsageError
from data.records import IMPORTED, FeatureSpec
from data.views import View

# The grids that an encoder's features were pooled to, in turn. Cells overlap, so 7 -> 3 -> 2 is
# not 7 -> 2, and features that are to be compared must have been pooled in the same steps.
Pooling = tuple[int, ...]

_TOKENS_AT_ONCE = 256


def choose_grid(view: View, spec: FeatureSpec, asked: int | None) -> int:
    """The grid of a view that a store does not have yet."""
    if asked and asked > spec.grid:
        raise UsageError(f"{spec.name} has a grid of {spec.grid}, which cannot grow to {asked}.")
    if spec.encoder == IMPORTED:  # Imported cells may not be positions, so they are not pooled.
        return asked or spec.grid
    return asked or min(view.enough_grid or spec.grid, spec.grid)


def pooled_further(pooling: Pooling, grid: int, spec: FeatureSpec) -> Pooling:
    """The steps after also pooling to `grid`. The encoder's own grid is not a step."""
    if grid >= pooling[-1]:
        return pooling
    return (grid,) if pooling == (spec.grid,) else (*pooling, grid)


def pooling_weights(side: int, grid: int) -> NDArray[np.float32]:
    """The matrix [grid², side²] that averages over the cells of torch's adaptive pooling."""
    cells, line = np.arange(grid)[:, None], np.arange(side)
    inside = (line >= cells * side // grid) & (line < (cells + 1) * side / grid)
    mean = (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.kron(mean, mean)


def pool(features: NDArray[np.floating], *grids: int) -> NDArray[np.float16]:
    """Average [tokens, g, g, C] down to each of the grids that is coarser, in turn."""
    for grid in grids:
        tokens, side, _, channels = features.shape
        if grid < side:
            weights = pooling_weights(side, grid)
            pooled = np.empty((tokens, grid * grid, channels), np.float16)
            for first in range(0, tokens, _TOKENS_AT_ONCE):
                part = slice(first, first + _TOKENS_AT_ONCE)
                pooled[part] = weights @ features[part].reshape(-1, side * side, channels)
            features = pooled.reshape(tokens, grid, grid, channels)
    return features.astype(np.float16, copy=False)
