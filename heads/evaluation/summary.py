"""An evaluation as text, for a terminal and for the run's report."""

from data.support.console import lines, table
from data.support.words import counted
from heads.evaluation.localisation import Localisation
from heads.evaluation.metrics import Interval, Score
from heads.evaluation.results import Evaluation

_LEFT_OUT_SHOWN = 5


def figure(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def pair(score: Score | None) -> str:
    return f"{figure(score.mae)} / {figure(score.obo, 2)}" if score else "-"


def interval(bounds: Interval | None, digits: int = 3) -> str:
    return " to ".join(figure(bound, digits) for bound in bounds) if bounds else "-"


def localisation_text(found: Localisation) -> str:
    text = (
        f"Localisation in {counted(found.videos, 'video')}: F1 {found.f1:.2f}. "
        f"{found.recall:.0%} of the labelled repetitions were found at the right time (recall), "
        f"and {found.precision:.0%} of the predicted ones match a label (precision)."
    )
    if found.boundary_error is None:
        return text
    return f"{text} The boundaries are off by {found.boundary_error:.2f} cycles on average."


def score_rows(result: Evaluation) -> list[list[str]]:
    """The run's MAE and OBO, their intervals, and the baselines' scores."""
    constant = f"always {result.constant.answer} (best on the {result.constant.chosen_on})"
    others = {
        "unrounded": result.unrounded,
        "builtin (not held out)" if result.builtin_saw else "builtin": result.builtin,
        constant: result.constant,
        "length ÷ first cycle": result.first_cycle_rule,
    }
    return [
        [result.head, figure(result.mae), figure(result.obo, 2)],
        ["95% interval", interval(result.mae_interval), interval(result.obo_interval, 2)],
        *([name, figure(s.mae), figure(s.obo, 2)] for name, s in others.items() if s),
    ]


def caveats(result: Evaluation) -> list[str]:
    notes = []
    if result.seen:
        notes.append(f"Not held out: {result.seen} of these videos, or their groups, trained it.")
    if result.zero_counts:
        notes.append(f"Counts of 0, left out of MAE and kept in OBO: {result.zero_counts}.")
    notes += [f"Left out {p.id}: {p.reason}." for p in result.left_out[:_LEFT_OUT_SHOWN]]
    if more := result.left_out[_LEFT_OUT_SHOWN:]:
        notes.append(f"Left out {len(more)} more; the JSON lists every one.")
    return notes + result.notes


def coverage(result: Evaluation) -> str:
    text = f"{result.videos:,} of {counted(result.listed, 'listed video')}"
    if not (folded := sum(score.videos for score in result.by_fold.values())):
        return text
    some = "each" if folded == result.videos else f"{folded:,} of them"
    return f"{text}, {some} counted by the fold that did not see it"


def evaluation_text(result: Evaluation) -> str:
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
