"""The table of `--csv`, with a row for each repetition."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from data.prediction import Prediction
from data.sources.reading import AnyPath
from data.support import outputs
from workflows.outputs.spreadsheets import header_of, require_table_name, write_table

_MEASURES = "start", "end", "duration", "turn", "out", "back", "pause", "range"
_HEADER = "video", "subject", "set", "action", "repetition", *_MEASURES, "name"
_OLDEST_COLUMNS = 8  # Columns are only ever added at the end, so an older header is a prefix.


def claim_csv(name: AnyPath) -> Path:
    require_table_name(name, "--csv")
    return outputs.claim(name, _is_csv_of_ours, "--csv")


def write_csv(path: Path, predictions: Sequence[Prediction]) -> None:
    rows = [_HEADER, *(row for prediction in predictions for row in _csv_rows(prediction))]
    write_table(claim_csv(path), rows)


def _csv_rows(prediction: Prediction) -> Iterator[Sequence[object]]:
    for number, subject in enumerate(prediction.subjects, start=1):
        for one in subject.sets:
            for index, repetition in enumerate(one.repetitions, start=1):
                measures = (getattr(repetition, name) for name in _MEASURES)
                yield prediction.id, number, repetition.set, one.action, index, *measures, one.name


def _is_csv_of_ours(path: Path) -> bool:
    """A table to which the user has added a column is never overwritten."""
    header = header_of(path)
    return len(header) >= _OLDEST_COLUMNS and header == _HEADER[: len(header)]
