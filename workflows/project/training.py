"""Trains a project's runs, one after another or in parallel on several GPUs or cores."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace

from data.errors import PipelineError, UsageError
from data.records import Video
from data.sources.rows import Row
from data.store.store import open_store
from data.support import memory, timings
from data.support.console import log, progress
from data.support.devices import devices_for_workers
from data.support.parallel import cores
from data.support.processes import run_in_processes
from data.support.stage_status import Needs
from data.support.words import counted
from heads.request import TrainRequest
from heads.runs.folder import UNFINISHED
from heads.settings import validate
from heads.training import plan_training, train
from heads.training.workload import Workload
from workflows.project.config import PlannedRun, Project
from workflows.project.scheduling import Outcomes

_WORTHWHILE_CORE_SECONDS = 30  # Less work does not repay the start of the processes.
_PROCESS_BYTES = 1 << 30  # the memory that trains a light head, without its cache


@dataclass(frozen=True)
class TrainingOptions:
    """The training options that come from the command line, and never from pipeline.yaml."""

    force: bool = False
    device: str | None = None
    jobs: int | None = None
    curves: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise UsageError(f"Jobs are 1 or more, not {self.jobs}.")


@dataclass(frozen=True)
class _Training:
    """One run's training, which can be sent to another process."""

    request: TrainRequest
    workload: Workload
    force: bool
    threads: int
    processes: int = 1  # that train at the same time

    def __call__(self, device: str | None = None) -> None:
        request = _with_settings(self.request, {"device": device} if device else {})
        is_resumed = (request.folder / UNFINISHED).exists()
        visits = 0 if is_resumed else self.workload.visits * self.processes
        with timings.recording(self.workload.kind, visits) as timed, _on_threads(self.threads):
            train(request, self.force, by_project=True, after_epoch=timed)


class Trainings:
    def __init__(self, project: Project, options: TrainingOptions) -> None:
        self.project, self.options = project, options
        self._planned: dict[str, PlannedRun] = {}  # by the names of their stages
        self._rows = functools.cache(self._read_rows)

    def add(self, stage: str, planned: PlannedRun) -> TrainRequest:
        self._planned[stage] = planned
        validate(request := self._request(planned))
        return request

    def perform(self, stage: str) -> None:
        self._training(stage)()

    def needs(self, stage: str) -> Needs:
        planned = self._planned[stage]
        dataset = planned.spec.dataset
        store, grid = self.project.opened(dataset), self.project.store(dataset).grid
        processes = min(len(self._planned), self.options.jobs or cores())
        workload = self._workload(planned)
        if not self.project.datasets[dataset].source:  # No stage will add what the store lacks.
            plan_training(self._request(planned), store)
        return workload.needs(store, grid, processes)

    def perform_in_parallel(self, stages: Sequence[str], keep_going: bool) -> Outcomes:
        """Train the stages in several processes if that is faster. Otherwise yield nothing."""
        trainings = {}
        for stage in stages:
            with suppress(PipelineError):  # The error is reported when the stage runs alone.
                if "device" not in self._planned[stage].settings:
                    trainings[stage] = self._training(stage)
        if len(devices := self._devices([one.workload for one in trainings.values()])) < 2:
            return
        spare = memory.cache_megabytes() // len(devices)
        tasks = {
            stage: replace(
                training,
                request=_with_settings(
                    training.request, {"cache_mb": spare} | dict(training.request.settings)
                ),
                processes=len(devices),
            )
            for stage, training in trainings.items()
        }
        runs, names = counted(len(tasks), "run"), ", ".join(dict.fromkeys(devices))
        log.info("Training %s, %d at a time, on %s.", runs, len(devices), names)
        with (
            progress("Training runs", len(tasks)) as advance,
            closing(run_in_processes(tasks, devices, keep_going)) as outcomes,
        ):
            for stage, error in outcomes:
                advance()
                if not error:
                    log.info("%s: Done.", stage)
                yield stage, error

    def _devices(self, workloads: Sequence[Workload]) -> list[str]:
        """Return a device for each process to start."""
        jobs = self.options.jobs
        is_short = sum(one.core_seconds for one in workloads) < _WORTHWHILE_CORE_SECONDS
        if len(workloads) < 2 or jobs == 1 or (is_short and not jobs):
            return []
        import torch

        devices = devices_for_workers(self.options.device, torch, len(workloads))
        if not devices:
            return []
        if not jobs and devices != ["cpu"]:
            jobs = len(devices)
        elif not jobs:
            fitting = memory.available_bytes() // 2 // _PROCESS_BYTES  # Caches take the rest.
            jobs = 1 if any(one.is_heavy for one in workloads) else min(cores(), fitting)
        return [devices[number % len(devices)] for number in range(min(jobs, len(workloads)))]

    def _request(self, planned: PlannedRun) -> TrainRequest:
        spec, device = planned.spec, self.options.device
        settings = ({"device": device} if device else {}) | planned.settings
        store = str(self.project.store(spec.dataset).path)
        return TrainRequest(
            store, spec.head, planned.folder, None, spec.preset, settings, self.options.curves
        )

    def _training(self, stage: str) -> _Training:
        planned = self._planned[stage]
        labels = self.project.opened(planned.spec.dataset).labels
        request = replace(self._request(planned), labels=labels)
        workload = self._workload(planned)
        return _Training(request, workload, self.options.force, self._threads(workload))

    def _threads(self, workload: Workload) -> int:
        """The weights depend on this number, so it is the same whatever `jobs` or staleness."""
        import torch

        usual = torch.get_num_threads()
        if workload.is_heavy or len(self._planned) == 1:
            return usual
        return max(1, min(usual, cores() // len(self._planned)))

    def _workload(self, planned: PlannedRun) -> Workload:
        rows = self._rows(planned.spec.dataset)
        return Workload.of(planned.spec.head, validate(self._request(planned)), rows)

    def _read_rows(self, dataset: str) -> Sequence[Row | Video]:
        spec = self.project.datasets[dataset]
        if not spec.source:
            return open_store(self.project.opened(dataset).location, spec.labels).videos()
        listed = self.project.source(dataset).rows
        return [row for row in listed if not spec.skip_missing or row.path.exists()]


@contextmanager
def _on_threads(number: int) -> Iterator[None]:
    import torch

    with ExitStack() as stack:
        if (before := torch.get_num_threads()) != number:
            stack.callback(torch.set_num_threads, before)
            torch.set_num_threads(number)
        yield


def _with_settings(request: TrainRequest, settings: dict[str, object]) -> TrainRequest:
    return replace(request, settings={**request.settings, **settings})
