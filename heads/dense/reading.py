"""One reading of a video: its rhythms, the path through them, and the bouts along it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from heads.dense.bouts import Bout, TimeRange, bouts_along
from heads.dense.confidence import signs_of_count, signs_of_zero
from heads.dense.network import PeriodNetwork
from heads.dense.path import PeriodPath, likeliest_path, with_hint
from heads.dense.scoring import Rhythms, clocks_of, find_rhythms
from heads.inputs.targets import Floats

_REPEATED = 1.3  # cycles: less is something that happened once
_LASTING, _LASTING_SHARE = 2.0, 0.4  # An action lasts so many seconds, or this share of a video.
_FAINTEST, _CLEAR = 0.4, 0.6  # support: that a bout needs, and that leaves no other reading
# A count needs the first as support, plus the second over its size. One clock alone needs more.
_NEEDED, _NEEDED_ALONE = (0.3, 0.7), (0.5, 0.4)
_STANDS_OUT = 2.0  # times the support of a rhythm that lasts throughout
_HINT_TICKS = 90  # A marked cycle that is longer slows the clock.
_SLOW_CLOCK = 2.0  # ticks a second, for cycles of up to a minute and a half
_SLOW = 9.0  # seconds: from this period on, the slow clock is heard
_BRISK = 0.6  # of a slow period: a shorter one is another action
_OUTWEIGHS = 0.7  # brisk repetitions for each slow cycle


@dataclass(frozen=True)
class Reading:
    rhythms: Rhythms
    path: PeriodPath
    bouts: list[Bout]

    @property
    def count(self) -> int:
        return sum(bout.count for bout in self.bouts)

    def support(self, octaves: int = 0) -> float:
        """The mean probability of the path's periods, or of those so many octaves longer."""
        support = self.path.support(octaves)[self.path.repeating]
        return float(support.mean()) if len(support) else 0.0

    def signs(self) -> Floats:
        """What the count's confidence is worked out from."""
        seen = self.rhythms.tokens.share_seen
        if self.count:
            return signs_of_count(self.count, self.support(), seen)
        return signs_of_zero(1 - self.rhythms.probabilities[:, -1].mean(), seen)


def read_video(
    network: PeriodNetwork,
    features: NDArray[np.floating],
    edges: Floats,
    first_cycle: TimeRange | None,
    repeats: bool,
) -> Reading:
    clocks = clocks_of(features, edges)
    if first_cycle and (length := first_cycle[1] - first_cycle[0]) > 0:
        if length > _HINT_TICKS * clocks[-1].tick:
            clocks = [clocks[-1].at_most(_HINT_TICKS / length)]
        return read_rhythms(_hinted(find_rhythms(network, clocks), first_cycle), at_least=1)
    reading = read_rhythms(find_rhythms(network, clocks), at_least=2 if repeats else 0)
    coarse = clocks[-1].at_most(_SLOW_CLOCK)
    if coarse is clocks[-1] or coarse.duration < 2 * _SLOW:
        return reading
    slow = read_rhythms(find_rhythms(network, [coarse]))
    return slow if _is_slow(slow, reading) else reading


def read_rhythms(rhythms: Rhythms, at_least: int = 0) -> Reading:
    """If the video is known to hold some repetitions, they are counted however faint they are."""
    reading = read_along(likeliest_path(rhythms.probabilities).only_clear(_FAINTEST), rhythms)
    # Doubt between strokes and pairs is no doubt about when something repeats.
    support = reading.support() + max(reading.support(-1), reading.support(1))
    if _is_an_action(reading) and support >= _CLEAR:
        return reading
    # No part is clear, and a faint rhythm is likelier to last than to come and go.
    throughout = read_throughout(rhythms)
    for candidate in (throughout, reading):
        if _is_an_action(candidate):
            return candidate
    if not at_least:
        return replace(reading, bouts=[])
    stands_out = reading.support() > _STANDS_OUT * throughout.support()
    return reading if stands_out and reading.count >= at_least else throughout


def _is_an_action(reading: Reading) -> bool:
    """Something that happens once is none, and nor is a flutter in a longer video."""
    cycles = sum(max(bout.cycles, 1) for bout in reading.bouts)
    seconds = sum(max(bout.cycles, 1) * bout.period for bout in reading.bouts)
    lasts = seconds >= min(_LASTING, _LASTING_SHARE * reading.rhythms.tokens.duration)
    least, by_chance = _NEEDED if reading.rhythms.clocks > 1 else _NEEDED_ALONE
    return cycles >= _REPEATED and lasts and reading.support() >= least + by_chance / cycles


def read_throughout(rhythms: Rhythms) -> Reading:
    """The likeliest rhythm, if there were no pause."""
    return read_along(likeliest_path(rhythms.probabilities, may_rest=False), rhythms)


def read_along(path: PeriodPath, rhythms: Rhythms) -> Reading:
    return Reading(rhythms, path, list(bouts_along(path, rhythms)))


def _hinted(rhythms: Rhythms, first_cycle: TimeRange) -> Rhythms:
    tokens, (start, end) = rhythms.tokens, first_cycle
    times = tokens.times(0, 0) + rhythms.steps * tokens.tick
    middles = (times[:-1] + times[1:]) / 2
    marked = (middles >= start) & (middles < end)
    hinted = with_hint(rhythms.probabilities, (end - start) / tokens.tick, marked)
    return replace(rhythms, probabilities=hinted)


def _is_slow(slow: Reading, quick: Reading) -> bool:
    """Slow cycles count, unless they are sets of a brisker action with rests between them."""
    bouts = [bout for bout in slow.bouts if bout.period >= _SLOW and bout.support >= _CLEAR]
    count = sum(bout.count for bout in bouts)
    if count < 2:
        return False
    period = np.average([bout.period for bout in bouts], weights=[bout.count for bout in bouts])
    brisk = sum(bout.count * bout.support for bout in quick.bouts if bout.period < _BRISK * period)
    return brisk < _OUTWEIGHS * count
