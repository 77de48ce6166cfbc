"""Cross-validate `fca` against the length rule on real poses, with and without pauses.

    python benchmarks/pauses.py DATASETS

Of DATASETS, which benchmarks/README.md describes, only RepCount-A's poses are counted.
"""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from data.importing import import_features
from data.records import Video
from data.sources.rows import Dataset
from data.store.store import open_store
from data.support.console import show_notices
from heads.evaluation import evaluate, metrics
from heads.request import TrainRequest
from heads.training import train
from recipes.datasets import REPCOUNT_POSES, real_clips

RULE = "Length ÷ first cycle's length"
HEADS = {
    "`fca` without motion, added pauses and later cycles": {
        "motion": False,
        "supervise": "first",
        "augment.pause": 0,
    },
    "`fca`": {},
}
_PAUSED = 0.2  # of a video's length lies outside its cycles


def is_paused(video: Video) -> bool:
    return np.diff(video.labels.cycles).sum() < (1 - _PAUSED) * video.n_frames


def by_rule(video: Video) -> int:
    first, last = video.labels.first_cycle or (video.start, video.end)
    return metrics.whole(video.n_frames / (last - first))


def figures(videos: list[Video], counts: dict[str, int]) -> str:
    """MAE / OBO, and the MAE less the rule's, with its paired interval over groups."""
    truths = [video.labels.truth or 0 for video in videos]
    answers, ruled = [counts[video.id] for video in videos], list(map(by_rule, videos))
    score = metrics.score(truths, answers)
    errors = (metrics.per_video(truths, some)[0] for some in (answers, ruled))
    groups = [video.labels.group or video.content for video in videos]
    gap, interval = metrics.paired_difference(next(errors), next(errors), groups)
    against = f" ({gap:+.2f}: {interval[0]:+.2f} to {interval[1]:+.2f})" if gap and interval else ""
    return f"{score.mae:.3f} / {score.obo:.2f}{against}"


@click.command(help=__doc__)
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.option("--folds", default=5, show_default=True)
def main(datasets: Path, folds: int) -> None:
    show_notices()
    rows = [
        replace(row, split=None, group=re.sub(r"^(stu\d+)_\d+", r"\1", row.path.stem))  # a person
        for row in (clip.row for clip in real_clips(datasets) if clip.source == REPCOUNT_POSES)
    ]
    with tempfile.TemporaryDirectory() as temporary:
        location = f"{temporary}/poses.zarr"
        import_features(Dataset("poses", rows, benchmark=True), location, plans=["fca"])
        videos = [video for video in open_store(location).videos() if video.labels.cycles]
        counts = {RULE: {video.id: by_rule(video) for video in videos}}
        for number, (name, settings) in enumerate(HEADS.items()):
            out = Path(temporary, str(number))
            train(TrainRequest(location, "fca", out, settings=settings | {"folds": folds}))
            counts[name] = {row.id: row.count for row in evaluate(out).predictions}
    parts = {
        "All": videos,
        "With pauses": [video for video in videos if is_paused(video)],
        "Without": [video for video in videos if not is_paused(video)],
    }
    click.echo(f"{len({video.labels.group for video in videos})} groups")
    click.echo(f"| | {' | '.join(f'{name}, {len(part)}' for name, part in parts.items())} |")
    for name, answers in counts.items():
        click.echo(f"| {name} | {' | '.join(figures(part, answers) for part in parts.values())} |")


if __name__ == "__main__":
    main()
