"""The dense head's settings. No torch."""

from typing import Annotated

from msgspec import Meta

from data.views import DENSE_GRID
from heads.settings import Grid, Length, Settings


class DenseSettings(Settings, frozen=True, kw_only=True):
    """Gentle defaults: training starts from weights that already count."""

    epochs: Length = 10
    lr: Annotated[float, Meta(gt=0, le=1)] = 3e-4
    grid: Grid = DENSE_GRID
