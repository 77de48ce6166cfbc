"""`live`'s memory and count over many hours, through a pipe: python benchmarks/endurance.py

The first half of the drawn stream is sets and rests, and the second half is one unbroken set.
"""

import argparse
import itertools
import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import IO

import numpy as np
import psutil

import pipeline

SIDE = 64  # pixels
# The ranges from which the first half is drawn. Periods and rests are in seconds.
REPETITIONS, PERIODS, RESTS = (8, 40), (4.0, 4.8), (15, 75)
UNBROKEN_PERIOD = 4.7


def plan(seconds: float) -> tuple[list[float], list[int]]:
    """The times at which sets start and end, and the repetitions that are done by each."""
    rng, times, done = np.random.default_rng(0), [0.0], [0]
    while True:
        start, count = times[-1] + rng.uniform(*RESTS), int(rng.integers(*REPETITIONS))
        if start > seconds / 2:
            count = int((seconds - start) / UNBROKEN_PERIOD)
            return [*times, start, start + count * UNBROKEN_PERIOD], [
                *done,
                done[-1],
                done[-1] + count,
            ]
        times += [start, start + count * rng.uniform(*PERIODS)]
        done += [done[-1], done[-1] + count]


def play(pipe: IO[bytes], phases: np.ndarray, fps: int) -> None:
    """Send a dark column that grows and shrinks before a noisy wall."""
    rng, wall = np.random.default_rng(0), np.add.outer(np.arange(SIDE), np.arange(SIDE)) + 60
    with pipe:
        pipe.write(f"YUV4MPEG2 W{SIDE} H{SIDE} F{fps}:1 Ip Cmono\n".encode())
        for phase in phases:
            top = 30 + 5 * np.cos(2 * np.pi * phase)
            picture = wall + rng.uniform(0, 4, wall.shape)
            picture[:, 22:42] *= 1 - 0.8 * (np.arange(SIDE)[:, None] - top).clip(0, 1)
            pipe.write(b"FRAME\n" + picture.astype(np.uint8).tobytes())


def events_of(command: psutil.Popen) -> Iterator[dict]:
    """Each event, with the command's resident memory and its CPU time at that moment."""
    for event in map(json.loads, command.stdout):
        yield event | {"mb": command.memory_info().rss >> 20, "cpu": sum(command.cpu_times()[:2])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=12, help="of the stream")
    parser.add_argument("--fps", type=int, default=2)
    options = parser.parse_args()
    seconds = 3600 * options.hours
    times, done = plan(seconds)
    phases = np.interp(np.arange(0, seconds, 1 / options.fps), times, done)
    line = [sys.executable, pipeline.__file__, "live", "-", "--json", "--timeout", "inf"]
    print("  Hour   Drawn  Counted  MB: least  median  most  CPU seconds")
    with psutil.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as command:
        threading.Thread(target=play, args=(command.stdin, phases, options.fps)).start()
        events = events_of(command)
        for part, group in itertools.groupby(events, lambda e: min(12 * e["at"] // seconds, 11)):
            *_, last = own = list(group)
            if repetitions := [e for e in own if e["event"] == "repetition" and e["subject"] == 1]:
                newest, hour = repetitions[-1], (part + 1) * options.hours / 12
                least, median, most = np.percentile([e["mb"] for e in repetitions], [0, 50, 100])
                print(
                    f"{hour:6.2f} {np.interp(newest['end'], times, done):7.0f} {newest['count']:8}"
                    f" {least:10.0f} {median:7.0f} {most:5.0f} {newest['cpu']:12.0f}",
                    flush=True,
                )
    print(f"Drawn: {done[-1]} in {len(done) // 2} sets. Last event: {last}")


if __name__ == "__main__":
    main()
