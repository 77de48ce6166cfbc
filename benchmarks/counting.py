"""Measure the shipped dense head: every figure in docs/counting.md.

    python benchmarks/counting.py ../shared/datasets work/

DATASETS holds ucfrep-sample.csv, quva/, repcount/, repcount-pose/ and repcount-lengths.csv.
WORK keeps the features, so that only the first run encodes.
"""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import av
import click
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter1d
from scipy.stats import mannwhitneyu

from data.importing import import_features
from data.sources.reading import read_source
from data.store.store import Store, open_store
from data.support.console import show_notices, table
from data.views import DENSE_GRID, DENSE_RATE, FULL_GRID
from extract.extraction import ExtractRequest, extract
from heads.base import Count
from heads.metrics import best_constant, intervals, score, whole
from heads.prediction import count_sample, predict
from heads.runs.run import open_run
from heads.samples import Sample, read_sample
from heads.summaries import interval, pair

SOURCES = {"ucf": "ucfrep-sample.csv", "quva": "quva", "repcount": "repcount"}
REENCODED = 6  # UCFRep clips whose pixels are changed and encoded again
PHOTO_STEP = 5  # One in so many QUVA videos lends its first frame.
RUN = open_run("builtin")

Samples = dict[str, list[Sample]]
Counts = dict[str, list[Count]]
Rows = Iterator[Sequence[object]]


def encoded(source: Path, store: Path, grid: int) -> Store:
    extract(ExtractRequest(source, store, ["dense"], "imagenet", grid, skip_missing=True))
    return open_store(store)


def imported_poses(datasets: Path, work: Path) -> Store:
    with (datasets / "repcount-lengths.csv").open() as lengths:
        rates = {row["name"]: row["fps"] for row in csv.DictReader(lengths)}
    with (work / "poses.csv").open("w", newline="") as manifest:
        writer = csv.writer(manifest)
        writer.writerow(["video", "fps", "count", "cycles"])
        for row in read_source(datasets / "repcount").rows:
            path = datasets / "repcount-pose" / f"{row.path.stem}.npy"
            if path.exists():
                cycles = " ".join(f"{start}-{end}" for start, end in row.cycles)
                writer.writerow([path.resolve(), rates[row.path.name], row.count, cycles])
    import_features(work / "poses.csv", work / "poses.zarr", plans=["dense"])
    return open_store(work / "poses.zarr")


def samples_of(store: Store, grid: int = DENSE_GRID) -> list[Sample]:
    return [read_sample(store, store.info(id), ["dense"], grid) for id in store.ids()]


def count_all(samples: Iterable[Sample], hints: bool = False) -> list[Count]:
    return [count_sample(RUN.head, sample, hints) for sample in samples]


def answers(counts: Iterable[Count]) -> np.ndarray:
    return np.array([whole(count.estimate) for count in counts])


def truths(samples: Iterable[Sample]) -> list[int]:
    return [int(sample.count or 0) for sample in samples]


def scored(samples: list[Sample], counts: list[Count]) -> str:
    return pair(score(truths(samples), list(answers(counts))))


def selected(sample: Sample, tokens: np.ndarray, slower: float = 1) -> Sample:
    """Some of a sample's tokens, each lasting `slower` times as long as before."""
    edges = np.arange(len(tokens) + 1) * np.diff(sample.edges).mean() * slower
    return replace(sample, features=(sample.features[0][tokens],), edges=edges)


def accuracy(samples: Samples, counts: Counts) -> Rows:
    yield "Sample", "Videos", "MAE / OBO", "95%: MAE", "95%: OBO", "Constant", "With first cycle"
    for name, group in samples.items():
        truth = truths(group)
        bounds = map(interval, intervals(truth, list(answers(counts[name]))))
        constant = pair(score(truth, [best_constant(truth)] * len(truth)))
        hinted = scored(group, count_all(group, hints=True))
        yield name, len(group), scored(group, counts[name]), *bounds, constant, hinted


def boundaries(samples: Samples, counts: Counts) -> Rows:
    """From each labelled start and end to the nearest that was found."""
    yield "Sample", "Boundaries", "Median, s", "Median, cycles", "Within 0.1 cycle", "Within 0.25"
    for name, group in samples.items():
        gaps, lengths = [], []
        for sample, count in zip(group, counts[name], strict=True):
            if sample.cycles is not None and count.repetitions is not None:
                apart = np.abs(sample.cycles.reshape(-1, 1) - count.repetitions.ravel())
                gaps.append(apart.min(1, initial=np.inf))
                lengths.append(np.diff(sample.cycles).repeat(2))
        seconds = np.concatenate(gaps)
        cycles = seconds / np.concatenate(lengths)
        figures = *np.median([seconds, cycles], 1), np.mean(cycles <= 0.1), np.mean(cycles <= 0.25)
        yield name, len(seconds), *(f"{figure:.2f}" for figure in figures)


