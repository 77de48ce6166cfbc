"""What the user asked to count: which videos, which part of each, and with what hints."""

import io
import itertools
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from data.arrays import open_array
from data.errors import UsageError, VideoError
from data.records import Crop, FrameRange, Problem, Video
from data.sources.content import Stamp
from data.sources.folders import is_array
from data.sources.placement import resolve
from data.sources.positions import (
    Position,
    Range,
    parse_crop,
    parse_position,
    parse_ranges,
    to_frame,
)
from data.sources.reading import AnyPath, read_sources
from data.sources.rows import Dataset, Row
from data.support.console import log
from data.sync.survey import Length, survey, timeline_of
from data.views import View
from workflows.arrays import Signal, read_array
from workflows.naming.vocabulary import Names

if TYPE_CHECKING:
    from extract.video.arrays import ArrayFrames

T = TypeVar("T")
Hint = str | tuple[int, int]

# Bare numbers are frames. If they give less than these seconds, they were probably seconds.
_SHORTEST_PART, SHORTEST_HINT = 2.0, 0.2


@dataclass(frozen=True, kw_only=True)
class CountOptions:
    """The options of `predict` that say how to count, under the same names and not yet parsed."""

    first_cycle: Hint | Sequence[Hint] | None = None
    first_cycles: AnyPath | None = None
    propose_first_cycles: bool = False
    start: str | int | None = None
    end: str | int | None = None
    crop: str | Crop | None = None
    videos: AnyPath | None = None
    fps: float | None = None
    repeats: bool = False
    corrected: bool = False
    measures: bool = True
    names: Names = False
    action: str | None = None

    def __post_init__(self) -> None:
        if self.fps is not None:
            require_fps(self.fps)

    @property
    def needs_videos(self) -> bool:
        """Whether the options ask for something that stored features cannot give."""
        part = self.start, self.end, self.crop, self.fps
        hinted = self.hints or self.first_cycles or self.propose_first_cycles
        return bool(hinted) or any(value is not None for value in part)

    @property
    def needs_pictures(self) -> bool:
        """Whether the options ask for something that only an image-text model can give."""
        return not (self.names is False or self.names is None) or self.action is not None

    @property
    def hints(self) -> tuple[Range, ...]:
        """The parsed `first_cycle`. Each hint marks one repetition."""
        given: Any = [] if self.first_cycle is None else self.first_cycle
        are_several = _has_items(given) and all(isinstance(hint, Iterable) for hint in given)
        texts = (_as_text(hint, "-") for hint in (given if are_several else [given]))
        return sum((_parse("first-cycle", text.strip(), parse_ranges) for text in texts), ())

    def applied_to(self, dataset: Dataset) -> Dataset:
        rows = dataset.rows
        if hints := self.hints:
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
                read_crop(given) if option == "crop" else _parse(option, str(given), parse_position)
            )
            # Labels of the whole video need not hold for the part.
            rows = [replace(row, count=None, cycles=(), sets=(), **{option: value}) for row in rows]
        return replace(dataset, rows=rows).with_fps(self.fps and float(self.fps))


@dataclass(frozen=True)
class Input:
    """One video or signal that is ready to be counted."""

    row: Row
    video: Video
    source: "Path | ArrayFrames | Signal"
    stamp: Stamp | None = None  # Only a video file has one.
    hints: Sequence[FrameRange] = ()  # the option `first_cycle`, in frames


@dataclass(frozen=True)
class Inputs:
    """A dataset, and the arrays of those rows that are not files."""

    dataset: Dataset
    options: CountOptions
    arrays: dict[str, "ArrayFrames | Signal"] = field(default_factory=dict)
    sources: Sequence[AnyPath] = ()  # the paths that the dataset was read from

    def examine(self, views: Sequence[View], thorough: bool = False) -> Iterator[Input | Problem]:
        """Probe each row's video, and convert its positions to frames. `thorough` decodes it."""
        dataset = self.dataset
        files = [row for row in dataset.rows if row.id not in self.arrays]
        found = survey(dataset, files, lambda path: _length_of(path, thorough), {}, views)
        for row in dataset.rows:
            try:
                if reason := found.missing.get(row.id) or found.failed.get(row.id):
                    yield Problem(row.id, reason)
                elif row.id in self.arrays:
                    timeline = timeline_of(row, len(array := self.arrays[row.id]))
                    yield self._checked(Input(row, resolve(row, dataset, "", timeline)[0], array))
                elif is_array(row.path):
                    array = read_array(open_array(row.path))
                    yield self._checked(Input(row, found.found[row.id], array))
                else:
                    video = found.found[row.id]
                    yield self._checked(Input(row, video, *found.files[video.content]))
            except VideoError as error:
                yield Problem(row.id, row.explain(error))
        if found.missing:
            log.warning("Videos are missing. Say where they are with --videos.")

    def _checked(self, found: Input) -> Input:
        """Check the positions in the options against the video, and add the hints."""
        row, video, options, hints = found.row, found.video, self.options, []
        if options.start is not None or options.end is not None:
            _refuse_seconds_as_frames(row.start, row.end, video, _SHORTEST_PART)
        for hint in options.hints:
            first, last = (to_frame(position, video.timeline) for position in hint)
            if not video.start <= first < last <= video.end:
                raise VideoError(
                    f"the first cycle {hint[0]}-{hint[1]} is not a span inside frames "
                    f"{video.start}-{video.end}"
                )
            _refuse_seconds_as_frames(*hint, video, SHORTEST_HINT)
            hints.append((first, last))
        return replace(found, hints=hints)


