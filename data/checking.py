"""`dataset check`: what a dataset holds, and what is wrong with it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from data import limits
from data.defaults import NO_SPLIT
from data.errors import VideoError
from data.records import Problem, Video
from data.sources.placement import resolve
from data.sources.positions import Seconds
from data.sources.rows import Dataset, Row
from data.support.console import lines, log, table
from data.support.words import counted
from data.sync.survey import Probe, Survey, survey
from data.timeline import Timeline
from data.views import CYCLE

_FASTEST = 10  # repetitions a second
_LONGEST_VIDEO = Timeline.constant(limits.VIDEO_FRAMES, 100)


class SplitTotals(msgspec.Struct):
    listed: int = 0
    found: int = 0
    repetitions: int = 0


class CheckResult(msgspec.Struct):
    splits: dict[str, SplitTotals]
    problems: list[Problem]
    usable: bool  # Whether an extraction would fail no row.

    def describe(self) -> str:
        totals = [(name, *msgspec.structs.astuple(t)) for name, t in self.splits.items()]
        problems = [problem.describe() for problem in self.problems]
        summary = table(["split", "listed", "found", "repetitions"], totals)
        return lines(*problems, *summary.split("\n"), f"{counted(len(problems), 'problem')}.")


def check_dataset(dataset: Dataset, probe: Probe, skip_missing: bool = False) -> CheckResult:
    surveyed = survey(dataset, dataset.rows, probe, {}, [CYCLE])
    missing, repaired = surveyed.missing, list(surveyed.repairs)
    failed = [Problem(*problem) for problem in surveyed.failed.items()]
    splits: defaultdict[str, SplitTotals] = defaultdict(SplitTotals)
    for row in dataset.rows:
        totals = splits[row.split or NO_SPLIT]
        totals.listed += 1
        totals.found += row.id not in missing and (not row.fault or row.path.exists())
        totals.repetitions += len(row.cycles) if row.count is None else row.count
        if row.id in missing and _has_one_unit(row):
            try:
                repairs = resolve(
                    replace(row, fps=None, tool_fps=None, excerpt=None), dataset, "", _LONGEST_VIDEO
                )[1]
                repaired += [Problem(row.id, row.explain(repair)) for repair in repairs]
            except VideoError as error:
                failed.append(Problem(row.id, row.explain(error)))
    absent = [] if skip_missing else [Problem(*problem) for problem in missing.items()]
    if absent:
        log.warning("Videos are missing. If they are in another folder, name it with --videos.")
    problems = [*absent, *repaired, *_likely_mistakes(dataset, surveyed), *failed]
    return CheckResult(dict(splits), problems, usable=not (failed or absent))


def _has_one_unit(row: Row) -> bool:
    """Whether a row uses only frames or only times. A mix cannot be checked without the video."""
    ranges = [(row.start, row.end), row.first_cycle or (), *row.cycles, *row.sets]
    positions = [position for ends in ranges for position in ends[:2]]
    return len({isinstance(position, Seconds) for position in positions if position}) < 2


def _is_implausibly_fast(row: Row, video: Video) -> bool:
    """This happens when seconds were typed as frames, and the count just fits in them."""
    spans = video.labels.cycles or [(video.start, video.end)]
    seconds = sum(last - first for first, last in spans) / video.fps * video.time_scale
    in_frames = isinstance(row.cycles[0][1] if row.cycles else row.end, int)
    return in_frames and (video.labels.count or 0) > _FASTEST * seconds


def _likely_mistakes(dataset: Dataset, surveyed: Survey) -> Iterator[Problem]:
    """Find the rows that are allowed, but are probably mistakes."""
    contents = {name: video.content for name, video in surveyed.found.items()}
    has_counts = any(row.count is not None or row.cycles for row in dataset.rows)
    has_splits = any(row.split for row in dataset.rows)
    segments: dict[object, Row] = {}
    videos: dict[object, Row] = {}
    for row in dataset.rows:
        if row.id in surveyed.failed:
            continue
        video = row.group if row.excerpt else contents.get(row.id, row.path)
        earlier = segments.setdefault(row.part, row)
        first = videos.setdefault(video, row)
        if row.count is None and not row.cycles and has_counts:
            yield Problem(row.id, row.explain("it has no count, so it is not trained on or scored"))
        if row.draft:
            yield Problem(row.id, row.explain("it is a draft, so it is not trained on or scored"))
        if not row.split and has_splits:
            yield Problem(row.id, row.explain("it has no split, while other rows do"))
        if (found := surveyed.found.get(row.id)) and _is_implausibly_fast(row, found):
            reason = f"it has over {_FASTEST} repetitions a second; times are written as 6s or 0:06"
            yield Problem(row.id, row.explain(reason))
        if first.split != row.split:
            where = f"in the {first.split} split" if first.split else "listed without a split"
            reason = f"the same video is also {where}, as {first.id}"
            yield Problem(row.id, row.explain(reason))
        elif earlier is not row:
            count = "" if earlier.count is None else f", counted {earlier.count} there"
            reason = f"it repeats {earlier.origin}{count}; both are kept"
            yield Problem(row.id, row.explain(reason))
