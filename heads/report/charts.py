"""A run's charts, as addresses that hold the picture itself."""

import base64
import io
from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from heads.evaluation.results import Scored
from heads.runs.records import RunRecord

_BLUE, _ORANGE, _GREY = "#2563eb", "#d9730d", "#8a93a3"
_TICKS = (0, 1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000, 10_000)


def data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def learning_curves(record: RunRecord) -> dict[str, str]:
    """The loss, and the error on the videos that chose the checkpoint, by their titles."""
    epochs = [epoch for epoch in (record.start, *record.history) if epoch]
    series = {
        "Training loss": [(e.epoch, e.loss) for e in epochs if e.loss is not None],
        "MAE that chose the checkpoint": [(e.epoch, e.mae) for e in epochs if e.mae is not None],
    }
    charts = {}
    for title, points in series.items():
        if points:
            axes = _axes("epoch", "")
            axes.plot(
                *zip(*points, strict=True), color=_BLUE, marker="." if len(points) < 30 else ""
            )
            axes.axvline(record.best_epoch, color=_ORANGE, linestyle=":", label="kept")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.set_ylim(bottom=0)
            axes.legend(frameon=False)
            charts[title] = _address(axes)
    return charts


def predicted_against_true(rows: Sequence[Scored]) -> str:
    axes = _axes("labelled count", "predicted count")
    top = 1.2 * max(max(row.truth, row.estimate) for row in rows) + 1
    axes.plot([0, top], [0, top], color=_GREY, linewidth=1)
    for label, colour, hit in (("within one", _BLUE, True), ("further off", _ORANGE, False)):
        chosen = [row for row in rows if (abs(row.count - row.truth) <= 1) == hit]
        truths, estimates = [row.truth for row in chosen], [row.estimate for row in chosen]
        axes.scatter(truths, estimates, 20, colour, alpha=0.65, linewidths=0, label=label)
    axes.set_xscale("symlog", linthresh=2)
    axes.set_yscale("symlog", linthresh=2)
    ticks = [tick for tick in _TICKS if tick < top]
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_yticks(ticks, map(str, ticks))
    axes.set(xlim=(0, top), ylim=(0, top))
    axes.legend(frameon=False, loc="upper left")
    return _address(axes)


def _axes(across: str, up: str) -> Axes:
    axes = Figure(figsize=(4.2, 3.2), layout="constrained").add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=_GREY, alpha=0.2)
    return axes


def _address(axes: Axes) -> str:
    content, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure
    with rc_context({"svg.hashsalt": "report"}):  # The same run then gives the same page.
        figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return data_address(content.getvalue(), "svg+xml")
