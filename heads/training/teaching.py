"""Make the dense head's exemplars from checked videos, and score them by leaving one out."""

from collections.abc import Sequence

import torch
from msgspec.structs import replace

from data.grids import Pooling
from data.records import FeatureSpec, Video
from data.store.store import Store
from data.support.console import progress
from heads.base import Head
from heads.counting import count_features, stored_features
from heads.exemplars.learning import exemplars_of
from heads.exemplars.matching import count_with_exemplars, find_match
from heads.exemplars.records import Exemplar, tensor_name
from heads.runs.model import Model
from heads.runs.records import Fold, LeftOut, Recipe
from heads.settings import Settings
from heads.training.checkpoint import Tensors


class InTraining(Model):
    """The head that is being trained, as a model that can count."""

    def __init__(self, head: Head, recipe: Recipe, settings: Settings) -> None:
        super().__init__(recipe.head, recipe.head, settings, str(head.device))
        self._head, self._pooling = head, recipe.pooling

    def _load_head(self) -> Head:
        return self._head

    def pooling(self, kind: FeatureSpec) -> Pooling:
        return self._pooling


def add_exemplars(
    training: Fold, weights: Tensors, model: Model, store: Store, videos: Sequence[Video]
) -> tuple[Fold, Tensors]:
    """Return a training's record and its weights, with the exemplars of these videos."""
    exemplars, left_out = _teach(model, store, videos)
    signatures = {
        tensor_name(number, part): torch.from_numpy(values).half()
        for number, exemplar in enumerate(exemplars)
        for part, values in exemplar.signature._asdict().items()
    }
    rules = [exemplar.rule for exemplar in exemplars]
    return replace(training, exemplars=rules, left_out=left_out), weights | signatures


def _teach(
    model: Model, store: Store, videos: Sequence[Video]
) -> tuple[list[Exemplar], list[LeftOut]]:
    """Return the exemplars, and each video's count by those of the other files."""
    seen = []
    with progress("Counting", len(videos)) as advance:
        for video in videos:
            features = stored_features(model, store, video)
            seen.append(count_features(model, features, measures=False).observations)
            advance()
    owned = [
        (video.content, exemplar)
        for video, observations in zip(videos, seen, strict=True)
        for exemplar in exemplars_of(video, observations)
    ]
    scores = []
    for video, observations in zip(videos, seen, strict=True):
        others = [exemplar for content, exemplar in owned if content != video.content]
        counts = count_with_exemplars(observations, []), count_with_exemplars(observations, others)
        matched = (match.rule.id for one in observations if (match := find_match(one, others)))
        scores.append(LeftOut(video.id, video.labels.truth or 0, *counts, next(matched, None)))
    return [exemplar for _, exemplar in owned], sorted(scores, key=lambda one: one.id)
