"""Turning what a user names (a video, a folder, a manifest or a benchmark) into rows."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from data.errors import PipelineError
from data.sources import tables
from data.sources.annotations import Annotation, dataset_of
from data.sources.benchmarks import read_benchmark
from data.sources.first_cycles import with_first_cycles
from data.sources.folders import VIDEO_SUFFIXES, find_videos
from data.sources.labelling_tools import boris, cvat, elan, label_studio, ovr, via
from data.sources.manifest import read_manifest
from data.sources.placement import REPAIRABLE
from data.sources.rows import SPLITS, Dataset, Row, with_final_ids
from data.sources.video_names import VideoFinder, home_folders, without_home
from data.support.console import log
from data.support.words import counted

AnyPath = str | os.PathLike[str]

_LABEL_SUFFIXES = {*tables.SUFFIXES, ".json", ".eaf", ".xml"}
_ADVICE = {
    ".boris": "is a BORIS project. Export its aggregated events.",
    ".zip": "is an archive. Unpack it, and name the folder or the file of labels in it.",
} | dict.fromkeys(
    [".xls", ".ods", ".numbers"], "cannot be read as labels. Save it as .xlsx or .csv."
)


def read_source(
    source: AnyPath,
    videos: AnyPath | None = None,
    first_cycles: AnyPath | None = None,
    suffixes: Collection[str] = VIDEO_SUFFIXES,
) -> Dataset:
    """Read a source's labels, and none of its videos. `videos` is their folder, if another."""
    path = Path(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100 (links keep their names)
    folder = Path(videos).expanduser().absolute() if videos else None
    if not path.exists():
        raise PipelineError(f"{source}: no such file or folder. Check the path.")
    if folder and not folder.is_dir():
        raise PipelineError(f"{videos}: no such folder. --videos names the folder of the videos.")
    if path.is_dir():
        dataset = read_benchmark(path, folder, suffixes) or _read_folder(path, suffixes)
    elif path.suffix.lower() in _LABEL_SUFFIXES:
        try:
            dataset = _read_labels(path, VideoFinder(path.parent, folder, suffixes))
        except (msgspec.DecodeError, RecursionError) as error:
            raise PipelineError(f"{path} cannot be read ({error}). Export it again.") from error
    elif advice := _ADVICE.get(path.suffix.lower()):
        raise PipelineError(f"{source} {advice}")
    else:
        dataset = Dataset(path.name, [Row(path.name, path)])
    if not dataset.rows:
        raise PipelineError(f"{source} lists no videos. Name a video, their folder or a manifest.")
    if unusual := {row.split for row in dataset.rows if row.split} - set(SPLITS):
        log.warning("%s: splits other than train, val and test: %s.", path.name, sorted(unusual))
    rows, options = _with_private_ids(dataset.rows), ["--videos", str(folder)] if folder else []
    if first_cycles:
        table = Path(first_cycles).expanduser().absolute()
        rows, options = with_first_cycles(rows, table), [*options, "--first-cycles", str(table)]
        dataset = replace(dataset, first_cycles=table)
    name = without_home(dataset.name, path, home_folders())
    return replace(dataset, name=name, rows=rows, location=path, options=tuple(options))


def read_sources(
    sources: AnyPath | Sequence[AnyPath],
    videos: AnyPath | None,
    first_cycles: AnyPath | None,
) -> Dataset:
    """Join sources for counting. One that cannot be read becomes a row that fails."""
    datasets = {}
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        try:
            datasets[Path(source)] = read_source(source, videos)
        except PipelineError as error:
            # Its path is shown as it was typed, since the mistake may be there.
            fault = str(error).removeprefix(f"{source}: ")
            row = Row(os.fspath(source), Path(source), fault=fault, id_suffix="")
            datasets[Path(source)] = Dataset(Path(source).name, with_final_ids([row]))
    uses = Counter(row.id for dataset in datasets.values() for row in dataset.rows)
    rows = []
    for source, dataset in datasets.items():
        # Equal ids from different sources get the path that was typed as a prefix.
        folder = (
            source if any(row.path != dataset.location for row in dataset.rows) else source.parent
        )
        clash = any(uses[row.id] > 1 for row in dataset.rows)
        for row in dataset.rows:
            name = (folder / row.file_id).as_posix() if clash else row.file_id
            faults = REPAIRABLE if dataset.benchmark else row.accepted_faults
            rows.append(replace(row, id=name, accepted_faults=faults))
    rows = _with_private_ids(rows)
    if first_cycles:
        rows = with_first_cycles(rows, Path(first_cycles).expanduser())
    benchmark = all(dataset.benchmark for dataset in datasets.values())
    fields = frozenset().union(*(dataset.fields for dataset in datasets.values()))
    return replace(next(iter(datasets.values())), rows=rows, benchmark=benchmark, fields=fields)


def _with_private_ids(rows: list[Row]) -> list[Row]:
    """Give rows their final ids, which name no home folder. An `id_suffix` keeps an id as it is."""
    homes, renamed = home_folders(), []
    for row in rows:
        name = without_home(row.id, row.path, homes) if row.id_suffix is None else row.id
        renamed.append(row if name == row.id else replace(row, id=name))
    return with_final_ids(renamed)


def _read_labels(path: Path, finder: VideoFinder) -> Dataset:
    """Detect which program wrote a file of labels, and read it."""
    file, suffix = tables.LabelFile(path), path.suffix.lower()
    found: list[Annotation] | None
    if suffix in (".eaf", ".xml"):
        found = elan.read_document(file) if suffix == ".eaf" else cvat.read_document(file)
    elif suffix == ".json":
        document = msgspec.json.decode(file.text)
        if clips := ovr.read_clips(path, document, finder):
            return clips
        if (found := via.read_project(path.name, document)) is None:
            found = label_studio.read_tasks(path.name, document)
        if found is None:
            raise PipelineError(
                f"{path} is not a VIA 3 project or a Label Studio export, nor one of OVR's files. "
                "Write other labels as a table with a 'video' column."
            )
    else:
        exports = (tool.read_table(file) for tool in (via, boris, label_studio))
        found = next((export for export in exports if export is not None), None)
        if found is None and (manifest := read_manifest(file, finder.root)):
            return manifest
    # ELAN's text export may have no header to detect it by, so it is tried last.
    if found is None and (found := elan.read_table(file)) is None:
        raise PipelineError(
            f"{path} has no 'video' column, and is not a whole export of VIA, BORIS, Label Studio "
            "or ELAN. Add a header row that names it."
        )
    return dataset_of(path, found, finder)


def _read_folder(folder: Path, suffixes: Collection[str]) -> Dataset:
    found = find_videos(folder, suffixes)
    if found.others:
        kinds = sorted({path.suffix.lower() or "no suffix" for path in found.others})
        labels = _LABEL_SUFFIXES.intersection(kinds) - {".txt"}
        hint = " For labels, name their file as SOURCE." if labels else ""
        others = counted(len(found.others), "other file")
        log.info("Passed over %s (%s).%s", others, ", ".join(kinds), hint)
    rows = [
        Row(folder.name if path == folder else path.relative_to(folder).as_posix(), path)
        for path in found.videos
    ]
    return Dataset(folder.name, rows)
