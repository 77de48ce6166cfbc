"""How far a count can be trusted: its confidence, its alternatives and the reason for doubt."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from heads.base import Alternative
from heads.dense.classifier import log_odds
from heads.dense.hypotheses import Hypothesis, hypothesis_along, hypothesis_without_pauses
from heads.dense.segments import Segment
from heads.inputs.targets import Floats

_EPSILON = 0.02  # is added before a logarithm is taken
SURE = 0.7  # the confidence below which a count is doubtful
_SOUND = 0.06  # the support that an alternative needs
_FAVOUR = 3.0  # the odds by which its periods are then favoured, to count it
_DIFFERS = 0.2  # An alternative must differ from the count by this share.
_FAINT = 0.1  # the support at which an uncounted rhythm is offered as an alternative
_STEADY = 0.8  # the support below which a rhythm is called faint or uneven
_MOSTLY_SEEN = 0.7  # the share of the tokens in which somebody must be detected
_REASONS = {-1: "if each stroke counts by itself", 1: "if two strokes make one repetition"}
_OUTER_REASON = "if a whole round of strokes makes one repetition"


def predictors_of(hypothesis: Hypothesis) -> Floats:
    """The inputs of the logistic regression that gives the confidence.

    A count above zero uses the first six, and a count of zero the next two.
    """
    log_seen = np.log(hypothesis.scores.features.share_seen + _EPSILON)
    rests = hypothesis.scores.probabilities[:, -1]
    if not hypothesis.count:
        return np.array([0, 0, 0, 0, 0, 0, 1, np.log(1 - rests.mean() + _EPSILON), log_seen])
    # The repetitions that would be gained or lost if the uncertain steps went the other way.
    doubtful = np.where(hypothesis.path.repeating, rests, 1 - rests).sum()
    at_stake = hypothesis.count * doubtful / hypothesis.path.repeating.sum()
    period = np.median([segment.period for segment in hypothesis.segments])
    spreads = hypothesis.count, 1 + at_stake, len(hypothesis.segments), period
    return np.array([1, log_odds(hypothesis.support()), *np.log(spreads), 0, 0, log_seen])


def confidence_of(predictors: Floats, calibration: Floats) -> Floats:
    """The probability that the count is within one."""
    return expit(predictors @ calibration)


def alternatives_to(hypothesis: Hypothesis) -> tuple[Alternative, ...]:
    if not hypothesis.count:
        faint = hypothesis_without_pauses(hypothesis.scores)
        is_offered = faint.count >= 2 and faint.support() >= _FAINT
        segments = faint.segments if is_offered else hypothesis.rejected
        return (_alternative(segments, "if a faint rhythm is the action"),) if segments else ()
    found = []
    if outer := hypothesis.outer:
        found.append(_alternative(outer.segments, _OUTER_REASON))
    for octaves in sorted(_REASONS, key=hypothesis.support, reverse=True):
        if hypothesis.support(octaves) >= _SOUND:
            odds = _FAVOUR * hypothesis.support() / hypothesis.support(octaves)
            other = hypothesis_along(hypothesis.path.favouring(octaves, odds), hypothesis.scores)
            change = (other.count - hypothesis.count) * -octaves
            if other.count >= 2 and change > max(1, _DIFFERS * hypothesis.count):
                found.append(_alternative(other.segments, _REASONS[octaves]))
    if hypothesis.rejected:
        every = sorted([*hypothesis.segments, *hypothesis.rejected], key=lambda one: one.first)
        found.append(_alternative(every, "if some unclear movements are repetitions too"))
    return tuple(found[:2])


def _alternative(segments: Sequence[Segment], reason: str) -> Alternative:
    spans = np.concatenate([segment.spans() for segment in segments])
    return Alternative(len(spans), reason, None, spans)


def doubt_about(
    hypothesis: Hypothesis, confidence: float, alternatives: Sequence[Alternative]
) -> str | None:
    if confidence >= SURE:
        return None
    if hypothesis.scores.features.share_seen < _MOSTLY_SEEN:
        return "nobody was detected in many frames"
    if not hypothesis.count:
        return "something may repeat, too faintly to be counted"
    if any(one.reason in _REASONS.values() for one in alternatives):
        return "the strokes can be counted singly or in pairs"
    if hypothesis.support() < _STEADY:
        return "the rhythm is faint or uneven"
    return "over so many repetitions, a few may be missed or added"
