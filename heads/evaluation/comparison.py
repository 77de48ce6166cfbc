"""Several evaluations in one table, with runs that differ only in their seed in one row."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec

from data.records import Problem
from heads.evaluation.results import Constant, Evaluation
from heads.metrics import Score


class Spread(msgspec.Struct, frozen=True):
    mean: float
    deviation: float | None  # the standard deviation over seeds, given two or more


class ComparedRuns(msgspec.Struct, frozen=True):
    head: str
    settings: dict[str, object]  # those in which the table's runs of this head differ
    runs: list[str]
    encoder: str
    store: str
    labels: str
    split: str
    videos: int
    listed: int
    seen: int
    mae: Spread | None
    obo: Spread | None
    constant: Constant
    first_cycle_rule: Score | None
    builtin: Score | None
    notes: list[str]


class Comparison(msgspec.Struct, frozen=True):
    rows: list[ComparedRuns]
    skipped: list[Problem] = []


def tabulate(evaluations: Sequence[Evaluation]) -> list[ComparedRuns]:
    groups: dict[tuple[str, ...], dict[str, Evaluation]] = defaultdict(dict)
    for one in evaluations:
        key = one.head, one.inputs, one.trained_on, repr(_varied(one, evaluations))
        groups[key][one.weights] = one  # The same run, named twice, is no more evidence.
    return [_row(list(group.values()), evaluations) for group in groups.values()]


def _varied(one: Evaluation, evaluations: Sequence[Evaluation]) -> dict[str, object]:
    peers = [other.settings for other in evaluations if other.head == one.head]
    return {
        name: value
        for name, value in one.settings.items()
        if name != "seed" and any(peer.get(name) != value for peer in peers)
    }


def _row(group: list[Evaluation], evaluations: Sequence[Evaluation]) -> ComparedRuns:
    first = group[0]
    return ComparedRuns(
        head=first.head,
        settings=_varied(first, evaluations),
        runs=[one.run for one in group],
        encoder=first.encoder,
        store=Path(first.store).name,
        labels=first.labels,
        split=first.split,
        videos=first.videos,
        listed=first.listed,
        seen=first.seen,
        mae=_spread([one.mae for one in group if one.mae is not None]),
        obo=_spread([one.obo for one in group]),
        constant=first.constant,
        first_cycle_rule=first.first_cycle_rule,
        builtin=first.builtin,
        notes=first.notes,
    )


def _spread(values: list[float]) -> Spread | None:
    if not values:
        return None
    return Spread(statistics.mean(values), statistics.stdev(values) if values[1:] else None)
