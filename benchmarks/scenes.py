"""Sets and subjects, on real clips that are joined and put side by side.

python benchmarks/scenes.py DATASETS [--seed N] [--videos N] [--work FOLDER]

Everything goes through `pipeline.Counter`, from video files. A folder given as --work keeps them.
"""

import argparse
import functools
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import av
import numpy as np
from numpy.random import Generator

import pipeline
from data.prediction import Prediction
from data.records import Video
from data.sources.placement import resolve
from data.sources.reading import read_source
from data.sources.rows import Dataset, Row
from data.support.console import table
from extract.video.decode import decode
from extract.video.pictures import Converter, Picture
from extract.video.probe import probe
from heads.inputs.targets import cycles_done
from heads.scenes.subjects import Scene

WITH_CYCLES = "ucfrep-sample.csv", "quva"
OTHERS = "repcount", "countix-sample.csv", "speed-rope.csv", "workouts.csv"
IDLE = "nothing-repeats.csv"
FPS, SIZE = 25, (256, 192)
LONGEST = 8.0  # seconds of a clip that are used
FEWEST = 3  # repetitions in a clip
REST = 2.5, 5.0  # seconds
OTHER_TEMPO = 1.25  # times as fast


@dataclass(frozen=True)
class Source:
    row: Row
    video: Video

    @property
    def path(self) -> Path:
        return self.row.path

    @functools.cached_property
    def cycles(self) -> np.ndarray:
        """Those that end in its first seconds, which are counted from its start."""
        time_of = self.video.timeline.time_of
        cycles = time_of(np.reshape(self.video.labels.cycles, (-1, 2))) - time_of(self.video.start)
        return cycles[cycles[:, 1] <= LONGEST]

    def done_by(self, seconds: float) -> float:
        return float(cycles_done(self.cycles, np.array([seconds]))[0])

    def pictures(self, seconds: float) -> list[Picture]:
        video, convert = self.video, Converter()
        times = video.timeline.time_of(video.start) + np.arange(round(seconds * FPS)) / FPS
        numbers = (
            video.timeline.frame_of(times).round().astype(int).clip(max=video.end - 1).tolist()
        )
        wanted = sorted(set(numbers))
        frames = decode(self.path, video.timeline.n_frames, wanted)
        pictures = {n: convert(frame, *SIZE) for n, frame in zip(wanted, frames, strict=True)}
        return [pictures[number] for number in numbers]


def sources_of(datasets: Path, names: Sequence[str]) -> list[Source]:
    found = []
    for name in names:
        dataset = read_source(datasets / name)
        for row in (row for row in dataset.rows if row.path.exists()):
            found.append(Source(row, resolve(row, dataset, "", probe(row.path, thorough=True))[0]))
    return found


def make_workout(
    rng: Generator, clips: list[Source], idle: list[Source], path: Path
) -> list[Source]:
    """Two to four clips. Between two lies footage in which nothing repeats, a still, or nothing."""
    chosen = [clips[i] for i in rng.choice(len(clips), rng.integers(2, 5), replace=False)]
    rests = [
        (rng.choice(["footage", "footage", "still", "none"]), idle[i], rng.uniform(*REST))
        for i in rng.integers(len(idle), size=len(chosen) - 1)
    ]
    if not path.exists():
        pictures = chosen[0].pictures(chosen[0].cycles[-1, 1])
        for clip, (kind, footage, seconds) in zip(chosen[1:], rests, strict=True):
            if kind == "footage":
                pictures += footage.pictures(min(seconds, footage.video.duration))
            if kind == "still":
                pictures += pictures[-1:] * round(seconds * FPS)
            pictures += clip.pictures(clip.cycles[-1, 1])
        write(path, pictures)
    return chosen


def make_pair(rng: Generator, clips: list[Source], path: Path) -> tuple[list[Source], list[int]]:
    """Two clips side by side, for as long as the shorter lasts, and their counts."""
    while True:
        pair = [clips[i] for i in rng.choice(len(clips), 2, replace=False)]
        seconds = min(clip.cycles[-1, 1] for clip in pair)
        done = [clip.done_by(seconds) for clip in pair]
        if min(done) >= FEWEST and max(done) >= OTHER_TEMPO * min(done):
            break
    if not path.exists():
        write(path, list(np.concatenate([clip.pictures(seconds) for clip in pair], axis=2)))
    return pair, [round(cycles) for cycles in done]


def write(path: Path, pictures: list[Picture]) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "threads": "1"})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())


def predict(rows: list[Row]) -> list[Prediction]:
    """One at a time, so that they are counted in this order."""
    with closing(pipeline.Counter()) as counter:
        return [counter.count(Dataset("scenes", [row]), measures=False) for row in rows]


