"""Bringing a store up to date with a source, for extraction and import alike."""

from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, closing
from pathlib import Path

from data import limits
from data.errors import MiscountError, PipelineError, VideoError
from data.grids import Pooling, choose_grid
from data.labels.changes import Change, ChangeCounts, warn_overruled
from data.labels.history import revise
from data.records import FeatureSpec, Problem, Video
from data.sources.folders import is_image_sequence
from data.sources.reading import read_source
from data.sources.rows import Dataset
from data.store.store import Store
from data.support import timings
from data.support.console import log, progress
from data.support.freshness import FRESH, Freshness, LabelsOnly
from data.support.needs import Needs
from data.support.parallel import allotted_cores, in_parallel
from data.support.words import counted, first_few, megabytes
from data.sync.extract_command import remember
from data.sync.jobs import Encode, Job, JobResult, PlannedEntry, jobs_for
from data.sync.placing import Placing, never_probe
from data.sync.proposals import Proposals, awaits_proposal
from data.sync.request import SyncRequest, SyncResult
from data.sync.survey import Probe
from data.views import CYCLE, DENSE_RATE, View, views_of

# Given the files that lack features, it gets ready to make them, and says of what kind they are.
Start = Callable[[list[Path]], AbstractContextManager[tuple[FeatureSpec, Encode]]]
Key = tuple[View, str]

_PROBLEMS_SHOWN = 10


