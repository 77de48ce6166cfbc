"""Checked labels in the place of predictions, for `predict --corrected`."""

import numpy as np

from data.records import Video
from data.store.store import Store
from data.support.console import log
from data.support.words import first_few
from heads.base import Count
from heads.prediction import Prediction, Predictions
from heads.scenes.sets import Stretch, describe_subject


class Corrected(Prediction, frozen=True):
    corrected: bool = True


def take_labels(result: Predictions, store: Store) -> None:
    """A video whose repetitions are not marked and checked keeps its prediction."""
    predicted = []
    for place, prediction in enumerate(result.predictions):
        video = store.info(prediction.id)
        if video.labels.truth == len(video.labels.cycles):
            result.predictions[place], result.counts[video.id] = _as_labelled(video)
        else:
            predicted.append(video.id)
    if predicted:
        log.warning("Predicted, for lack of checked cycles: %s.", first_few(predicted))


def _as_labelled(video: Video) -> tuple[Corrected, Count]:
    spans = video.timeline.time_of(np.reshape(video.labels.cycles, (-1, 2)))
    edges = video.timeline.time_of([video.start, video.end])
    count = Count(np.array([float(len(spans))]), edges, spans)
    main = describe_subject([Stretch(count)], None, video.crop)
    subjects = [main] if main.count else []
    facts = video.id, main.count, main.count, main.repetitions, main.tempo, None
    return Corrected(*facts, sets=main.sets, subjects=subjects), count
