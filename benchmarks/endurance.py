"""`live`'s memory and count over one endless set, through a pipe: python benchmarks/endurance.py"""

import argparse
import json
import subprocess
import sys
import threading

import numpy as np
import psutil

import pipeline
from data.support.console import table

SIDE, FPS, PERIOD = 64, 10, 2.3  # pixels, frames a second, seconds


def frame_at(time: float, rng: np.random.Generator) -> bytes:
    """A square that rises and falls on a noisy wall."""
    picture = np.add.outer(np.arange(SIDE), np.arange(SIDE)) + rng.integers(60, 64, (SIDE, SIDE))
    top = round(22 + 16 * np.cos(2 * np.pi * time / PERIOD))
    picture[top : top + 20, 22:42] = 20
    return b"FRAME\n" + picture.astype(np.uint8).tobytes()


def play(command: psutil.Popen, hours: float, cpu_seconds: float) -> None:
    rng = np.random.default_rng(0)
    with command.stdin as pipe:
        pipe.write(f"YUV4MPEG2 W{SIDE} H{SIDE} F{FPS}:1 Ip Cmono\n".encode())
        for number in range(round(hours * 3600 * FPS)):
            pipe.write(frame_at(number / FPS, rng))
            if not number % 100 and sum(command.cpu_times()[:2]) > cpu_seconds:
                return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=12, help="of the stream")
    parser.add_argument("--cpu-seconds", type=float, default=np.inf, help="stop early after these")
    options, rows = parser.parse_args(), []
    line = [sys.executable, pipeline.__file__, "live", "-", "--json", "--timeout", "inf"]
    with psutil.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as command:
        threading.Thread(target=play, args=(command, options.hours, options.cpu_seconds)).start()
        for event in map(json.loads, command.stdout):
            if event["event"] == "repetition":
                minutes, megabytes = event["end"] / 60, command.memory_info().rss >> 20
                rows.append(
                    [round(minutes), round(event["end"] / PERIOD), event["count"], megabytes]
                )
    shown = np.linspace(0, len(rows) - 1, 10).astype(int)
    print(table(["Minutes", "Drawn", "Counted", "MB"], [rows[i] for i in shown]))
    print(event, f"{event['frames'] / FPS / PERIOD:.1f} were drawn")


if __name__ == "__main__":
    main()
