"""The exact command that adds a plan to a store. Its paths live in the cache, never in a store."""

import hashlib
import os
import shlex
from contextlib import suppress
from pathlib import Path

import msgspec

from data import defaults
from data.records import IMPORTED
from data.sources.rows import Dataset
from data.store.store import Store
from data.support import files


def remember(store: Store, dataset: Dataset, skip_missing: bool) -> None:
    arguments = [str(dataset.location), *dataset.options, *["--skip-missing"] * skip_missing]
    with suppress(OSError, UnicodeError):
        if _recall(store, dataset.name) != arguments:
            files.write_whole(_note(store, dataset.name), msgspec.json.encode(arguments))


def extract_command(store: Store, plan: str) -> str:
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


def _recall(store: Store, source: str) -> list[str]:
    with suppress(OSError, msgspec.DecodeError):
        arguments = msgspec.json.decode(_note(store, source).read_bytes(), type=list[str])
        if Path(arguments[0]).exists():
            return arguments
    return [source]


def _note(store: Store, source: str) -> Path:
    name = repr([str(Path(store.location).resolve()), store.labels, source]).encode()
    return files.cache_folder() / "sources" / f"{hashlib.sha256(name).hexdigest()[:32]}.json"
