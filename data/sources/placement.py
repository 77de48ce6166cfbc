"""Places a row's segment and labels on its file's frames, which makes it a `Video`."""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from data.errors import UsageError, VideoError
from data.records import FrameRange, LabelledSet, Labels, Video
from data.sources.positions import Range, Seconds, to_frame
from data.sources.rows import Dataset, Row
from data.support.words import counted
from data.timeline import Timeline
from data.views import SAMPLES_PER_CYCLE

# The kinds of fault that `resolve` repairs in a benchmark, and refuses in other sources.
REPAIRABLE = frozenset({"reversed", "empty", "outside", "overlap", "count", "short"})
_FRAMES_FOR_A_REPETITION = 2  # One frame for the movement out, and one for the return.
_SAME_RATE = 0.002  # Rates this close, such as 29.97 and 30, are taken for one.


def has_frames_for(count: int, cycles: Sequence[FrameRange], n_frames: int) -> bool:
    """Whether `count` repetitions can fit in the cycles, or else in `n_frames` frames."""
    return _FRAMES_FOR_A_REPETITION * count <= _frames_in(cycles, n_frames)


def _frames_in(cycles: Sequence[FrameRange], n_frames: int) -> int:
    return sum(last - first for first, last in cycles) if cycles else n_frames


def first_usable(cycles: Sequence[FrameRange]) -> FrameRange | None:
    """The cycle that serves as the first where none is marked."""
    usable = [cycle for cycle in cycles if cycle[1] - cycle[0] >= SAMPLES_PER_CYCLE]
    return next((cycle for cycle in usable or cycles if cycle[1] > cycle[0]), None)


def _check_sets(sets: Sequence[LabelledSet], cycles: Sequence[FrameRange]) -> None:
    """Sets must not overlap and, if there are any, each cycle's middle must lie in one."""
    for one, other in itertools.pairwise(sets):
        if other.start < one.end:
            both = f"{one.start}-{one.end} and {other.start}-{other.end}"
            raise VideoError(f"the sets {both} overlap")
    edges = [edge for one in sets for edge in (one.start, one.end)]
    for first, last in cycles if sets else ():
        if first < last and bisect.bisect(edges, (first + last) / 2) % 2 == 0:
            raise VideoError(f"the cycle {first}-{last} lies in no set; widen a set, or add one")


def _states_another_rate(row: Row, timeline: Timeline) -> bool:
    file_fps = timeline.n_frames / timeline.duration
    return not math.isclose(row.fps or file_fps, file_fps, rel_tol=_SAME_RATE)


def adapted_to_file(row: Row, timeline: Timeline) -> Row:
    """Convert a row's positions to its file's frame rate and start, where those may differ."""
    if row.shares_fps and _states_another_rate(row, timeline):
        raise UsageError(
            f"--fps {row.fps:g} would apply to both folders of frames and {row.id}, whose file has "
            f"{timeline.fps:g} frames a second. State each rate in a manifest's fps column, or "
            "give the folders and the videos separately."
        )
    if row.tool_fps:
        return replace(row, cycles=_cycles_from_tool(row.cycles, row.tool_fps, timeline))
    if not (excerpt := row.excerpt) or not excerpt.is_whole_file(timeline.duration):
        return row
    if excerpt.required and timeline.duration > (length := excerpt.end - excerpt.start) + 1:
        raise VideoError(
            f"its labels are for a clip of {length:g} s, and the file lasts "
            f"{timeline.duration:.0f} s; cut that clip from it"
        )

    def moved(position: Any) -> Any:
        is_time = isinstance(position, Seconds)
        return Seconds(max(position.value - excerpt.start, 0)) if is_time else position

    first = row.first_cycle and (moved(row.first_cycle[0]), moved(row.first_cycle[1]))
    return replace(row, start=moved(row.start), end=moved(row.end), first_cycle=first)


