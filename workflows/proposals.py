"""`builtin` proposes first cycles. Nothing here is slow to import."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from data.records import Problem
    from data.sources.rows import Dataset
    from heads.prediction import Predictions
    from heads.scenes.records import Repetition

_VIDEOS_AT_ONCE = 200  # Their features lie in a temporary folder.

propose_option = click.option(
    "--propose-first-cycles",
    is_flag=True,
    help="Where nobody marked a first cycle, let builtin propose one.",
)


@dataclass(frozen=True)
class Proposer:
    """A `data.sync.proposals.Propose`, around `pipeline.predict`."""

    predict: Callable[..., Predictions]
    precision: str = "auto"
    device: str | None = None
    repeats: bool = False  # Every video does. Otherwise, those with a count do.

    @classmethod
    def given(cls, predict: Callable[..., Predictions], options: Mapping[str, Any]) -> Proposer:
        return cls(predict, options.get("precision", "auto"), options.get("device"))

    def __call__(self, dataset: Dataset) -> dict[str, tuple[float, float] | Problem | None]:
        found: dict[str, tuple[float, float] | Problem | None] = {}
        for repeats in (True, False):
            rows = [row for row in dataset.rows if (self.repeats or bool(row.count)) == repeats]
            for at in range(0, len(rows), _VIDEOS_AT_ONCE):
                part = replace(dataset, rows=rows[at : at + _VIDEOS_AT_ONCE])
                result = self.predict(
                    part, repeats=repeats, precision=self.precision, device=self.device
                )
                found |= {one.id: typical(one.repetitions) for one in result.predictions}
                found |= {problem.id: problem for problem in result.failed}
        return found


def proposing(extract: click.Command, predict: Callable[..., Predictions]) -> click.Command:
    """Give the other stage's command the option, and the function that it stands for."""
    callback = extract.callback
    assert callback

    def with_proposer(propose_first_cycles: bool, **options: Any) -> None:
        proposer = Proposer.given(predict, options) if propose_first_cycles else None
        callback(propose=proposer, **options)

    extract.callback = with_proposer
    return propose_option(extract)


def typical(repetitions: Sequence[Repetition]) -> tuple[float, float] | None:
    """The earliest of median length: the very first is often cut short, or slow."""
    if not repetitions:
        return None
    median = statistics.median_low(one.duration for one in repetitions)
    return next((one.start, one.end) for one in repetitions if one.duration == median)