class Sync:
    def __init__(self, request: SyncRequest, store: Store | None = None) -> None:
        self.request, dataset = request, request.source
        if not isinstance(dataset, Dataset):
            dataset = read_source(dataset, request.videos, request.first_cycles)
        self.dataset = dataset.with_fps(request.fps)
        place = store or request.store
        self.store = (
            place if isinstance(place, Store) else Store(place, request.labels or dataset.labels)
        )
        self._views = views_of(request.plans)
        self._stored = self.store.views() if self.store.exists() else []
        for view in self._views:
            if request.grid and view in self._stored:
                self.store.require_grid(view, request.grid)
        self._made: set[Key] = set()
        self._errors: dict[Key, VideoError] = {}
        self._devices: set[str] = set()
        self._changes: dict[str, Change] = {}
        self._proposals: Proposals | None = None
        if request.propose:
            kept = () if request.replace else self.store.label_set().rows.values()
            self._proposals = Proposals(request.propose, kept)

    def run(self, probe: Probe, start: Start, thorough_probe: Probe | None = None) -> SyncResult:
        """Store the views that are lacking. Videos that fail are in the result, not raised."""
        placing = self._place(probe)
        if miscounted := self._fill(placing, start):
            # Their packets were not their frames, so they are measured again by decoding.
            self._errors = {
                key: error
                for key, error in self._errors.items()
                if not isinstance(error, MiscountError)
            }
            placing = self._place(thorough_probe or probe, miscounted)
            self._fill(placing, start)
        return self._summary(placing)

    def freshness(self) -> Freshness:
        """Say whether `run` would change anything, without opening a video or writing.

        If only labels would change, the store object shows them from then on.
        """
        if not self.store.exists():
            return Freshness("missing", f"{self.store.location} has not been extracted")
        placing = self._place(never_probe)
        revision = placing.relabel(self.store.label_set())
        if problems := self._problems(placing):
            return Freshness(
                "stale", f"{first_few([p.id for p in problems])}: {problems[0].reason}"
            )
        if awaiting := self._awaiting(placing):
            return Freshness(
                "stale", f"no first cycle is proposed yet for {first_few([*awaiting])}"
            )
        if lacking := self._lacking(placing):
            ids = first_few(sorted({video.id for video in lacking.values()}))
            views = ", ".join(sorted({view.name for view, _ in lacking}))
            return Freshness("stale", f"the store lacks {views} of {ids}")
        if changed := revision.ids():
            self.store.label_set().apply(revision)
            reason = f"the labels of {first_few(changed)} changed; nothing needs encoding"
            return LabelsOnly("stale", reason)
        return FRESH

    def needs(self, probe: Probe, kind: FeatureSpec | None, guess: float | None) -> Needs:
        """What `run` would take, without writing. `guess` is seconds a token, if none is known."""
        placing = self._place(probe)
        placing.relabel(self.store.label_set())
        lacking, size = self._lacking(placing), None
        rate = kind.dense_rate if kind else DENSE_RATE
        tokens = sum(view.cut(video, rate).tokens for (view, _), video in lacking.items())
        if kind or not lacking:
            size = _bytes_of(self._wanted(placing, kind).values(), kind) if kind else 0
        missing = [f"{problem.id}: {problem.reason}" for problem in self._problems(placing)]
        if missing[_PROBLEMS_SHOWN:]:
            missing[_PROBLEMS_SHOWN:] = [f"{len(missing) - _PROBLEMS_SHOWN:,} more videos"]
        try:
            self.store.require_space(size or 0)
        except PipelineError as error:
            missing.append(str(error))
        timed = timings.estimate_seconds(_pace_of(kind), tokens) if kind else None
        guessed = guess * tokens if guess else None if tokens else 0
        videos = counted(len({video.id for video in lacking.values()}), "video")
        work = f"{counted(tokens, 'token')} of {videos}"
        if awaiting := self._awaiting(placing):
            work += f", and more once builtin has counted {counted(len(awaiting), 'video')}"
        return Needs(work, guessed if timed is None else timed, size, timed is not None, missing)

    def _place(self, probe: Probe, doubted: Collection[str] = ()) -> Placing:
        placing = Placing(self.request, self.dataset, self.store, self._views, probe, doubted)
        if self._proposals:
            placing.take(self._proposals.cycles)
        return placing

    def _awaiting(self, placing: Placing) -> dict[str, Video]:
        """The rows whose first cycle is still to be proposed."""
        return {
            name: video
            for name, video in placing.relabelling.accepted.items()
            if self._proposals and name in placing.survey.found and awaits_proposal(video)
        }

    def _entries(self, placing: Placing) -> dict[str, dict[Key, Video]]:
        """What each row that was found and accepted needs."""
        return {
            name: {(view, view.key(video)): video for view in self._views if view.exists_for(video)}
            for name, video in placing.relabelling.accepted.items()
            if name in placing.survey.found
        }

    def _lacking(self, placing: Placing) -> dict[Key, Video]:
        return {
            (view, key): video
            for entries in self._entries(placing).values()
            for (view, key), video in entries.items()
            if key not in self.store.keys(view) and (view, key) not in self._errors
        }

    def _fill(self, placing: Placing, start: Start) -> set[str]:
        """Return the contents whose frames were miscounted."""
        store, miscounted = self.store, set[str]()
        placing.relabel(store.label_set())
        if self._proposals and (awaiting := self._awaiting(placing)):
            self._proposals.make(self.dataset, awaiting)
            placing.take(self._proposals.cycles)
            placing.relabel(store.label_set())
        lacking = self._lacking(placing)
        # Even an empty shard makes its store, so that all of them can be merged.
        if lacking or (self.request.shard and not store.exists()):
            paths = {placing.survey.files[video.content][0]: None for video in lacking.values()}
            with start(list(paths)) as (kind, encode):
                jobs = self._begin(placing, kind)
                tokens = sum(job.tokens for job in jobs)
                with (
                    timings.recording(_pace_of(kind), tokens) as timed,
                    progress("Storing tokens", tokens) as shown,
                    closing(encode(jobs, _both(timed, shown))) as outcomes,
                ):
                    writers = max(3, allotted_cores() // 4)  # They mostly wait for the disk.
                    for job, error in in_parallel(self._write, outcomes, writers, finish=True):
                        if error:
                            self._errors |= {entry.key: error for entry in job.entries}
                        if isinstance(error, MiscountError):
                            miscounted.add(job.content)
        elif store.exists():
            self._label(placing)
        if store.exists():
            store.commit()
        return miscounted

    def _begin(self, placing: Placing, kind: FeatureSpec) -> list[Job]:
        """Make sure that the work fits, then record its labels, and return it."""
        store = self.store
        if store.exists():
            store.require_spec(kind)
        wanted = self._wanted(placing, kind)
        size = _bytes_of(wanted.values(), kind)
        store.require_space(size)
        videos = counted(len({entry.video.id for entry in wanted.values()}), "video")
        log.info("The features of %s need up to %s of disk.", videos, megabytes(size))
        store.prepare(kind, {view: self._pooling(view, kind) for view, _ in wanted})
        self._label(placing)  # If another writer came first, fewer rows may be accepted now.
        self._made |= wanted.keys()
        accepted = [wanted[key] for key in self._lacking(placing) if key in wanted]
        return jobs_for(accepted, placing.survey.files)

    def _pooling(self, view: View, kind: FeatureSpec) -> Pooling:
        if view in self._stored:
            return self.store.pooling(view)
        return (choose_grid(view, kind, self.request.grid),)

    def _wanted(self, placing: Placing, kind: FeatureSpec) -> dict[Key, PlannedEntry]:
        grids = {view: self._pooling(view, kind)[0] for view in self._views}
        wanted = {}
        for (view, key), video in self._lacking(placing).items():
            try:
                entry = PlannedEntry(video, view, view.cut(video, kind.dense_rate), grids[view])
                _require_size(entry, kind)
                wanted[view, key] = entry
            except VideoError as error:
                self._errors[view, key] = error
        return wanted

    def _label(self, placing: Placing) -> None:
        # Measuring a video again is no news.
        quiet = bool(self._changes)
        changes = revise(self.store, placing.relabel, quiet=quiet)
        self._changes = {change.id: change for change in changes} | self._changes
        remember(self.store, self.dataset, bool(placing.survey.missing))
        if others := placing.relabelling.others():
            log.info("From other sources it also holds %s; --prune drops them.", first_few(others))

    def _write(self, outcome: JobResult) -> tuple[Job, VideoError | None]:
        self._devices.update(outcome.devices)
        try:
            if not outcome.error:
                for entry, features in zip(outcome.job.entries, outcome.features, strict=True):
                    self.store.write(entry.video, entry.view, entry.cut, features, outcome.made_by)
        except VideoError as error:
            return outcome.job, error
        return outcome.job, outcome.error

    def _problems(self, placing: Placing) -> list[Problem]:
        reasons: dict[str, object] = dict(placing.relabelling.refused)
        reasons |= self._proposals.failed if self._proposals else {}
        if self._errors:
            for name, entries in self._entries(placing).items():
                if failed := [key for key in entries if key in self._errors]:
                    reasons[name] = self._errors[failed[0]]
        rows = (row for row in self.dataset.rows if row.id in reasons)
        problems = {} if self.request.skip_missing else placing.survey.missing
        problems = problems | placing.failed | {r.id: r.explain(reasons[r.id]) for r in rows}
        return [Problem(name, reason) for name, reason in problems.items()]

    def _summary(self, placing: Placing) -> SyncResult:
        survey, problems = placing.survey, self._problems(placing)
        failed = {problem.id for problem in problems}
        done = {name: keys for name, keys in self._entries(placing).items() if name not in failed}
        stored = [keys for keys in done.values() if keys]
        made = {name for name, keys in done.items() if not self._made.isdisjoint(keys)}
        unmarked = [
            name
            for name in done
            if CYCLE in self._views and not CYCLE.exists_for(placing.relabelling.accepted[name])
        ]
        untimed = [
            row.id
            for row in placing.selected
            if row.id in made and not row.fps and is_image_sequence(row.path)
        ]
        if untimed:
            rate = placing.videos[untimed[0]].fps
            log.info("Taking %g frames a second for %s; --fps sets it.", rate, first_few(untimed))
        if unmarked:
            log.info("No first cycle, so no fca view, for %s.", first_few(unmarked))
        warn_overruled(placing.relabelling.overruled, "--replace takes this source's")
        if survey.quirks:
            repaired = counted(len(survey.quirks), "fault")
            log.info("Repaired %s in the labels; 'pipeline dataset check' lists them.", repaired)
        if survey.missing and not self.request.skip_missing:
            log.warning(
                "Videos are missing. Say where they are with --videos, or pass --skip-missing."
            )
        return SyncResult(
            self.store.location,
            len(made),
            len(stored) - len(made),
            problems,
            list(survey.missing),
            unmarked,
            ChangeCounts.of(list(self._changes.values())),
            ",".join(sorted(self._devices)) or None,
        )


def _both(*advances: Callable[[int], None]) -> Callable[[int], None]:
    def advance(steps: int) -> None:
        for one in advances:
            one(steps)

    return advance


def _bytes_of(entries: Iterable[PlannedEntry], kind: FeatureSpec) -> int:
    return 2 * kind.channels * sum(entry.cells for entry in entries)


def _pace_of(kind: FeatureSpec) -> str:
    return f"extraction/{kind.name}/{kind.channels}"


def _require_size(entry: PlannedEntry, kind: FeatureSpec) -> None:
    if 2 * kind.channels * entry.cells > limits.ENTRY_BYTES:
        raise VideoError(
            f"its features would pass the limit of {limits.ENTRY_BYTES >> 30} GiB for one view; "
            "cut it into segments, or use a smaller --grid"
        )
