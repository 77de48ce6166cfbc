"""Find the exemplar that an observed action matches, and count the action by its rule.

docs/teaching.md says how the thresholds were chosen.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data.prediction import Observation
from data.sets import Spans, split_at_rests
from heads.exemplars.records import MOST_PARTS, Exemplar, Rule

_MIN_SIMILARITY = 0.38  # for a match
_MIN_SIMILARITY_WITH_ALTERNATIVE = 0.34  # where one of the count's alternatives fits the rule
_MIN_SIMILARITY_WITHOUT_SCENE = 0.8  # for signals and poses, whose channels all move together
_MIN_MARGIN = 0.06  # over exemplars with another rule, for a correction that no alternative fits
_TEMPO_PENALTY = 0.04  # the similarity that is lost for each squared octave between two periods
_SAME_SCENE_PENALTY = 0.22  # Any two actions look alike in one scene.
_SCENE_SIMILARITY = 0.3, 0.7  # that of unrelated scenes, and that from which two are the same
# A period that is this far from the exemplar's towards the corrected one needs no correction.
_ALREADY_CORRECTED = 0.7
_FACTOR_TOLERANCE = 0.6  # octaves by which an alternative may differ from the rule's factor
_TEMPO_TOLERANCE = 0.25  # octaves


class Match(NamedTuple):
    rule: Rule
    similarity: float
    spans: Spans  # the repetitions by that rule


def find_match(seen: Observation, exemplars: Sequence[Exemplar]) -> Match | None:
    """Match the most similar exemplar, if it is similar enough. Its rule may keep the count."""
    shapes = [part.shape for part in seen.signature]
    usable = [one for one in exemplars if [part.shape for part in one.signature] == shapes]
    if not usable:
        return None
    similarities = [similarity(seen, one) for one in usable]
    rule, nearest = usable[int(np.argmax(similarities))].rule, max(similarities)
    alternative = _fitting_alternative(seen, rule)
    needed = (
        _MIN_SIMILARITY
        if alternative is None or rule.factor == 1
        else _MIN_SIMILARITY_WITH_ALTERNATIVE
    )
    if nearest < (needed if seen.signature.scene.any() else _MIN_SIMILARITY_WITHOUT_SCENE):
        return None
    if not (seen.is_counted or rule.missed):
        return None
    rivals = (
        s for s, one in zip(similarities, usable, strict=True) if one.rule.factor != rule.factor
    )
    if rule.factor != 1 and alternative is None and nearest < max(rivals, default=0) + _MIN_MARGIN:
        return None
    return Match(rule, round(nearest, 3), _by_rule(seen, rule, alternative))


def count_with_exemplars(observations: Sequence[Observation], exemplars: Sequence[Exemplar]) -> int:
    """The count of one subject's observations, with these exemplars."""
    pairs = ((seen, find_match(seen, exemplars)) for seen in observations)
    return sum(len(match.spans) if match else seen.count for seen, match in pairs)


def similarity(seen: Observation, exemplar: Exemplar) -> float:
    ours, theirs = seen.signature, exemplar.signature
    movement = np.square(ours.movement @ theirs.movement.T).sum()
    scene = np.interp(ours.scene @ theirs.scene, _SCENE_SIMILARITY, (0, _SAME_SCENE_PENALTY))
    octaves = math.log2(seen.period / exemplar.rule.period)
    return float(movement - scene - _TEMPO_PENALTY * octaves**2)


def _fitting_alternative(seen: Observation, rule: Rule) -> Spans | None:
    """The alternative that counts as the exemplar's label does, if there is one."""
    for spans in seen.alternatives if rule.factor else []:
        factor = len(spans) / len(seen.spans)
        if rule.factor != 1:
            fits = abs(math.log2(factor / rule.factor)) <= _FACTOR_TOLERANCE
        else:  # The exemplar was counted rightly, so only its tempo shows what is meant.
            is_other_level = abs(math.log2(factor)) > _FACTOR_TOLERANCE
            octaves = math.log2(seen.period / factor / rule.period)
            fits = is_other_level and abs(octaves) <= _TEMPO_TOLERANCE
        if fits:
            return spans
    return None


def _by_rule(seen: Observation, rule: Rule, alternative: Spans | None) -> Spans:
    spans, factor = seen.spans, rule.factor
    if alternative is not None:
        return alternative
    if factor in (0, 1):
        return spans if factor else spans[:0]
    if math.log(rule.period / seen.period, factor) >= _ALREADY_CORRECTED:
        return spans
    if factor > 1:
        bounds = np.linspace(spans[:, 0], spans[:, 1], round(factor) + 1, axis=1)
        return np.column_stack([bounds[:, :-1].ravel(), bounds[:, 1:].ravel()])
    size = round(min(1 / factor, MOST_PARTS))
    groups = [
        (spans[first, 0], spans[last, 1])
        for part in split_at_rests(spans)
        for first, last in zip(part[::size], part[size - 1 :: size], strict=False)
    ]
    return np.reshape(groups, (-1, 2))
