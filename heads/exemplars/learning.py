"""Make exemplars of a checked video, by comparing its label with the network's own count."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from data.prediction import Observation
from data.records import Video
from data.sets import labelled_sets
from heads.exemplars.records import MOST_PARTS, Exemplar, Rule

_MIN_RATIO = 1.6  # A label that differs from the count by less corrects a slip, and makes no rule.
_MAIN_SHARE = 2 / 3  # A video's main action has at least this share of its cycles.


def exemplars_of(video: Video, observations: Sequence[Observation]) -> list[Exemplar]:
    """`observations` are those of the video's main subject."""
    if not observations:
        return []
    rules = _from_cycles if video.labels.cycles else _from_count
    pairs = zip(rules(video, observations), observations, strict=True)
    return [Exemplar(rule, seen.signature) for rule, seen in pairs if rule]


def _from_cycles(video: Video, observations: Sequence[Observation]) -> list[Rule | None]:
    sets = labelled_sets(video)
    cycles = np.concatenate([one.spans for one in sets])
    names = [one.name for one in sets for _ in one.spans]
    rules: list[Rule | None] = []
    for seen in observations:
        middles = cycles.mean(axis=1) * seen.slowdown
        inside = np.flatnonzero((seen.span[0] <= middles) & (middles < seen.span[1]))
        if not len(inside):
            rules.append(_rule(video, seen, 0, None))
            continue
        factor = _factor(len(inside), len(seen.spans))
        # Cycles of the counted length are the counted action, even if far fewer are marked.
        length = np.median(np.diff(cycles[inside])) * seen.slowdown
        is_same_length = 1 / _MIN_RATIO < length / seen.period < _MIN_RATIO
        name = names[inside[len(inside) // 2]] or video.labels.action
        rules.append(_rule(video, seen, 1 if is_same_length else factor, name))
    return rules


def _from_count(video: Video, observations: Sequence[Observation]) -> list[Rule | None]:
    """A bare count does not say which action is miscounted, so it corrects only a main one."""
    truth, counted = video.labels.truth or 0, sum(seen.count for seen in observations)
    if not truth:
        return [_rule(video, seen, 0, None) for seen in observations]
    cycles = Counter[int | None]()
    for seen in observations:
        cycles[seen.action] += seen.count if counted else len(seen.spans)
    [(action, own)] = cycles.most_common(1)
    labelled = truth - (cycles.total() - own)
    if own < _MAIN_SHARE * cycles.total() or labelled < 1:
        return [None] * len(observations)
    factor = _factor(labelled, own)
    return [
        _rule(video, seen, factor, video.labels.action)
        if seen.action == action and seen.is_counted == bool(counted)
        else None
        for seen in observations
    ]


def _rule(video: Video, seen: Observation, factor: float, name: str | None) -> Rule | None:
    if not (seen.is_counted or factor):  # The label agrees that there is nothing to count.
        return Rule(video.id, seen.period, 1)
    if not seen.is_counted and factor != 1:  # The faint rhythm is not the labelled action.
        return None
    return Rule(video.id, seen.period, factor, not seen.is_counted, name)


def _factor(labelled: int, counted: int) -> float:
    """The whole number, or its inverse, by which the label multiplies the count."""
    ratio = max(labelled, counted) / min(labelled, counted)
    if ratio < _MIN_RATIO or abs(labelled - counted) < 2:
        return 1
    # An odd stroke is left over, so 7 strokes make 3 pairs.
    parts = min(max(round(ratio - 0.01), 2), MOST_PARTS)
    return parts if labelled > counted else 1 / parts
