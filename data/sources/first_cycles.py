"""The --first-cycles file, which adds first cycles to any dataset."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from data.errors import PipelineError, VideoError
from data.sources.positions import Range, lies_within, parse_range
from data.sources.rows import Row
from data.sources.tables import read_table
from data.sources.video_names import as_posix


def with_first_cycles(rows: list[Row], path: Path) -> list[Row]:
    """Mark the first cycles that a file gives. It may name a row's id, file, stem or group."""
    rows_by_name = defaultdict(list)
    for i, row in enumerate(rows):
        for name in {row.id, row.file_id, row.path.name, row.path.stem, row.group}:
            rows_by_name[name].append(i)
    marked: dict[int, Range] = {}
    for line in read_table(path, ["video", "first_cycle"], "video"):
        if line.fault or "video" not in line.cells:
            raise PipelineError(f"{line.origin}: {line.fault or 'it names no video'}.")
        if line.cells.get("first_cycle", "NA") == "NA":
            continue
        try:
            cycle = parse_range(line.cells["first_cycle"])
        except VideoError as error:
            raise PipelineError(f"{line.origin}: first_cycle: {error}.") from None
        name = as_posix(line.cells["video"])
        found = rows_by_name[name]
        if len(found) > 1:
            found = [i for i in found if lies_within(cycle, rows[i].start, rows[i].end)]
        if len({rows[i].part for i in found}) != 1:
            fits = (
                ", ".join(rows[i].id for i in rows_by_name[name][:5]) or "no video of the dataset"
            )
            raise PipelineError(f"{line.origin}: '{name}' fits {fits}. Write one video's id.")
        if any(marked.setdefault(i, cycle) != cycle for i in found):
            raise PipelineError(f"{line.origin}: '{name}' has a first cycle already. Keep one.")
    if not marked:
        raise PipelineError(f"{path} marks nothing. It needs the columns video and first_cycle.")
    return [
        replace(row, first_cycle=marked[i], first_cycle_is_from_file=True) if i in marked else row
        for i, row in enumerate(rows)
    ]
