"""How true the measures are: beside MediaPipe, on replays of real cycles, and on labels.

python benchmarks/measures.py DATASETS FOLDER [--mediapipe PYTHON] [--design]

FOLDER keeps the landmarks and the replays. PYTHON has mediapipe==0.10.21, and makes the landmarks
that FOLDER lacks. Without it, clips that have none are passed over. The measures were designed on
the clips of --design, and the others are reported.
"""

import csv
import subprocess
import zlib
from collections.abc import Iterator
from pathlib import Path

import av
import click
import numpy as np
from scipy.ndimage import gaussian_filter1d

import pipeline
from data.prediction import Prediction, Set
from data.support.console import table
from extract.video.probe import probe
from recipes.datasets import Clip, real_clips

EXERCISES = {"squat", "push-up", "pull-up", "lunge", "deadlift", "curl", "jumping jack", "sit-up"}
EXERCISES |= {"raise", "press", "row", "dip", "pulldown", "bench press"}
BODY = [0, *range(11, 33)]  # The face counts as one landmark.
FEWEST = 3  # repetitions in a set, or boundaries in a clip
STEADY = 0.15  # of the range. Landmarks that jump further in one frame are MediaPipe's error.
SHORTEST_REPLAYED = 20  # frames in a cycle
SEAM = 0.5  # A replayed cycle must end nearer than this to its start, as a share of its furthest.
REPLAYS, STILL, FPS = 8, 15, 30  # cycles in a replay, still frames at each end, and its frame rate
SHRINKING_CLIPS = 12

Row = tuple[str, int, str, str]


