"""A page's card for one video: its predicted and labelled densities, and its self-similarity."""

import io
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image

from data.prediction import Density, Subject
from heads.inputs.samples import Sample
from heads.inputs.targets import Floats
from heads.report.charts import data_url

WIDTH, HEIGHT = 1000, 100  # of a density plot, in its own units
MOST_CARDS = 1000  # on a page. The other videos get a row of a table.
_MOST_POINTS = 500
_MOST_TOKENS = 320  # A longer video shows the self-similarity of one stretch.
_SHADES = 32
_PALETTE = colormaps["magma"](np.linspace(0, 1, _SHADES), bytes=True)[:, :3].tobytes()


@dataclass(frozen=True)
class Card:
    seconds: tuple[float, float]
    density: str  # SVG points
    target: str | None
    cycles: list[list[float]]  # the labelled ones, in seconds
    similarity: str  # an image, as a data URL
    similarity_seconds: tuple[float, float]


def draw_card(subject: Subject, sample: Sample, videos: int) -> Card:
    """The more `videos` share the page, the smaller the similarity matrix is drawn."""
    side = 320 if videos <= 30 else 160 if videos <= 200 else 64
    density = subject.density or Density(np.zeros(sample.tokens), sample.edges)
    span = float(sample.edges[0]), float(sample.edges[-1])
    bins = np.linspace(*span, min(sample.tokens, _MOST_POINTS) + 1)
    predicted, target = _binned(*density, bins), sample.target()
    labelled = None if target is None else _binned(target, sample.edges, bins)
    top = max(predicted.max(), 0 if labelled is None else labelled.max(), 1e-6)
    first, last = _busiest(_activity(density if subject.count else None, sample))
    return Card(
        seconds=span,
        density=_points(predicted / top),
        target=None if labelled is None else _points(labelled / top),
        cycles=[] if sample.cycles is None else sample.cycles.round(3).tolist(),
        similarity=_similarity(sample.features[0][first:last], side),
        similarity_seconds=(sample.edges[first], sample.edges[last]),
    )


def _binned(density: Floats, edges: Floats, bins: Floats) -> Floats:
    return np.diff(np.interp(bins, edges, np.append(0, np.cumsum(density))))


def _points(heights: Floats) -> str:
    across = np.concatenate([[0], (np.arange(len(heights)) + 0.5) / len(heights), [1]]) * WIDTH
    down = HEIGHT * (0.98 - 0.95 * np.pad(heights, 1, mode="edge").clip(0))
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in zip(across, down, strict=True))


def _activity(counted: Density | None, sample: Sample) -> Floats:
    """Weigh each token by its labelled density, or else its predicted one, or else its change."""
    if sample.count and (target := sample.target()) is not None:
        return target
    if counted:
        return _binned(*counted, sample.edges)
    means = sample.features[0].mean((1, 2)).float()
    return np.append(0, means.diff(dim=0).norm(dim=1).numpy())


def _busiest(activity: Floats) -> tuple[int, int]:
    length, running = min(len(activity), _MOST_TOKENS), np.append(0, np.cumsum(activity))
    sums = running[length:] - running[:-length]
    best = np.flatnonzero(sums >= sums.max() - 1e-6)
    first = int(best[len(best) // 2])  # This centres a short burst of activity.
    return first, first + length


def _similarity(features: torch.Tensor, side: int) -> str:
    tokens = features.flatten(1).float()
    tokens = tokens - tokens.mean(0)
    return picture_of(-torch.cdist(tokens, tokens).numpy(), side)


def picture_of(matrix: Floats, side: int = _MOST_TOKENS) -> str:
    """Draw a matrix as a data URL, bright where it is high. The diagonal does not set the scale."""
    low, high = np.quantile(matrix, [0.02, max(0.98 - 1 / len(matrix), 0.5)])
    shades = np.interp(matrix, (low - 1e-9, high), (0, _SHADES - 1)).round().astype(np.uint8)
    picture, content = Image.fromarray(shades), io.BytesIO()
    picture.thumbnail((side, side), Image.Resampling.BOX)
    picture.putpalette(_PALETTE)
    picture.save(content, "png")
    return data_url(content.getvalue(), "image/png")
