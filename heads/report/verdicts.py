"""A run's scores and mistakes in words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from heads.evaluation.metrics import Interval, Score
from heads.evaluation.results import Evaluation, VideoScore
from heads.inputs.samples import Sample

_RATIO_SLACK = 0.15  # of the larger count, within which one is taken for twice the other
_FEWEST_FOR_A_CONSTANT = 3  # videos


@dataclass(frozen=True)
class Baseline:
    name: str
    meaning: str
    score: Score
    mae: int  # 1 where the run is better, -1 where it is worse
    obo: int
    is_clear: bool  # The baseline's MAE or OBO lies outside the run's 95% interval.

    @property
    def is_beaten(self) -> bool:
        return self.mae + self.obo > 0

    @property
    def verdict(self) -> str:
        signs = {"MAE": self.mae, "OBO": self.obo}
        if self.mae * self.obo < 0:
            return "better on {}, worse on {}".format(*sorted(signs, key=lambda n: -signs[n]))
        if not (differing := [name for name, sign in signs.items() if sign]):
            return "the same"
        on = "" if differing[1:] else f" on {differing[0]}"
        return f"{'better' if self.is_beaten else 'worse'}{on}"


def baselines(result: Evaluation) -> list[Baseline]:
    constant = result.constant
    caveat = ", for which these videos are not held out" if result.builtin_saw else ""
    scored = [
        ("builtin", f"the shipped counter{caveat}", result.builtin),
        (f"always {constant.answer}", f"the best constant on the {constant.chosen_on}", constant),
        ("length ÷ first cycle", "a rule that sees no frame", result.first_cycle_rule),
    ]
    return [
        Baseline(
            name,
            meaning,
            score,
            _sign(score.mae, result.mae),
            _sign(result.obo, score.obo),
            _outside(score.mae, result.mae_interval) or _outside(score.obo, result.obo_interval),
        )
        for name, meaning, score in scored
        if score
    ]


def is_constant(rows: Sequence[VideoScore]) -> bool:
    """Whether a run gives one count to all videos, though their labels differ."""
    counts, truths = {row.count for row in rows}, {row.truth for row in rows}
    return len(rows) >= _FEWEST_FOR_A_CONSTANT and len(counts) == 1 < len(truths)


def kind_of_error(count: int, truth: int, sample: Sample, is_constant: bool = False) -> str:
    if count == truth:
        return "exact"
    if count < truth and _is_mostly_undetected(sample):
        return "nobody detected"
    if is_constant:
        return "constant"
    if not count or not truth:
        return "nothing repeats" if count else "zero"
    small, large = sorted((count, truth))
    slack = max(1, _RATIO_SLACK * large) if large - small > 1 else 0
    if abs(2 * small - large) <= slack:
        return "half" if count < truth else "double"
    if large - small == 1:
        return "one off"
    return "too few" if count < truth else "too many"


def _is_mostly_undetected(sample: Sample) -> bool:
    """Imported features have a row of zeros where nobody was found."""
    blank = ~sample.features[0].flatten(1).any(1).numpy()
    target = sample.target()
    weights = target if target is not None and target.any() else None
    return bool(np.average(blank, weights=weights) >= 0.5)


def _sign(larger: float | None, smaller: float | None) -> int:
    return 0 if larger is None or smaller is None else int(np.sign(round(larger - smaller, 9)))


def _outside(value: float | None, interval: Interval | None) -> bool:
    return value is not None and interval is not None and not interval[0] <= value <= interval[1]