def within_one(counts: Sequence[int], truths: Sequence[int]) -> bool:
    return len(counts) == len(truths) and bool((np.abs(np.subtract(counts, truths)) <= 1).all())


@contextmanager
def timed(owner: type, method: str, calls: list) -> Iterator[None]:
    """Note each call's object and CPU time."""
    original = getattr(owner, method)

    def noting(self: object, *arguments: object) -> object:
        began = time.process_time()
        result = original(self, *arguments)
        calls.append((self, time.process_time() - began))
        return result

    with mock.patch.object(owner, method, noting):
        yield


def singles(sources: list[Source]) -> tuple[list[list[str]], set[Path]]:
    """The table's rows, and the clips that the head alone counts within one."""
    rows = [
        Row(str(i), source.path, start=source.video.start, end=source.video.end)
        for i, source in enumerate(sources)
    ]
    scenes: list[tuple[Scene, float]] = []
    began = time.process_time()
    with timed(Scene, "subjects", scenes):
        found = predict(rows)
    whole = time.process_time() - began
    plain = np.array([s.count(s.clip.pooled(*s.pooling)).whole for s, _ in scenes])
    added = sum(seconds for _, seconds in scenes) - (time.process_time() - began - whole)
    for source, one, bare in zip(sources, found, plain, strict=True):
        if one.count != bare or one.others:
            counts = [[part.count for part in subject.sets] for subject in one.subjects]
            print(f"{source.path.stem}: {counts} for {source.video.labels.count}; head {bare}")
    truths = np.array([source.video.labels.count for source in sources])
    repeating = truths > 0

    def score(counts: np.ndarray) -> str:
        errors = np.abs(counts - truths)[repeating]
        return (
            f"MAE {np.mean(errors / truths[repeating]):.3f}, OBO {np.mean(errors <= 1):.2f}, "
            f"{np.mean(errors == 0):.0%} exact; "
            f"a count in {share(counts[~repeating] > 0)} where nothing repeats"
        )

    subjects, sets = np.array([(len(p.subjects), len(p.sets)) for p in found])[repeating].T
    return [
        ["Single clips: a second subject", share(subjects > 1)],
        ["  a second set", share(sets > 1)],
        ["  counted with sets and subjects", score(np.array([one.count for one in found]))],
        ["  by the head alone", score(plain)],
        ["  CPU time added", f"{added / (whole - added):.0%}"],
    ], {s.path for s, error in zip(sources, plain - truths, strict=True) if abs(error) <= 1}


def share(outcomes: Sequence[bool] | np.ndarray) -> str:
    return f"{sum(outcomes)} of {len(outcomes)} ({sum(outcomes) / max(len(outcomes), 1):.0%})"


def measure(datasets: Path, work: Path, seed: int, videos: int) -> list[list[str]]:
    labelled, idle = sources_of(datasets, WITH_CYCLES), sources_of(datasets, [IDLE])
    single_rows, countable = singles(labelled + sources_of(datasets, OTHERS) + idle)
    clips = [source for source in labelled if len(source.cycles) >= FEWEST]
    rows = []
    for number, name in enumerate(["workout", "pair"]):
        rng, made = np.random.default_rng([seed, number]), []
        paths = [work / f"{name}-{seed}-{i}.mp4" for i in range(videos)]
        for path in paths:
            if name == "pair":
                made.append(make_pair(rng, clips, path))
            else:
                chosen = make_workout(rng, clips, idle, path)
                made.append((chosen, [len(clip.cycles) for clip in chosen]))
        right, fair = [], []
        for (chosen, truths), found in zip(
            made, predict([Row(p.name, p) for p in paths]), strict=True
        ):
            if name == "pair":
                parts = sorted(found.subjects, key=lambda one: 2 * one.region[0] + one.region[2])
            else:
                parts = found.sets if len(found.subjects) < 2 else []
            counts = [part.count for part in parts]
            right.append(within_one(counts, truths))
            fair += right[-1:] if all(clip.path in countable for clip in chosen) else []
            if not right[-1]:
                print(f"{found.id}: {counts} for {truths}", *(clip.path.stem for clip in chosen))
        what = "Pairs: both" if name == "pair" else "Workouts: the right sets, each"
        rows += [
            [f"{what} within one", share(right)],
            ["  of clips counted well alone", share(fair)],
        ]
    return rows + single_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--videos", type=int, default=25, help="of each kind")
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).absolute()
        work.mkdir(parents=True, exist_ok=True)
        os.environ["PIPELINE_CACHE"] = str(Path(scratch) / "cache")
        rows = measure(options.datasets, work, options.seed, options.videos)
    print(table(["Work", "Result"], rows))
    print(f"{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
