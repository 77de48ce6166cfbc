"""A project: a pipeline.yaml, and the stages that bring its stores, runs and scores up to date.

`pipeline --help` imports this module, so the slow imports are inside its functions.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data import defaults

if TYPE_CHECKING:
    from data.sources.reading import AnyPath
    from workflows.project.scheduling import Stages


def status(config: AnyPath = defaults.PROJECT) -> Stages:
    """Say for each stage of a pipeline.yaml whether it is fresh, and why not."""
    from workflows.project.config import Project
    from workflows.project.scheduling import check_all
    from workflows.project.stages import stages_of

    return check_all(stages_of(Project(Path(config)), {}))


def run(
    config: AnyPath = defaults.PROJECT,
    dry_run: bool = False,
    force: bool = False,
    keep_going: bool = False,
    allow_outside: bool = False,
    jobs: int | None = None,
    curves: Sequence[str] = (),
    **encoding: Any,
) -> Stages:
    """Bring a pipeline.yaml up to date. `encoding` takes `device`, `precision` and `ray`."""
    from workflows.project.config import Project
    from workflows.project.scheduling import bring_up_to_date
    from workflows.project.stages import stages_of
    from workflows.project.tables import with_tables

    project = Project(Path(config))
    if not (dry_run or allow_outside):
        project.require_inside()
    stages = stages_of(project, encoding, force=force, jobs=jobs, curves=curves)
    result = bring_up_to_date(stages, dry_run, force, keep_going)
    return result if dry_run else with_tables(project, result)
