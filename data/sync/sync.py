"""`Sync` finds which of a source's features and labels a store lacks, and stores them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path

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
from data.support.parallel import allotted_cores, in_parallel
from data.support.stage_status import FRESH, Freshness, LabelsOnly, Needs
from data.support.words import counted, first_few, megabytes
from data.sync.jobs import Encode, Job, JobResult, PlannedEntry, jobs_for
from data.sync.proposals import Proposals, awaits_proposal
from data.sync.remembered_sources import remember_source, with_remembered_videos
from data.sync.request import SyncRequest, SyncResult
from data.sync.resolving import ResolvedSource, refuse_probe
from data.sync.survey import Probe
from data.views import CYCLE, DENSE_RATE, View, views_of

# It takes the files that lack features, opens the encoder, and yields its spec and function.
StartEncoder = Callable[[list[Path]], AbstractContextManager[tuple[FeatureSpec, Encode]]]
EntryKey = tuple[View, str]

_PROBLEMS_SHOWN = 10


class Sync:
    def __init__(self, request: SyncRequest, store: Store | None = None) -> None:
        self.request, dataset = request, request.source
        if not isinstance(dataset, Dataset):
            dataset = read_source(dataset, request.videos, request.first_cycles)
        self.store = store or Store(request.store, request.labels or dataset.labels)
        if not (request.videos or isinstance(request.source, Dataset)) and self.store.exists():
            dataset = with_remembered_videos(self.store, dataset)
        self.dataset = dataset.with_fps(request.fps)
        self._views = views_of(request.plans)
        self._stored_views = self.store.views() if self.store.exists() else []
        for view in self._views:
            if request.grid and view in self._stored_views:
                self.store.require_grid(view, request.grid)
        self._made: set[EntryKey] = set()
        self._errors: dict[EntryKey, VideoError] = {}
        self._miscounted: set[str] = set()  # The contents whose numbers of frames were wrong.
        self._devices: set[str] = set()
        self._changes: dict[str, Change] = {}
        self._proposals: Proposals | None = None
        if request.propose:
            kept = () if request.replace else self.store.label_set().rows.values()
            self._proposals = Proposals(request.propose, kept)

    def run(
        self, probe: Probe, start: StartEncoder, thorough_probe: Probe | None = None
    ) -> SyncResult:
        """Store the views that are lacking. Videos that fail are in the result, not raised."""
        resolved = self._resolve(probe)
        self._store_lacking(resolved, start)
        if self._miscounted:
            # Their numbers of frames were wrong, so they are measured again by decoding.
            self._errors = {
                key: error
                for key, error in self._errors.items()
                if not isinstance(error, MiscountError)
            }
            resolved = self._resolve(thorough_probe or probe)
            self._store_lacking(resolved, start)
        return self._summary(resolved)

    def freshness(self) -> Freshness:
        """Tell whether `run` would change anything, without opening a video or writing.

        If only labels would change, they are applied to `self.store` in memory, so that later
        stages are checked against them.
        """
        if not self.store.exists():
            return Freshness("missing", f"{self.store.location} has not been extracted")
        resolved = self._resolve(refuse_probe)
        revision = resolved.relabel(self.store.label_set())
        if problems := self._problems(resolved):
            return Freshness(
                "stale", f"{first_few([p.id for p in problems])}: {problems[0].reason}"
            )
        if awaiting := self._awaiting_proposals(resolved):
            return Freshness(
                "stale", f"no first cycle is proposed yet for {first_few([*awaiting])}"
            )
        if lacking := self._lacking(resolved):
            ids = first_few(sorted({video.id for video in lacking.values()}))
            views = ", ".join(sorted({view.name for view, _ in lacking}))
            return Freshness("stale", f"the store lacks {views} of {ids}")
        if changed := revision.ids():
            self.store.label_set().apply(revision)
            reason = f"the labels of {first_few(changed)} changed; nothing needs encoding"
            return LabelsOnly("stale", reason)
        return FRESH

    def needs(self, probe: Probe, spec: FeatureSpec | None, guess: float | None) -> Needs:
        """Estimate what `run` would take. `guess` is the seconds per token, used if never timed."""
        resolved = self._resolve(probe)
        lacking, size = self._lacking(resolved), None
        rate = spec.dense_rate if spec else DENSE_RATE
        tokens = sum(view.cut(video, rate).tokens for (view, _), video in lacking.items())
        if spec:
            size = sum(entry.size(spec) for entry in self._plan(resolved, spec).values())
        elif not lacking:
            size = 0
        missing = [problem.describe() for problem in self._problems(resolved)]
        if missing[_PROBLEMS_SHOWN:]:
            missing[_PROBLEMS_SHOWN:] = [f"{len(missing) - _PROBLEMS_SHOWN:,} more videos"]
        try:
            self.store.require_space(size or 0)
        except PipelineError as error:
            missing.append(str(error))
        seconds = timings.estimate_seconds(_timing_key(spec), tokens) if spec else None
        timed_here = seconds is not None
        if not timed_here and (guess or not tokens):
            seconds = (guess or 0) * tokens
        videos = counted(len({video.id for video in lacking.values()}), "video")
        work = f"{counted(tokens, 'token')} of {videos}"
        if awaiting := self._awaiting_proposals(resolved):
            work += f", and more once builtin has counted {counted(len(awaiting), 'video')}"
        return Needs(work, seconds, size, timed_here, missing)

    def _resolve(self, probe: Probe) -> ResolvedSource:
        resolved = ResolvedSource(
            self.request, self.dataset, self.store, self._views, probe, self._miscounted
        )
        if self._proposals:
            resolved.add_proposals(self._proposals.cycles)
        resolved.relabel(self.store.label_set())
        return resolved

    def _awaiting_proposals(self, resolved: ResolvedSource) -> dict[str, Video]:
        """The rows whose first cycle is still to be proposed."""
        return {
            name: video
            for name, video in resolved.labelling.accepted.items()
            if self._proposals and name in resolved.survey.found and awaits_proposal(video)
        }

    def _entries(self, resolved: ResolvedSource) -> dict[str, dict[EntryKey, Video]]:
        """The entries that each found and accepted row needs."""
        return {
            name: {(view, view.key(video)): video for view in self._views if view.exists_for(video)}
            for name, video in resolved.labelling.accepted.items()
            if name in resolved.survey.found
        }

    def _lacking(self, resolved: ResolvedSource) -> dict[EntryKey, Video]:
        return {
            (view, key): video
            for entries in self._entries(resolved).values()
            for (view, key), video in entries.items()
            if key not in self.store.keys(view) and (view, key) not in self._errors
        }

    def _store_lacking(self, resolved: ResolvedSource, start: StartEncoder) -> None:
        store = self.store
        if self._proposals and (awaiting := self._awaiting_proposals(resolved)):
            self._proposals.make(self.dataset, awaiting)
            resolved.add_proposals(self._proposals.cycles)
            resolved.relabel(store.label_set())
        lacking = self._lacking(resolved)
        # Even an empty shard makes its store, so that all of them can be merged.
        if lacking or (self.request.shard and not store.exists()):
            paths = {resolved.survey.files[video.content][0]: None for video in lacking.values()}
            with start(list(paths)) as (spec, encode):
                self._encode(self._prepare_jobs(resolved, spec), spec, encode)
        elif store.exists():
            self._label(resolved)
        if store.exists():
            store.commit()

    def _encode(self, jobs: list[Job], spec: FeatureSpec, encode: Encode) -> None:
        tokens = sum(job.tokens for job in jobs)
        writers = max(3, allotted_cores() // 4)  # They mostly wait for the disk.
        with (
            timings.recording(_timing_key(spec), tokens) as record,
            progress("Extracting features", tokens) as show,
        ):

            def advance(done: int) -> None:
                record(done)
                show(done)

            with closing(encode(jobs, advance)) as results:
                for job, error in in_parallel(self._write, results, writers, finish=True):
                    if isinstance(error, MiscountError):
                        self._miscounted.add(job.content)
                    if error:
                        self._errors |= {entry.key: error for entry in job.entries}

    def _prepare_jobs(self, resolved: ResolvedSource, spec: FeatureSpec) -> list[Job]:
        """Check that the new features fit the store, write the labels, and return the jobs."""
        store = self.store
        if store.exists():
            store.require_spec(spec)
        planned = self._plan(resolved, spec)
        size = sum(entry.size(spec) for entry in planned.values())
        store.require_space(size)
        videos = counted(len({entry.video.id for entry in planned.values()}), "video")
        log.info("The features of %s need up to %s of disk.", videos, megabytes(size))
        store.prepare(spec, {view: self._pooling(view, spec) for view, _ in planned})
        self._label(resolved)  # If another writer came first, fewer rows may be accepted now.
        self._made |= planned.keys()
        accepted = [planned[key] for key in self._lacking(resolved) if key in planned]
        return jobs_for(accepted, resolved.survey.files)

    def _pooling(self, view: View, spec: FeatureSpec) -> Pooling:
        if view in self._stored_views:
            return self.store.pooling(view)
        return (choose_grid(view, spec, self.request.grid),)

    def _plan(self, resolved: ResolvedSource, spec: FeatureSpec) -> dict[EntryKey, PlannedEntry]:
        grids = {view: self._pooling(view, spec)[0] for view in self._views}
        planned = {}
        for (view, key), video in self._lacking(resolved).items():
            try:
                entry = PlannedEntry(video, view, view.cut(video, spec.dense_rate), grids[view])
                entry.require_size(spec, "cut it into segments, or use a smaller --grid")
                planned[view, key] = entry
            except VideoError as error:
                self._errors[view, key] = error
        return planned

    def _label(self, resolved: ResolvedSource) -> None:
        # A second revision only corrects the lengths of videos, so it is not reported.
        changes = revise(self.store, resolved.relabel, quiet=bool(self._changes))
        self._changes = {change.id: change for change in changes} | self._changes
        remember_source(self.store, self.dataset, bool(resolved.survey.missing))
        if others := resolved.labelling.unlisted_ids():
            log.info(
                "Other sources have also stored %s; --prune drops those rows.", first_few(others)
            )

    def _write(self, result: JobResult) -> tuple[Job, VideoError | None]:
        self._devices.update(result.devices)
        try:
            if not result.error:
                for entry, features in zip(result.job.entries, result.features, strict=True):
                    self.store.write(entry.video, entry.view, entry.cut, features, result.made_by)
        except VideoError as error:
            return result.job, error
        return result.job, result.error

    def _problems(self, resolved: ResolvedSource) -> list[Problem]:
        reasons: dict[str, object] = dict(resolved.labelling.refused)
        reasons |= self._proposals.failed if self._proposals else {}
        if self._errors:
            for name, entries in self._entries(resolved).items():
                if failed := [key for key in entries if key in self._errors]:
                    reasons[name] = self._errors[failed[0]]
        rows = (row for row in self.dataset.rows if row.id in reasons)
        problems = {} if self.request.skip_missing else resolved.survey.missing
        problems = problems | resolved.failed | {r.id: r.explain(reasons[r.id]) for r in rows}
        return [Problem(name, reason) for name, reason in problems.items()]

    def _summary(self, resolved: ResolvedSource) -> SyncResult:
        survey, problems = resolved.survey, self._problems(resolved)
        failed = {problem.id for problem in problems}
        done = {name: keys for name, keys in self._entries(resolved).items() if name not in failed}
        stored = [keys for keys in done.values() if keys]
        made = {name for name, keys in done.items() if not self._made.isdisjoint(keys)}
        unmarked = [
            name
            for name in done
            if CYCLE in self._views and not CYCLE.exists_for(resolved.labelling.accepted[name])
        ]
        without_rate = [
            row.id
            for row in resolved.selected
            if row.id in made and not row.fps and is_image_sequence(row.path)
        ]
        if without_rate:
            rate = resolved.videos[without_rate[0]].fps
            log.info(
                "Taking %g frames a second for %s; --fps sets it.", rate, first_few(without_rate)
            )
        if unmarked:
            log.info("No first cycle, so no fca view, for %s.", first_few(unmarked))
        warn_overruled(resolved.labelling.overruled, "--replace takes this source's")
        if survey.repairs:
            repaired = counted(len(survey.repairs), "fault")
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


def _timing_key(spec: FeatureSpec) -> str:
    return f"extraction/{spec.name}/{spec.channels}"
