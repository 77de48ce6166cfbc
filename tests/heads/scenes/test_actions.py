"""Counting a video in parts that hold one action each."""

import numpy as np

from heads.base import Count
from heads.inputs.targets import density_target
from heads.scenes.actions import Actions
from heads.scenes.clips import Clip


def test_a_part_that_shows_nothing_alone_keeps_the_cycles_of_the_whole():
    edges = np.arange(20 * 30 + 1) / 30
    wave = np.sin(2 * np.pi * edges[:-1])
    features = np.column_stack([wave * (edges[:-1] < 10), wave * (edges[:-1] >= 10)])
    clip = Clip(features[:, None, None].astype(np.float16), edges)

    def count(part, first_cycle=None, repeats=False):
        """It sees the cycles only in the whole clip. Told that a part repeats, it counts noise."""
        start, end = np.round(part.span)
        if first_cycle or len(part) == len(clip):
            bounds = np.arange(start, end + 0.01, np.ptp(first_cycle or (0, 1)))
        else:
            bounds = np.arange(start, end + 0.01, 0.2 if repeats else 100)
        spans = np.column_stack([bounds[:-1], bounds[1:]])
        density = (
            density_target(part.edges, spans, len(spans)) if len(spans) else 0 * part.edges[1:]
        )
        return Count(density, part.edges, spans)

    assert [one.count.whole for one in Actions(count, clip, False).stretches()] == [10, 10]
