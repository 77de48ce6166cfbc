"""The pictures of one video: its density against its labels, and its self-similarity."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image

from heads.base import Count
from heads.prediction import Prediction
from heads.report.charts import data_address
from heads.samples import Sample
from heads.targets import Floats

WIDTH, HEIGHT = 1000, 100  # of a density plot, in its own units
_MOST_POINTS = 500
_MOST_TOKENS = 320  # A longer video shows the self-similarity of its busiest stretch.
_SHADES = 32
_PALETTE = colormaps["magma"](np.linspace(0, 1, _SHADES), bytes=True)[:, :3].tobytes()


@dataclass(frozen=True)
class Card:
    prediction: Prediction
    truth: int | None
    seconds: tuple[float, float]
    density: str  # SVG points
    target: str | None
    repetitions: str  # an SVG path
    cycles: str
    similarity: str  # an image's address
    similarity_seconds: tuple[float, float]
    thumbnails: list[str]

    @property
    def error(self) -> int | None:
        return None if self.truth is None else self.prediction.count - self.truth


def draw_card(
    prediction: Prediction, count: Count, sample: Sample, thumbnails: Sequence[bytes], side: int
) -> Card:
    """`side` is the most pixels that the similarity matrix may have across."""
    span = float(sample.edges[0]), float(sample.edges[-1])
    bins = np.linspace(*span, min(sample.tokens, _MOST_POINTS) + 1)
    predicted, target = _binned(count.density, count.edges, bins), sample.target()
    labelled = None if target is None else _binned(target, sample.edges, bins)
    top = max(predicted.max(), 0 if labelled is None else labelled.max(), 1e-6)
    spans = np.array([(one.start, one.end) for one in prediction.repetitions])
    first, last = _busiest(_binned(count.density, count.edges, sample.edges))
    return Card(
        prediction=prediction,
        truth=None if sample.count is None else int(sample.count),
        seconds=span,
        density=_points(predicted / top),
        target=None if labelled is None else _points(labelled / top),
        repetitions=_bars(spans, span),
        cycles="" if sample.cycles is None else _bars(sample.cycles, span),
        similarity=_similarity(sample.features[0][first:last], side),
        similarity_seconds=(sample.edges[first], sample.edges[last]),
        thumbnails=[data_address(picture, "jpeg") for picture in thumbnails],
    )


def _binned(density: Floats, edges: Floats, bins: Floats) -> Floats:
    return np.diff(np.interp(bins, edges, np.append(0, np.cumsum(density))))


def _points(heights: Floats) -> str:
    across = np.concatenate([[0], (np.arange(len(heights)) + 0.5) / len(heights), [1]]) * WIDTH
    down = HEIGHT * (1 - 0.95 * np.pad(heights, 1, mode="edge").clip(0))
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in zip(across, down, strict=True))


def _bars(spans: Floats, within: tuple[float, float]) -> str:
    """Each span as a stroke, with a gap that tells it from the next."""
    places = np.interp(spans, within, (0, WIDTH)).reshape(-1, 2)
    gaps = np.minimum(1.5, np.diff(places)[:, 0] / 6)
    return "".join(
        f"M{start + gap:.1f} 0H{end - gap:.1f}"
        for (start, end), gap in zip(places, gaps, strict=True)
    )


def _busiest(density: Floats) -> tuple[int, int]:
    length, running = min(len(density), _MOST_TOKENS), np.append(0, np.cumsum(density))
    first = int(np.argmax(running[length:] - running[:-length]))
    return first, first + length


def _similarity(features: torch.Tensor, side: int) -> str:
    tokens = features.flatten(1).float()
    tokens = tokens - tokens.mean(0)
    distances = torch.cdist(tokens, tokens).numpy()
    low, high = np.quantile(distances, [min(0.02 + 1 / len(tokens), 0.5), 0.98])
    shades = np.interp(distances, (low, high + 1e-9), (_SHADES - 1, 0)).round().astype(np.uint8)
    picture, content = Image.fromarray(shades), io.BytesIO()
    picture.thumbnail((side, side), Image.Resampling.BOX)
    picture.putpalette(_PALETTE)
    picture.save(content, "png")
    return data_address(content.getvalue(), "png")
