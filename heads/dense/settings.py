"""The dense head's settings. No torch."""

from typing import Annotated

from msgspec import Meta

from data.views import DENSE_GRID
from heads.models.settings import Grid, Length, Settings


class DenseSettings(Settings, frozen=True, kw_only=True):
    """Short by default: training starts from weights that already count."""

    epochs: Length = 5
    steps: Length = 100
    batch_size: Annotated[int, Meta(ge=1, le=4096)] = 4
    grid: Grid = DENSE_GRID