def _cycles_from_tool(cycles: Sequence[Any], rate: float, timeline: Timeline) -> tuple[Range, ...]:
    """Decide whether frames were counted at the video's rate or at `rate`. Refuse if unclear."""
    written = [end for cycle in cycles for end in cycle if isinstance(end, int)]
    last, length = max(written, default=timeline.n_frames), timeline.n_frames
    # A span that ends exactly with the video was counted at its rate. The tool's own last frame
    # may end a little after the video does.
    if last == length or last > rate * timeline.duration + 1:
        return tuple(cycles)
    at_rate = {end: min(to_frame(Seconds(end / rate), timeline), length) for end in written}
    if last <= length + 1 and any(abs(frame - end) > 1 for end, frame in at_rate.items()):
        raise VideoError(
            f"its frames could be the video's own, at {timeline.fps:g} a second, or counted at "
            f"Label Studio's default of {rate:g}; give each task the frameRate of the Video tag "
            "as 'fps', in its data or in a column of the CSV export"
        )
    return tuple((at_rate.get(start, start), at_rate.get(end, end)) for start, end in cycles)


def resolve(
    row: Row, dataset: Dataset, content: str, timeline: Timeline
) -> tuple[Video, list[str]]:
    """Place a row on its video's frames. Also return the faults repaired in a benchmark's row."""
    if row.fault:
        raise VideoError(row.fault)
    row, repairs = adapted_to_file(row, timeline), []

    def report(fault: str, outcome: str, kind: str) -> None:
        if not (dataset.benchmark or kind in row.accepted_faults):
            raise VideoError(fault)
        repairs.append(f"{fault}; {outcome}")

    def place(name: str, written: Range, low: int, high: int) -> FrameRange:
        first, last = to_frame(written[0], timeline), to_frame(written[1], timeline)
        if low <= first < last <= high:
            return first, last
        name = f"{name} {written[0]}-{written[1]}"
        if first > last:
            report(f"{name} is reversed", "its ends are swapped", "reversed")
            first, last = last, first
        elif first == last:
            report(f"{name} is empty", "it counts as a point", "empty")
        if first < low or last > high:
            report(f"{name} lies outside frames {low}-{high}", "it is clamped", "outside")
        return min(max(first, low), high), min(max(last, low), high)

    length = timeline.n_frames
    segment = row.start or 0, length if row.end is None else row.end
    start, end = place("the segment", segment, 0, length)
    if start == end:
        raise VideoError(f"the segment {segment[0]}-{segment[1]} holds none of {length} frames")
    cycles = sorted(place("the cycle", cycle, start, end) for cycle in row.cycles)
    for one, other in itertools.pairwise(cycles):
        if other[0] < one[1]:
            both = f"{one[0]}-{one[1]} and {other[0]}-{other[1]}"
            report(f"the cycles {both} overlap", "both are kept", "overlap")
    count = row.count
    if cycles and count is None:
        count = len(cycles)
        if dataset.benchmark:
            repairs.append(f"the count is blank; that of its cycles, {count}, is taken")
    if cycles and count != len(cycles):
        marks = counted(len(cycles), "cycle")
        report(f"the count is {count} but it has {marks}", "the count is kept", "count")
    if count and not has_frames_for(count, cycles, end - start):
        frames = counted(_frames_in(cycles, end - start), "frame")
        fault = f"{counted(count, 'repetition')} cannot fit in {frames}"
        written = [row.start, row.end, *(position for cycle in row.cycles for position in cycle)]
        if any(position and isinstance(position, int) for position in written):
            fault += "; these look like seconds, which are written as 6s or 0:06"
        report(fault, "the count is kept", "short")
    sets = [LabelledSet(*place("the set", one[:2], start, end), one[2]) for one in row.sets]
    sets = sorted((one for one in sets if one.start < one.end), key=lambda one: one.start)
    _check_sets(sets, cycles)

    marked = [place("the first cycle", row.first_cycle, start, end)] if row.first_cycle else cycles
    first_cycle = first_usable(marked)
    if dataset.benchmark and marked and first_cycle != marked[0]:
        repairs.append(
            f"the first cycle is under {SAMPLES_PER_CYCLE} frames; a later one is marked"
        )
    proposed = None
    if (proposal := row.proposed_cycle) and not first_cycle:
        is_none = proposal[0] == proposal[1]
        proposed = (start, start) if is_none else place("the proposed cycle", proposal, start, end)
    video = Video(
        id=row.id,
        source=dataset.name,
        split=row.split,
        content=content,
        timeline=timeline,
        start=start,
        end=end,
        crop=row.crop,
        filmed_fps=row.fps if _states_another_rate(row, timeline) else None,
        labels=Labels(
            count,
            tuple(cycles),
            first_cycle,
            row.action,
            row.group,
            row.draft and count is not None,
            sets=tuple(sets),
        ).with_proposal(proposed),
    )
    return video, repairs
