"""The table of `--summary`: a row for each video and subject, with the user's own columns."""

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from data.prediction import Prediction, Predictions, Subject
from data.records import Video
from data.sources.reading import AnyPath
from data.sources.rows import Row
from data.sources.table_checksums import is_unchanged
from data.sources.tables import spelling
from data.support import outputs
from workflows.outputs.places import places_of
from workflows.outputs.spreadsheets import require_table_name, write_table

_CHECKSUM = "checksum_summary_"
_SET_MEASURES = {
    "start (s)": "start",
    "end (s)": "end",
    "mean_rate (per minute)": "mean_rate",
    "duration_cv (fraction)": "duration_cv",
    "duration_trend (fraction)": "duration_trend",
    "range_trend (fraction)": "range_trend",
    "halts": "halts",
}
_MEANS = {f"mean_{name} (s)": name for name in ("duration", "out", "back", "pause")}
_COLUMNS = (
    *("subject", "place", "count", "labelled", "difference", "confidence", "doubt"),
    *("tempo (per minute)", "number_of_sets", "set_names", "measured_set", "set_count"),
    *(*_SET_MEASURES, *_MEANS, "draft", "error"),
)
Cells = dict[str, object]


def claim_summary(name: AnyPath) -> Path:
    require_table_name(name, "--summary")
    return outputs.claim(name, lambda path: is_unchanged(path, _CHECKSUM), "--summary")


def write_summary(path: Path, listed: Sequence[Row | Video], result: Predictions) -> None:
    predictions = {one.id: one for one in result.predictions}
    errors = {problem.id: problem.reason for problem in result.failed}
    rows, users_columns = [], dict[str, None]()
    for one in listed:
        own = _users_cells(one)
        users_columns |= dict.fromkeys(own)
        found = _subject_rows(predictions[one.id]) if one.id in predictions else [_failed_row(one)]
        rows += [{"video": one.id, "error": errors.get(one.id)} | own | cells for cells in found]
    header = ["video", *users_columns, *_COLUMNS]
    write_table(claim_summary(path), [header, *([*map(r.get, header)] for r in rows)], _CHECKSUM)


def _users_cells(one: Row | Video) -> Cells:
    """A column that has the name of one of ours is renamed, as `subject (source)`."""
    labels, extra = (one, one.extra) if isinstance(one, Row) else (one.labels, {})
    stated = {"group": labels.group, "split": one.split, "action": labels.action}
    cells: Cells = {header: text for header, text in stated.items() if text}
    taken = {*map(spelling, ["video", *stated, *_COLUMNS])}
    for header, text in extra.items():
        if _CHECKSUM not in header:  # The source may itself be a summary.
            name = header
            while spelling(name) in taken or (name != header and name in extra):
                name += " (source)"
            cells[name] = text or None
    return cells


def _failed_row(one: Row | Video) -> Cells:
    if isinstance(one, Video):
        return {"labelled": one.labels.truth}
    return {} if one.draft else {"labelled": len(one.cycles) or one.count}


def _subject_rows(prediction: Prediction) -> Iterator[Cells]:
    subjects = [prediction, *prediction.others]
    for number, (subject, place) in enumerate(zip(subjects, places_of(subjects), strict=True), 1):
        labelled = prediction.labelled if number == 1 else None
        is_compared = labelled is not None and not prediction.corrected
        yield _set_cells(subject) | {
            "subject": number,
            "place": place or None,
            "count": subject.count,
            "labelled": labelled,
            "difference": subject.count - (labelled or 0) if is_compared else None,
            "confidence": subject.confidence,
            "doubt": subject.doubt,
            "tempo (per minute)": subject.tempo,
            "number_of_sets": len(subject.sets),
            # Without this, the table would give checked labels if it were read as a manifest.
            "draft": None if prediction.corrected else "yes",
        }


def _set_cells(subject: Subject) -> Cells:
    """The measures of the set with the most repetitions. Different actions are not averaged."""
    if not subject.sets:
        return {}
    largest, names = max(subject.sets, key=lambda one: one.count), [s.name for s in subject.sets]
    cells: Cells = {
        "set_names": ", ".join(name or "unnamed" for name in names) if any(names) else None,
        "measured_set": largest.repetitions[0].set,
        "set_count": largest.count,
    }
    for header, name in _MEANS.items():
        values = [getattr(one, name) for one in largest.repetitions]
        if known := [value for value in values if value is not None]:
            cells[header] = float(f"{statistics.fmean(known):.4g}")
    return cells | {header: getattr(largest, name) for header, name in _SET_MEASURES.items()}
