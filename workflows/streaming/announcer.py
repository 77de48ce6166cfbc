"""From features, as they arrive, to events."""

from data.store.formats.base import Features
from heads.dense.network import PeriodNetwork
from heads.inputs.targets import Floats
from workflows.streaming.events import EndEvent, Event
from workflows.streaming.looks import Lookout
from workflows.streaming.measuring import Timer
from workflows.streaming.sets import Sets
from workflows.streaming.tally import Tally


class Announcer:
    """`lag` is how many seconds the source has gone on since the latest features."""

    def __init__(self, network: PeriodNetwork, timer: Timer | None = None) -> None:
        self._lookout, self._tally, self.sets = Lookout(network), Tally(), Sets(timer)
        self._announced_at = 0.0

    def add(self, features: Features, edges: Floats, lag: float = 0) -> list[Event]:
        """Take features [tokens, grid, grid, channels], with the tokens' edges in seconds."""
        self._lookout.add(features, edges)
        is_due = self._lookout.is_due(self._tally.expected)
        return self._announce(lag, is_final=False) if is_due else []

    def finish(self, frames: int, dropped: int, reason: str, lag: float = 0) -> list[Event]:
        events = self._announce(lag, is_final=True) if self._lookout.has_seen_anything else []
        sets, at = self.sets, self._announced_at
        return [*events, EndEvent(sets.count, sets.closed, at, frames, dropped, reason)]

    def _announce(self, lag: float, is_final: bool) -> list[Event]:
        look, sets = self._lookout.look(), self.sets
        self._announced_at = at = max(self._announced_at, round(look.now + lag, 3))
        events = [*sets.add(self._tally.update(look, is_final), look.clip, at)]
        return [*events, *(sets.close(at) if is_final else sets.close_if_resting(look.now, at))]
