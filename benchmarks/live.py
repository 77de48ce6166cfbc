"""`live` against `predict`, on real clips: python benchmarks/live.py DATASETS

First a seeded sample of the clips, each as it is. Then workouts, joined from them at 720p and
30 fps, and piped into the command at the pace of a camera.
"""

import argparse
import itertools
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import av
import numpy as np
import psutil

import pipeline
from data.support.console import table
from extract.video.pictures import Converter
from recipes.datasets import NOTHING, Clip, real_clips

WIDTH, HEIGHT, FPS = 1280, 720, 30
EXERCISES = 2  # in a workout, each after a rest
LONGEST_PART = 12  # seconds of a workout's exercise or rest
UNDER_WAY = 3  # repetitions of a set
FEW = 5  # repetitions that a workout's exercise has at least

Event = dict


class Result(NamedTuple):
    name: str
    truth: int
    offline: int
    events: list[Event]

    @property
    def live(self) -> int:
        return self.events[-1]["count"]


def lags(events: Sequence[Event], announced: str = "at") -> list[float]:
    """From each repetition's end to its announcement, but for the first few of each set."""
    repetitions = [event for event in events if event["event"] == "repetition"]
    firsts = np.cumsum([0, *(event["count"] for event in events if event["event"] == "set")])
    return [
        repetition[announced] - repetition["end"]
        for first, last in itertools.pairwise(firsts)
        for repetition in repetitions[first + UNDER_WAY : last]
    ]


def seconds_of(clip: Clip) -> float:
    timeline = clip.timeline()
    return float(timeline.time_of(timeline.n_frames))


def count_clip(clip: Clip) -> Result:
    path = clip.row.path
    events = [event.to_dict() for event in pipeline.live(path)]
    return Result(path.stem, clip.row.count, pipeline.count(path).count, events)


def pictures_of(clip: Clip) -> Iterator[av.VideoFrame]:
    convert, timeline = Converter(), clip.timeline()
    shown = timeline.frame_of(np.arange(0, seconds_of(clip), 1 / FPS)).astype(int)
    with av.open(str(clip.row.path)) as video:
        for frame, times in zip(video.decode(video=0), np.bincount(shown), strict=False):
            for _ in range(times):
                yield av.VideoFrame.from_ndarray(convert(frame, WIDTH, HEIGHT), format="rgb24")


def join(clips: Sequence[Clip], path: Path) -> list[int]:
    """Write H.264 as a network camera does. Return where each frame ends in the file."""
    options = {"preset": "superfast", "tune": "zerolatency", "g": str(2 * FPS)}
    ends = []
    with path.open("wb") as file, av.open(file, "w", "mpegts", {"flush_packets": "1"}) as output:
        stream = output.add_stream("libx264", FPS, options)
        codec = stream.codec_context
        codec.width, codec.height, codec.bit_rate = WIDTH, HEIGHT, 3_000_000
        for clip in clips:
            for picture in pictures_of(clip):
                output.mux(stream.encode(picture))
                ends.append(file.tell())
    return ends


def play(path: Path, ends: Sequence[int], pipe: IO[bytes], start: float) -> None:
    with path.open("rb") as file, pipe:
        for number, end in enumerate(ends):
            time.sleep(max(0, start + number / FPS - time.monotonic()))
            pipe.write(file.read(end - file.tell()))
            pipe.flush()


def count_workout(clips: Sequence[Clip], path: Path) -> tuple[Result, float, float]:
    """Also the cores that the command used, its start included, and its peak megabytes."""
    ends, events, memory = join(clips, path), [], 0
    line = [sys.executable, pipeline.__file__, "live", "-", "--json"]
    before, start = psutil.Process().cpu_times(), time.monotonic()
    with psutil.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as command:
        threading.Thread(target=play, args=(path, ends, command.stdin, start)).start()
        for text in command.stdout:
            events.append(json.loads(text) | {"heard": time.monotonic() - start})
            memory = max(memory, command.memory_info().rss)
    after = psutil.Process().cpu_times()
    used = after.children_user + after.children_system
    used -= before.children_user + before.children_system
    name, truth = "+".join(c.row.path.stem for c in clips), sum(c.row.count for c in clips)
    result = Result(name, truth, pipeline.count(path).count, events)
    return result, used * FPS / len(ends), memory / 2**20


def workout_from(clips: Sequence[Clip], rng: random.Random) -> list[Clip]:
    short = [clip for clip in clips if 4 <= seconds_of(clip) <= LONGEST_PART]
    rests = rng.sample([clip for clip in short if clip.source == NOTHING], EXERCISES)
    exercises = rng.sample([clip for clip in short if clip.row.count >= FEW], EXERCISES)
    return [clip for pair in zip(rests, exercises, strict=True) for clip in pair]


def summary(name: str, results: Sequence[Result], announced: str = "at") -> list[object]:
    live, offline, truth = np.array([(r.live, r.offline, r.truth) for r in results]).T
    late = [lag for result in results for lag in lags(result.events, announced)]
    return [
        name,
        len(results),
        *((abs(a - b) <= 1).sum() for a, b in ((live, offline), (live, truth), (offline, truth))),
        f"{(live > 0).sum()} / {(offline > 0).sum()}",
        "{:.2f} / {:.2f}".format(*np.percentile(late, [50, 90])) if late else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--clips", type=int, default=30, help="how many that repeat")
    parser.add_argument("--workouts", type=int, default=2)
    parser.add_argument("--test", action="store_true", help="count the test split instead")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    clips = [
        clip
        for clip in real_clips(options.datasets)
        if clip.source.is_augmented and clip.row.start is None and clip.row.end is None
    ]
    idle = [clip for clip in clips if clip.source == NOTHING]
    repeating = [clip for clip in clips if clip.source != NOTHING]
    sample = rng.sample(repeating, min(options.clips, len(repeating)))
    if options.test:
        sample, idle = [clip for clip in real_clips(options.datasets) if clip.is_test], []
    groups = {"Clips": [*map(count_clip, sample)], NOTHING.name: [*map(count_clip, idle)]}
    rows = [summary(name, results) for name, results in groups.items() if results]
    costs, groups["Workouts"] = [], []
    with tempfile.TemporaryDirectory() as folder:
        for number in range(options.workouts):
            parts = workout_from(clips, random.Random(f"{options.seed}-{number}"))
            result, cores, megabytes = count_workout(parts, Path(folder, f"{number}.ts"))
            groups["Workouts"].append(result)
            end = result.events[-1]
            costs.append([number, end["frames"], end["dropped"], f"{cores:.2f}", round(megabytes)])
    if costs:
        rows.append(summary("Workouts, lag by the wall clock", groups["Workouts"], "heard"))
    within_one = "Live ~ predict", "Live ~ label", "Predict ~ label"
    print(table(["", "Videos", *within_one, "Any: live / predict", "Lag: median / 90%"], rows))
    print(table(["Workout", "Frames", "Dropped", "Cores", "MB"], costs))
    apart = [r for results in groups.values() for r in results if abs(r.live - r.offline) > 1]
    print(table(["Apart", "Label", "Predict", "Live"], [(*r[:3], r.live) for r in apart]))


if __name__ == "__main__":
    main()
