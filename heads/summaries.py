"""Results as text for a terminal."""

import shlex
from typing import TYPE_CHECKING

from data.support.console import lines, table
from data.support.words import counted

if TYPE_CHECKING:
    from heads.evaluation.localisation import Localisation
    from heads.evaluation.results import Evaluation
    from heads.metrics import Interval, Score
    from heads.prediction import Prediction, Predictions
    from heads.scenes.records import Set, Subject
    from heads.training import Trained

_LEFT_OUT_SHOWN = 5


def figure(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def pair(score: "Score | None") -> str:
    return f"{figure(score.mae)} / {figure(score.obo, 2)}" if score else "-"


def interval(bounds: "Interval | None", digits: int = 3) -> str:
    return " to ".join(figure(bound, digits) for bound in bounds) if bounds else "-"


def training_text(result: "Trained") -> str:
    if result.state == "up to date":
        return lines(f"{result.run} is up to date.")
    held_out = counted(result.choose, "held-out video")
    if result.best.epoch:
        kept = f"epoch {result.best.epoch} of {result.epochs}"
        if not result.choose:
            kept += ", which no held-out video has checked"
        elif result.best.mae is not None:
            kept += f" (MAE {figure(result.best.mae)} on the {held_out} that chose it)"
    elif result.choose:
        kept = f"its starting weights: no epoch was clearly better on the {held_out}"
    else:
        kept = (
            "its starting weights: there are too few to hold any out and show a gain. "
            "--set holdout=0 keeps the last epoch, which may be worse"
        )
    return lines(
        f"Trained {result.head} on {counted(result.fit, 'video')} and kept {kept}.",
        *_folds_kept(result),
        f"Score it with: pipeline evaluate {shlex.quote(str(result.run))}",
    )


def _folds_kept(result: "Trained") -> list[str]:
    if not result.folds:
        return []
    kept = [
        f"epoch {best.epoch}" if best.epoch else "the starting weights" for best in result.folds
    ]
    return [f"Its {len(kept)} folds, which score those videos, kept {', '.join(kept)}."]


def localisation_text(found: "Localisation") -> str:
    text = (
        f"Repetitions found at an overlap of 0.5, in {counted(found.videos, 'video')}: "
        f"F1 {found.f1:.2f}, precision {found.precision:.2f}, recall {found.recall:.2f}."
    )
    if found.boundary_error is None:
        return text
    return f"{text} Their ends are off by {found.boundary_error:.2f} cycles on average."


def score_rows(result: "Evaluation") -> list[list[str]]:
    """The run's MAE and OBO, and what they should be read against."""
    constant = f"always {result.constant.answer} (best on the {result.constant.chosen_on})"
    others = {
        "unrounded": result.unrounded,
        "builtin": result.builtin,
        constant: result.constant,
        "length ÷ first cycle": result.first_cycle_rule,
    }
    return [
        [result.head, figure(result.mae), figure(result.obo, 2)],
        ["95% interval", interval(result.mae_interval), interval(result.obo_interval, 2)],
        *([name, figure(s.mae), figure(s.obo, 2)] for name, s in others.items() if s),
    ]


def caveats(result: "Evaluation") -> list[str]:
    notes = []
    if result.seen:
        notes.append(f"Not held out: {result.seen} of these videos, or their groups, trained it.")
    if result.zero_counts:
        notes.append(f"Counts of 0, left out of MAE and kept in OBO: {result.zero_counts}.")
    notes += [f"Left out {p.id}: {p.reason}." for p in result.left_out[:_LEFT_OUT_SHOWN]]
    if more := result.left_out[_LEFT_OUT_SHOWN:]:
        notes.append(f"Left out {len(more)} more; the JSON lists every one.")
    return notes + result.notes


def coverage(result: "Evaluation") -> str:
    text = f"{result.videos:,} of {counted(result.listed, 'listed video')}"
    if not (folded := sum(score.videos for score in result.by_fold.values())):
        return text
    some = "each" if folded == result.videos else f"{folded:,} of them"
    return f"{text}, {some} counted by the fold that did not see it"


def evaluation_text(result: "Evaluation") -> str:
    parts = [
        lines(f"{result.run} on {result.store}, split {result.split}: {coverage(result)}"),
        table(["", "MAE", "OBO"], score_rows(result)),
    ]
    parts += [localisation_text(result.localisation)] if result.localisation else []
    breakdowns = {"fold": result.by_fold, "count": result.by_count, "action": result.by_action}
    for title, groups in breakdowns.items():
        rows = [[name, s.videos, figure(s.mae), figure(s.obo, 2)] for name, s in groups.items()]
        parts += [table([title, "videos", "MAE", "OBO"], rows)] if rows[1:] else []
    return "\n\n".join(filter(None, [*parts, lines(*caveats(result))]))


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
