"""Count each of a subject's stretches again, by the rule of the exemplar that it matches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from data.prediction import Alternative, ExemplarMatch, Observation, Set, Subject
from heads.base import Count
from heads.dense.confidence import alternatives_to
from heads.dense.hypotheses import Hypothesis
from heads.dense.segments import Segment, density_of
from heads.exemplars.matching import Match, find_match
from heads.exemplars.records import Exemplar
from heads.exemplars.signatures import observe
from heads.inputs.targets import cycles_done
from heads.scenes.clips import Clip
from heads.scenes.regions import Box
from heads.scenes.stretches import Stretch

_IF_ANOTHER_ACTION = "if it is not the action that was taught"


def apply_exemplars(
    stretches: Sequence[Stretch],
    observations: Sequence[Observation | None],
    exemplars: Sequence[Exemplar],
) -> tuple[list[Stretch], list[ExemplarMatch]]:
    """Return the recounted stretches and their matches. Each stretch has an observation or None."""
    result, matches = list(stretches), []
    for i, (stretch, seen) in enumerate(zip(stretches, observations, strict=True)):
        if seen and (match := find_match(seen, exemplars)):
            if len(match.spans) != seen.count:
                # A stretch that was counted 0 has no action yet. The others' numbers are from 0.
                action = -1 - i if stretch.action is None else stretch.action
                result[i] = replace(stretch, count=_recounted(stretch.count, match), action=action)
            start, end = (round(time / seen.slowdown, 3) for time in seen.span)
            rule, counts = match.rule, (seen.count, len(match.spans))
            matches.append(ExemplarMatch(rule.id, rule.name, match.similarity, start, end, *counts))
    return result, matches


def segments_with_exemplars(
    clip: Clip, hypothesis: Hypothesis, exemplars: Sequence[Exemplar]
) -> list[Segment]:
    """A live window's segments, whose phases run at the rate that their exemplar gives."""
    spans = np.concatenate([segment.spans() for segment in hypothesis.segments])
    density, others = density_of(hypothesis.segments, clip.edges), alternatives_to(hypothesis)
    seen = observe(clip, Stretch(Count(density, clip.edges, spans, alternatives=others)), Box())
    match = find_match(seen, exemplars) if seen else None
    if not match or len(match.spans) == len(spans):
        return hypothesis.segments
    factor = match.rule.factor
    if factor == 1:  # It takes an alternative, which counts strokes or pairs.
        factor = 2 if len(match.spans) > len(spans) else 0.5
    scaled = (replace(one, phase=one.phase * factor) for one in hypothesis.segments)
    return [segment for segment in scaled if segment.count]


def with_exemplar_matches(subject: Subject, matches: list[ExemplarMatch]) -> Subject:
    """Record the exemplars that a subject matched, and give its sets their names."""

    def named(one: Set) -> Set:
        names = (m.name for m in matches if m.name and m.start < one.end and one.start < m.end)
        return replace(one, name=next(names, one.name))

    return replace(subject, followed=matches, sets=[*map(named, subject.sets)])


def _recounted(count: Count, match: Match) -> Count:
    spans, edges = match.spans, count.edges
    density = np.diff(cycles_done(spans, edges)) if len(spans) else np.zeros(len(edges) - 1)
    original = Alternative(count.whole, _IF_ANOTHER_ACTION, None, count.repetitions)
    doubt = count.doubt and "the rhythm is unclear, and the count rests on a correction"
    return replace(count, density=density, repetitions=spans, doubt=doubt, alternatives=(original,))
