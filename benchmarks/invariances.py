"""Count real clips again after changes that should not matter.

    python benchmarks/invariances.py DATASETS NETWORKS WORK

The clips are a seeded sample of those with two repetitions or more, one from each group. Each is
counted by `pipeline.Counter`, with the network in NETWORKS that did not see its group. WORK keeps
the changed videos.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import av
import click
import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from data.support.console import table
from extract.video.decode import decode, picture_size
from extract.video.pictures import Converter, Picture
from heads.evaluation.metrics import score
from heads.evaluation.summary import pair
from pipeline import Counter
from recipes.datasets import FOLDS, Clip, real_clips
from recipes.networks import Candidate, weights_file

WIDTH = 320
MOST_FRAMES = 400
Film = tuple[list[Picture], float]  # frames and their rate


def frozen(frames: list[Picture], fps: float, seconds: float = 4) -> Film:
    return frames[:1] * round(seconds * fps) + frames, fps


def distant(frames: list[Picture], fps: float, rng: Generator, wander: float) -> Film:
    """From 1.4 times as far, after 2 s of a frozen picture.

    The camera's shift, in shares of the picture, has the standard deviation `wander`. So have its
    roll, in radians, and its zoom. It drifts over about a second, and shakes a tenth as much.
    """
    frames, (height, width) = frozen(frames, fps, 2)[0], frames[0].shape[:2]
    noise = rng.normal(size=(2, len(frames), 4))
    drift, shake = (
        gaussian_filter1d(n, s * fps, axis=0) for n, s in zip(noise, (0.6, 0.06), strict=True)
    )
    path = wander * ((drift - drift.mean(0)) / drift.std(0) + 0.1 * shake / shake.std(0))
    # The surroundings are the first picture, mirrored at its edges.
    margins = height, height, width, width
    scene, filmed = cv2.copyMakeBorder(frames[0], *margins, cv2.BORDER_REFLECT), []
    for frame, (right, down, roll, zoom) in zip(frames, path, strict=True):
        scene[height:-height, width:-width] = frame
        centre = 1.5 * width, 1.5 * height
        view = cv2.getRotationMatrix2D(centre, np.degrees(roll), np.exp(zoom) / 1.4)
        view[:, 2] += (right - 1) * width, (down - 1) * height
        filmed.append(cv2.warpAffine(scene, view, (width, height)))
    return filmed, fps


CHANGES: dict[str, Callable[[list[Picture], float, Generator], Film]] = {
    "unchanged": lambda frames, fps, _: (frames, fps),
    "mirrored": lambda frames, fps, _: ([frame[:, ::-1] for frame in frames], fps),
    "frozen": lambda frames, fps, _: frozen(frames, fps),
    "faster": lambda frames, fps, _: (frames, 1.3 * fps),
    "distant": lambda frames, fps, rng: distant(frames, fps, rng, 0),
    "wandering": lambda frames, fps, rng: distant(frames, fps, rng, 0.06),
}


def sample_of(clips: list[Clip], size: int) -> Iterator[Clip]:
    usable = [c for c in clips if c.count > 1 and c.is_trained_on and not c.source.is_poses]
    groups = set()
    for number in np.random.default_rng(0).permutation(len(usable)):
        clip = usable[number]
        if len(groups) < size and clip.group not in groups and len(clip.frames()) <= MOST_FRAMES:
            groups.add(clip.group)
            yield clip


def changed(clip: Clip, change: str, work: Path) -> Path:
    path = work / f"{clip.row.path.stem}-{clip.frames().start}-{change}.mp4"
    if path.exists():
        return path
    timeline, convert = clip.timeline(), Converter()
    across, down = picture_size(clip.row.path, timeline.n_frames)
    size = WIDTH, 2 * round(WIDTH * down / across / 2)
    source = [
        convert(frame, *size) for frame in decode(clip.row.path, timeline.n_frames, clip.frames())
    ]
    frames, fps = CHANGES[change](source, timeline.fps, np.random.default_rng(len(source)))
    with av.open(str(unfinished := path.with_suffix(".part")), "w", format="mp4") as container:
        stream = container.add_stream(
            "libx264", round(fps), {"preset": "superfast", "threads": "1"}
        )
        stream.width, stream.height = size
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame))))
        container.mux(stream.encode())
    return unfinished.rename(path)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("networks", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--clips", "size", type=click.IntRange(1), default=30)
def main(datasets: Path, networks: Path, work: Path, size: int) -> None:
    work.mkdir(parents=True, exist_ok=True)
    clips = list(sample_of(real_clips(datasets), size))
    counters = [Counter(Candidate(weights_file(networks, fold))) for fold in range(FOLDS)]
    truths, counts, rows = [clip.count for clip in clips], {}, []
    for change in CHANGES:
        counts[change] = [counters[c.fold].count(changed(c, change, work)).count for c in clips]
        shares = (np.mean(np.equal(counts[change], to)) for to in (truths, counts["unchanged"]))
        rows.append((change, pair(score(truths, counts[change])), *(f"{s:.0%}" for s in shares)))
    click.echo(table([f"{len(clips)} clips", "MAE / OBO", "Exact", "As unchanged"], rows))


if __name__ == "__main__":
    main()
