"""The options and the result of `extract` and `store import`."""

import itertools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import msgspec

from data import defaults
from data.errors import UsageError, nearest_hint, require_choice
from data.labels.changes import ChangeCounts
from data.records import Problem
from data.sources.reading import AnyPath
from data.sources.rows import Dataset, Row, normalise_split
from data.support.console import lines
from data.sync.proposals import Propose
from data.views import PLANS, VIEWS


@dataclass(frozen=True)
class SyncRequest:
    """The commands' options, under the same names."""

    source: AnyPath | Dataset
    store: AnyPath = defaults.STORE
    plans: Sequence[str] = defaults.DEFAULT_PLANS  # or single views, such as `uniform8`
    _: KW_ONLY
    grid: int | None = None
    videos: AnyPath | None = None
    first_cycles: AnyPath | None = None
    propose: Propose | None = None  # It finds the first cycles that nobody marked.
    labels: str | None = None
    fps: float | None = None
    split: str | None = None
    limit: int | None = None
    shard: tuple[int, int] | None = None
    skip_missing: bool = False
    replace: bool = False
    prune: bool = False

    def __post_init__(self) -> None:
        for plan in self.plans:
            require_choice(plan, list(PLANS | VIEWS))
        if self.grid is not None and self.grid < 1:
            raise UsageError(f"The grid is 1 or more, not {self.grid}.")

    def select(self, dataset: Dataset) -> list[Row]:
        """The rows whose videos this process reads."""
        rows = dataset.rows
        if self.split:
            rows = [row for row in rows if row.split == normalise_split(self.split)]
            if not rows:
                hint = nearest_hint(self.split, {row.split for row in dataset.rows if row.split})
                raise UsageError(f"{dataset.name} has no split '{self.split}'. {hint}")
        if self.limit:
            present = (row for row in rows if not self.skip_missing or row.path.exists())
            rows = list(itertools.islice(present, self.limit))
        if self.shard:
            mine = set(sorted({row.file_id for row in rows})[self.shard[0] :: self.shard[1]])
            rows = [row for row in rows if row.file_id in mine]
        return rows


class SyncResult(msgspec.Struct):
    """What an extraction or an import did. The numbers count videos."""

    store: str
    extracted: int
    reused: int
    failed: list[Problem]
    missing: list[str]
    no_first_cycle: list[str]
    labels: ChangeCounts
    device: str | None = None  # as --device names it, if anything was encoded

    def describe(self) -> str:
        """`failed` also lists the missing videos, unless they are skipped. Each is shown once."""
        missing = set(self.missing)
        failed = [problem for problem in self.failed if problem.id not in missing]
        counts = f"{self.extracted} extracted, {self.reused} reused, {len(failed)} failed"
        return lines(
            *(problem.describe() for problem in self.failed if problem.id in missing),
            *(f"Failed: {problem.describe()}" for problem in failed),
            f"{self.store}: {counts}, {len(self.missing)} missing.",
            f"Labels: {self.labels.describe()}.",
            *([f"Device: {self.device}."] if self.device else []),
        )
