"""Results as text for a terminal."""

from typing import TYPE_CHECKING

from data.support.console import lines, table
from data.support.words import counted

if TYPE_CHECKING:
    from heads.prediction import Prediction, Predictions
    from heads.scenes.records import Set, Subject


def predictions_text(result: "Predictions") -> str:
    """Each video's count, doubts, sets and subjects. A lone video also lists its repetitions."""
    parts = [
        lines(f"{one.id}: {_figures(one)}", *_reservations(one), *_breakdown(one))
        for one in result.predictions
    ]
    if len(parts) == 1 and (repetitions := result.predictions[0].repetitions):
        columns = 5 if repetitions[-1].set > 1 else 4
        rows = [
            (i, *(f"{time:.2f}s" for time in (r.start, r.end, r.duration)), r.set)[:columns]
            for i, r in enumerate(repetitions, start=1)
        ]
        parts.append(table(["#", "start", "end", "duration", "set"][:columns], rows))
    if result.predictions and result.device:
        parts.append(f"Device: {result.device}.")
    return "\n".join(parts + [lines(f"Failed: {p.id}: {p.reason}") for p in result.failed])


def _reservations(prediction: "Prediction") -> list[str]:
    doubt = [f"  Doubtful: {prediction.doubt}"] if prediction.doubt else []
    doubt += ["  Its first cycle was proposed by builtin."] if prediction.proposed else []
    return doubt + [f"  Or {other.count}: {other.reason}" for other in prediction.alternatives]


def _breakdown(prediction: "Prediction") -> list[str]:
    if len(prediction.subjects) < 2:
        return _sets(prediction.sets)
    shown = []
    for number, subject in enumerate(prediction.subjects, start=1):
        place = f" (--crop {','.join(map(str, subject.region))})" if subject.region else ""
        shown.append(f"  Subject {number}{place}: {_figures(subject)}")
        shown += [f"  {line}" for line in _sets(subject.sets)]
    return shown


def _sets(sets: "list[Set]") -> list[str]:
    shown = []
    for number, one in enumerate(sets if sets[1:] else [], start=1):
        action = f", action {one.action}" if one.action else ""
        rest = f", then {one.rest:.1f}s of rest" if one.rest and round(one.rest) else ""
        when = f"{one.start:.1f}s to {one.end:.1f}s"
        shown.append(f"  Set {number}{action}, {when}: {_figures(one)}{rest}")
    return shown


def _figures(counts: "Prediction | Subject | Set") -> str:
    parts = [counted(counts.count, "repetition")]
    if counts.tempo:
        parts.append(f"tempo {counts.tempo:g} a minute")
    if counts.confidence is not None:
        parts.append(f"confidence {counts.confidence:.2f}")
    return ", ".join(parts)
