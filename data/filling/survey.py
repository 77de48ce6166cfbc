"""Joining a dataset's rows to their files: all that can be known before any encoding."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from data import limits
from data.errors import VideoError
from data.filling.content import Hashes, Stamp, stamp
from data.records import Problem, Video
from data.sources.rows import Dataset, Row, resolve
from data.support.console import progress
from data.support.parallel import cores, in_parallel
from data.timeline import Timeline

FRAME_FOLDER_FPS = 30.0

# A file with timestamps has a timeline; frames and imported features have only a number.
Length = Timeline | int
Probe = Callable[[Path], Length]


@dataclass(frozen=True)
class Located:
    row: Row
    video: Video
    stamp: Stamp


@dataclass
class Survey:
    seen: set[str]  # The contents that its files have, or had before.
    found: list[Located] = field(default_factory=list)
    missing: list[Problem] = field(default_factory=list)
    failed: list[Problem] = field(default_factory=list)
    quirks: list[Problem] = field(default_factory=list)  # A benchmark's faults, repaired.


def survey(
    dataset: Dataset, rows: list[Row], probe: Probe, known: Mapping[str, Timeline]
) -> Survey:
    """Hash and measure each file once. One whose content is `known` is not opened."""
    hashes = Hashes(dataset.location)
    examined: dict[Path, tuple[Stamp, str, Length] | Exception] = {}

    def examine(path: Path, quickly: bool = False) -> None:
        try:
            now = stamp(path)
            if quickly and hashes.recall(path, now) not in known:
                return
            content = hashes.of(path, now)
            examined[path] = now, content, known[content] if content in known else probe(path)
        except (OSError, ValueError, VideoError) as error:
            examined[path] = error

    paths = dict.fromkeys(row.path for row in rows if not row.fault)
    for path in paths:
        examine(path, quickly=True)
    rest = [path for path in paths if path not in examined]
    try:
        with progress("Checking videos", len(rest)) as advance:
            for _ in in_parallel(examine, rest, min(cores(), 16)):
                advance()
    finally:
        hashes.save()

    result = Survey(hashes.seen)
    for row in rows:
        try:
            outcome = VideoError(row.fault) if row.fault else examined[row.path]
            if isinstance(outcome, Exception):
                raise outcome
            now, content, length = outcome
            video, quirks = resolve(row, dataset, content, _timeline(row, length))
            result.found.append(Located(row, video, now))
            result.quirks += [Problem(row.id, row.explain(quirk)) for quirk in quirks]
        except (FileNotFoundError, NotADirectoryError):
            result.missing.append(Problem(row.id, row.explain("the file is missing")))
        except (OSError, ValueError, VideoError) as error:
            reason = getattr(error, "strerror", None) or error
            result.failed.append(Problem(row.id, row.explain(reason)))
    return result


def check_length(frames: int, seconds: float) -> None:
    if frames > limits.VIDEO_FRAMES or seconds > limits.VIDEO_SECONDS:
        raise VideoError(
            f"it is longer than the limit of {limits.VIDEO_SECONDS // 3600} hours or "
            f"{limits.VIDEO_FRAMES:,} frames; cut it into parts"
        )


def _timeline(row: Row, length: Length) -> Timeline:
    imported = row.path.suffix.lower() == ".npy"
    if isinstance(length, Timeline):
        if not (imported or row.path.is_dir()):
            return length
        length = length.n_frames
    if imported and not row.fps:
        raise VideoError("its frame rate is unknown; pass --fps, or add an fps column")
    timeline = Timeline.constant(length, row.fps or FRAME_FOLDER_FPS)
    check_length(timeline.n_frames, timeline.duration)
    return timeline
