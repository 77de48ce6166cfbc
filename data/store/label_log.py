"""A label set is a log of revisions, so that writers add objects and never change one."""

from collections.abc import Iterable, Mapping

import msgspec

from data.records import Listed, Video

LabelSet = dict[str, Listed]


class Revision(msgspec.Struct, frozen=True):
    dropped: list[str] = []
    listed: list[Listed] = []  # Rows without features. They never hide another writer's video.
    videos: list[Video] = []

    def __bool__(self) -> bool:
        return bool(self.dropped or self.listed or self.videos)

    def apply(self, rows: LabelSet) -> None:
        for name in self.dropped:
            rows.pop(name, None)
        for row in self.listed:
            if not isinstance(rows.get(row.id), Video):
                rows[row.id] = row
        rows.update((video.id, video) for video in self.videos)


def revision_towards(
    current: Mapping[str, Listed], rows: Iterable[Listed], dropped: Iterable[str]
) -> Revision:
    """Return the smallest revision that drops some ids and then holds `rows`."""
    wanted = {row.id: row for row in rows}
    gone = {name for name in dropped if name in current and current[name] != wanted.get(name)}
    changed = [row for row in wanted.values() if row != current.get(row.id)]
    return Revision(
        sorted(gone),
        [
            row
            for row in changed
            if not isinstance(row, Video)
            and (row.id in gone or not isinstance(current.get(row.id), Video))
        ],
        [row for row in changed if isinstance(row, Video)],
    )
