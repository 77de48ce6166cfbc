"""Check which stages are stale, and run them in the order of their dependencies."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

import msgspec

from data.errors import PipelineError
from data.support.console import lines, log, table
from data.support.stage_status import Freshness, LabelsOnly, Needs, total_of

# The name of each stage that has ended, and its error if it failed.
Outcomes = Generator[tuple[str, PipelineError | None], None, None]
# It takes the names of stale stages and `keep_going`, and runs some or all of them in parallel.
ParallelRunner = Callable[[Sequence[str], bool], Outcomes]

_GUESSED = "* From the pace of another CPU: such work has not been timed on this machine yet."


@dataclass(frozen=True)
class Stage:
    name: str
    check: Callable[[], Freshness]
    perform: Callable[[], object]
    after: Sequence[str] = ()  # Names of stages that are earlier in the list.
    needs: Callable[[], Needs] | None = None
    parallel_runner: ParallelRunner | None = None


class StageState(msgspec.Struct, omit_defaults=True):
    name: str
    state: str  # `fresh`, `stale` or `missing`, before the stage ran
    reason: str
    action: str | None = None  # `none`, `would run`, `ran`, `failed` or `skipped`
    error: str | None = None
    needs: Needs | None = None  # in a dry run


class SavedTable(msgspec.Struct):
    name: str  # of its evaluation; blank for the runs that are in no evaluation
    text: str
    files: list[str]


class Stages(msgspec.Struct, omit_defaults=True):
    stages: list[StageState]
    tables: list[SavedTable] = []
    needs: Needs | None = None  # of a dry run's stages together

    @property
    def failed(self) -> bool:
        return any(stage.action in {"failed", "skipped"} for stage in self.stages)

    def describe(self) -> str:
        rows = [
            (s.name, s.state if s.action in {None, "none"} else s.action, s.error or s.reason)
            for s in self.stages
        ]
        parts = [table(["stage", "state", "why"], rows)]
        if self.needs:
            parts.append(self._describe_needs(self.needs))
        for one in self.tables:
            saved = one.files and lines(f"Saved as {', '.join(one.files)}")
            parts.append("\n".join(filter(None, [lines(one.name), one.text, saved or ""])))
        return "\n\n".join(parts)

    def _describe_needs(self, total: Needs) -> str:
        rows = [(s.name, *s.needs.describe()) for s in self.stages if s.needs]
        text = table(["stage", "work", "time", "disk"], [*rows, ("in all", *total.describe())])
        guess = [] if total.timed_here else [_GUESSED]
        return "\n".join([text, *guess, *(lines(f"Missing: {one}") for one in total.missing)])


def check_all(stages: Sequence[Stage]) -> Stages:
    states, will_change = [], set()
    for stage in stages:
        found = _check(stage)
        awaited = [name for name in stage.after if name in will_change]
        if awaited and found.state != "missing":
            found = Freshness("stale", f"it waits for {awaited[0]}")
        if found.state != "fresh" and not isinstance(found, LabelsOnly):
            will_change.add(stage.name)
        states.append(StageState(stage.name, found.state, found.reason))
    return Stages(states)


def bring_up_to_date(
    stages: Sequence[Stage], dry_run: bool = False, force: bool = False, keep_going: bool = False
) -> Stages:
    """A stage is checked just before it would run, and skipped if its inputs are unchanged."""
    if dry_run:
        return _dry_run(stages, force)
    states: dict[str, StageState] = {}
    broken: dict[str, str] = {}  # For each stage that did not finish, the stage that failed.
    tried: list[ParallelRunner] = []

    def record(name: str, found: Freshness, error: PipelineError | None) -> None:
        states[name] = StageState(name, found.state, found.reason, "ran")
        if error:
            log.error("%s failed: %s", name, error)
            states[name].action, states[name].error, broken[name] = "failed", str(error), name

    def run_in_parallel(runner: ParallelRunner) -> None:
        """Run in parallel all the stages of one kind whose inputs are ready."""
        unfinished = {stage.name for stage in stages} - (states.keys() - broken.keys())
        alike = [stage for stage in stages if stage.parallel_runner == runner]
        ready = [stage for stage in alike if unfinished.isdisjoint(stage.after)]
        found = {stage.name: _check(stage) for stage in ready if stage.name not in states}
        due = [name for name, one in found.items() if force or one.state != "fresh"]
        with closing(runner(due, keep_going)) as outcomes:
            for name, error in outcomes:
                record(name, found[name], error)

    def run_stage(stage: Stage) -> None:
        causes = [broken[n] for n in (stage.after if keep_going else broken) if n in broken]
        if causes:
            broken[stage.name] = causes[0]
            states[stage.name] = StageState(stage.name, "stale", f"{causes[0]} failed", "skipped")
        elif (found := _check(stage)).state == "fresh" and not force:
            states[stage.name] = StageState(stage.name, found.state, found.reason, "none")
        elif stage.parallel_runner and stage.parallel_runner not in tried:
            tried.append(stage.parallel_runner)
            run_in_parallel(stage.parallel_runner)
        else:
            log.info("%s: %s", stage.name, "forced" if force else found.reason)
            record(stage.name, found, _perform(stage))

    for stage in stages:
        while stage.name not in states:
            run_stage(stage)
    return Stages([states[stage.name] for stage in stages])


def _dry_run(stages: Sequence[Stage], force: bool) -> Stages:
    planned = check_all(stages)
    for stage, state in zip(stages, planned.stages, strict=True):
        state.action = "would run" if force or state.state != "fresh" else "none"
        if stage.needs and state.action != "none":
            try:
                state.needs = stage.needs()
            except PipelineError as error:
                state.needs = Needs("?", missing=[str(error)])
    if parts := [state.needs for state in planned.stages if state.needs]:
        planned.needs = total_of(parts)
    return planned


def _perform(stage: Stage) -> PipelineError | None:
    try:
        stage.perform()
    except PipelineError as error:
        return error
    return None


def _check(stage: Stage) -> Freshness:
    try:
        return stage.check()
    except PipelineError as error:
        return Freshness("stale", str(error))
