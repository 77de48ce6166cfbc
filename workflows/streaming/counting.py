"""From features, as they arrive, to events."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from heads.dense.network import PeriodNetwork, load_network
from heads.inputs.targets import Floats
from workflows.streaming.events import EndEvent, Event
from workflows.streaming.looks import Lookout
from workflows.streaming.sets import Sets
from workflows.streaming.tally import Tally


class Feed(Protocol):
    def __iter__(self) -> Iterator[tuple[NDArray[np.floating], Floats]]:
        """Features [tokens, grid, grid, channels], and the tokens' edges in seconds."""

    @property
    def behind(self) -> float:
        """By how many seconds the source has gone on since the last features."""

    @property
    def frames(self) -> int:
        """How many have arrived."""

    @property
    def dropped(self) -> int:
        """How many of those were not looked at."""

    @property
    def ending(self) -> str:
        """Why the features ended, once they have."""


def count_live(feed: Feed, network: PeriodNetwork | None = None) -> Iterator[Event]:
    lookout, tally, sets = Lookout(network or load_network()), Tally(), Sets()
    at = 0.0

    def announce(is_final: bool) -> Iterator[Event]:
        nonlocal at
        look = lookout.look()
        at = max(at, round(look.now + feed.behind, 3))
        yield from sets.add(tally.update(look, is_final), look.clip, at)
        yield from sets.close(at) if is_final else sets.close_if_resting(look.now, at)

    for features, edges in feed:
        lookout.add(features, edges)
        if lookout.is_due(tally.expected):
            yield from announce(is_final=False)
    if lookout.has_seen_anything:
        yield from announce(is_final=True)
    yield EndEvent(sets.count, sets.closed, at, feed.frames, feed.dropped, feed.ending)
