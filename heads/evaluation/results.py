"""An evaluation's result, and its JSON and CSV files. No torch."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from data.errors import DamagedError
from data.records import Problem
from data.support import files, outputs
from heads.evaluation.localisation import Localisation
from heads.evaluation.metrics import Interval, Score
from heads.runs.folder import EVALUATIONS, inside, portable_location, read_bounded
from heads.runs.records import fingerprint

if TYPE_CHECKING:
    from data.prediction import Prediction


class Answer(msgspec.Struct, frozen=True):
    """The part of a prediction that is scored. It is small enough to cache."""

    count: int
    estimate: float
    confidence: float | None
    repetitions: list[tuple[float, float]]  # in seconds

    @classmethod
    def of(cls, prediction: "Prediction") -> "Answer":
        spans = [(one.start, one.end) for one in prediction.repetitions]
        return cls(prediction.count, prediction.estimate, prediction.confidence, spans)


class VideoScore(msgspec.Struct, frozen=True):
    id: str
    truth: int
    count: int
    estimate: float
    confidence: float | None
    action: str | None
    seen: bool  # It, or its group, was among the run's training or validation videos.
    fold: int | None = None  # the fold whose weights counted it
    family: str = ""  # its group, or else its file's hash
    footage: str = ""  # the fingerprint of its content, range and crop, by which runs are paired
    proposed: bool = False  # It was counted with a first cycle that builtin proposed.


class Constant(Score, frozen=True, kw_only=True):
    """The score of always giving the same answer."""

    answer: int
    chosen_on: str


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    run: str
    head: str
    encoder: str = ""
    store: str
    labels: str
    split: str
    hints: bool = False
    mae: float | None
    obo: float
    rmse: float | None = None
    videos: int
    listed: int  # the rows of the split, with those that were left out
    seen: int  # videos that trained the run, or whose groups did. They are not held out.
    zero_counts: int  # left out of MAE
    mae_interval: Interval | None
    obo_interval: Interval | None
    unrounded: Score
    constant: Constant
    first_cycle_rule: Score | None  # only where the head was given first cycles
    builtin: Score | None = None  # on the same videos, where all have the `dense` view
    builtin_saw: int = 0  # videos that `builtin` was trained on, or on their groups
    localisation: Localisation | None = None  # where cycles are labelled
    by_action: dict[str, Score]
    by_count: dict[str, Score]
    by_fold: dict[str, Score] = {}
    left_out: list[Problem]
    notes: list[str] = []
    predictions: list[VideoScore]
    settings: dict[str, object]
    weights: str  # the fingerprint of the run's weights
    trained_on: str  # the fingerprint of the features and labels that it was trained on
    inputs: str  # the fingerprint of the features and labels that were scored
    code: str = ""  # the fingerprint of the code that counted


def evaluation_path(folder: Path, store: str, labels: str, split: str, hints: bool) -> Path:
    """Each store, label set and split has its own file."""
    name = re.sub(r"[^\w-]+", "_", f"{Path(store).stem[:40]}-{split[:40]}", flags=re.ASCII)
    tag = fingerprint([portable_location(store, folder), labels, split, hints])[:6]
    return folder / EVALUATIONS / f"{name}-{tag}.json"


def save_evaluation(evaluation: Evaluation, path: Path) -> None:
    folder = path.parent.parent
    inside(folder, EVALUATIONS)
    store = portable_location(evaluation.store, folder)
    portable = msgspec.structs.replace(evaluation, run=".", store=store)
    rows = [VideoScore.__struct_fields__, *map(msgspec.structs.astuple, evaluation.predictions)]
    files.write_whole(path.with_suffix(".csv"), outputs.as_csv(rows).encode())
    files.write_whole(path, msgspec.json.format(msgspec.json.encode(portable), indent=1) + b"\n")


def read_evaluation(path: Path) -> Evaluation | None:
    """None if the file is absent or damaged: it can be made again."""
    try:
        return msgspec.json.decode(read_bounded(path), type=Evaluation)
    except (DamagedError, msgspec.DecodeError, RecursionError):
        return None


def saved_evaluations(folder: Path) -> dict[Path, Evaluation]:
    paths = sorted((folder / EVALUATIONS).glob("[!.]*.json"))
    return {path: evaluation for path in paths if (evaluation := read_evaluation(path))}
