"""A trained head's similarity matrices for a video, or the neighbours that it retrieved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch

from data.store.store import Store
from heads.evaluation.results import VideoScore
from heads.models.blocks import MatrixHead
from heads.models.fca import FcaRac, owner_number
from heads.report.cards import picture_of
from heads.runs.run import Run

MOST_VIDEOS = 100


class NeighbourVideo(NamedTuple):
    id: str
    action: str | None
    distance: float
    share: float  # of the attention


@dataclass(frozen=True)
class Inspection:
    matrices: dict[str, str]  # images as data URLs, by their titles
    neighbours: list[NeighbourVideo]


def inspect_videos(
    run: Run, store: Store, rows: Sequence[VideoScore]
) -> Iterator[tuple[str, Inspection]]:
    """Use the fold that counted each video. Only HTRM-Net, TransRAC and FCA-RAC yield anything."""
    actions = {video.content: video.labels.action for video in store.videos()}
    by_owner = {owner_number(used.content): used for used in run.record.recipe.videos}
    run_of = cache(run.for_fold)
    for row in rows[:MOST_VIDEOS]:
        head, matrices, neighbours = run_of(row.fold).head, {}, []
        if not isinstance(head, MatrixHead | FcaRac):
            return
        sample = run.read_sample(store, store.info(row.id))
        with torch.no_grad():
            if isinstance(head, MatrixHead):
                learned = head.matrices(sample)
                matrices = {f"scale {s}": picture_of(m.cpu().numpy()) for s, m in learned.items()}
            else:
                found = [(by_owner.get(one.owner), one) for one in head.neighbours(sample)]
                neighbours = [
                    NeighbourVideo(used.id, actions.get(used.content), one.distance, one.share)
                    for used, one in found
                    if used
                ]
        if matrices or neighbours:
            yield row.id, Inspection(matrices, neighbours)
