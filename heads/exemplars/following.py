"""Find the exemplar that an observed action follows, and count the action by its rule.

docs/teaching.md says how the thresholds were chosen.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data.prediction import Observation
from data.sets import Spans, split_at_rests
from heads.exemplars.records import MOST_PARTS, Exemplar, Rule

_ALIKE = 0.38  # the similarity from which an exemplar is followed
_ALIKE_IF_OFFERED = 0.34  # the same, where the exemplar's reading is an alternative to the count
_LEAD = 0.06  # Where it is not, a correction needs this lead over exemplars with another rule.
_ALIKE_WITHOUT_SCENE = 0.8  # for signals and poses, whose channels all move together
_TEMPO = 0.04  # the similarity that is lost for each squared octave between two periods
_ONE_SCENE = 0.22  # Any two actions look alike in one scene, so this much is then taken off.
_SCENES = 0.3, 0.7  # the similarity of unrelated scenes, and that from which two are one
_ALREADY = 0.7  # A period this far towards the corrected one is counted as the user means already.
_OFFERED = 0.6  # octaves by which an alternative may differ from the exemplar's reading
_SAME_TEMPO = 0.25  # octaves


class Match(NamedTuple):
    rule: Rule
    similarity: float
    spans: Spans  # the repetitions by that rule


def follow(seen: Observation, exemplars: Sequence[Exemplar]) -> Match | None:
    """The nearest exemplar decides, if it is near enough. It may confirm the count."""
    shapes = [part.shape for part in seen.signature]
    usable = [one for one in exemplars if [part.shape for part in one.signature] == shapes]
    if not usable:
        return None
    similarities = [similarity(seen, one) for one in usable]
    rule, nearest = usable[int(np.argmax(similarities))].rule, max(similarities)
    offered = _offered(seen, rule)
    needed = _ALIKE if offered is None or rule.factor == 1 else _ALIKE_IF_OFFERED
    if nearest < (needed if seen.signature.scene.any() else _ALIKE_WITHOUT_SCENE):
        return None
    if not (seen.is_counted or rule.missed):
        return None
    rivals = (
        s for s, one in zip(similarities, usable, strict=True) if one.rule.factor != rule.factor
    )
    if rule.factor != 1 and offered is None and nearest < max(rivals, default=0) + _LEAD:
        return None
    return Match(rule, round(nearest, 3), _by_rule(seen, rule, offered))


def taught_count(observations: Sequence[Observation], exemplars: Sequence[Exemplar]) -> int:
    """The count of one subject's observations, with these exemplars."""
    pairs = ((seen, follow(seen, exemplars)) for seen in observations)
    return sum(len(match.spans) if match else seen.count for seen, match in pairs)


def similarity(seen: Observation, exemplar: Exemplar) -> float:
    ours, theirs = seen.signature, exemplar.signature
    movement = np.square(ours.movement @ theirs.movement.T).sum()
    scene = np.interp(ours.scene @ theirs.scene, _SCENES, (0, _ONE_SCENE))
    octaves = math.log2(seen.period / exemplar.rule.period)
    return float(movement - scene - _TEMPO * octaves**2)


def _offered(seen: Observation, rule: Rule) -> Spans | None:
    """The alternative that counts as the exemplar's label does, if there is one."""
    for spans in seen.alternatives if rule.factor else []:
        factor = len(spans) / len(seen.spans)
        if rule.factor != 1:
            is_meant = abs(math.log2(factor / rule.factor)) <= _OFFERED
        else:  # The exemplar was counted rightly, so only its tempo shows what is meant.
            is_other_level = abs(math.log2(factor)) > _OFFERED
            octaves = math.log2(seen.period / factor / rule.period)
            is_meant = is_other_level and abs(octaves) <= _SAME_TEMPO
        if is_meant:
            return spans
    return None


def _by_rule(seen: Observation, rule: Rule, offered: Spans | None) -> Spans:
    spans, factor = seen.spans, rule.factor
    if offered is not None:
        return offered
    if factor in (0, 1):
        return spans if factor else spans[:0]
    if math.log(rule.period / seen.period, factor) >= _ALREADY:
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
