"""A prediction as a Matplotlib figure, and as a notebook shows it."""

import base64
import html
import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from data.prediction import Prediction, headline
from data.support.console import printable

_SIZE = 9, 2.8  # inches


def plot(prediction: Prediction, axes: Axes | None = None) -> Figure:
    """Draw each subject's running count, and the main subject's repetitions and movement."""
    if axes is None:
        from matplotlib import pyplot

        _, axes = pyplot.subplots(figsize=_SIZE, layout="constrained")
    start, end = prediction.span
    for number, subject in enumerate(prediction.subjects or [prediction], start=1):
        times = [start, *(one.end for one in subject.repetitions), end]
        done = np.minimum(np.arange(len(times)) + subject.unmarked, subject.count)
        axes.step(times, done, where="post", label=f"Subject {number}: {subject.count}")
    spans = [(one.start, one.end - one.start) for one in prediction.repetitions]
    across = axes.get_xaxis_transform()
    axes.broken_barh(spans, (0, 1), transform=across, facecolors=("#0072b21a", "#0072b233"))
    if curve := prediction.curve:
        beside = axes.twinx()
        beside.plot(*curve, color="0.45", linewidth=0.8)
        beside.set_ylabel("Movement (median range = 1)")
    axes.set(xlim=(start, end), xlabel="Seconds", ylabel="Repetitions")
    axes.locator_params("y", integer=True)
    axes.set_title(printable(f"{prediction.id}: {headline(prediction)}"), parse_math=False)
    if prediction.others:
        axes.legend()
    figure = axes.get_figure(root=True)
    assert figure
    return figure


def notebook_html(prediction: Prediction) -> str:
    picture = io.BytesIO()
    plot(prediction, Figure(_SIZE, layout="constrained").subplots()).savefig(picture, format="png")
    notes = [f"Doubtful: {prediction.doubt}"] if prediction.doubt else []
    notes += [f"Or {other.count}: {other.reason}" for other in prediction.alternatives]
    title = html.escape(f"{prediction.id}: {headline(prediction)}")
    content = base64.b64encode(picture.getvalue()).decode()
    image = f'<img src="data:image/png;base64,{content}" alt="{title}">'
    return image + "".join(f"<p>{html.escape(note)}</p>" for note in notes)
