"""OVR (Dwibedi et al., 2024): its JSON files, which count segments of Kinetics and Ego4D clips."""

import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from data import limits
from data.sources.positions import Seconds
from data.sources.rows import Dataset, Excerpt, Row, normalise_split
from data.sources.video_names import VideoFinder

_CLIP_SECONDS = 10
_EGO4D_HALF = _CLIP_SECONDS / 2 + 1 / 30  # Such a clip reaches this far from its timestamp.
_Time = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]


class _Segment(msgspec.Struct):
    count: Annotated[int, msgspec.Meta(ge=0, le=limits.COUNT)] | None = None
    start_time: _Time | None = None  # from the clip's start
    end_time: _Time | None = None
    description: str | None = None
    split: str | None = None


class _Clip(msgspec.Struct):
    video_id: str
    ovr_annotations: list[_Segment]
    timestamp_sec: _Time | None = None  # Only Ego4D's clips have one.
    split: str | None = None


def read_clips(path: Path, document: Any, finder: VideoFinder) -> Dataset | None:
    """Each annotation is a row, because annotators chose their own segments."""
    first = document[0] if isinstance(document, list) and document else None
    if not (isinstance(first, dict) and "ovr_annotations" in first):
        return None
    # Kinetics names a clip's file by its video and its seconds in that.
    stems = {re.sub(r"_\d{6}_\d{6}$", "", stem): stem for stem in finder.by_stem}
    rows = []
    for number, clip in enumerate(msgspec.convert(document, list[_Clip], strict=False), start=1):
        name, file = finder.in_layout(f"{clip.video_id}.mp4", stems.get(clip.video_id, ""))
        zero = max((clip.timestamp_sec or 0) - _EGO4D_HALF, 0)
        kinetics = Excerpt(0, _CLIP_SECONDS, certain=True, required=True)
        for segment in clip.ovr_annotations:
            start, end = segment.start_time or 0, segment.end_time or _CLIP_SECONDS
            lacks_end = segment.count and None in (segment.start_time, segment.end_time)
            row = Row(
                name,
                file,
                f"{path.name}, clip {number}",
                normalise_split((segment.split or clip.split or "").strip()) or None,
                segment.count,
                start=Seconds(round(zero + start, 6)),
                end=Seconds(round(zero + end, 6)),
                action=segment.description or None,
                group=clip.video_id,
                fault="its segment lacks a start or an end" if lacks_end else None,
                excerpt=kinetics if clip.timestamp_sec is None else None,
            )
            rows.append(row)
    fields = frozenset({"split", "count", "action", "group"})
    return Dataset(path.name, rows, benchmark=True, fields=fields)
