"""What one reading of a source may change in a label set that other sources also fill."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import xxhash
from msgspec.structs import replace

from data.errors import VideoError
from data.filling.survey import Survey
from data.records import Labels, Listed, Video
from data.sources.rows import Dataset, Row, resolve


class Listing:
    """A source is recognised by its videos, since it may move and many are called labels.csv.

    With `prune`, the label set belongs to this source alone.
    """

    def __init__(
        self, dataset: Dataset, survey: Survey, current: Mapping[str, Listed], prune: bool
    ) -> None:
        self.dataset, self.current, self.prune = dataset, current, prune
        self.ids = {row.id for row in dataset.rows}
        contents = {located.video.id: located.video.content for located in survey.found}
        earlier: defaultdict[tuple[str, str], list[Listed]] = defaultdict(list)
        for row in current.values():
            earlier[row.source, row.listing].append(row)

        def is_related(source: str, rows: list[Listed]) -> bool:
            videos = [row for row in rows if isinstance(row, Video)]
            half = min(len(videos), len(contents)) / 2
            kept = sum(contents.get(video.id) == video.content for video in videos)
            if kept >= half > 0 or sum(video.content in survey.seen for video in videos) > half:
                return True
            # Another shard, split or limit: the same rows, and none of the same videos.
            alike = sum(row.id in self.ids for row in rows) > min(len(rows), len(self.ids)) / 2
            return source == dataset.name and alike and not any(v.id in contents for v in videos)

        self.related = {key for key, rows in earlier.items() if is_related(key[0], rows)}
        self.key = max(
            sorted(key for key in self.related if key[0] == dataset.name),
            key=lambda key: sum(row.id in self.ids for row in earlier[key]),
            default=(dataset.name, xxhash.xxh32_hexdigest("\n".join(sorted(self.ids)).encode())),
        )

    def admit(self, video: Video) -> Video:
        """Return the record to keep for a video, or refuse to cost another its labels."""
        old = self.current.get(video.id)
        if isinstance(old, Video):
            if old.content == video.content and not (self.dataset.labelled or self.prune):
                marked = video.labels.first_cycle or old.labels.first_cycle
                labels = replace(old.labels, first_cycle=marked)
                return replace(old, timeline=video.timeline, end=video.end, labels=labels)
            loses_nothing = old.content == video.content and (
                not _has_labels(old) or (old.split, old.labels) == (video.split, video.labels)
            )
            if not (loses_nothing or self._may_change(old)):
                raise VideoError(
                    f"the store holds another video or other labels under this name, from "
                    f"{old.source}; keep both with --labels NAME, or replace them with --prune"
                )
        return replace(video, listing=self.key[1])

    def relabel(self, unopened: Iterable[Row]) -> tuple[list[Video], set[str]]:
        """Apply labels to stored videos whose files are missing or were not asked for.

        Also return the ids whose labels do not fit.
        """
        videos, unfit = [], set()
        for row in unopened:
            old = self.current.get(row.id)
            if isinstance(old, Video) and self._may_change(old):
                try:
                    videos.append(
                        self.admit(resolve(row, self.dataset, old.content, old.timeline)[0])
                    )
                except VideoError:
                    unfit.add(row.id)
        return videos, unfit

    def rows(self, videos: list[Video]) -> list[Listed]:
        """Every row of the source, so that a score can say how many of them it covers."""
        read, (source, listing) = {video.id: video for video in videos}, self.key
        return [
            read.get(row.id) or Listed(id=row.id, source=source, listing=listing, split=row.split)
            for row in self.dataset.rows
        ]

    def dropped(self, failed: set[str]) -> list[str]:
        """What the source no longer lists, and what must not go on training with old labels."""
        return [
            name
            for name, row in self.current.items()
            if (name in failed and self._may_change(row))
            or (name not in self.ids and (self.prune or (row.source, row.listing) == self.key))
        ]

    def _may_change(self, row: Listed) -> bool:
        if not self.dataset.labelled and _has_labels(row) and row.source != self.dataset.name:
            return self.prune
        return self.prune or (row.source, row.listing) in self.related


def _has_labels(row: Listed) -> bool:
    return isinstance(row, Video) and (row.split is not None or row.labels != Labels())
