"""Describing a subject again, after its sets have been named or some of them left out."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from data.prediction import Alternative, Density, Set, Subject
from data.sets import SetSpans, subject_of, tempo_of
from heads.dense.confidence import SURE
from heads.inputs.targets import cycles_done


def with_sets(subject: Subject, sets: Sequence[Set], time_scale: float) -> Subject:
    """Number the sets, and work out their rests and actions. Sets of one name are one action.

    A set with no name joins the first named set that looks like it.
    """
    named = {one.action: one.name for one in reversed(sets) if one.name and one.action}
    parts = []
    for one in sets:
        name = one.name or named.get(one.action or "")
        parts.append(SetSpans(_spans([one]), ("name", name) if name else one.action))
    regrouped, described = subject_of(parts, time_scale), []
    for number, (one, new) in enumerate(zip(sets, regrouped.sets, strict=True), start=1):
        repetitions = [replace(repetition, set=number) for repetition in one.repetitions]
        described.append(replace(one, repetitions=repetitions, rest=new.rest, action=new.action))
    return replace(subject, sets=described, tempo=_main_tempo(described))


def only_matching(
    subjects: Sequence[Subject], matches: Sequence[bool], action: str, time_scale: float
) -> list[Subject]:
    """Keep the sets that match, and the subjects that have any. The rest become alternatives."""
    kept, dropped, is_match = [], [], iter(matches)
    for subject in subjects:
        if sets := [one for one in subject.sets if next(is_match)]:
            is_whole = len(sets) == len(subject.sets)
            kept.append(subject if is_whole else _reduced(subject, sets, action, time_scale))
        else:
            place = f" at --crop {','.join(map(str, subject.region or ()))}" if subjects[1:] else ""
            reason = f"the movement{place} that does not look like '{action}'"
            dropped.append(Alternative(subject.count, reason, None, _spans(subject.sets)))
    if not kept:
        nothing = _reduced(subjects[0], [], action, time_scale)
        doubt = f"nothing that repeats looks like '{action}'"
        return [replace(nothing, doubt=doubt, alternatives=dropped)]
    return [replace(kept[0], alternatives=[*kept[0].alternatives, *dropped]), *kept[1:]]


def _reduced(subject: Subject, sets: list[Set], action: str, time_scale: float) -> Subject:
    spans, density = _spans(sets), subject.density
    removed, middles = subject.count - len(spans), spans.mean(axis=1)
    all_middles = _spans(subject.sets).mean(axis=1)
    reason = f"with the sets that do not look like '{action}'"
    alternatives = [
        replace(other, count=other.count - removed)
        for other in subject.alternatives  # One that recounts a set that is left out is dropped.
        if other.span and _within(middles, other.span) == _within(all_middles, other.span) > 0
    ]
    shares = [one.confidence for one in sets if one.confidence is not None]
    confidence = round(math.prod(shares), 3) if shares else None
    return replace(
        with_sets(subject, sets, time_scale),
        estimate=len(spans),
        confidence=confidence,
        doubt=subject.doubt if confidence is None or confidence < SURE else None,
        alternatives=[
            *alternatives,
            Alternative(subject.count, reason, None, _spans(subject.sets)),
        ],
        followed=[one for one in subject.followed if _within(middles, (one.start, one.end))],
        density=density and Density(np.diff(cycles_done(spans, density.edges)), density.edges),
    )


def _main_tempo(sets: list[Set]) -> float | None:
    """The sets' own tempos are pooled, because a measured repetition leaves out its pause."""
    actions = statistics.multimode(one.action for one in sets for _ in one.repetitions)
    main = [one for one in sets if one.action == actions[0]]
    seconds = sum(60 * one.count / one.tempo for one in main if one.tempo)
    return tempo_of(sum(one.count for one in main), seconds)


def _within(times: np.ndarray, span: tuple[float, float]) -> int:
    return int(((span[0] <= times) & (times <= span[1])).sum())


def _spans(sets: Sequence[Set]) -> np.ndarray:
    return np.reshape([(r.start, r.end) for one in sets for r in one.repetitions], (-1, 2))
