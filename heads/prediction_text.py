"""Counts as the terminal shows them."""

from typing import TYPE_CHECKING

from data.console import table

if TYPE_CHECKING:
    from heads.prediction import Prediction, Predictions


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
