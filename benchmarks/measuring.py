"""What the benchmarks share: timing commands, the encoder and mmaction2, and making long videos."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import torch
from torch import Tensor

from data.records import Video
from data.sources.reading import read_source
from data.support.console import table
from data.timeline import Timeline
from data.views import PLANS
from extract.encoders.choice import choose
from extract.encoders.loading import load_encoder
from extract.encoders.swin.model import PICTURE
from extract.encoders.swin.weights import Architecture
from extract.engine.runner import EncoderRunner
from extract.video.decode import decode
from extract.video.pictures import Converter
from extract.video.probe import probe

PIPELINE = str(Path(sys.executable).with_name("pipeline"))

# A child's peak memory starts at its parent's, so a bare interpreter stands between them.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: int

    def cells(self) -> tuple[str, str]:
        return f"{self.seconds:.2f}", f"{self.megabytes:,}"


def command(*arguments: object, program: str = PIPELINE) -> Cost:
    """Run a whole command in a new process."""
    line = [sys.executable, "-S", "-c", _LAUNCHER, program, *map(str, arguments)]
    # An installed package has its bytecode, so a checkout must be allowed to keep its own.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(line, capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, cpu_seconds, kilobytes = done.stdout.split()
    return Cost(float(seconds), float(cpu_seconds), int(kilobytes) // 1024)


def uncached(*arguments: object, program: str = PIPELINE) -> Cost:
    """Run a command with an empty cache."""
    os.environ["PIPELINE_CACHE"] = tempfile.mkdtemp(dir=Path.cwd())
    return command(*arguments, program=program)


def cost_table(title: str, costs: Mapping[str, Cost]) -> str:
    rows = [
        (name, f"{cost.seconds:.2f}", f"{cost.cpu_seconds:.2f}", f"{cost.megabytes:,}")
        for name, cost in costs.items()
    ]
    return table([title, "seconds", "CPU-seconds", "peak MB"], rows)


def enter_scratch() -> tempfile.TemporaryDirectory[str]:
    """Work in a new folder, with an empty cache. It lasts as long as the result is kept."""
    scratch = tempfile.TemporaryDirectory()
    os.chdir(scratch.name)
    os.environ["PIPELINE_CACHE"] = str(Path("cache").absolute())
    return scratch


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def spread_videos(source: str, number: int) -> list[Path]:
    """Some of a source's videos, evenly spaced through it."""
    found = [row.path for row in read_source(source).rows if row.path.exists()]
    return found[:: max(len(found) // number, 1)][:number]


def htrm_windows(path: Path) -> list[Tensor]:
    """A video's windows at the three scales, each as uint8 [windows, frames, 224, 224, 3]."""
    timeline = probe(path)
    assert isinstance(timeline, Timeline)
    video = Video(id="", content="", timeline=timeline, start=0, end=timeline.n_frames)
    clips = [view.cut(video).clips for view in PLANS["htrm"]]
    wanted, convert = np.unique(clips[0]), Converter()
    frames = decode(path, timeline.n_frames, wanted.tolist())
    pictures = np.array([convert(frame, PICTURE, PICTURE) for frame in frames])
    return [torch.from_numpy(pictures[wanted.searchsorted(numbers)]) for numbers in clips]


@torch.inference_mode()
def run_model(model: Callable[[Tensor], Tensor], windows: list[Tensor], batch: int) -> list[Tensor]:
    return [torch.cat([model(part) for part in scale.split(batch)]) for scale in windows]


def swin_runner(weights: str, device: str | None = None) -> EncoderRunner:
    return EncoderRunner(load_encoder(choose(None, "swin", weights)), device)


def run_encoder(runner: EncoderRunner, windows: list[Tensor]) -> list[Tensor]:
    """As `extract` runs it: from frames in host memory to features in host memory."""
    grid = runner.spec.grid
    batches = [scale.split(runner.batch_size(scale.shape[1])) for scale in windows]
    running = [[runner.submit(part.numpy(), [grid]) for part in scale] for scale in batches]
    done = [[job.result()[grid] for job in scale] for scale in running]
    return [torch.from_numpy(np.concatenate(scale)) for scale in done]


def errors(ours: list[Tensor], reference: list[Tensor]) -> list[float]:
    pairs = ((a.cpu().float(), b.cpu()) for a, b in zip(ours, reference, strict=True))
    return [float((a - b).norm() / b.norm()) for a, b in pairs]


def htrm_operations(weights: Mapping[str, Tensor]) -> float:
    """The floating-point operations in the matrix products of one video's `htrm` plan."""
    size, total = Architecture.of(weights), 0.0
    for window in (49, 98, 196):
        total += 56**2 * 96 * size.width
        for stage, depth in enumerate(size.depths):
            rows, width = (56 >> stage) ** 2, size.width << stage
            total += depth * rows * width * (12 * width + 2 * window)
            total += (stage < 3) * rows * 2 * width**2
    return 2 * 64 * total


def enlarged(source: Path, target: str, width: int, height: int, duration: int) -> Path:
    """Scale a real clip up, encode it as H.264 at 30 fps, and loop it for `duration` seconds."""
    once = Path(f"once-{target}")
    with av.open(str(source)) as clip, av.open(str(once), "w") as output:
        stream = output.add_stream("libx264", 30, {"preset": "veryfast", "g": "60"})
        codec = stream.codec_context
        codec.width, codec.height, codec.thread_type = width, height, "AUTO"
        codec.bit_rate = 4 * width * height  # 8 Mbit/s at 1080p, as phones and YouTube have it
        for number, frame in zip(range(120), clip.decode(video=0), strict=False):
            picture = av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"), format="rgb24")
            picture.pts = number
            output.mux(stream.encode(picture))
        output.mux(stream.encode())
    with av.open(target, "w") as output:
        for loop in range(round(30 * duration / (number + 1))):
            with av.open(str(once)) as part:
                stream = stream if loop else output.add_stream_from_template(part.streams.video[0])
                for packet in filter(lambda packet: packet.size, part.demux(video=0)):
                    shift = round(loop * (number + 1) / 30 / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    output.mux(packet)
    once.unlink()
    return Path(target)
