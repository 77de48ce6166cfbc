"""CVAT: the export "CVAT for video 1.1" of a task, a job or a project."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

from data.errors import PipelineError, VideoError
from data.sources.annotations import Annotation
from data.sources.positions import parse_whole
from data.sources.rows import SPLITS, normalise_split
from data.sources.tables import LabelFile
from data.sources.video_names import as_posix


def read_document(file: LabelFile) -> list[Annotation]:
    root = file.xml("a CVAT export")
    tasks = [*root.iterfind("meta//task"), *root.iterfind("meta/job")]
    if root.tag != "annotations" or not tasks or root.find("image") is not None:
        raise PipelineError(f"{file.path} is not an export in the format 'CVAT for video'.")
    tracks = defaultdict(list)
    for track in root.iterfind("track"):
        tracks[track.get("task_id", tasks[0].findtext("id"))].append(track)
    # A project numbers frames on through the tasks of each subset.
    offsets, annotations = defaultdict[str, int](int), []
    try:
        for task in tasks:
            start, stop, size = (
                parse_whole(task.findtext(name, ""))
                for name in ("start_frame", "stop_frame", "size")
            )
            step = parse_whole(task.findtext("frame_filter", "").removeprefix("step=") or "1")
            # A job's export names no video, so the file must be named like it.
            names = task.findtext("source"), root.findtext("meta/source"), task.findtext("name")
            video, subset = (
                as_posix(next(filter(None, names), file.path.stem)),
                task.findtext("subset", ""),
            )
            fields: dict[str, Any] = {"start": start, "end": stop + 1, "id_suffix": ""}
            if normalise_split(subset) in SPLITS:
                fields["split"] = normalise_split(subset)
            layer = f"{task.tag} {task.findtext('id')}"
            blank = Annotation(video, f"{file.path.name}, {layer}", layer=layer, row_fields=fields)
            annotations.append(blank)
            for track in tracks.pop(task.findtext("id"), []):
                for first, last in _visible_spans(track, offsets[subset], step):
                    span = first, first if last - first == step else min(last, stop + 1)
                    annotations.append(replace(blank, span=span, label=track.get("label")))
            offsets[subset] += start + step * size
        if tracks:
            raise VideoError("some tracks belong to no task")
    except VideoError as error:
        raise PipelineError(f"{file.path} is not as CVAT writes it ({error}).") from error
    return annotations


def _visible_spans(track: Element, offset: int, step: int) -> Iterator[tuple[int, int]]:
    """A track has a shape for each frame in which it is visible, and one where it goes outside."""
    shapes = sorted(
        (parse_whole(s.get("frame", "")) - offset, s.get("outside", "0")) for s in track
    )
    first = None
    for frame, outside in shapes:
        if outside != "1":
            first = frame if first is None else first
        elif first is not None:
            yield first, frame
            first = None
    if first is not None:
        yield first, shapes[-1][0] + step
