"""What an overlay draws on each picture: a running count, and each subject's box."""

import bisect
import itertools
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from data.prediction import Repetition, Subject

_COLOURS = "#f0e442", "#56b4e9", "#e69f00", "#cc79a7", "#00c896"  # Okabe and Ito's, nearly
_ROUNDING = 1e-3  # seconds, of a repetition's times


class Captions:
    """Regions are in pixels of a picture of the size `source`, which is drawn at `size`."""

    def __init__(
        self, subjects: Sequence[Subject], source: tuple[int, int], size: tuple[int, int]
    ) -> None:
        self._subjects, self._source = subjects, source
        self._stretch = size[0] / source[0], size[1] / source[1]
        self._line = max(min(size) // 160, 1)
        self._large, self._small = (
            ImageFont.load_default(max(min(size) // share, 10)) for share in (8, 16)
        )

    def draw(self, picture: Image.Image, time: float) -> None:
        pen = ImageDraw.Draw(picture)
        for subject, colour in zip(self._subjects, itertools.cycle(_COLOURS)):
            if subject.region and subject.region != (0, 0, *self._source):
                (x, y, width, height), (across, down) = subject.region, self._stretch
                box = x * across, y * down, (x + width) * across, (y + height) * down
                pen.rectangle(box, outline=colour, width=self._line)
                if len(self._subjects) > 1:
                    text = " ".join(running_count(subject.repetitions, time))
                    corner = box[0] + 3 * self._line, box[1] + 3 * self._line
                    self._badge(pen, corner, text, self._small, "lt", colour)
        total, *sets = running_count(self._subjects[0].repetitions if self._subjects else [], time)
        left, bottom = 6 * self._line, picture.height - 6 * self._line
        right = self._badge(pen, (left, bottom), total, self._large, "lb", "white")
        for text in sets:
            self._badge(pen, (right + 2 * self._line, bottom), text, self._small, "lb", "white")

    def _badge(
        self,
        pen: ImageDraw.ImageDraw,
        corner: tuple[float, float],
        text: str,
        font: ImageFont.FreeTypeFont | ImageFont.ImageFont,
        anchor: str,
        colour: str,
    ) -> float:
        """Return its right edge."""
        left, top, right, bottom = pen.textbbox(corner, text, font, anchor)
        margin = 2 * self._line
        pen.rectangle((left - margin, top - margin, right + margin, bottom + margin), "black")
        pen.text(corner, text, colour, font, anchor)
        return right + margin


def running_count(repetitions: Sequence[Repetition], time: float) -> list[str]:
    """The repetitions finished by a time and, if there are several sets, those of the latest."""
    done = bisect.bisect(repetitions, time + _ROUNDING, key=lambda one: one.end)
    if not repetitions or repetitions[-1].set == 1:
        return [str(done)]
    begun = bisect.bisect(repetitions, time, key=lambda one: one.start)
    number = repetitions[max(begun - 1, 0)].set
    before = bisect.bisect_left(repetitions, number, key=lambda one: one.set)
    return [str(done), f"(set {number}: {done - before})"]