@contextmanager
def open_inputs(sources: Any, options: CountOptions) -> Iterator[Inputs]:
    """Read paths, a `Dataset`, or one video or signal that is in memory."""
    if isinstance(sources, Dataset):
        yield Inputs(options.applied_to(sources), options)
    elif isinstance(sources, bytes | bytearray | memoryview) or hasattr(sources, "read"):
        with TemporaryDirectory(prefix="pipeline-") as folder:
            row = Row("video", _saved(sources, Path(folder) / "video"))
            yield Inputs(options.applied_to(Dataset(row.id, [row])), options)
    elif isinstance(sources := _with_paths_listed(sources), list) and all(map(_is_path, sources)):
        if not sources:
            raise UsageError("There is nothing to count. Name a video, or give its frames.")
        dataset = read_sources(sources, options.videos, options.first_cycles)
        yield Inputs(options.applied_to(dataset), options, sources=sources)
    else:
        if not options.fps:
            raise UsageError("Frames and signals have no frame rate of their own. Pass fps.")
        array = read_array(sources)
        name = "signal" if isinstance(array, Signal) else "frames"
        dataset = Dataset(name, [Row(name, Path(name))])
        yield Inputs(options.applied_to(dataset), options, {name: array})


def read_crop(given: str | Crop) -> Crop:
    return _parse("crop", _as_text(given, ","), parse_crop)


def require_fps(fps: Any) -> None:
    if isinstance(fps, str | bool) or not hasattr(fps, "__float__") or not 0 < fps < math.inf:
        raise UsageError(f"fps is {fps!r}. Give the frames a second, as a number above 0.")


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _has_items(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _as_text(value: Any, separator: str) -> str:
    return separator.join(map(str, value)) if _has_items(value) else str(value)


def _with_paths_listed(sources: Any) -> Any:
    """Turn a path, or any iterable of paths, into a list. Frames are not read past the first."""
    if _is_path(sources):
        return [sources]
    if not _has_items(sources) or hasattr(sources, "__array__"):
        return sources
    items = iter(sources)
    first = [*itertools.islice(items, 1)]
    every = sources if isinstance(sources, Sequence) else itertools.chain(first, items)
    return list(every) if all(map(_is_path, first)) else every


def _saved(content: Any, path: Path) -> Path:
    """Copy a video's bytes to `path`, because several threads open the video and seek in it."""
    source = content if hasattr(content, "read") else io.BytesIO(content)
    if getattr(source, "closed", False) or not isinstance(source.read(0), bytes):
        raise UsageError(
            f"This {type(source).__name__} gives no bytes. Give a path, a file that is open in the "
            "mode 'rb', or an iterable of frames."
        )
    with suppress(AttributeError, OSError):  # A pipe or a download cannot be rewound.
        source.seek(0)
    with path.open("wb") as file:
        shutil.copyfileobj(source, file)
    return path


def _length_of(path: Path, thorough: bool) -> Length:
    if is_array(path):
        return len(open_array(path))
    from extract.video.probe import probe

    return probe(path, thorough)


def _refuse_seconds_as_frames(
    start: Position | None, end: Position | None, video: Video, shortest: float
) -> None:
    """Refuse bare numbers that make more sense as seconds. Warn where either would do."""
    timeline = video.timeline
    bare = [position for position in (start, end) if position and isinstance(position, int)]
    if not bare or max(bare) > timeline.duration + 1:
        return
    first, last = timeline.time_of(
        [to_frame(start or 0, timeline), to_frame(end, timeline) if end else timeline.n_frames]
    )
    if last - first < shortest:
        raise VideoError(
            f"{bare[-1]} is a frame's number, which leaves only {last - first:.2f} s. Write "
            f"'{bare[-1]}s' for seconds, or '{timeline.time_of(bare[-1]):.3f}s' for that frame"
        )
    if shortest == _SHORTEST_PART:
        log.warning("%d is taken as a frame's number. Write '%ds' for seconds.", bare[0], bare[0])


def _parse(option: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except VideoError as error:
        raise UsageError(f"--{option}: {error}.") from None
