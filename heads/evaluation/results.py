"""An evaluation's result, and its JSON and CSV files. No torch."""

import csv
import io
import re
from pathlib import Path

import msgspec

from data.errors import DamagedError
from data.records import Problem
from data.support import files
from heads.metrics import Interval, Score
from heads.runs.folder import EVALUATIONS, inside, read_bounded, remembered
from heads.runs.records import fingerprint


class Scored(msgspec.Struct, frozen=True):
    id: str
    truth: int
    count: int
    estimate: float
    confidence: float | None
    action: str | None
    seen: bool  # The run was trained on it, or it chose the checkpoint.


class Constant(Score, frozen=True):
    answer: int
    chosen_on: str


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    run: str
    head: str
    store: str
    labels: str
    split: str
    mae: float | None
    obo: float
    videos: int
    listed: int
    seen: int  # Above 0, the figures are not held out.
    zero_counts: int  # left out of MAE
    mae_interval: Interval | None
    obo_interval: Interval | None
    unrounded: Score
    constant: Constant
    first_cycle_rule: Score | None  # only where the head was given first cycles
    by_action: dict[str, Score]
    by_count: dict[str, Score]
    left_out: list[Problem]
    predictions: list[Scored]
    settings: dict[str, object]
    weights: str  # the fingerprint of the run's weights
    trained_on: str  # the fingerprint of the features and labels that it was trained on
    inputs: str  # the fingerprint of the features and labels that were scored


def evaluation_path(folder: Path, store: str, labels: str, split: str, hints: bool) -> Path:
    """Each store, label set and split has its own file."""
    name = re.sub(r"[^\w-]+", "_", f"{Path(store).stem[:40]}-{split[:40]}", flags=re.ASCII)
    tag = fingerprint([remembered(store, folder), labels, split, hints])[:6]
    return folder / EVALUATIONS / f"{name}-{tag}.json"


def save_evaluation(evaluation: Evaluation, path: Path) -> None:
    folder = path.parent.parent
    inside(folder, EVALUATIONS)
    store = remembered(evaluation.store, folder)
    portable = msgspec.structs.replace(evaluation, run=".", store=store)
    files.write_whole(path.with_suffix(".csv"), as_csv(evaluation).encode())
    files.write_whole(path, msgspec.json.format(msgspec.json.encode(portable), indent=1) + b"\n")


def read_evaluation(path: Path) -> Evaluation | None:
    """None if the file is absent or damaged: it can be made again."""
    try:
        return msgspec.json.decode(read_bounded(path), type=Evaluation)
    except (DamagedError, msgspec.DecodeError, RecursionError):
        return None


def saved_evaluations(folder: Path) -> list[Evaluation]:
    found = map(read_evaluation, sorted((folder / EVALUATIONS).glob("[!.]*.json")))
    return [evaluation for evaluation in found if evaluation]


def as_csv(evaluation: Evaluation) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(Scored.__struct_fields__)
    writer.writerows(map(_inert, msgspec.structs.astuple(row)) for row in evaluation.predictions)
    return text.getvalue()


def _inert(cell: object) -> object:
    """Keep a spreadsheet from taking a name for a formula."""
    is_formula = isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r\n]", cell)
    return f"'{cell}" if is_formula else cell
