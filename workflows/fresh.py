"""The features of videos that are counted now, and kept in no store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from data.errors import UsageError, VideoError
from data.records import Crop, Problem, Video
from data.sources.rows import Dataset
from data.store.formats.base import Features
from data.store.formats.scratch import Scratch
from data.store.store import Store
from data.sync.proposals import Propose
from data.views import CELLS, CYCLE, DENSE, DENSE_GRID, PLANS
from extract.encoders.choice import LIGHT, Choice, choose, counting_encoder
from extract.encoders.loading import spec_to_compare
from extract.extraction import ExtractRequest, extract
from extract.video.decode import decode
from extract.video.pictures import Converter
from heads.runs.model import Model


def encoding_for(
    model: Model, encoder: str | None, weights: str | None
) -> tuple[Choice, int | None]:
    """The encoder and the grid. Options that name an encoder which cannot serve are refused."""
    if model.kind is None or (model.takes_any_features and (encoder or weights)):
        return counting_encoder(encoder, weights), None
    choice = choose(model.kind, encoder, weights)
    model.require_kind(spec_to_compare(choice, model.kind))
    return choice, model.extraction_grid


@dataclass(frozen=True)
class Fresh:
    """Videos, and how to encode them. The options are `ExtractRequest`'s."""

    dataset: Dataset
    plan: str
    encoder: Choice
    grid: int | None
    precision: str
    device: str | None
    fps: float | None
    propose: Propose | None = None

    def __post_init__(self) -> None:
        if self.propose and CYCLE not in PLANS[self.plan]:
            raise UsageError("This run needs no first cycle. Leave out --propose-first-cycles.")

    @cached_property
    def files(self) -> dict[str, Path]:
        return {row.id: row.path for row in self.dataset.rows}

    @contextmanager
    def features(self, with_cells: bool = True) -> Iterator[tuple[Store, list[str], list[Problem]]]:
        """Yield a store, the ids of its videos, and those that failed.

        The store does not exist if no video had the plan's views.
        """
        # Other encoders' cells would cost too much memory.
        is_light = (self.plan, self.encoder.name) == (DENSE.name, LIGHT)
        with_cells = with_cells and is_light and self.grid in (None, DENSE_GRID)
        with TemporaryDirectory(prefix="pipeline-") as folder:
            store = Store(folder, self.dataset.labels, Scratch(Path(folder)))
            request = ExtractRequest(
                self.dataset,
                store,
                [self.plan],
                grid=None if with_cells else self.grid,
                extra_views=[CELLS] if with_cells else [],
                fps=self.fps,
                propose=self.propose,
                cache_as=self.precision,
                encoder=self.encoder,
                precision=self.precision,
                device=self.device,
            )
            failed = extract(request).failed
            lost = {problem.id for problem in failed}
            yield store, [name for name in self.files if name not in lost], failed

    def area(self, video: Video) -> Crop:
        if video.crop:
            return video.crop
        frame = next(decode(self.files[video.id], video.timeline.n_frames, [0]))
        return 0, 0, *Converter().size(frame, 1)

    def closer(self, video: Video, region: Crop) -> Features:
        [own] = (row for row in self.dataset.rows if row.id == video.id)
        row = replace(own, crop=region)
        closer = replace(self, dataset=replace(self.dataset, rows=[row]))
        with closer.features(with_cells=False) as (store, _, failed):
            for problem in failed:
                raise VideoError(problem.reason)
            return store.read(row.id, DENSE).features
