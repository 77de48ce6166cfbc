"""Hashing and measuring the file of each row, and turning the row into a `Video`."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from data import limits
from data.errors import VideoError
from data.records import Problem, Video
from data.sources.content import Hashes, Stamp, stamp
from data.sources.folders import is_array, lacks_frame_rate
from data.sources.placement import resolve
from data.sources.rows import Dataset, Row
from data.support.console import progress
from data.support.parallel import allotted_cores, in_parallel
from data.timeline import Timeline
from data.views import View

FRAME_FOLDER_FPS = 30.0

# A probe measures a file. It returns a timeline, or only the number of frames of an array.
Length = Timeline | int
Probe = Callable[[Path], Length]


@dataclass
class Survey:
    """Each row's video, or the reason why it has none, by the row's id."""

    found: dict[str, Video] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    repairs: list[Problem] = field(default_factory=list)  # A benchmark's faults, repaired.
    files: dict[str, tuple[Path, Stamp]] = field(default_factory=dict)  # by content


def survey(
    dataset: Dataset,
    rows: list[Row],
    probe: Probe,
    known: Mapping[str, Timeline],
    views: Collection[View] = (),
) -> Survey:
    """Hash and measure each file once. One whose content is `known` is not opened."""
    if not rows:
        return Survey()
    hashes = Hashes(dataset.location)
    examined: dict[Path, tuple[Stamp, str, Length] | Exception] = {}

    def examine(path: Path, only_if_known: bool = False) -> None:
        try:
            now = stamp(path)
            if only_if_known and hashes.recall(path, now) not in known:
                return
            content = hashes.of(path, now)
            examined[path] = now, content, known[content] if content in known else probe(path)
        except (OSError, ValueError, VideoError) as error:
            examined[path] = error

    paths = dict.fromkeys(row.path for row in rows if not row.fault)
    for path in paths:
        examine(path, only_if_known=True)
    rest = [path for path in paths if path not in examined]
    try:
        with progress("Checking videos", len(rest)) as advance:
            for _ in in_parallel(examine, rest, min(allotted_cores(), 16)):
                advance()
    finally:
        hashes.save()

    result = Survey()
    for row in rows:
        try:
            file = VideoError(row.fault) if row.fault else examined[row.path]
            if isinstance(file, Exception):
                raise file
            now, content, length = file
            video, repairs = resolve(row, dataset, content, timeline_of(row, length))
            for view in views:
                view.check(video)
            result.found[row.id], result.files[content] = video, (row.path, now)
            result.repairs += [Problem(row.id, row.explain(repair)) for repair in repairs]
        except (FileNotFoundError, NotADirectoryError):
            result.missing[row.id] = row.explain("the video is missing")
        except (OSError, ValueError, VideoError) as error:
            reason = getattr(error, "strerror", None) or error
            result.failed[row.id] = row.explain(reason)
    return result


def check_length(frames: int, seconds: float) -> None:
    if frames > limits.VIDEO_FRAMES or seconds > limits.VIDEO_SECONDS:
        raise VideoError(
            f"it is longer than the limit of {limits.VIDEO_SECONDS // 3600} hours or "
            f"{limits.VIDEO_FRAMES:,} frames; cut it into parts"
        )


def timeline_of(row: Row, length: Length) -> Timeline:
    levels = None
    if isinstance(length, Timeline):
        # A stored timeline stays, unless the row gives a rate for a file that has none.
        if not (row.fps and lacks_frame_rate(row.path)):
            return length
        levels, length = length.levels, length.n_frames
    if is_array(row.path) and not row.fps:
        raise VideoError("its frame rate is unknown; pass --fps, or add an fps column")
    timeline = Timeline.constant(length, row.fps or FRAME_FOLDER_FPS, levels)
    check_length(timeline.n_frames, timeline.duration)
    return timeline
