"""From features, as they arrive, to events."""

from collections.abc import Sequence

from data.store.formats.base import Features
from heads.dense.network import PeriodNetwork
from heads.exemplars.records import Exemplar
from heads.inputs.targets import Floats
from workflows.streaming.events import EndEvent, Event, GapEvent
from workflows.streaming.measuring import MotionHistory
from workflows.streaming.merging import WindowMerger
from workflows.streaming.sets import SetGrouper
from workflows.streaming.windows import SlidingWindow


class FeatureCounter:
    """`lag` is how many seconds the source has gone on since the latest features."""

    def __init__(
        self,
        network: PeriodNetwork,
        motion: MotionHistory | None = None,
        exemplars: Sequence[Exemplar] = (),
    ) -> None:
        self._window, self._merger = SlidingWindow(network, exemplars), WindowMerger()
        self._network, self._exemplars, self._now = network, exemplars, 0.0
        self.sets = SetGrouper(motion)
        self._announced_at = 0.0

    def add(self, features: Features, edges: Floats, lag: float = 0) -> list[Event]:
        """Take features [tokens, grid, grid, channels], with the tokens' edges in seconds."""
        self._window.add(features, edges)
        self._now = float(edges[-1])
        is_due = self._window.is_due(self._merger.next_end)
        return self._count_window(lag, is_last=False) if is_due else []

    def skip_to(self, time: float) -> list[Event]:
        """Start a new window after a gap in the features. The totals are kept."""
        start, end = round(self._now, 3), round(max(time, self._now), 3)
        events = [] if self._window.is_empty else self._count_window(end - start, is_last=True)
        self._window, self._merger = SlidingWindow(self._network, self._exemplars), WindowMerger()
        return [
            *events,
            GapEvent(count=self.sets.count, start=start, end=end, at=self._announced_at),
        ]

    def finish(self, frames: int, dropped: int, reason: str, lag: float = 0) -> list[Event]:
        events = [] if self._window.is_empty else self._count_window(lag, is_last=True)
        count, sets, at = self.sets.count, self.sets.closed, self._announced_at
        end = EndEvent(count=count, sets=sets, at=at, frames=frames, dropped=dropped, reason=reason)
        return [*events, end]

    def _count_window(self, lag: float, is_last: bool) -> list[Event]:
        window, sets = self._window.count(), self.sets
        self._announced_at = at = max(self._announced_at, round(window.now + lag, 3))
        events = [*sets.add(self._merger.merge(window, is_last), window.clip, at)]
        return [*events, *(sets.close(at) if is_last else sets.close_if_resting(window.now, at))]
