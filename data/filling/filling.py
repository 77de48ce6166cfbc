"""Working out what a store lacks of a dataset, for extraction and import alike."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from data import limits
from data.errors import UsageError, VideoError, nearest_hint
from data.filling.content import Stamp
from data.filling.listing import Listing
from data.filling.remedies import remember
from data.filling.survey import Located, Probe, Survey, survey
from data.records import Listed, Problem, Video
from data.sources.rows import Dataset, Row, normalise_split
from data.store.store import Store
from data.support.console import log
from data.timeline import Timeline
from data.views import Cut, cut, entry_key, views_of

# Segments of one file share a decode, as long as their features fit in this many cells.
_CELLS_IN_A_JOB = 150_000


class Filled(msgspec.Struct):
    """What an extraction or an import did. The numbers count videos."""

    store: str
    extracted: int
    reused: int
    failed: list[Problem]
    missing: list[str]
    no_first_cycle: list[str]

    def describe(self) -> str:
        lines = [f"Failed: {problem.id}: {problem.reason}" for problem in self.failed]
        counts = f"{self.extracted} extracted, {self.reused} reused, {len(self.failed)} failed"
        return "\n".join([*lines, f"{self.store}: {counts}, {len(self.missing)} missing."])


@dataclass(frozen=True)
class Entry:
    video: Video
    view: str
    cut: Cut
    grid: int


@dataclass(frozen=True)
class Job:
    """Entries that come from one pass over one file."""

    path: Path
    stamp: Stamp
    entries: list[Entry]

    @property
    def content(self) -> str:
        return self.entries[0].video.content

    @property
    def tokens(self) -> int:
        return sum(len(entry.cut.edges) - 1 for entry in self.entries)


@dataclass
class Gap:
    """How a store differs from a dataset."""

    dataset: Dataset
    survey: Survey
    jobs: list[Job] = field(default_factory=list)
    rows: list[Listed] = field(default_factory=list)  # What the label set should hold,
    dropped: list[str] = field(default_factory=list)  # and what it should forget first.
    lacking: set[str] = field(default_factory=set)  # The ids that need a job.

    def cells(self) -> int:
        entries = (entry for job in self.jobs for entry in job.entries)
        return sum(map(_cells, entries))

    def drop_oversized(self, channels: int) -> dict[str, VideoError]:
        """Give up the jobs that a store could not hold, and say why, by content."""
        reason = (
            f"its features would pass the limit of {limits.ENTRY_BYTES >> 30} GiB for one view; "
            "cut it into segments, or use a smaller --grid"
        )
        errors = {
            job.content: VideoError(reason)
            for job in self.jobs
            if 2 * channels * max(map(_cells, job.entries)) > limits.ENTRY_BYTES
        }
        self.jobs = [job for job in self.jobs if job.content not in errors]
        return errors

    def label(self, store: Store) -> None:
        """Bring the label set up to date, and say what it loses or keeps besides."""
        before, ids = store.rows(), {row.id for row in self.rows}
        if lost := [name for name in self.dropped if isinstance(before[name], Video)]:
            log.warning("Dropping %s, which the source no longer gives.", some(lost))
        store.label(self.rows, self.dropped)
        remember(store, self.dataset, bool(self.survey.missing))
        if others := sorted(store.rows().keys() - ids):
            log.info("From other sources it also holds %s; --prune drops them.", some(others))

    def problems(self, errors: Mapping[str, VideoError]) -> list[Problem]:
        """Name the rows that waited for the jobs that failed, given by content."""
        return [
            Problem(found.row.id, found.row.explain(errors[found.video.content]))
            for found in self.survey.found
            if found.video.content in errors and found.video.id in self.lacking
        ]


def select(
    dataset: Dataset,
    split: str | None,
    limit: int | None,
    shard: tuple[int, int] | None,
    present: bool,
) -> tuple[list[Row], list[Row]]:
    """Return this process's rows, and those that no shard takes.

    With `present`, a limit counts only the rows whose files are there.
    """
    rows = dataset.rows
    if split:
        rows = [row for row in rows if row.split == normalise_split(split)]
        if not rows:
            hint = nearest_hint(split, {row.split for row in dataset.rows if row.split})
            raise UsageError(f"{dataset.name} has no split '{split}'. {hint}")
    if limit:
        rows = list(itertools.islice((r for r in rows if not present or r.path.exists()), limit))
    taken = {row.id for row in rows}
    if shard:
        mine = set(sorted({row.file_id for row in rows})[shard[0] :: shard[1]])
        rows = [row for row in rows if row.file_id in mine]
    return rows, [row for row in dataset.rows if row.id not in taken]


def known_timelines(store: Store) -> dict[str, Timeline]:
    rows = (row for name in store.label_sets() for row in store.rows(name).values())
    return {row.content: row.timeline for row in rows if isinstance(row, Video)}


def find_gap(
    store: Store,
    dataset: Dataset,
    rows: list[Row],
    plans: Sequence[str],
    grids: Mapping[str, int],
    probe: Probe,
    known: Mapping[str, Timeline],
    unselected: Sequence[Row] = (),
    prune: bool = False,
) -> Gap:
    """`rows` are opened. The `unselected` only bring the labels of stored videos up to date."""
    gap = Gap(dataset, survey(dataset, rows, probe, known))
    listing = Listing(dataset, gap.survey, store.rows(), prune)
    entries: defaultdict[str, dict[tuple[str, str], Entry]] = defaultdict(dict)
    files, usable = {}, []
    for located in gap.survey.found:
        try:
            video = listing.admit(located.video)
            keys = ((view, entry_key(view, video)) for view in views_of(plans, video))
            wanted = {
                (view, key): Entry(video, view, cut(view, video), grids[view])
                for view, key in keys
                if key not in store.keys(view)
            }
        except VideoError as error:
            gap.survey.failed.append(Problem(located.row.id, located.row.explain(error)))
            continue
        usable.append(Located(located.row, video, located.stamp))
        if wanted:
            gap.lacking.add(video.id)
            entries[video.content] |= wanted
            files[video.content] = located
    gap.survey.found = usable
    for content, wanted in entries.items():
        file = files[content]
        gap.jobs += [Job(file.row.path, file.stamp, part) for part in _parts(wanted.values())]
    missing = {problem.id for problem in gap.survey.missing}
    carried, unfit = listing.relabel([*unselected, *(row for row in rows if row.id in missing)])
    gap.rows = listing.rows([*carried, *(located.video for located in usable)])
    gap.dropped = listing.dropped(unfit | {problem.id for problem in gap.survey.failed})
    return gap


def summarise(
    store: Store, gap: Gap, plans: Sequence[str], failed: Iterable[Problem], skip_missing: bool
) -> Filled:
    failures = {problem.id: problem for problem in (*gap.survey.failed, *failed)}
    done = [found.video for found in gap.survey.found if found.video.id not in failures]
    stored = [video for video in done if views_of(plans, video)]
    extracted = sum(video.id in gap.lacking for video in stored)
    unmarked = [video.id for video in done if "fca" in plans and not video.labels.first_cycle]
    if unmarked:
        log.info("No first cycle, so no fca view, for %s.", some(unmarked))
    if gap.survey.quirks:
        log.info(
            "%d faults in the labels were repaired; 'pipeline dataset check' lists them.",
            len(gap.survey.quirks),
        )
    if gap.survey.missing and not skip_missing:
        log.warning("Videos are missing. Say where they are with --videos, or pass --skip-missing.")
    problems = [*failures.values(), *([] if skip_missing else gap.survey.missing)]
    missing = [problem.id for problem in gap.survey.missing]
    return Filled(store.location, extracted, len(stored) - extracted, problems, missing, unmarked)


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _cells(entry: Entry) -> int:
    return (len(entry.cut.edges) - 1) * entry.grid**2


def _parts(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    part: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: entry.video.start):
        if part and sum(map(_cells, part)) + _cells(entry) > _CELLS_IN_A_JOB:
            yield part
            part = []
        part.append(entry)
    yield part
