"""What `builtin` scores on the videos that a trained run is scored on."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from data.errors import DamagedError
from data.records import Video
from data.store.store import Store
from data.support import cache
from data.support.console import log
from data.views import DENSE
from heads.evaluation import metrics
from heads.evaluation.code_fingerprint import code_fingerprint
from heads.evaluation.results import Answer
from heads.runs.model import Builtin
from heads.runs.records import fingerprint

BUILTIN_VIDEOS = Path(__file__).with_name("builtin_videos.txt")  # `recipes/` writes it.

_HASH_DIGITS = 16
_SECTION = "builtin-counts"


def builtin_pooling(store: Store, videos: Sequence[Video]) -> tuple[int, ...] | None:
    """How the `dense` view is pooled, or None unless every video has it."""
    return store.pooling(DENSE) if all(store.has(video, DENSE) for video in videos) else None


def list_videos(path: Path, contents: Iterable[str]) -> None:
    """Write the hashes of the files that `builtin` was trained on."""
    path.write_text("".join(sorted({f"{content[:_HASH_DIGITS]}\n" for content in contents})))


def builtin_saw(group_of: Mapping[str, str], videos: Sequence[Video]) -> int:
    """How many of the videos are in a group that `builtin` was trained on."""
    trained_on = set(BUILTIN_VIDEOS.read_text().split())
    seen_groups = {
        name for content, name in group_of.items() if content[:_HASH_DIGITS] in trained_on
    }
    return sum(group_of[video.content] in seen_groups for video in videos)


def builtin_score(store: Store, videos: Sequence[Video], hints: bool) -> metrics.Score | None:
    if not builtin_pooling(store, videos):
        return None
    try:
        answers = builtin_answers(store, videos, hints)
    except DamagedError as error:
        log.warning("There is no score of builtin to show: %s", error)
        return None
    truths = [video.labels.truth or 0 for video in videos]
    return metrics.score(truths, [answer.count for answer in answers])


def builtin_answers(store: Store, videos: Sequence[Video], hints: bool) -> list[Answer]:
    """Each answer is cached by the video's features, so that many runs' evaluations share it."""
    run = Builtin()
    code = code_fingerprint(run.head_name)

    def key_of(video: Video) -> str:
        entry, hint = store.read(video, DENSE), video.labels.first_cycle if hints else None
        given = [code, store.kind, video.timeline, entry.edges.tolist(), hint]
        return f"{fingerprint(given)}-{fingerprint(entry.features.tobytes())}"

    keys = {video.id: key_of(video) for video in videos}
    answers = {id: one for id, key in keys.items() if (one := cache.recall(_SECTION, key, Answer))}
    if uncounted := [video for video in videos if video.id not in answers]:
        from heads.counting import count_store

        result = count_store(run, store, uncounted, hints)
        if result.failed:
            raise DamagedError(f"{result.failed[0].id} cannot be scored: {result.failed[0].reason}")
        for prediction in result.predictions:
            answers[prediction.id] = Answer.of(prediction)
            cache.remember(_SECTION, keys[prediction.id], answers[prediction.id])
    return [answers[video.id] for video in videos]
