"""`teach`: from checked labels to a run. It is `train --head dense` on a temporary store."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from data import defaults
from data.errors import PipelineError, VideoError
from data.labels.history import set_rows
from data.records import Problem
from data.sources.reading import AnyPath, read_source
from data.sources.rows import Dataset
from data.store.store import Store
from data.views import DENSE
from heads.inputs.features import VideoFeatures
from heads.request import TrainRequest
from heads.runs.model import Builtin
from heads.training import Trained, train
from workflows.features import EncoderOptions, FeatureExtractor
from workflows.inputs import CountOptions, Inputs


def teach(
    labels: AnyPath,
    out: AnyPath = defaults.TAUGHT,
    *,
    videos: AnyPath | None = None,
    force: bool = False,
    encoder: str | None = None,
    weights: AnyPath | None = None,
    device: str | None = None,
    precision: str = "auto",
) -> Trained:
    """Make a run that counts each action as its checked labels do. Options are the command's."""
    options = EncoderOptions(encoder, weights, device, precision)
    dataset = read_source(labels, videos)
    rows = [row for row in dataset.rows if row.is_checked or row.fault]
    if not rows:
        raise PipelineError(
            f"{dataset.name} has no checked label. Give a video a count, or accept or correct a "
            "draft in 'pipeline review'."
        )
    if not any(row.split in (None, "train") for row in rows):
        raise PipelineError(f"{dataset.name} has no checked label in the split 'train'. Add one.")
    extractor = FeatureExtractor(Builtin(), options)
    with TemporaryDirectory(prefix="pipeline-") as folder, closing(extractor.encoder):
        store = Store(Path(folder) / "features.zarr")
        _fill(store, replace(dataset, rows=rows), extractor)
        settings = {"device": options.head_device}
        request = TrainRequest(store.location, "dense", Path(out), settings=settings)
        return train(request, force, names_store=False)


def _fill(store: Store, dataset: Dataset, extractor: FeatureExtractor) -> None:
    """The features come through the user's cache, so what `review` encoded is not encoded again."""
    inputs, stored = Inputs(dataset, CountOptions(measures=False)), []
    for result in extractor.process(inputs, lambda _, features: features):
        if isinstance(result, Problem):
            raise VideoError(result.describe())
        _write(store, result)
        stored.append(result.video)
    set_rows(store, stored)
    store.commit()


def _write(store: Store, features: VideoFeatures) -> None:
    entry = features.entries[DENSE]
    if store.exists() and store.kind.difference(features.spec):
        raise VideoError(
            f"{features.video.id} is of another kind than those before it. Teach videos, and each "
            "kind of signal, in a run of their own."
        )
    store.prepare(features.spec, {DENSE: (entry.features.shape[1],)})
    store.write_entry(DENSE, DENSE.key(features.video), entry)
