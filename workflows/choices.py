"""What the user chose to count: which videos, which part of each, and with what hints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from data.errors import UsageError, VideoError
from data.records import Crop
from data.sources.positions import Range, parse_crop, parse_position, parse_ranges
from data.sources.reading import AnyPath, read_sources
from data.sources.rows import Dataset
from data.support.console import log

T = TypeVar("T")
Hint = str | tuple[int, int]


@dataclass(frozen=True)
class Choices:
    """`predict`'s options under the same names, as they were typed."""

    first_cycle: Hint | Sequence[Hint] | None = None
    first_cycles: AnyPath | None = None
    start: str | int | None = None
    end: str | int | None = None
    crop: str | Crop | None = None

    def __bool__(self) -> bool:
        return bool(self.hints) or (self.start, self.end, self.crop) != (None, None, None)

    @property
    def hints(self) -> bool | Sequence[Range] | None:
        """As `prediction.predict` takes them."""
        return self._marked or (True if self.first_cycles else None)

    def read(
        self, sources: AnyPath | Sequence[AnyPath] | Dataset, videos: AnyPath | None, only_one: bool
    ) -> Dataset:
        if not isinstance(sources, Dataset):
            sources = read_sources(sources, videos, self.first_cycles)
        if only_one and (rows := len(sources.rows)) > 1:
            raise UsageError(f"{sources.name} holds {rows} videos. Use pipeline.predict.")
        return self._applied_to(sources)

    @property
    def _marked(self) -> tuple[Range, ...]:
        given = self.first_cycle or []
        is_one = isinstance(given, str) or not all(isinstance(h, str | Sequence) for h in given)
        hints: Sequence = [given] if is_one else given
        texts = (hint if isinstance(hint, str) else "-".join(map(str, hint)) for hint in hints)
        return sum((_read("first-cycle", text.strip(), parse_ranges) for text in texts), ())

    def _applied_to(self, dataset: Dataset) -> Dataset:
        rows = dataset.rows
        if hints := self._marked:
            if len(rows) > 1:
                raise UsageError(
                    "--first-cycle marks one video. For several, use --first-cycles FILE."
                )
            rows = [replace(rows[0], first_cycle=hints[0])]
        for option in ("start", "end", "crop"):
            if (given := getattr(self, option)) is None:
                continue
            if own := [row.id for row in rows if getattr(row, option) is not None]:
                raise UsageError(f"{own[0]} has its own {option}. Leave out --{option}.")
            value: Any = (
                read_crop(given) if option == "crop" else _read(option, str(given), parse_position)
            )
            if value and isinstance(value, int):
                log.info("--%s %d is a frame. A time is written %ds.", option, value, value)
            # Labels of the whole video need not hold for the part.
            rows = [replace(row, count=None, cycles=(), **{option: value}) for row in rows]
        return replace(dataset, rows=rows)


def read_crop(given: str | Crop) -> Crop:
    return _read("crop", given if isinstance(given, str) else ",".join(map(str, given)), parse_crop)


def _read(option: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except VideoError as error:
        raise UsageError(f"--{option}: {error}.") from None
