"""A counter whose drafts the test controls."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from data.prediction import Alternative, Prediction, Predictions
from data.records import Problem
from data.sets import SetSpans, split_at_rests, subject_of

MARKUP = '<img src=x onerror="document.title=1">深蹲.mp4'
FIRST_SET, SECOND_SET = [(10, 30), (30, 50), (50, 70)], [(130, 150), (150, 170)]
DRAFT = FIRST_SET + SECOND_SET
STROKES = [(130, 138), (138, 146), (154, 162), (162, 170)]  # the second set's alternative
LEFT, RIGHT = (0, 0, 80, 96), (80, 0, 80, 96)
CONFIDENCES = {"a.mp4": 0.897, "b.mp4": 0.2, MARKUP: 0.5, "two.mp4": 0.9}
DOUBT = "the strokes can be counted singly or in pairs (4s to 6s)"


def subject(cycles, **fields):
    spans = np.array(cycles) / 30
    return replace(subject_of([SetSpans(spans[part]) for part in split_at_rests(spans)]), **fields)


def subjects_in(row):
    """DRAFT, with a hint's length in the first set. The right half of a picture has FIRST_SET."""
    if row.first_cycle:
        length = row.first_cycle[1] - row.first_cycle[0]
        return [subject([(f, f + length) for f in range(11, 71, length)] + SECOND_SET)]
    right = subject(FIRST_SET, region=RIGHT, doubt="it is faint", confidence=0.1)
    others = [
        Alternative(7, "if <each> stroke counts (4s to 6s)", (4, 6), np.array(STROKES) / 30),
        Alternative(2, "if two strokes make one repetition (0s to 4s)"),
    ]
    sure = CONFIDENCES.get(row.path.name, 0.9)
    doubt = DOUBT if sure < 0.3 else None
    left = subject(DRAFT, region=LEFT, confidence=sure, alternatives=others, doubt=doubt)
    if row.crop == RIGHT:
        return [right]
    return [left, right] if row.path.name == "two.mp4" and not row.crop else [left]


class FakeCounter:
    """It waits while `running` is cleared."""

    model = SimpleNamespace(name="builtin")

    def __init__(self):
        self.running, self.find = threading.Event(), subjects_in
        self.running.set()

    def predict(self, dataset, names=False):
        self.running.wait()
        result = Predictions([], [])
        for row in dataset.rows:
            if row.path.exists() and row.path.stat().st_size > 100:
                result.predictions.append(Prediction.of(self.find(row), id=row.id, span=(0, 6)))
            else:
                result.failed.append(Problem(row.id, "it is no video"))
        return result
