"""Keeping features in the user's cache, so that a second look at a video encodes nothing."""

from collections.abc import Callable, Generator
from contextlib import closing

import msgspec
import xxhash

from data.records import FeatureSpec
from data.support import cache
from data.sync.jobs import Encode, Job, JobResult, PlannedEntry

_SECTION = "features"


def through_cache(encode: Encode, kind: FeatureSpec, variant: str) -> Encode:
    """`variant` names whatever else the features depend on, such as the precision."""

    def key(entry: PlannedEntry) -> str:
        video, clips = entry.video, entry.cut.clips
        recipe = msgspec.json.encode([kind, variant, video.content_key, entry.grid, clips.shape])
        return xxhash.xxh3_128_hexdigest(recipe + clips.tobytes())

    def recalled(job: Job) -> JobResult | None:
        features = []
        for entry in job.entries:
            if (found := cache.recall_array(_SECTION, key(entry))) is None:
                return None
            features.append(found)
        return JobResult(job, features)

    def cached(jobs: list[Job], advance: Callable[[int], None]) -> Generator[JobResult, None, None]:
        new = []
        for job in jobs:
            if outcome := recalled(job):
                advance(job.tokens)
                yield outcome
            else:
                new.append(job)
        if not new:
            return
        with closing(encode(new, advance)) as outcomes:
            for outcome in outcomes:
                if not outcome.error:
                    for entry, features in zip(outcome.job.entries, outcome.features, strict=True):
                        cache.remember_array(_SECTION, key(entry), features)
                yield outcome

    return cached
