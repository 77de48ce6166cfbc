"""Telling which tool wrote a file of labels."""

from collections.abc import Collection
from pathlib import Path

import msgspec

from data.errors import PipelineError
from data.sources import tables
from data.sources.manifest import read_manifest
from data.sources.marks import Mark, dataset_of
from data.sources.names import VideoFinder
from data.sources.rows import Dataset
from data.sources.tables import LabelFile
from data.sources.tools import boris, elan, label_studio, via

SUFFIXES = {*tables.SUFFIXES, ".json", ".eaf"}


def read_labels(path: Path, videos: Path | None, suffixes: Collection[str]) -> Dataset:
    file = LabelFile(path)
    try:
        marks = marks_in(file)
    except (msgspec.DecodeError, RecursionError) as error:
        raise PipelineError(f"{path} cannot be read ({error}). Export it again.") from error
    if marks is None and (manifest := read_manifest(file, videos)):
        return manifest
    # ELAN's text may have no header, so it is what remains.
    if marks is None and (marks := elan.read_table(file)) is None:
        raise PipelineError(
            f"{path} has no 'video' column, and is not a whole export of VIA, BORIS, Label Studio "
            "or ELAN. Add a header row that names it."
        )
    return dataset_of(path, marks, VideoFinder(path.parent, videos, suffixes))


def marks_in(file: LabelFile) -> list[Mark] | None:
    suffix, name = file.path.suffix.lower(), file.path.name
    if suffix == ".eaf":
        return elan.read_document(file)
    if suffix == ".json":
        document = msgspec.json.decode(file.text)
        marks = via.read_project(name, document) or label_studio.read_tasks(name, document)
        if marks is None:
            raise PipelineError(
                f"{file.path} is not a VIA 3 project or a Label Studio export. "
                "Write other labels as a table with a 'video' column."
            )
        return marks
    found = (tool.read_table(file) for tool in (via, boris, label_studio))
    return next((marks for marks in found if marks is not None), None)
