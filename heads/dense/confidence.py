"""How far a count can be trusted: its confidence, its alternatives and the reason for doubt."""

import numpy as np
from scipy.special import expit

from heads.base import Alternative
from heads.dense.hypotheses import Hypothesis, hypothesis_along, hypothesis_without_pauses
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

    A count above zero uses the first three, and a count of zero the next two.
    """
    log_seen = np.log(hypothesis.scores.features.share_seen + _EPSILON)
    if hypothesis.count:
        support = hypothesis.support()
        odds = (support + _EPSILON) / (1 - support + _EPSILON)
        return np.array([1, np.log(odds), np.log(hypothesis.count), 0, 0, log_seen])
    repeating = 1 - hypothesis.scores.probabilities[:, -1].mean()
    return np.array([0, 0, 0, 1, np.log(repeating + _EPSILON), log_seen])


def confidence_of(predictors: Floats, calibration: Floats) -> Floats:
    """The probability that the count is within one."""
    return expit(predictors @ calibration)


def alternatives_to(hypothesis: Hypothesis) -> tuple[Alternative, ...]:
    if not hypothesis.count:
        faint = hypothesis_without_pauses(hypothesis.scores)
        if faint.count < 2 or faint.support() < _FAINT:
            return ()
        return (Alternative(faint.count, "if a faint rhythm is the action", None, _spans(faint)),)
    found = []
    if outer := hypothesis.outer:
        found.append(Alternative(outer.count, _OUTER_REASON, None, _spans(outer)))
    for octaves in sorted(_REASONS, key=hypothesis.support, reverse=True):
        if hypothesis.support(octaves) >= _SOUND:
            odds = _FAVOUR * hypothesis.support() / hypothesis.support(octaves)
            other = hypothesis_along(hypothesis.path.favouring(octaves, odds), hypothesis.scores)
            count = other.count
            change = (count - hypothesis.count) * -octaves
            if count >= 2 and change > max(1, _DIFFERS * hypothesis.count):
                found.append(Alternative(count, _REASONS[octaves], None, _spans(other)))
    return tuple(found[:2])


def _spans(hypothesis: Hypothesis) -> Floats:
    return np.concatenate([segment.spans() for segment in hypothesis.segments])


def doubt_about(hypothesis: Hypothesis, confidence: float, has_alternatives: bool) -> str | None:
    if confidence >= SURE:
        return None
    if hypothesis.scores.features.share_seen < _MOSTLY_SEEN:
        return "nobody was detected in many frames"
    if not hypothesis.count:
        return "something may repeat, too faintly to be counted"
    if has_alternatives:
        return "the strokes can be counted singly or in pairs"
    if hypothesis.support() < _STEADY:
        return "the rhythm is faint or uneven"
    return "over so many repetitions, a few may be missed or added"