def confidence(samples: Samples, counts: Counts) -> Rows:
    yield "Sample", "Mean if within one", "Mean if not", "AUROC", "OBO at 0.8 up", "OBO below"
    pooled = {"all": list(samples)}
    for label, names in ({name: [name] for name in samples} | pooled).items():
        found = [count for name in names for count in counts[name]]
        right = np.abs(answers(found) - truths(s for name in names for s in samples[name])) <= 1
        sure = np.array([count.confidence for count in found])
        if right.any() and not right.all():
            area = mannwhitneyu(sure[right], sure[~right]).statistic / right.sum() / (~right).sum()
            means = (f"{figure:.2f}" for figure in (sure[right].mean(), sure[~right].mean(), area))
            bands = (f"{right[band].sum()} of {band.sum()}" for band in (sure >= 0.8, sure < 0.8))
            yield label, *means, *bands


def grids_and_rates(stores: dict[str, Store], samples: Samples) -> Rows:
    names = "ucf", "quva"
    yield "Grid", "Tokens a second", *names
    for grid in (1, 2, 3, 4, FULL_GRID):
        groups = (samples_of(stores[name], grid) for name in names)
        yield grid, DENSE_RATE, *(scored(group, count_all(group)) for group in groups)
    for skip in (2, 3):
        thinned = (
            [selected(sample, np.arange(0, sample.tokens, skip), skip) for sample in samples[name]]
            for name in names
        )
        yield DENSE_GRID, DENSE_RATE / skip, *(scored(group, count_all(group)) for group in thinned)


def token_invariance(samples: Samples, counts: Counts) -> Rows:
    """How many counts stay within one of the original's, or of twice that when joined."""
    changes: dict[str, tuple[int, Callable[[Sample], Sample]]] = {
        "Half speed": (1, lambda s: selected(s, np.arange(s.tokens), 2)),
        "Double speed": (1, lambda s: selected(s, np.arange(s.tokens), 0.5)),
        "Joined": (2, lambda s: selected(s, np.tile(np.arange(s.tokens), 2))),
    }
    yield "Sample", "Videos", *changes
    for name, group in samples.items():
        gaps = (
            answers(count_all(map(change, group))) - times * answers(counts[name])
            for times, change in changes.values()
        )
        yield name, len(group), *(np.sum(np.abs(gap) <= 1) for gap in gaps)


def single_cycles(samples: Samples) -> Rows:
    """Real movement that does not repeat: each video's first cycle, if it lasts 1.5 s."""
    yield "Sample", "Single cycles", "Counted 0", "Counted 1", "Counted more"
    for name, group in samples.items():
        found = answers(
            count_all(
                selected(sample, np.arange(*np.searchsorted(sample.edges[:-1], sample.first_cycle)))
                for sample in group
                if sample.first_cycle and np.ptp(sample.first_cycle) >= 1.5
            )
        )
        yield name, len(found), np.sum(found == 0), np.sum(found == 1), np.sum(found > 1)


def write_video(path: Path, pictures: Sequence[np.ndarray], fps: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        return
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264" if path.suffix == ".mp4" else "mpeg4", fps)
        stream.height, stream.width = pictures[0].shape[:2]
        for picture in pictures:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture.astype(np.uint8, "C"))))
        output.mux(stream.encode())


def pictures_of(path: Path) -> list[np.ndarray]:
    with av.open(str(path)) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def counted_folder(folder: Path) -> dict[str, int]:
    store = encoded(folder, folder.with_suffix(".zarr"), DENSE_GRID)
    return {found.id: found.count for found in predict(RUN, store).predictions}


