"""A project's first stages: extracting each dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

from data import defaults
from data.errors import PipelineError
from data.sync.proposals import Propose
from extract.extraction import ExtractRequest, extract, extraction_freshness, extraction_needs
from workflows.project.project import Project
from workflows.project.stages import Stage

_FAILURES_SHOWN = 10


def extraction_stage(
    project: Project,
    dataset: str,
    plans: Sequence[str],
    encoding: Mapping[str, Any],
    propose: Propose,
) -> Stage:
    spec, store = project.datasets[dataset], project.store(dataset)

    def request() -> ExtractRequest:
        project.require_own_labels(dataset)
        return ExtractRequest(
            project.source(dataset),
            str(store.path),
            plans or defaults.DEFAULT_PLANS,
            encoder=store.encoder,
            weights=store.weights,
            grid=store.grid,
            propose=propose if spec.propose_first_cycles else None,
            labels=spec.labels,
            skip_missing=spec.skip_missing,
            prune=True,
            **encoding,
        )

    def perform() -> None:
        try:
            if failed := extract(request()).failed[:_FAILURES_SHOWN]:
                raise PipelineError("; ".join(f"{p.id}: {p.reason}" for p in failed))
        finally:
            project.opened.cache_clear()

    return Stage(
        f"extract:{dataset}",
        lambda: extraction_freshness(request(), project.opened(dataset)),
        perform,
        needs=lambda: extraction_needs(request()),
    )
