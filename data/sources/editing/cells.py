"""A row's editable labels as text, spelled alike however its cells were typed."""

from dataclasses import replace

from data.errors import PipelineError
from data.sources.escaping import escape_if_needed
from data.sources.positions import (
    format_ranges,
    format_sets,
    parse_count,
    parse_crop,
    parse_ranges,
    parse_sets,
)
from data.sources.rows import Row
from data.support.outputs import inert

Cells = dict[str, str]


def cells_of(row: Row) -> Cells:
    return {
        "count": "" if row.count is None else str(row.count),
        "cycles": format_ranges(row.cycles),
        "sets": format_sets(row.sets),
        "draft": "yes" if row.draft else "",
        "action": row.action or "",
        "crop": f"[{','.join(map(str, row.crop))}]" if row.crop else "",
    }


def with_cells(row: Row, cells: Cells) -> Row:
    """Undo `cells_of`."""
    return replace(
        row,
        count=parse_count(cells["count"]) if cells["count"] else None,
        cycles=parse_ranges(cells["cycles"]),
        sets=parse_sets(cells["sets"]),
        draft=bool(cells["draft"]),
        action=cells["action"] or None,
        crop=parse_crop(cells["crop"]) if cells["crop"] else None,
    )


def as_written(cells: Cells, exact: bool) -> Cells:
    """Make text safe in a spreadsheet. `exact` says that the manifest reads `[=a]` as `=a`."""
    written = dict(cells)
    for name in ("action", "group"):
        if not (text := cells.get(name)):
            continue
        if exact:
            written[name] = escape_if_needed(text)
        elif inert(text) != text or not text.isprintable() or text == "NA":
            raise PipelineError(
                f"'{text}' would be read as a formula or a blank. Start the {name} with a word."
            )
    return written
