"""The recent features of a stream, which the windows of all subjects share."""

import math
from collections import deque

import numpy as np
import torch

from data.store.formats.base import Features
from heads.inputs.targets import Floats
from heads.scenes.clips import Clip
from heads.scenes.regions import Box, clip_in


class FeatureHistory:
    """Each token is kept on the network's grid, and as `cells` on a finer one."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._tokens: deque[tuple[float, Features, Features]] = deque()
        self.start = self.now = 0.0

    def add(self, features: Features, cells: Features, edges: Floats) -> None:
        self._tokens.extend(zip(edges[:-1].tolist(), features, cells, strict=True))
        while self._tokens[0][0] < min(edges[-1] - self._seconds, edges[-2]):
            self._tokens.popleft()
        self.start, self.now = self._tokens[0][0], float(edges[-1])

    def clear(self) -> None:
        self._tokens.clear()
        self.start = self.now

    def clip(self, seconds: float, rate: float = math.inf, box: Box | None = None) -> Clip:
        """The last `seconds` on the network's grid, of the whole picture or of a box."""
        if box:
            return clip_in(self.cells(seconds, rate), box, len(self._tokens[0][1]))
        return self._last(seconds, rate, column=1)

    def cells(self, seconds: float, rate: float = math.inf) -> Clip:
        return self._last(seconds, rate, column=2)

    def _last(self, seconds: float, rate: float, column: int) -> Clip:
        """Neighbouring tokens are averaged, down to about `rate` a second."""
        tokens = [one for one in self._tokens if one[0] >= self.now - seconds] or [self._tokens[-1]]
        edges = np.array([*(one[0] for one in tokens), self.now])
        features = np.stack([one[column] for one in tokens])
        size = min(round(1 / (np.median(np.diff(edges)) * rate)), len(tokens))
        if size < 2:
            return Clip(features, edges)
        spare = len(tokens) % size
        groups = torch.from_numpy(features[spare:]).unflatten(0, (-1, size))
        return Clip(groups.mean(1).numpy(), edges[spare::size])
