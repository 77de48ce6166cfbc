"""Turning what a user names (a video, a folder, a manifest or a benchmark) into rows."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from data import tables
from data.benchmarks import read_benchmark
from data.console import log
from data.errors import PipelineError
from data.folders import VIDEO_SUFFIXES, find_videos
from data.manifest import read_manifest, with_first_cycles
from data.rows import Dataset, Row, with_final_ids

AnyPath = str | os.PathLike[str]


def read_source(
    source: AnyPath,
    videos: AnyPath | None = None,
    first_cycles: AnyPath | None = None,
    suffixes: Collection[str] = VIDEO_SUFFIXES,
) -> Dataset:
    """Read a source's labels, and none of its videos. `videos` is where they lie, if elsewhere."""
    path = Path(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100 (links keep their names)
    folder = Path(videos).expanduser().absolute() if videos else None
    if not path.exists():
        raise PipelineError(f"{source}: no such file or folder. Check the path.")
    if folder and not folder.is_dir():
        raise PipelineError(f"{videos}: no such folder. --videos names the folder of the videos.")
    if path.is_dir():
        dataset = read_benchmark(path, folder, suffixes) or _read_folder(path, suffixes)
    elif path.suffix.lower() in tables.SUFFIXES:
        dataset = Dataset(path.name, read_manifest(path, folder))
    elif path.suffix.lower() in {".xls", ".ods", ".numbers"}:
        raise PipelineError(f"{source} cannot be read as labels. Save it as .xlsx or .csv.")
    else:
        dataset = Dataset(path.name, [Row(path.name, path)], labelled=False)
    if not dataset.rows:
        raise PipelineError(f"{source} lists no videos. Name a video, their folder or a manifest.")
    dataset = replace(dataset, rows=with_final_ids(dataset.rows), location=path)
    if first_cycles:
        rows = with_first_cycles(dataset.rows, Path(first_cycles).expanduser())
        return replace(dataset, rows=rows, labelled=True)
    return dataset


def _read_folder(folder: Path, suffixes: Collection[str]) -> Dataset:
    found = find_videos(folder, suffixes)
    if found.others:
        kinds = sorted({path.suffix.lower() or "no suffix" for path in found.others})
        hint = " For labels, name the manifest as SOURCE." if {".csv", ".xlsx"} & {*kinds} else ""
        log.info("Passed over %d other files (%s).%s", len(found.others), ", ".join(kinds), hint)
    rows = [
        Row(folder.name if path == folder else path.relative_to(folder).as_posix(), path)
        for path in found.videos
    ]
    return Dataset(folder.name, rows, labelled=False)
