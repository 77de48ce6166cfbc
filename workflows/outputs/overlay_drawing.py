"""What an overlay draws on each picture: each subject's box and running count."""

import bisect
import itertools
import textwrap
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from data.prediction import Subject
from data.support.console import printable

# These are close to Okabe and Ito's palette for colour-blind readers.
_COLOURS = "#f0e442", "#56b4e9", "#e69f00", "#cc79a7", "#00c896", "#ff7a45", "#8c9eff", "#ffffff"
_FONT = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")  # Pillow's has few letters.
_ROUNDING = 1e-3  # A repetition's times are rounded to this many seconds.


class CountPainter:
    """`source` is the size of the picture that regions refer to, and `size` that of the overlay."""

    def __init__(
        self, subjects: Sequence[Subject], source: tuple[int, int], size: tuple[int, int]
    ) -> None:
        self._subjects, self._source = subjects, source
        self._stretch = size[0] / source[0], size[1] / source[1]
        self._line = max(min(size) // 160, 1)
        shares = (8, 18) if len(subjects) <= 2 else (14, 28)  # Many subjects have small boxes.
        self._large, self._small = (
            ImageFont.truetype(_FONT, max(min(size) // share, 10)) for share in shares
        )

    def draw(self, picture: Image.Image, time: float) -> None:
        """A lone subject's count is in the picture's corner. Each of several is in its own box."""
        pen, (across, down) = ImageDraw.Draw(picture), self._stretch
        whole, counters = (0, 0, *self._source), []
        for subject, colour in zip(self._subjects, itertools.cycle(_COLOURS)):
            x, y, width, height = region = subject.region or whole
            box = x * across, y * down, (x + width) * across, (y + height) * down
            if region != whole:
                pen.rectangle(box, outline=colour, width=self._line)
            counters.append((box, running_count(subject, time), colour))
        if not counters[1:]:
            counters = [((0, 0, *picture.size), counters[0][1] if counters else ["0"], "white")]
        for (left, _, right, bottom), (total, *notes), colour in counters:
            margin = 4 * self._line
            left, bottom = left + margin, bottom - margin
            letters = max(int((right - left - margin) / self._small.getlength("n")), 4)
            wrap = textwrap.TextWrapper(letters, max_lines=2, placeholder="…").wrap
            for text in reversed([line for note in notes for line in wrap(note)]):
                bottom = self._badge(pen, (left, bottom), text, self._small, colour)
            self._badge(pen, (left, bottom), total, self._large, colour)

    def _badge(
        self,
        pen: ImageDraw.ImageDraw,
        corner: tuple[float, float],
        text: str,
        font: ImageFont.FreeTypeFont,
        colour: str,
    ) -> float:
        """Draw a line of text above and to the right of a corner, and return its top edge."""
        (left, bottom), margin = corner, 2 * self._line
        top = bottom - 1.2 * font.size
        pen.rectangle((left - margin, top, left + font.getlength(text) + margin, bottom), "black")
        pen.text(corner, text, colour, font, "ld")
        return top


def running_count(subject: Subject, time: float) -> list[str]:
    """The lines to show at a time: the total, the set's name, and its count if there are others."""
    done = bisect.bisect(subject.repetitions, time + _ROUNDING, key=lambda one: one.end)
    number = max(bisect.bisect(subject.sets, time, key=lambda one: one.start), 1)
    names = [printable(one.name) for one in subject.sets[number - 1 : number] if one.name]
    in_set = done - sum(one.count for one in subject.sets[: number - 1])
    return [
        str(done + subject.unmarked),
        *names,
        *([f"set {number}: {in_set}"] if subject.sets[1:] else []),
    ]