def pixel_invariance(datasets: Path, store: Store, folder: Path) -> Rows:
    """The shortest whole clip of each action."""
    whole_clips = (video for video in store.videos() if video.n_frames > 0.95 * video.end)
    longest_first = sorted(whole_clips, key=lambda video: -video.n_frames)
    clips = list({Path(video.id).parent: video for video in longest_first}.values())[-REENCODED:]
    kinds = "Original", "Mirrored", "Half rate", "Double rate", "Joined"
    for number, video in enumerate(clips):
        shown = pictures_of(datasets / video.id.partition("@")[0])[video.start : video.end]
        mirrored = [picture[:, ::-1] for picture in shown]
        variants = (shown, 30), (mirrored, 30), (shown, 15), (shown, 60), (shown * 2, 30)
        for kind, variant in zip(kinds, variants, strict=True):
            write_video(folder / f"{number} {kind}.mp4", *variant)
    found = counted_folder(folder)
    yield "Clip", "Label", *kinds
    for number, video in enumerate(clips):
        counts = (found[f"{number} {kind}.mp4"] for kind in kinds)
        yield Path(video.id).stem, video.labels.count, *counts


def camera_moves(photograph: Image.Image, rng: np.random.Generator) -> dict[str, list[np.ndarray]]:
    """Five seconds of each way to film a photograph in which nothing repeats."""
    scene, time = photograph.resize((960, 720)), np.linspace(-0.5, 0.5, 150)

    def wobble(frames: float, pixels: float) -> np.ndarray:
        path = gaussian_filter1d(rng.normal(size=(len(time), 2)), frames, axis=0).cumsum(0)
        return (path - path.mean(0)) * 2 * pixels / np.ptp(path, axis=0)

    def filmed(path: np.ndarray, zoom: float = 0, turn: float = 0) -> list[np.ndarray]:
        pictures = []
        for centre, now in zip(path + np.array([480, 360]), time, strict=True):
            reach = np.array([200, 150]) * (1 + zoom * now)
            box = *(centre - reach), *(centre + reach)
            turned = scene.rotate(turn * now, Image.BILINEAR)
            pictures.append(
                np.array(turned.transform((320, 240), Image.EXTENT, box, Image.BILINEAR))
            )
        return pictures

    pan, still = np.outer(time, rng.uniform(-1, 1, 2) * [500, 300]), filmed(wobble(1, 0))
    return {
        "still": still,
        "noisy": [(picture + rng.normal(0, 5, picture.shape)).clip(0, 255) for picture in still],
        "fade": [picture * (1 - i / 200) for i, picture in enumerate(still)],
        "steady pan": filmed(pan),
        "hand-held pan": filmed(pan + wobble(2, 6)),
        "hand-held": filmed(wobble(2, 60)),
        "zoom": filmed(wobble(3, 6), zoom=1.1),
        "turn": filmed(wobble(3, 6), turn=70),
    }


def no_repetition(datasets: Path, folder: Path) -> Rows:
    """Videos made from the first frames of QUVA's, by turns in two codecs."""
    rng = np.random.default_rng(0)
    names = defaultdict(list)
    for number, path in enumerate(sorted((datasets / "quva" / "videos").iterdir())[::PHOTO_STEP]):
        with av.open(str(path)) as video:
            photograph = next(video.decode(video=0)).to_image()
        for kind, pictures in camera_moves(photograph, rng).items():
            names[kind].append(f"{kind} {number}.{('mp4', 'avi')[number % 2]}")
            write_video(folder / names[kind][-1], pictures, 30)
    found = counted_folder(folder)
    yield "Camera", "Counts"
    for kind, group in names.items():
        yield kind, " ".join(str(found[name]) for name in group)


@click.command(help=__doc__)
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
def main(datasets: Path, work: Path) -> None:
    show_notices()
    work.mkdir(parents=True, exist_ok=True)
    stores = {
        name: encoded(datasets / source, work / f"{name}.zarr", FULL_GRID)
        for name, source in SOURCES.items()
    }
    stores["poses"] = imported_poses(datasets, work)
    samples = {name: samples_of(store) for name, store in stores.items()}
    counts = {name: count_all(group) for name, group in samples.items()}
    for title, rows in {
        "Accuracy": accuracy(samples, counts),
        "Boundaries": boundaries(samples, counts),
        "Confidence": confidence(samples, counts),
        "Grid and rate": grids_and_rates(stores, samples),
        "Invariance, tokens": token_invariance(samples, counts),
        "Invariance, pixels": pixel_invariance(datasets, stores["ucf"], work / "changed"),
        "One cycle alone": single_cycles(samples),
        "No repetition": no_repetition(datasets, work / "unrepeating"),
    }.items():
        click.echo(f"\n{title}\n{table(list(map(str, next(rows))), rows)}")


if __name__ == "__main__":
    main()
