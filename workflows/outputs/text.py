"""Predictions as text for a terminal."""

from data.prediction import Prediction, Predictions, Set, Subject, headline
from data.support.console import lines, table


def predictions_text(result: Predictions) -> str:
    """Each video's count, doubts, sets and subjects. A lone video also lists its repetitions."""
    parts = [lines(f"{one.id}: {headline(one)}", *_details(one)) for one in result.predictions]
    if len(parts) == 1 and result.predictions[0].count:
        parts.append(_repetitions_table(result.predictions[0]))
    if result.predictions and result.device:
        parts.append(f"Device: {result.device}.")
    return "\n".join(parts + [lines(f"Failed: {p.id}: {p.reason}") for p in result.failed])


def _details(prediction: Prediction) -> list[str]:
    shown = ["Its first cycle was proposed by builtin."] if prediction.proposed else []
    if not prediction.subjects[1:]:
        return _indented(shown + _notes(prediction))
    for number, subject in enumerate(prediction.subjects, start=1):
        place = f" (--crop {','.join(map(str, subject.region))})" if subject.region else ""
        shown += [f"Subject {number}{place}: {headline(subject)}", *_indented(_notes(subject))]
    return _indented(shown)


def _notes(subject: Subject) -> list[str]:
    notes = [f"Doubtful: {subject.doubt}"] if subject.doubt else []
    notes += [f"Or {other.count}: {other.reason}" for other in subject.alternatives]
    sets = subject.sets if subject.sets[1:] else []
    return notes + [_set_line(number, one) for number, one in enumerate(sets, start=1)]


def _set_line(number: int, one: Set) -> str:
    action = f", {one.name}" if one.name else f", action {one.action}" if one.action else ""
    rest = f", then {one.rest:.1f}s of rest" if one.rest and round(one.rest) else ""
    return f"Set {number}{action}, {one.start:.1f}s to {one.end:.1f}s: {headline(one)}{rest}"


def _repetitions_table(subject: Subject) -> str:
    columns = 5 if subject.sets[1:] else 4
    rows = [
        (i, *(f"{time:.2f}s" for time in (r.start, r.end, r.duration)), r.set)[:columns]
        for i, r in enumerate(subject.repetitions, start=1)
    ]
    return table(["#", "start", "end", "duration", "set"][:columns], rows)


def _indented(texts: list[str]) -> list[str]:
    return [f"  {text}" for text in texts]
