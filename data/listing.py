"""What one reading of a source may change in a label set that other sources also fill."""

from collections import defaultdict
from collections.abc import Mapping

import xxhash
from msgspec.structs import replace

from data.errors import VideoError
from data.records import Listed, Video
from data.rows import Dataset
from data.survey import Located


class Listing:
    """A source is recognised by its videos, since it may move and many are called labels.csv."""

    def __init__(
        self, dataset: Dataset, found: list[Located], current: Mapping[str, Listed]
    ) -> None:
        self.dataset, self.current = dataset, current
        self.ids = {row.id for row in dataset.rows}
        contents = {located.video.id: located.video.content for located in found}
        ours = set(contents.values())
        earlier: defaultdict[tuple[str, str], list[Listed]] = defaultdict(list)
        for row in current.values():
            earlier[row.source, row.listing].append(row)

        def is_related(source: str, rows: list[Listed]) -> bool:
            videos, ids = [r for r in rows if isinstance(r, Video)], {row.id for row in rows}
            if any(video.content in ours for video in videos):
                return True
            clash = any(video.id in contents for video in videos)
            return source == dataset.name and (ids == self.ids if clash else bool(ids & self.ids))

        self.related = {key for key, rows in earlier.items() if is_related(key[0], rows)}
        namesakes = [key for key in self.related if key[0] == dataset.name]
        fresh = xxhash.xxh3_64_hexdigest("\n".join(sorted(self.ids)).encode())[:8]
        self.key = max(
            sorted(namesakes),
            key=lambda key: sum(row.id in self.ids for row in earlier[key]),
            default=(dataset.name, fresh),
        )

    def admit(self, video: Video) -> Video:
        """Return the record to keep for a video, or refuse to take another source's id."""
        old = self.current.get(video.id)
        if isinstance(old, Video):
            if old.content == video.content and not self.dataset.labelled:
                return replace(old, timeline=video.timeline, end=video.end)
            if not self._may_change(old):
                raise VideoError(
                    f"the store holds another video of this name, from {old.source}; "
                    "keep them apart with --labels NAME or another --store"
                )
        return replace(video, listing=self.key[1])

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
            or (name not in self.ids and (row.source, row.listing) == self.key)
        ]

    def _may_change(self, row: Listed) -> bool:
        return (row.source, row.listing) in self.related
