"""Choose between hypotheses about a video: paths through its period scores, with segments."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from data.records import TimeRange
from heads.dense.network import PeriodNetwork
from heads.dense.period_path import PeriodPath, likeliest_path, with_hint
from heads.dense.period_scores import PeriodScores, resample_at_rates, score_periods
from heads.dense.profiles import period_grid
from heads.dense.segments import Segment, segments_along
from heads.inputs.targets import Floats

_REPEATED = 1.3  # Fewer cycles than this are a single movement.
_LASTING, _LASTING_SHARE = 2.0, 0.4  # An action lasts so many seconds, or this share of a video.
_FAINTEST = 0.4  # the support that a segment needs
_CLEAR = 0.6  # With this support, no other hypothesis is tried.
# A count needs the support a + b / cycles. These are (a, b) for several sample rates, and for one.
_NEEDED, _NEEDED_ALONE = (0.3, 0.7), (0.5, 0.4)
_STANDS_OUT = 2.0  # A hypothesis with pauses needs this many times the support of one without.
_HINT_SAMPLES = 90  # A longer marked cycle lowers the sample rate.
_SLOW_RATE = 2.0  # samples a second, for cycles of up to a minute and a half
_SLOW = 9.0  # seconds: from this period on, the slow sample rate's result is considered
_FAST = 0.6  # of a slow period: a shorter one is another action
_STROKES = 4  # A slow cycle that is this many times as long as a stroke is another level.
_RUN = 2.5  # the fewest strokes in a row that count within a slow cycle
_OUTWEIGHS = 0.7  # With this many fast repetitions for each slow cycle, the fast action wins.


@dataclass(frozen=True)
class Hypothesis:
    scores: PeriodScores
    path: PeriodPath
    segments: list[Segment]
    outer: "Hypothesis | None" = None  # the slow cycles that each hold several of its strokes

    @property
    def count(self) -> int:
        return sum(segment.count for segment in self.segments)

    def support(self, octaves: int = 0) -> float:
        """The mean probability of the path's periods, or of those `octaves` longer."""
        support = self.path.support(octaves)[self.path.repeating]
        return float(support.mean()) if len(support) else 0.0


def best_hypothesis(
    network: PeriodNetwork,
    features: NDArray[np.floating],
    edges: Floats,
    first_cycle: TimeRange | None,
    repeats: bool,
) -> Hypothesis:
    versions = resample_at_rates(features, edges)
    if first_cycle and (length := first_cycle[1] - first_cycle[0]) > 0:
        if length > _HINT_SAMPLES * versions[-1].interval:
            versions = [versions[-1].at_most(_HINT_SAMPLES / length)]
        scores = score_periods(network, versions)
        hinted = _decode(_hinted(scores, first_cycle), at_least=1)
        slowest = max((one.period for one in hinted.segments), default=0)
        if slowest < max(_SLOW, _STROKES * length):
            return hinted
        strokes = _no_slower_than(scores, (length * slowest) ** 0.5)
        return _runs_of_strokes(_hinted(strokes, first_cycle))
    hypothesis = _decode(score_periods(network, versions), at_least=2 if repeats else 0)
    coarse = versions[-1].at_most(_SLOW_RATE)
    if coarse is versions[-1] or coarse.duration < 2 * _SLOW:
        return hypothesis
    slow = _decode(score_periods(network, [coarse]))
    if _mixes_levels(hypothesis) and not _is_all_slow(slow):
        # The strokes still show at the slow sample rate. Half of it averages them away.
        slower = _decode(score_periods(network, [coarse.at_most(_SLOW_RATE / 2)]))
        slow = slower if _is_all_slow(slower) else slow
    return _one_level(slow, hypothesis)


