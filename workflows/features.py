"""Makes the features for a count. They are kept in the user's cache, and not in a store."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import msgspec
import numpy as np
import xxhash

from data import defaults
from data.arrays import tokens_of
from data.errors import MiscountError, VideoError, require_choice
from data.grids import choose_grid
from data.records import Crop, FeatureSpec, FrameRange, Problem, Video
from data.sources.reading import AnyPath
from data.store.formats.base import Features
from data.store.store import Entry
from data.support import cache
from data.support.console import progress
from data.sync.jobs import Job, JobResult, PlannedEntry, jobs_for
from data.views import (
    CAMERA,
    CAMERA_CORNERS,
    CELLS,
    DENSE,
    DENSE_GRID,
    MOTION,
    MOTION_GRID,
    Cut,
    View,
)
from extract.encoders.choice import LIGHT, choose, counting_encoder
from extract.encoders.loading import spec_to_compare
from extract.engine.lazy_encoder import LazyEncoder
from heads.catalog import spec_of
from heads.inputs.features import VideoFeatures
from heads.runs.model import Model
from workflows.arrays import Signal
from workflows.inputs import Input, Inputs

T = TypeVar("T")
Examined = Iterable[Input | Problem]

_SECTION = "features"
_FLOW_GRIDS: dict[View, int] = {MOTION: MOTION_GRID, CAMERA: len(CAMERA_CORNERS)}


@dataclass(frozen=True)
class EncoderOptions:
    """The options of `predict` and `teach` that say which encoder runs, where and how."""

    encoder: str | None = None
    weights: AnyPath | None = None
    device: str | None = None
    precision: str = "auto"

    def __post_init__(self) -> None:
        require_choice(self.precision, defaults.PRECISIONS)

    @property
    def head_device(self) -> str:
        """The encoder may run on several devices. The head runs on the first."""
        return (self.device or "auto").split(",")[0]


class FeatureExtractor:
    """Makes the views that a model counts, with the encoder and the grid that it expects."""

    def __init__(self, model: Model, options: EncoderOptions) -> None:
        self._model, self._grid = model, None
        encoder, weights = options.encoder, str(options.weights) if options.weights else None
        if model.kind is None or (model.takes_any_features and (encoder or weights)):
            choice = counting_encoder(encoder, weights)
        else:
            choice, self._grid = choose(model.kind, encoder, weights), model.extraction_grid
            model.require_kind(spec_to_compare(choice, model.kind))
        self.encoder = LazyEncoder(choice, options.device, options.precision)

    @cached_property
    def grids(self) -> dict[View, int]:
        """The grid of each view. The fine `cells` of other encoders would take too much memory."""
        spec, views = self.encoder.spec, self._model.views
        if views == (DENSE,) and spec.name == LIGHT and self._grid in (None, DENSE_GRID):
            views, grid = (DENSE, CELLS), None
        else:
            grid = self._grid
        return {view: choose_grid(view, spec, grid) for view in views}

    def process(
        self,
        inputs: Inputs,
        use: Callable[[Input, VideoFeatures], T],
        prepare: Callable[[Inputs, Examined], Examined] = lambda _, examined: examined,
        thorough: bool = False,
    ) -> Iterator[T | Problem]:
        """Examine and encode each row. Yield the result of `use` or a problem, in any order.

        `prepare` may change or fail the examined rows before they are encoded. Where a video's
        packets gave a wrong number of frames, all this is done again with a `thorough` probe.
        """
        ready, miscounted = [], []
        for one in prepare(inputs, [*inputs.examine(self._model.views, thorough)]):
            if isinstance(one, Problem):
                yield one
            else:
                ready.append(one)
        for one, features in self._extract(ready, inputs.options.measures):
            try:
                if isinstance(features, VideoError):
                    raise features
                yield use(one, features)  # It may encode other frames, and find the miscount.
            except VideoError as error:
                if isinstance(error, MiscountError) and not thorough:
                    miscounted.append(one.row)
                else:
                    yield Problem(one.video.id, one.row.explain(error))
        if miscounted:
            again = replace(inputs, dataset=replace(inputs.dataset, rows=miscounted))
            yield from self.process(again, use, prepare, thorough=True)

    def slowed(self, one: Input, slowdown: float, with_motion: bool) -> VideoFeatures:
        """Extract a video's features again, at `slowdown` times the usual sample rate."""
        planned = [self._planned(one.video, view, slowdown) for view in self._views(with_motion)]
        features = self._of_result(one, self._result(one, planned))
        if isinstance(features, VideoError):
            raise features
        return replace(features, slowdown=slowdown)

    def of_region(
        self, whole: Input, slowdown: float | None, region: Crop | None, framings: np.ndarray | None
    ) -> Features:
        """The `dense` view of a part of a video's picture, or of `framings` within that part."""
        video = msgspec.structs.replace(whole.video, crop=region)
        entry = replace(self._planned(video, DENSE, slowdown), framings=framings)
        return self._result(whole, [entry]).features[0]

    def of_burst(self, whole: Input, frames: FrameRange, stride: int) -> Features:
        """The `dense` features of a range of frames, sampled once in each `stride` frames."""
        edges = np.append(np.arange(*frames, stride), frames[1])
        cut = Cut(edges[:-1, None].repeat(2, axis=1), edges.astype(float))
        entry = PlannedEntry(whole.video, DENSE, cut, self.grids[DENSE])
        return self._result(whole, [entry]).features[0]

    def _extract(
        self, inputs: Sequence[Input], with_motion: bool
    ) -> Iterator[tuple[Input, VideoFeatures | VideoError]]:
        """Yield each input's features as soon as they are made, in any order."""
        by_id, planned = {one.video.id: one for one in inputs}, []
        for one in inputs:
            try:
                if isinstance(one.source, Signal):
                    yield one, self._of_signal(one.video, one.source)
                else:
                    planned += [self._planned(one.video, v) for v in self._views(with_motion)]
            except VideoError as error:
                yield one, error
        jobs = _jobs(planned, by_id)
        with progress("Counting", sum(job.tokens for job in jobs)) as advance:
            for result in self._results(jobs, advance):
                for name in dict.fromkeys(entry.video.id for entry in result.job.entries):
                    yield by_id[name], result.error or self._of_result(by_id[name], result)

    def _views(self, with_motion: bool) -> list[View]:
        views = [*self.grids, CAMERA] if self._model.head_name == "dense" else [*self.grids]
        return [*views, MOTION] if with_motion else views

    def _result(self, one: Input, planned: list[PlannedEntry]) -> JobResult:
        [result] = self._results(_jobs(planned, {one.video.id: one}), lambda _: None)
        if result.error:
            raise result.error
        return result

    def _planned(self, video: Video, view: View, slowdown: float | None = None) -> PlannedEntry:
        spec, timeline = self.encoder.spec, video.timeline
        seconds = np.multiply(timeline.seconds, slowdown or video.counting_scale).tolist()
        timeline = msgspec.structs.replace(timeline, seconds=tuple(seconds))
        cut = view.cut(msgspec.structs.replace(video, timeline=timeline), spec.dense_rate)
        entry = PlannedEntry(video, view, cut, (_FLOW_GRIDS | self.grids)[view])
        entry.require_size(spec, "count it in parts, with --start and --end")
        return entry

    def _results(self, jobs: list[Job], advance: Callable[[int], None]) -> Iterator[JobResult]:
        """Encode only what the cache lacks, so that counting a file again is quick."""
        new = []
        for job in jobs:
            keys = self._cache_keys(job)
            found = [one for key in keys if (one := cache.recall_array(_SECTION, key)) is not None]
            if len(found) == len(job.entries):
                advance(job.tokens)
                yield JobResult(job, found)
            else:
                new.append(job)
        if not new:
            return
        with closing(self.encoder.encode(new, advance)) as results:
            for result in results:
                keys = [] if result.error else self._cache_keys(result.job)
                for key, features in zip(keys, result.features, strict=False):
                    cache.remember_array(_SECTION, key, features)
                yield result

    def _cache_keys(self, job: Job) -> list[str]:
        """Return a key for each entry. Frames in memory have no content hash, and so no keys."""
        keys = []
        for entry in job.entries if job.content else []:
            video, clips = entry.video, entry.cut.clips
            facts = self.encoder.spec, self.encoder.precision, video.content_key, entry.grid
            recipe = msgspec.json.encode([*facts, video.timeline.levels, clips.shape])
            recipe += b"" if entry.framings is None else entry.framings.tobytes()
            keys.append(xxhash.xxh3_128_hexdigest(recipe + clips.tobytes()))
        return keys

    def _of_result(self, one: Input, result: JobResult) -> VideoFeatures | VideoError:
        from extract.video.decode import picture_size

        video, pairs = one.video, zip(result.job.entries, result.features, strict=True)
        entries = {plan.view: _entry(plan, made) for plan, made in pairs if plan.video is video}
        try:
            area = video.crop or (0, 0, *picture_size(result.job.source, video.timeline.n_frames))
        except VideoError as error:
            return error
        return VideoFeatures(video, self.encoder.spec, entries, area)

    def _of_signal(self, video: Video, signal: Signal) -> VideoFeatures:
        model, (_, grid, _, channels) = self._model, signal.values.shape
        if video.crop:
            raise VideoError("a signal has no picture to crop; leave out the crop")
        spec = FeatureSpec.imported(model.kind.preprocessing if model.kind else "", grid, channels)
        model.require_kind(spec)
        values = (
            signal.normalised() if spec_of(model.head_name).any_features else signal.as_imported()
        )
        plans = [PlannedEntry(video, view, view.cut(video, None), grid) for view in model.views]
        entries = {plan.view: _entry(plan, tokens_of(values, plan)) for plan in plans}
        return VideoFeatures(video, spec, entries)


def _jobs(planned: list[PlannedEntry], inputs: dict[str, Input]) -> list[Job]:
    used = (inputs[entry.video.id] for entry in planned)
    return jobs_for(planned, {one.video.content: (one.source, one.stamp) for one in used})


def _entry(plan: PlannedEntry, features: Features) -> Entry:
    return Entry(features, plan.cut.frames, plan.cut.edges, plan.cut.first_token, {})
