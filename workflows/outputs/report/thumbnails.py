"""Thumbnails for a run's report, from the files that a store was extracted from on this machine."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from data.errors import PipelineError
from data.records import Video
from data.sources.content import Hashes, stamp
from data.store.store import Store
from data.sync.remembered_sources import remembered_source
from heads.report.charts import data_url
from workflows.outputs.report.preview import Still, preview


def frames_of(store: Store, videos: Sequence[Video]) -> dict[str, str]:
    """Return a data URL for each video whose file is still there and unchanged, by its id."""
    frames, wanted = {}, {video.id: video for video in videos}
    for source in {video.source for video in videos}:
        if not (dataset := remembered_source(store, source)):
            continue
        hashes = Hashes(dataset.location)
        for row in (row for row in dataset.rows if row.id in wanted):
            video = wanted[row.id]
            with suppress(PipelineError, OSError, ValueError):
                if hashes.of(row.path, stamp(row.path)) == video.content:
                    _, [frame], _ = preview(row.path, video, [Still(_middle(video))], rate=0)
                    frames[row.id] = data_url(frame, "image/jpeg")
    return frames


def _middle(video: Video) -> float:
    """The middle of the middle cycle shows the action. That of the video may show a rest."""
    cycles = video.labels.cycles or [(video.start, video.end)]
    return float(np.mean(video.timeline.time_of(cycles[len(cycles) // 2])))
