"""What the review needs of a video's file. `pipeline.py` supplies it, as only `extract` decodes."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from data.sync.survey import Length


class Footage(Protocol):
    length: Length
    size: tuple[int, int]  # upright, in the pixels that a crop names
    shown_size: tuple[int, int]

    def pictures(self, numbers: range) -> list[bytes]:
        """Frames of the whole file, as JPEG."""


OpenFootage = Callable[[Path], Footage]
