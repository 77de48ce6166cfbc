"""One video's features, from a store or straight from an encoder. Nothing here imports torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from data.records import Crop, FeatureSpec, Video
from data.store.store import Entry, Store
from data.views import View


@dataclass(frozen=True)
class VideoFeatures:
    video: Video
    spec: FeatureSpec
    entries: Mapping[View, Entry]
    area: Crop | None = None  # the part of the picture that was encoded; None for a store's video
    # The head's seconds for each second of the file, once known. See `heads.scenes.slow_motion`.
    slowdown: float | None = None

    @classmethod
    def read(cls, store: Store, video: Video, views: Sequence[View]) -> Self:
        return cls(video, store.kind, {view: store.read(video, view) for view in views})
