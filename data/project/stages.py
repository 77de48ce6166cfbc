"""Stages, what each waits for, and doing only those that are stale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from data.errors import PipelineError
from data.project.freshness import Freshness, LabelsOnly
from data.support.console import lines, log, table


@dataclass(frozen=True)
class Stage:
    name: str
    check: Callable[[], Freshness]
    perform: Callable[[], object]
    after: Sequence[str] = ()  # Names of stages that are earlier in the list.


class StageState(msgspec.Struct, omit_defaults=True):
    name: str
    state: str  # as it was found
    reason: str
    action: str | None = None  # `none`, `would run`, `ran`, `failed` or `skipped`
    error: str | None = None


class SavedTable(msgspec.Struct):
    name: str  # of its evaluation; blank for the runs that none names
    text: str
    files: list[str]


class Stages(msgspec.Struct, omit_defaults=True):
    stages: list[StageState]
    tables: list[SavedTable] = []

    @property
    def failed(self) -> bool:
        return any(stage.action in {"failed", "skipped"} for stage in self.stages)

    def describe(self) -> str:
        rows = [
            (s.name, s.state if s.action in {None, "none"} else s.action, s.error or s.reason)
            for s in self.stages
        ]
        parts = [table(["stage", "state", "why"], rows)]
        for one in self.tables:
            saved = one.files and lines(f"Saved as {', '.join(one.files)}")
            parts.append("\n".join(filter(None, [lines(one.name), one.text, saved or ""])))
        return "\n\n".join(parts)


def status(stages: Sequence[Stage]) -> Stages:
    states, unsettled = [], set()
    for stage in stages:
        found = _check(stage)
        awaited = [name for name in stage.after if name in unsettled]
        if awaited and found.state != "missing":
            found = Freshness("stale", f"it waits for {awaited[0]}")
        if found.state != "fresh" and not isinstance(found, LabelsOnly):
            unsettled.add(stage.name)
        states.append(StageState(stage.name, found.state, found.reason))
    return Stages(states)


def bring_up_to_date(
    stages: Sequence[Stage], dry_run: bool = False, force: bool = False, keep_going: bool = False
) -> Stages:
    """Each stage is judged when its turn comes, so one whose inputs came out the same is spared."""
    if dry_run:
        planned = status(stages)
        for state in planned.stages:
            state.action = "would run" if force or state.state != "fresh" else "none"
        return planned
    states: list[StageState] = []
    broken: dict[str, str] = {}  # Stages that did not finish, and the failure behind each.
    for stage in stages:
        causes = [
            broken[name] for name in (stage.after if keep_going else broken) if name in broken
        ]
        if causes:
            broken[stage.name] = causes[0]
            states.append(StageState(stage.name, "stale", f"{causes[0]} failed", "skipped"))
            continue
        found = _check(stage)
        states.append(state := StageState(stage.name, found.state, found.reason, "none"))
        if force or found.state != "fresh":
            log.info("%s: %s", stage.name, "forced" if force else found.reason)
            try:
                stage.perform()
                state.action = "ran"
            except PipelineError as error:
                log.error("%s failed: %s", stage.name, error)
                state.action, state.error, broken[stage.name] = "failed", str(error), stage.name
    return Stages(states)


def _check(stage: Stage) -> Freshness:
    try:
        return stage.check()
    except PipelineError as error:
        return Freshness("stale", str(error))
