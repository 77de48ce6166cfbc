"""Proposes first cycles: the built-in counter counts a video, and one repetition is chosen."""

import functools
import statistics
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from data.prediction import Repetition
from data.records import Problem, TimeRange
from data.sources.rows import Dataset
from data.sync.proposals import Proposals, awaits_proposal
from heads.runs.model import Model
from workflows.inputs import CountOptions, Input, Inputs

if TYPE_CHECKING:
    from workflows.counter import Counter


def propose_first_cycles(
    builtin: "Counter", dataset: Dataset, given: Inputs | None = None
) -> dict[str, TimeRange | Problem | None]:
    """Return a typical repetition of each row, and close the counter.

    A row with a count is known to repeat. `given` supplies `repeats` and any arrays in memory.
    """
    proposed: dict[str, TimeRange | Problem | None] = {}
    all_repeat, arrays = (given.options.repeats, given.arrays) if given else (False, {})
    with closing(builtin):
        for repeats in (True, False):
            rows = [row for row in dataset.rows if (all_repeat or bool(row.count)) == repeats]
            options = CountOptions(repeats=repeats, measures=False)
            result = builtin.count_inputs(Inputs(replace(dataset, rows=rows), options, arrays))
            proposed |= {one.id: typical(one.repetitions) for one in result.predictions}
            proposed |= {problem.id: problem for problem in result.failed}
    return proposed


def with_first_cycles(
    model: Model, builtin: "Counter", inputs: Inputs, examined: Iterable[Input | Problem]
) -> Iterator[Input | Problem]:
    """Propose the first cycles that `model` needs, if asked to. A video left without one fails."""
    examined = list(examined)
    proposals = Proposals(functools.partial(propose_first_cycles, builtin, given=inputs), ())
    videos = [one.video for one in examined if isinstance(one, Input)]
    awaiting = {video.id: video for video in videos if awaits_proposal(video)}
    if inputs.options.propose_first_cycles and awaiting:
        proposals.make(inputs.dataset, awaiting)
    for one in examined:
        if isinstance(one, Problem):
            yield one
            continue
        video = one.video
        if cycle := proposals.cycles.get(video.content_key):
            video = msgspec.structs.replace(video, labels=video.labels.with_proposal(cycle))
        if video.labels.first_cycle:
            yield replace(one, video=video)
        else:
            yield Problem(video.id, proposals.failed.get(video.id) or model.without_first_cycle())


def typical(repetitions: Sequence[Repetition]) -> TimeRange | None:
    """The earliest repetition of median length. The very first is often cut short, or slow."""
    if not repetitions:
        return None
    median = statistics.median_low(one.duration for one in repetitions)
    return next((one.start, one.end) for one in repetitions if one.duration == median)
