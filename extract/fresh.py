"""The features of videos that are counted now, and kept in no store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from data.records import Kind, Problem
from data.sources.rows import Dataset
from data.store.formats.scratch import Scratch
from data.store.store import Store
from extract.encoders.choice import Choice, choose
from extract.encoders.kinds import kind_beside
from extract.extraction import ExtractRequest, extract

_COUNTING_ENCODER = "light"
_COUNTING_SWIN = "imagenet"


def counting_encoder(encoder: str | None, weights: str | None) -> Choice:
    """The encoder for a head that takes any features. Weights alone mean Swin's."""
    if encoder == "swin":
        weights = weights or _COUNTING_SWIN
    return choose(None, encoder or (None if weights else _COUNTING_ENCODER), weights)


def trained_encoder(
    kind: Kind, encoder: str | None, weights: str | None, require: Callable[[Kind], None]
) -> Choice:
    """The encoder that made features of a kind. `require` refuses options that name another."""
    choice = choose(kind, encoder, weights)
    require(kind_beside(choice, kind))
    return choice


@contextmanager
def fresh_features(
    dataset: Dataset, plan: str, precision: str, **options: Any
) -> Iterator[tuple[Store, list[str], list[Problem]]]:
    """Yield a store, the ids of its videos, and those that failed.

    The store does not exist if no video had the plan's views. `options` are `ExtractRequest`'s.
    """
    with TemporaryDirectory(prefix="pipeline-") as folder:
        store = Store(folder, dataset.labels, Scratch(Path(folder)))
        request = ExtractRequest(
            dataset, store, [plan], precision=precision, cache_as=precision, **options
        )
        failed = extract(request).failed
        lost = {problem.id for problem in failed}
        yield store, [row.id for row in dataset.rows if row.id not in lost], failed
