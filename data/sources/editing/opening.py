"""Opening the manifest in which a review saves a source's labels, or creating one."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from data.errors import PipelineError, UsageError, VideoError
from data.sources.editing.csv_file import CsvFile
from data.sources.editing.manifest import LayoutError, OpenManifest
from data.sources.placement import REPAIRABLE, adapted_to_file
from data.sources.reading import AnyPath, read_source
from data.sources.rows import Dataset, Row
from data.sources.tables import SEPARATOR_OF, LabelFile
from data.sources.workbooks import is_workbook
from data.sources.writing import named_by_path, row_cells, write_rows
from data.support.console import log
from data.timeline import Timeline


def manifest_for(
    source: AnyPath,
    out: AnyPath | None,
    timeline_of: Callable[[Row], Timeline],
    videos: Path | None = None,
    first_cycles: Path | None = None,
    fps: float | None = None,
) -> OpenManifest:
    """A CSV manifest with one row for each video is edited in place. Other sources are copied."""
    origin, path = (Path(name).expanduser().absolute() for name in (source, out or source))
    if (
        path.suffix.lower() in SEPARATOR_OF
        and path.is_file()
        and path.resolve() == origin.resolve()
    ):
        with suppress(LayoutError):
            return OpenManifest(origin, videos, first_cycles, fps)
    dataset = read_source(source, videos, first_cycles).with_fps(fps)
    if not out:
        origin = dataset.location
        folder = origin.parent if is_workbook(origin) else Path.cwd()
        path = folder / f"{origin.name if origin.is_dir() else origin.stem}.labels.csv"
    if path.suffix.lower() not in SEPARATOR_OF:
        raise UsageError(
            f"The review writes .csv or .tsv, not {path.name}. Give --out such a name."
        )
    new = _not_yet_in(path, dataset) if path.exists() else dataset.rows
    rows = [named_by_path(_to_copy(row, dataset, timeline_of), path.parent) for row in new]
    if not path.exists():
        write_rows(path, rows)
    elif rows:
        file = CsvFile(LabelFile(path))
        for row in rows:
            file.add_row(row_cells(row, file.reads_escapes))
        file.save()
    return OpenManifest(path, fps=fps)


def _not_yet_in(path: Path, dataset: Dataset) -> list[Row]:
    earlier = read_source(path)
    listed = {os.path.realpath(row.path) for row in earlier.rows}
    new = [row for row in dataset.rows if os.path.realpath(row.path) not in listed]
    if len(new) == len(dataset.rows) or not earlier.is_editable:
        raise PipelineError(
            f"{path} exists, and is no manifest of these videos with a row for each. "
            "Give --out another path."
        )
    log.info("Going on with the labels in %s, not those in %s.", path.name, dataset.name)
    return new


def _to_copy(row: Row, dataset: Dataset, timeline_of: Callable[[Row], Timeline]) -> Row:
    """Convert a row to what a manifest can hold. A faulty row loses its labels."""
    fault = row.fault
    if row.excerpt or row.tool_fps or row.shares_fps:
        try:
            row = adapted_to_file(row, timeline_of(row))
        except (VideoError, OSError) as error:
            if (row.tool_fps and row.cycles) or (row.excerpt and row.path.exists()):
                fault = fault or str(error)
    if fault:
        log.warning("%s: its labels are left out. %s", row.id, row.explain(fault))
        row = replace(row, count=None, cycles=(), sets=())
    return replace(row, accepted_faults=REPAIRABLE | {"splits"}) if dataset.benchmark else row