@click.command(help=__doc__)
@click.argument("datasets", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("folder", type=click.Path(resolve_path=True, path_type=Path))
@click.option("--mediapipe", metavar="PYTHON")
@click.option("--design", is_flag=True)
def main(datasets: Path, folder: Path, mediapipe: str | None, design: bool) -> None:
    (folder / "landmarks").mkdir(parents=True, exist_ok=True)
    counter = pipeline.Counter()
    videos = list(exercise_videos(datasets, design))
    lacking = [video for video in videos if not landmarks_path(folder, video).exists()]
    if mediapipe:
        script = Path(__file__).with_name("landmarks.py")
        subprocess.run([mediapipe, script, folder / "landmarks", *lacking], check=True)
    references = [
        Reference(video, np.load(path), one)
        for video in videos
        if (path := landmarks_path(folder, video)).exists()
        for one in counter.count(video).sets
        if one.count >= FEWEST
    ]
    labelled = [
        clip
        for clip in real_clips(datasets)
        if clip.source.name in {"UCFRep", "QUVA"} and (clip.fold == 0) == design
    ]
    rows = [
        *beside_mediapipe(references),
        *labelled_boundaries(counter, labelled),
        *known_speeds(counter, labelled, folder),
        *known_ranges(counter, references, folder / "shrinking"),
    ]
    click.echo(table(["error of", "n", "median", "within 0.10"], rows))


def row(name: str, errors: list[float] | np.ndarray) -> Row:
    """An error of NaN, where nothing was measured, counts as a large one."""
    sizes = np.nan_to_num(np.abs(errors), nan=np.inf)
    return name, len(sizes), f"{np.median(sizes):.3f}", f"{np.mean(sizes <= 0.1):.0%}"


def exercise_videos(datasets: Path, design: bool) -> Iterator[Path]:
    """One clip of each group of `wild`, and the workouts. A repository is wholly in one part."""
    chosen = {}
    with (datasets / "wild.csv").open() as wild, (datasets / "workouts.csv").open() as workouts:
        for line in csv.DictReader(wild):
            if line["repeats"] == "yes" and line["action"] in EXERCISES:
                chosen.setdefault(line["group"], line)
        for line in [*chosen.values(), *csv.DictReader(workouts)]:
            if (zlib.crc32(line["taken_from"].encode()) % 3 == 0) == design:
                yield datasets / line["video"]


def landmarks_path(folder: Path, video: Path) -> Path:
    return folder / "landmarks" / f"{video.stem}.npy"


class Reference:
    """A set, and the first principal component of the visible landmarks in each repetition."""

    def __init__(self, video: Path, landmarks: np.ndarray, counted: Set) -> None:
        self.video, self.set, timeline = video, counted, probe(video, thorough=True)
        spans = [(one.start, one.end) for one in counted.repetitions]
        self.frames = timeline.frame_of(spans).round().astype(int).clip(0, len(landmarks) - 1)
        seen = np.nan_to_num(landmarks[self.frames[0, 0] : self.frames[-1, 1], BODY, 2])
        raw = landmarks[:, BODY][:, seen.mean(axis=0) > 0.5, :2].reshape(len(landmarks), -1)
        smooth = gaussian_filter1d(raw, 1, axis=0, mode="nearest")
        self.curves: dict[int, np.ndarray] = {}
        self.ranges, self.turns, self.jumps = np.full((3, counted.count), np.nan)
        for number, (first, last) in enumerate(self.frames):
            poses = smooth[first : last + 1]
            if len(poses) < 5 or not poses.size or np.isnan(poses).any():
                continue
            curve = (poses - poses[0]) @ np.linalg.svd(poses - poses.mean(0), False)[2][0]
            self.curves[number] = curve = curve * np.sign(curve.mean() - curve[-1] / 2)
            top = curve.argmax()
            self.ranges[number] = curve[top] - (curve[: top + 1].min() + curve[top:].min()) / 2
            before, peak, after = np.pad(curve, 1, "reflect")[top : top + 3]
            between_frames = (before - after) / (2 * (before - 2 * peak + after))
            self.turns[number] = timeline.time_of(first + top + between_frames)
            jumps = np.linalg.norm(raw[first : last + 1] - poses, axis=1)
            self.jumps[number] = jumps.max() / np.ptp(curve)


def beside_mediapipe(references: list[Reference]) -> Iterator[Row]:
    """Repetitions with both halves measured are compared. Each side's median range is 1."""
    every = [one for reference in references for one in reference.set.repetitions]
    click.echo(
        f"{len(every)} repetitions in {len({one.video for one in references})} clips; "
        f"{sum(one.range is None for one in every)} have no range."
    )
    for name, most in {
        "MediaPipe finds a person": np.inf,
        "its landmarks are steady": STEADY,
    }.items():
        ranges, turns, flat = [], [], []
        for reference in references:
            rows = [(r.range, r.turn, r.duration, r.out, r.back) for r in reference.set.repetitions]
            ours = np.array(rows, float)
            kept = ~np.isnan(ours).any(axis=1) & (reference.jumps < most)
            if kept.sum() >= FEWEST:
                sizes, times, durations = ours[kept, :3].T
                theirs = reference.ranges[kept] / np.median(reference.ranges[kept])
                ranges += list(sizes / np.median(sizes) - theirs)
                turns += list((times - reference.turns[kept]) / durations)
                flat += list(1 - theirs)
        yield row(f"range, where {name}", ranges)
        yield row("  a range that is always 1", flat)
        yield row("  turn, in cycles", turns)


def labelled_boundaries(counter: pipeline.Counter, clips: list[Clip]) -> Iterator[Row]:
    """Each boundary between labelled cycles is compared with the nearest start, or the last end."""
    for name, measures in {"boundaries, in cycles": True, "  with --no-measures": False}.items():
        errors = []
        for clip in clips:
            cycles, frames = clip.cycles(), clip.frames()
            if len(cycles) <= FEWEST:
                continue
            part = {"start": frames.start, "end": frames.stop, "measures": measures}
            found = counter.count(clip.row.path, **part).repetitions
            ours = [*(one.start for one in found), found[-1].end if found else np.inf]
            offsets = (cycles[1:, :1] - ours) / np.median(np.diff(cycles))
            shifted = (np.abs(offsets - shift).min(axis=1) for shift in np.linspace(-0.5, 0.5, 201))
            errors += list(min(shifted, key=lambda sizes: sizes.clip(0, 0.5).sum()))
        yield row(name, errors)


def known_speeds(counter: pipeline.Counter, clips: list[Clip], folder: Path) -> Iterator[Row]:
    """The labelled cycle that ends most like it starts is replayed, each time at another speed."""
    measured, plain = [], []
    for seed, clip in enumerate(clips):
        cycles = clip.timeline().frame_of(clip.cycles()).round().astype(int)
        if np.median(np.diff(cycles)) < SHORTEST_REPLAYED:
            continue
        frames = frames_of(clip.row.path)
        cycle = min((frames[first : last + 1] for first, last in cycles), key=seam)
        if seam(cycle) > SEAM:
            continue
        rng, length = np.random.default_rng(seed), len(cycle) - 1
        durations = length * np.exp(rng.uniform(0.08, 0.25) * rng.normal(size=REPLAYS))
        shown = (phases(durations) % 1 * length).round().astype(int)
        replay = written(folder / "speeds" / f"{clip.row.path.stem}.mp4", cycle[shown])
        found = longest_set(counter.count(replay))
        measured.append(((found and found.duration_cv) or np.nan) / variation(durations) - 1)
        bare = [one.duration for one in counter.count(replay, measures=False).repetitions]
        plain.append(variation(bare) / variation(durations) - 1 if bare[1:] else np.nan)
    yield row("duration_cv of replays, relative", measured)
    yield row("  with --no-measures", plain)


def known_ranges(
    counter: pipeline.Counter, references: list[Reference], folder: Path
) -> Iterator[Row]:
    """The way out of a real repetition is played there and back, shrinking to 40%."""
    sizes, replays = np.linspace(1, 0.4, REPLAYS), []
    for reference in {one.video: one for one in references}.values():
        number = int(np.nan_to_num(reference.jumps, nan=np.inf).argmin())
        if not reference.jumps[number] < STEADY or len(replays) == SHRINKING_CLIPS:
            continue
        curve = reference.curves[number]
        if curve.argmax() + 1 >= SHORTEST_REPLAYED:
            way = np.maximum.accumulate(curve[: curve.argmax() + 1]) / curve.max()
            phase = phases(np.full(REPLAYS, 1.5 * FPS))
            height = sizes[phase.astype(int).clip(max=REPLAYS - 1)] * np.sin(np.pi * phase) ** 2
            shown = np.abs(way - height[:, None]).argmin(axis=1)
            frames = frames_of(reference.video)[reference.frames[number, 0] + shown]
            path = written(folder / f"{reference.video.stem}.mp4", frames)
            replays.append((path, way[np.abs(way - sizes[:, None]).argmin(axis=1)]))
    errors = []
    for path, truth in replays:
        found = [one for one in counter.count(path).repetitions if one.range]
        cycles = [min(int((one.turn - STILL / FPS) / 1.5), REPLAYS - 1) for one in found]
        ours = np.full(REPLAYS, np.nan)
        ours[cycles] = [one.range * np.median(truth[cycles]) for one in found]
        errors += list((ours - truth) / np.median(truth))
    yield row("range of replays that shrink", errors)


def phases(durations: np.ndarray) -> np.ndarray:
    """The cycles that are done at each frame of a replay."""
    bounds = np.append(0, durations.cumsum())
    return np.interp(np.arange(-STILL, bounds[-1] + STILL), bounds, np.arange(len(bounds)))


def seam(cycle: np.ndarray) -> float:
    small = cycle[:, ::4, ::4].astype(np.float32)
    distances = np.abs(small - small[0]).mean(axis=(1, 2, 3))
    return distances[-1] / distances.max()


def variation(durations: list[float] | np.ndarray) -> float:
    return np.std(durations, ddof=1) / np.mean(durations)


def longest_set(prediction: Prediction) -> Set | None:
    return max(prediction.sets, key=lambda one: one.count, default=None)


def frames_of(video: Path) -> np.ndarray:
    with av.open(video) as container:
        frames = container.decode(video=0)
        return np.array([one.to_ndarray(width=256, height=192, format="rgb24") for one in frames])


def written(path: Path, frames: np.ndarray) -> Path:
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w") as container:
        options = {"preset": "ultrafast", "crf": "20", "threads": "1"}
        stream = container.add_stream("libx264", FPS, options)
        stream.height, stream.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())
    return path


if __name__ == "__main__":
    main()
