"""The paths and options with which a store's sources were read. Only the cache holds them."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from data import defaults
from data.errors import PipelineError
from data.records import IMPORTED
from data.sources.reading import read_source
from data.sources.rows import Dataset
from data.store.store import Store
from data.support import cache
from data.support.console import log


def remember_source(store: Store, dataset: Dataset, skip_missing: bool) -> None:
    arguments = [str(dataset.location), *dataset.options, *["--skip-missing"] * skip_missing]
    if _recall(store, dataset.name) != arguments:
        cache.remember("sources", _key(store, dataset.name), [*map(os.fsencode, arguments)])


def remembered_source(store: Store, source: str) -> Dataset | None:
    """Read a source again, if it was extracted on this machine and is still there."""
    location, *options = _recall(store, source)
    with suppress(PipelineError, OSError):
        return None if location == source else read_source(location, _videos_in(options))
    return None


def with_remembered_videos(store: Store, dataset: Dataset) -> Dataset:
    """Read a source with the `--videos` of its last extraction, if that finds more videos."""
    location, *options = _recall(store, dataset.name)
    folder = _videos_in(options)
    if location != str(dataset.location) or not folder or not Path(folder).is_dir():
        return dataset
    again = read_source(location, folder, dataset.first_cycles)
    if _videos_present(again) <= _videos_present(dataset):
        return dataset
    log.info("Taking the videos from %s, as before; --videos names another folder.", folder)
    return again


def extract_command(store: Store, plan: str) -> str:
    """The command that adds a plan's views to a store, for use in a message."""
    verb = "store import" if store.kind.encoder == IMPORTED else "extract"
    options = ["--store", store.location, "--plan", plan]
    options += ["--labels", store.labels] * (store.labels != defaults.LABELS)
    sources = sorted({row.source for row in store.rows().values()} - {""}) or ["SOURCE"]
    here = f"{Path.cwd()}{os.sep}"
    lines = (
        shlex.join([*(word.removeprefix(here) for word in _recall(store, source)), *options])
        for source in sources[:3]
    )
    return " and ".join(f"`pipeline {verb} {line}`" for line in lines)


def _videos_in(options: list[str]) -> str | None:
    return options[options.index("--videos") + 1] if "--videos" in options else None


def _videos_present(dataset: Dataset) -> int:
    return sum(os.path.exists(row.path) for row in dataset.rows)  # noqa: PTH110 (it never raises)


def _recall(store: Store, source: str) -> list[str]:
    arguments = [*map(os.fsdecode, cache.recall("sources", _key(store, source), list[bytes]) or [])]
    return arguments if arguments and Path(arguments[0]).exists() else [source]


def _key(store: Store, source: str) -> str:
    return repr([str(Path(store.location).resolve()), store.labels, source])
