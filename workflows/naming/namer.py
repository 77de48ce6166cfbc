"""Comparing each set's poses with names or a phrase. docs/names.md has the method."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from data.errors import VideoError
from data.prediction import Subject
from data.records import Problem, Video
from extract.encoders.image_text import Embeddings, ImageTextModel
from extract.video.decode import Source
from workflows.arrays import Signal
from workflows.naming.poses import pose_pictures
from workflows.naming.sets import only_matching, with_sets
from workflows.naming.vocabulary import builtin_rows, spelling
from workflows.outputs.files import Counted

_SCALE = 117  # the model's own factor from a cosine to a logit
_SURE, _SURE_OF_OWN = 0.6, 0.8  # the probability that a built-in name needs, and a user's
# These are a phrase's logit, less the log-sum-exp of the built-in names' logits.
_CLEAR, _LIKELY, _POSSIBLE = -1.5, -3, -4
_NEAR_BEST = 1  # A set that is only a possible match must come so near to the video's best.


class Namer:
    """`names` are the user's own, True for the built-in ones, or False to name nothing."""

    def __init__(self, model: ImageTextModel, names: list[str] | bool, action: str | None) -> None:
        self._model, self._names, self._action, rows = model, names, action, builtin_rows()
        self.builtin = [row["name"] for row in rows]
        self.offsets = np.array([float(row["offset"]) for row in rows])
        self._described = self._embed([[r["name"], *r["descriptions"].split("; ")] for r in rows])

    def apply(self, counted: Counted | Problem) -> Counted | Problem:
        if isinstance(counted, Problem) or not counted.input:
            return counted
        video, source, found = counted.features.video, counted.input.source, counted.prediction
        try:
            if isinstance(source, Signal):
                raise VideoError("a signal has no pictures; leave out --names and --action")
            if found.sets:
                found = found.with_subjects(self._subjects(found.subjects, source, video))
        except VideoError as error:
            return Problem(video.id, str(error))
        return replace(counted, prediction=found)

    def embed_sets(self, subjects: list[Subject], source: Source, video: Video) -> Embeddings:
        pictures = pose_pictures(source, video, subjects)
        return _means([self._model.of_pictures(poses) for poses in pictures])

    def logits(self, sets: Embeddings) -> np.ndarray:
        """`[sets, built-in names]`"""
        return _SCALE * sets @ self._described.T + self.offsets

    def names_of(self, sets: Embeddings) -> list[str | None]:
        if isinstance(self._names, list):
            names, scores = self._names, self._scores(sets, self._names)
            least = np.where(scores.max(axis=1) >= _LIKELY, _SURE_OF_OWN, np.inf)
        else:
            names, scores = self.builtin, self.logits(sets)
            least = np.array(_SURE if self._names else np.inf)
        is_sure = softmax(scores, axis=1).max(axis=1) >= least
        return [names[i] if s else None for i, s in zip(scores.argmax(1), is_sure, strict=True)]

    def matches(self, sets: Embeddings, action: str) -> list[bool]:
        """Which of one video's sets show the action."""
        scores = self._scores(sets, [action])[:, 0]
        return (scores >= np.clip(scores.max() - _NEAR_BEST, _POSSIBLE, _CLEAR)).tolist()

    def _subjects(self, subjects: list[Subject], source: Source, video: Video) -> list[Subject]:
        """A name that a label or a taught run gave is kept, and decides whether its set matches."""
        embedded, action = self.embed_sets(subjects, source, video), self._action
        names, named = iter(self.names_of(embedded)), []
        for subject in subjects:
            pairs = zip(subject.sets, names, strict=False)
            sets = [replace(one, name=one.name or name) for one, name in pairs]
            named.append(with_sets(subject, sets, video.time_scale))
        if action is None:
            return named
        given = [one.name for subject in subjects for one in subject.sets]
        matches = self.matches(embedded, action)
        if any(name and spelling(name) == spelling(action) for name in given):
            matches = [
                spelling(name) == spelling(action) if name else is_match
                for name, is_match in zip(given, matches, strict=True)
            ]
        return only_matching(named, matches, action, video.time_scale)

    def _scores(self, sets: Embeddings, phrases: Sequence[str]) -> np.ndarray:
        """`[sets, phrases]`. The built-in names stand for all else that a set might show."""
        texts = self._embed([[one, f"{one} exercise", f"a person doing {one}"] for one in phrases])
        logits, own = self.logits(sets), _SCALE * sets @ texts.T
        total, spelt = logsumexp(logits, axis=1, keepdims=True), np.array([*map(spelling, phrases)])
        for row, best in enumerate(logits.argmax(axis=1)):  # A phrase may be the likeliest name.
            is_same = spelt == spelling(self.builtin[best])
            own[row, is_same] = own[row, is_same].clip(logits[row, best])
        return own - total

    def _embed(self, groups: list[list[str]]) -> Embeddings:
        embedded = self._model.of_texts([text for group in groups for text in group])
        return _means(np.split(embedded, np.cumsum([*map(len, groups)])[:-1]))


def _means(groups: list[Embeddings]) -> Embeddings:
    means = np.array([group.mean(axis=0) for group in groups])
    return means / np.linalg.norm(means, axis=1, keepdims=True)
