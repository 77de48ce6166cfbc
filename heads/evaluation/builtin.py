"""What `builtin` scores on the videos that a trained run is scored on."""

from collections.abc import Sequence

from data.errors import DamagedError
from data.records import Video
from data.store.store import Store
from data.support import cache
from data.support.console import log
from data.views import DENSE
from heads import metrics
from heads.catalog import BUILTIN
from heads.runs.records import fingerprint
from heads.runs.run import open_run

_SECTION = "builtin-counts"


def builtin_pooling(store: Store, videos: Sequence[Video]) -> tuple[int, ...] | None:
    """How the `dense` view is pooled, or None unless every video has it."""
    return store.pooling(DENSE) if all(store.has(video, DENSE) for video in videos) else None


def builtin_score(store: Store, videos: Sequence[Video], hints: bool) -> metrics.Score | None:
    """A video's count is cached by its features, so many runs cost no more than one."""
    from heads.prediction import predict

    if not builtin_pooling(store, videos):
        return None
    run = open_run(BUILTIN)

    def key_of(video: Video) -> str:
        entry, hint = store.read(video, DENSE), video.labels.first_cycle if hints else None
        given = [run.record.weights, store.kind, video.timeline, entry.edges.tolist(), hint]
        return f"{fingerprint(given)}-{fingerprint(entry.features.tobytes())}"

    try:
        keys = {video.id: key_of(video) for video in videos}
        counts = {id: cache.recall(_SECTION, key, int) for id, key in keys.items()}
        if uncounted := [video for video in videos if counts[video.id] is None]:
            result = predict(run, store, uncounted, hints)
            if result.failed:
                raise DamagedError(f"{result.failed[0].id}: {result.failed[0].reason}")
            for prediction in result.predictions:
                counts[prediction.id] = prediction.count
                cache.remember(_SECTION, keys[prediction.id], prediction.count)
    except DamagedError as error:
        log.warning("There is no score of builtin to show: %s", error)
        return None
    truths = [video.labels.truth or 0 for video in videos]
    return metrics.score(truths, [counts[video.id] or 0 for video in videos])
