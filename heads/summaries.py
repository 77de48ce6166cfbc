"""Results as text for a terminal."""

from typing import TYPE_CHECKING

from data.support.console import table

if TYPE_CHECKING:
    from heads.evaluation.comparison import Comparison, Spread
    from heads.evaluation.results import Evaluation
    from heads.metrics import Interval, Score
    from heads.prediction import Prediction, Predictions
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
        return f"{result.run} is up to date."
    kept = f"kept epoch {result.best.epoch} of {result.epochs}"
    if result.best.mae is not None:
        kept += f" (MAE {figure(result.best.mae)} on the {result.choose} videos that chose it)"
    return (
        f"Trained {result.head} on {result.fit} videos and {kept}.\n"
        f"Score it with: pipeline evaluate {result.run}"
    )


def score_rows(result: "Evaluation") -> list[list[str]]:
    """The run's MAE and OBO, and what they should be read against."""
    constant = f"always {result.constant.answer} (best on the {result.constant.chosen_on})"
    others = {
        "unrounded": result.unrounded,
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
        notes.append(f"Not held out: {result.seen} of these videos took part in training.")
    if result.zero_counts:
        notes.append(f"Counts of 0, left out of MAE and kept in OBO: {result.zero_counts}.")
    notes += [f"Left out {p.id}: {p.reason}." for p in result.left_out[:_LEFT_OUT_SHOWN]]
    if more := result.left_out[_LEFT_OUT_SHOWN:]:
        notes.append(f"{len(more)} more are left out; the JSON lists them.")
    return notes


def evaluation_text(result: "Evaluation") -> str:
    parts = [
        f"{result.run} on {result.store}, split {result.split}: "
        f"{result.videos} of {result.listed} listed videos",
        table(["", "MAE", "OBO"], score_rows(result)),
    ]
    for title, groups in (("count", result.by_count), ("action", result.by_action)):
        rows = [[name, s.videos, figure(s.mae), figure(s.obo, 2)] for name, s in groups.items()]
        parts += [table([title, "videos", "MAE", "OBO"], rows)] if rows[1:] else []
    return "\n\n".join(filter(None, [*parts, "\n".join(caveats(result))]))


def comparison_text(result: "Comparison") -> str:
    header = ["run", "settings", "seeds", "scored on", "videos", "MAE", "OBO", "constant", "rule"]
    rows = [
        [
            row.runs[0],
            " ".join([row.head, *(f"{name}={value}" for name, value in row.settings.items())]),
            len(row.runs),
            f"{row.store} {row.split}" + (" (not held out)" if row.seen else ""),
            f"{row.videos} of {row.listed}",
            _spread(row.mae, 3),
            _spread(row.obo, 2),
            pair(row.constant),
            pair(row.first_cycle_rule),
        ]
        for row in result.rows
    ]
    return table(header, rows)


def _spread(spread: "Spread | None", digits: int) -> str:
    parts = [spread.mean, spread.deviation] if spread else []
    return " ± ".join(figure(part, digits) for part in parts if part is not None) or "-"


def predictions_text(result: "Predictions") -> str:
    """One line for each video. A lone video also lists its repetitions."""
    lines = [_headline(prediction) for prediction in result.predictions]
    if len(lines) == 1 and (repetitions := result.predictions[0].repetitions):
        rows = [(i, f"{r.start:.2f}s", f"{r.end:.2f}s") for i, r in enumerate(repetitions, start=1)]
        lines.append(table(["#", "start", "end"], rows))
    return "\n".join(lines + [f"Failed: {p.id}: {p.reason}" for p in result.failed])


def _headline(prediction: "Prediction") -> str:
    parts = [f"{prediction.count} repetition{'s' * (prediction.count != 1)}"]
    if prediction.tempo:
        parts.append(f"tempo {prediction.tempo:g} a minute")
    if prediction.confidence is not None:
        parts.append(f"confidence {prediction.confidence:.2f}")
    return f"{prediction.id}: {', '.join(parts)}"