def _decode(scores: PeriodScores, at_least: int = 0) -> Hypothesis:
    """`at_least` is the known least count. Above zero, even a faint rhythm is counted."""
    hypothesis = hypothesis_along(
        likeliest_path(scores.probabilities).only_clear(_FAINTEST), scores
    )
    # Single strokes and pairs both show that something repeats, so their support is added.
    support = hypothesis.support() + max(hypothesis.support(-1), hypothesis.support(1))
    if _is_an_action(hypothesis) and support >= _CLEAR:
        return hypothesis
    # No part is clear, and a faint rhythm is likelier to last than to come and go.
    throughout = hypothesis_without_pauses(scores)
    for candidate in (throughout, hypothesis):
        if _is_an_action(candidate):
            return candidate
    if not at_least:
        return replace(hypothesis, segments=[])
    stands_out = hypothesis.support() > _STANDS_OUT * throughout.support()
    return hypothesis if stands_out and hypothesis.count >= at_least else throughout


def _is_an_action(hypothesis: Hypothesis) -> bool:
    """A single movement is not an action, and nor is a brief rhythm in a long video."""
    cycles = sum(max(segment.cycles, 1) for segment in hypothesis.segments)
    seconds = sum(max(segment.cycles, 1) * segment.period for segment in hypothesis.segments)
    lasts = seconds >= min(_LASTING, _LASTING_SHARE * hypothesis.scores.features.duration)
    least, by_chance = _NEEDED if hypothesis.scores.sample_rates > 1 else _NEEDED_ALONE
    return cycles >= _REPEATED and lasts and hypothesis.support() >= least + by_chance / cycles


def hypothesis_without_pauses(scores: PeriodScores) -> Hypothesis:
    """The likeliest hypothesis in which the action never pauses."""
    return hypothesis_along(likeliest_path(scores.probabilities, may_rest=False), scores)


def hypothesis_along(path: PeriodPath, scores: PeriodScores) -> Hypothesis:
    return Hypothesis(scores, path, list(segments_along(path, scores)))


def _hinted(scores: PeriodScores, first_cycle: TimeRange) -> PeriodScores:
    features, (start, end) = scores.features, first_cycle
    times = features.times(0, 0) + scores.steps * features.interval
    middles = (times[:-1] + times[1:]) / 2
    marked = (middles >= start) & (middles < end)
    hinted = with_hint(scores.probabilities, (end - start) / features.interval, marked)
    return replace(scores, probabilities=hinted)


def _one_level(slow: Hypothesis, quick: Hypothesis) -> Hypothesis:
    """Slow cycles count, unless each holds several strokes. Then they are kept as `outer`."""
    cycles = [one for one in slow.segments if one.period >= _SLOW and one.support >= _CLEAR]
    if sum(one.count for one in cycles) < 2:
        return quick
    period = _usual_period(cycles)
    strokes = [one for one in quick.segments if one.period < _FAST * period]
    if sum(one.count * one.support for one in strokes) < _OUTWEIGHS * sum(c.count for c in cycles):
        return slow
    between = (period * _usual_period(strokes)) ** 0.5
    if any(one.period > between for one in quick.segments):
        quick = _runs_of_strokes(_no_slower_than(quick.scores, between))
    return replace(quick, outer=slow) if _is_all_slow(slow) else quick


def _is_all_slow(hypothesis: Hypothesis) -> bool:
    are_slow = (one.period >= _SLOW and one.support >= _CLEAR for one in hypothesis.segments)
    return hypothesis.count >= 2 and all(are_slow)


def _mixes_levels(hypothesis: Hypothesis) -> bool:
    periods = [one.period for one in hypothesis.segments]
    return bool(periods) and max(periods) >= max(_SLOW, _STROKES * min(periods))


def _no_slower_than(scores: PeriodScores, seconds: float) -> PeriodScores:
    """The scores, given that no period is longer."""
    periods = period_grid(scores.probabilities.shape[1] - 1) * scores.features.interval
    kept = scores.probabilities * np.append(periods <= seconds, True)
    return replace(scores, probabilities=kept / kept.sum(1, keepdims=True))


def _runs_of_strokes(scores: PeriodScores) -> Hypothesis:
    """The other movements of a slow cycle are no pause, and each may pass for a lone stroke."""
    found = _decode(scores, at_least=1)
    runs = [one for one in found.segments if one.cycles >= _RUN]
    return replace(found, segments=runs or found.segments)


def _usual_period(segments: list[Segment]) -> float:
    """The median over their repetitions, in seconds."""
    periods, counts = zip(*((one.period, one.count) for one in segments), strict=True)
    return float(np.median(np.repeat(periods, counts)))
