"""The pages' charts, as SVG that takes its colours from the page."""

import base64
import io
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from data.prediction import Agreement
from heads.evaluation.results import VideoScore
from heads.runs.records import Epoch, RunRecord

# These placeholders are replaced with the colours of theme.css.
_BLUE, _ORANGE, _GREY, _FAINT = "#000001", "#000002", "#000003", "#000004"
_COLOURS = {_BLUE: "blue", _ORANGE: "orange", _GREY: "grey", _FAINT: "faint"}
_DOTS: dict[str, Any] = {"alpha": 0.7, "markersize": 5, "markeredgewidth": 0, "clip_on": False}
_TICKS = (0, 1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000, 10_000)


def data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def phases(history: Sequence[Epoch], choose_after: float) -> Iterator[tuple[str, int, int]]:
    """Each phase's name and first epoch, and the first of its epochs that can be chosen."""
    for name, group in itertools.groupby(history, lambda epoch: epoch.phase):
        numbers = [epoch.epoch for epoch in group]
        yield name, numbers[0], numbers[0] - 1 + max(1, math.ceil(choose_after * len(numbers)))


def learning_curves(record: RunRecord, choose_after: float) -> dict[str, Markup]:
    """The loss, and the error on the validation videos, by their titles."""
    epochs = [epoch for epoch in (record.start, *record.history) if epoch]
    losses = [(e.epoch, e.loss) for e in epochs if e.loss is not None]
    errors = [(e.epoch, e.mae) for e in epochs if e.mae is not None]
    phase_epochs, charts = list(phases(record.history, choose_after)), {}
    for title, points in {"Training loss": losses, "Validation MAE": errors}.items():
        if not points:
            continue
        with _style(title):
            axes = _axes("epoch", "lower is better")
            axes.plot(
                *zip(*points, strict=True), color=_BLUE, marker="." if len(points) < 30 else ""
            )
            axes.axvline(record.best_epoch, color=_ORANGE, linestyle=":", label="kept")
            _mark_phases(axes, phase_epochs, has_validation=bool(errors))
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.set_ylim(bottom=0)
            charts[title] = _svg(axes)
    return charts


def predicted_against_true(rows: Sequence[VideoScore]) -> Markup:
    with _style("counts"):
        axes = _axes("labelled count", "predicted count")
        top = 1.2 * max(max(row.truth, row.estimate) for row in rows) + 1
        axes.plot([0, top], [0, top], color=_GREY, linewidth=1)
        for label, colour, hit in (("within one", _BLUE, True), ("further off", _ORANGE, False)):
            chosen = [row for row in rows if (abs(row.count - row.truth) <= 1) == hit]
            truths, estimates = [row.truth for row in chosen], [row.estimate for row in chosen]
            axes.plot(truths, estimates, "o" if hit else "D", color=colour, label=label, **_DOTS)
        axes.set_xscale("symlog", linthresh=2)
        axes.set_yscale("symlog", linthresh=2)
        ticks = [tick for tick in _TICKS if tick < top]
        axes.set_xticks(ticks, map(str, ticks))
        axes.set_yticks(ticks, map(str, ticks))
        axes.set(xlim=(0, top), ylim=(0, top))
        return _svg(axes)


def bland_altman(pairs: Sequence[tuple[int, int]], agreement: Agreement) -> Markup:
    """`pairs` are predicted and labelled counts. A dot's area grows with its number of videos."""
    dots = Counter(((count + labelled) / 2, count - labelled) for count, labelled in pairs)
    with _style("agreement"):
        axes = _axes("mean of the two counts", "counted minus labelled")
        across, up = zip(*dots, strict=True)
        areas = [min(25 * videos, 400) for videos in dots.values()]
        axes.scatter(across, up, areas, color=_BLUE, alpha=0.7, linewidths=0, clip_on=False)
        axes.axhline(agreement.bias, color=_FAINT, linewidth=1, label="bias")
        for limit, label in zip(agreement.limits or (), ("95% limits", ""), strict=False):
            axes.axhline(limit, color=_ORANGE, linewidth=1, linestyle="--", label=label)
        reach = 1.15 * max(map(abs, [1, *up, *(agreement.limits or ())]))
        axes.set(xlim=(0, 1.05 * max(across) + 1), ylim=(-reach, reach))
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        return _svg(axes)


def _mark_phases(
    axes: Axes, phase_epochs: list[tuple[str, int, int]], has_validation: bool
) -> None:
    label = "cannot be chosen"
    for name, first, choosable in phase_epochs:
        if has_validation and choosable > first:
            axes.axvspan(first - 0.5, choosable - 0.5, color=_GREY, alpha=0.25, lw=0, label=label)
            label = ""
        if phase_epochs[1:]:
            axes.axvline(first - 0.5, color=_GREY, linewidth=1)
            axes.text(first - 0.5, 1.02, name, transform=axes.get_xaxis_transform(), fontsize=9)


def _style(salt: str) -> AbstractContextManager[None]:
    """The SVG's ids are made from `salt`, so that the same run gives the same page."""
    inked = ("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color")
    settings: Any = {"svg.hashsalt": salt, "svg.fonttype": "none", "text.parse_math": False}
    return rc_context(settings | dict.fromkeys(inked, _FAINT))


def _axes(across: str, up: str) -> Axes:
    axes = Figure(figsize=(4.0, 3.3), layout="constrained").add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=_GREY, alpha=0.25)
    return axes


def _svg(axes: Axes) -> Markup:
    content, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure
    figure.legend(frameon=False, loc="outside lower center", ncols=2)
    no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(content, format="svg", transparent=True, metadata=no_metadata)
    svg = content.getvalue()[content.getvalue().index("<svg") :]
    for stand_in, name in _COLOURS.items():
        svg = svg.replace(f": {stand_in}", f": var(--{name})")
    return Markup(svg)
