"""First cycles that a counter proposes, for the videos on which nobody marked one."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping

from data.records import ContentKey, FrameRange, Listed, Problem, Video
from data.sources.rows import Dataset
from data.support.console import log
from data.support.words import counted, first_few

# For each row's id: one repetition in seconds, None if nothing repeats, or why it was not counted.
Propose = Callable[[Dataset], Mapping[str, tuple[float, float] | Problem | None]]


class Proposals:
    """Proposes one first cycle for each content key. The proposals in `stored` are reused."""

    def __init__(self, propose: Propose, stored: Iterable[Listed]) -> None:
        self._propose = propose
        videos = [row for row in stored if isinstance(row, Video)]
        self.cycles: dict[ContentKey, FrameRange] = {
            video.content_key: cycle for video in videos if (cycle := video.labels.proposed_cycle)
        }
        self.failed: dict[str, str] = {}

    def make(self, dataset: Dataset, videos: Mapping[str, Video]) -> None:
        """Propose cycles for `videos`, by row id. The counter is told only whether each repeats."""
        rows = [
            dataclasses.replace(row, count=1 if videos[row.id].labels.truth else None, cycles=())
            for row in dataset.rows
            if row.id in videos
        ]
        log.info("builtin is proposing the first cycle of %s.", counted(len(rows), "video"))
        self.failed = {}
        answers = self._propose(dataclasses.replace(dataset, rows=rows))
        if nothing := [name for name, found in answers.items() if found is None]:
            log.warning(
                "builtin found no repetition in %s. If there is one, pass --repeats to predict, "
                "or extract with a count and --replace.",
                first_few(nothing),
            )
        for name, found in answers.items():
            if isinstance(found, Problem):
                self.failed[name] = f"no first cycle could be proposed: {found.reason}"
            else:
                self.cycles[videos[name].content_key] = _in_frames(found, videos[name])


def awaits_proposal(video: Video) -> bool:
    labels = video.labels
    return not (labels.first_cycle or labels.proposed_cycle) and labels.truth != 0


def _in_frames(seconds: tuple[float, float] | None, video: Video) -> FrameRange:
    if seconds is None:
        return video.start, video.start
    first, last = video.timeline.frame_of(seconds).round().clip(video.start, video.end)
    return int(first), int(last)
