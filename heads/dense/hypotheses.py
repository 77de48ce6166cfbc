"""Choose between hypotheses about a video: paths through its period scores, with segments."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from data.records import TimeRange
from heads.dense.classifier import are_actions
from heads.dense.network import PeriodNetwork
from heads.dense.period_path import PeriodPath, likeliest_path, with_hint
from heads.dense.period_scores import PeriodScores, resample_at_rates, score_periods
from heads.dense.profiles import period_grid
from heads.dense.segments import Segment, segments_along
from heads.inputs.targets import Floats

_CLEAR = 0.6  # the support that a slow cycle needs
_STANDS_OUT = 2.0  # A hypothesis with pauses needs this many times the support of one without.
_HINT_SAMPLES = 90  # A longer marked cycle lowers the sample rate.
_SLOW_HINT_SAMPLES = 16  # So few average away the strokes within a slow cycle.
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
    rejected: tuple[Segment, ...] = ()  # those that the classifier takes for no action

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
        if length >= _SLOW:
            versions = [versions[-1].at_most(_SLOW_HINT_SAMPLES / length)]
        elif length > _HINT_SAMPLES * versions[-1].interval:
            versions = [versions[-1].at_most(_HINT_SAMPLES / length)]
        scores = score_periods(network, versions)
        hinted = decode(_hinted(scores, first_cycle), at_least=1)
        slowest = max((one.period for one in decode(scores).segments + hinted.segments), default=0)
        if slowest < max(_SLOW, _STROKES * length):
            return hinted
        strokes = _no_slower_than(scores, (length * slowest) ** 0.5)
        return _runs_of_strokes(_hinted(strokes, first_cycle))
    hypothesis = decode(score_periods(network, versions), at_least=2 if repeats else 0)
    coarse = versions[-1].at_most(_SLOW_RATE)
    if coarse is versions[-1] or coarse.duration < 2 * _SLOW:
        return hypothesis
    slow = decode(score_periods(network, [coarse]))
    is_broken = len(slow.segments) > 1 and hypothesis.count > _STROKES * len(slow.segments)
    if is_broken or (_mixes_levels(hypothesis) and not _is_all_slow(slow)):
        # The strokes, or runs of them, still show at the slow sample rate. Less averages them away.
        rates = _SLOW_RATE / 2, _SLOW_RATE / 4
        slower = (decode(score_periods(network, [coarse.at_most(rate)])) for rate in rates)
        slow = next(filter(_is_all_slow, slower), slow)
    return _one_level(slow, hypothesis)


def decode(scores: PeriodScores, at_least: int = 0) -> Hypothesis:
    """`at_least` is the known least count. Above zero, even a faint rhythm is counted."""
    with_pauses = hypothesis_along(likeliest_path(scores.probabilities), scores)
    actions = _only_actions(with_pauses)
    if actions.count >= max(at_least, 1):
        return actions
    # No part is clear, and a faint rhythm is likelier to last than to come and go.
    throughout = hypothesis_without_pauses(scores)
    if not at_least:
        return actions if actions.rejected else _only_actions(throughout)
    stands_out = with_pauses.support() > _STANDS_OUT * throughout.support()
    if stands_out and with_pauses.count >= at_least:
        return with_pauses
    return actions if actions.count and throughout.count < at_least else throughout


def _only_actions(hypothesis: Hypothesis) -> Hypothesis:
    """Turn each segment that the classifier rejects into a pause. An unfitted one rejects none."""
    scores, segments = hypothesis.scores, hypothesis.segments
    is_kept = are_actions(segments, hypothesis.path, scores.classifier)
    kept = list(compress(segments, is_kept))
    repeating = np.zeros_like(hypothesis.path.repeating)
    for segment in kept:
        repeating[segment.steps] = True
    path = replace(hypothesis.path, repeating=repeating)
    return Hypothesis(scores, path, kept, rejected=tuple(compress(segments, ~is_kept)))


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
    found = decode(scores, at_least=1)
    runs = [one for one in found.segments if one.cycles >= _RUN]
    return replace(found, segments=runs or found.segments)


def _usual_period(segments: list[Segment]) -> float:
    """The median over their repetitions, in seconds."""
    periods, counts = zip(*((one.period, one.count) for one in segments), strict=True)
    return float(np.median(np.repeat(periods, counts)))
