"""A report names what it was made from in its first lines, so that its freshness is a glance."""

from pathlib import Path

from heads.runs.folder import EVALUATIONS, read_bounded
from heads.runs.records import RunRecord, fingerprint


def stamp_of(folder: Path, record: RunRecord) -> str:
    evaluations = sorted((folder / EVALUATIONS).glob("[!.]*.json"))
    return fingerprint([record.weights, *(fingerprint(read_bounded(p)) for p in evaluations)])


def has_stamp(report: Path, stamp: str) -> bool:
    with report.open("rb") as file:
        return stamp.encode() in file.read(1024)
