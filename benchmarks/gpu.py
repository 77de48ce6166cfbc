"""Check parity and time the CUDA path. Exits with 1 if parity fails.

    python benchmarks/gpu.py REAL_CLIP [--weights imagenet|kinetics400|FILE] [--light-weights FILE]

With both files it needs no network. Whole commands read the clip enlarged and looped to 30 s of
720p, on the first of the devices and then on all of them.
"""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import torch
import torch.nn.functional as F
from feeding import copied, decord_seconds
from measuring import (
    command,
    enlarged,
    enter_scratch,
    errors,
    htrm_windows,
    run_encoder,
    run_model,
    seconds,
)
from torch import Tensor

from data import open_store
from data.support.console import table
from data.support.devices import choose_devices, describe_device
from data.support.parallel import allotted_cores
from data.views import PLANS
from extract.encoders.base import Encoder, Network
from extract.encoders.choice import choose
from extract.encoders.loading import load_encoder
from extract.encoders.swin.reference import ReferenceSwin
from extract.engine.runner import DTYPES, EncoderRunner, fastest_precision

LIMITS = {
    "swin": {"fp32": 1e-4, "fp16": 0.03, "bf16": 0.03},
    "light": {"fp32": 1e-4, "fp16": 0.08, "bf16": 0.08},
}
STORING_ERROR = 4e-4  # of float16
EPOCHS = 2, 12  # Their difference leaves out the start.
CPU = torch.device("cpu")


class Trial:
    """Each step prints its table, so that a later failure loses nothing."""

    def __init__(self, devices: list[str], repeats: int) -> None:
        self.devices, self.repeats, self.passed = devices, repeats, True
        self.device = torch.device(devices[0])
        self.precision = fastest_precision(self.device)

    def check(self, name: str, ours: list[Tensor], reference: list[Tensor], limit: float) -> None:
        found = errors(ours, reference)
        self.passed &= all(error <= limit for error in found)
        click.echo(f"{name}: relative L2 error {[f'{e:.1e}' for e in found]}, limit {limit:g}")

    def best(self, model: Network, windows: list[Tensor], batches: tuple[int, ...]) -> float:
        resident = [scale.to(self.device) for scale in windows]
        tries = [size for size in batches for _ in range(self.repeats)]
        return min(seconds(lambda size=size: run_model(model, resident, size)) for size in tries)

    def encoder(
        self, encoder: Encoder, windows: list[Tensor], reference: list[Tensor]
    ) -> dict[str, float]:
        """Check an encoder alone and through its runner, and return the times of both."""
        name, times = encoder.choice.name, {}
        inputs = windows if encoder.frames_per_token > 1 else [scale[:, 0] for scale in windows]
        for precision in dict.fromkeys(["fp32", self.precision]):
            model = encoder.network(self.device, DTYPES[precision])
            found = run_model(model, [scale.to(self.device) for scale in inputs], 16)
            found = [ours.view_as(theirs) for ours, theirs in zip(found, reference, strict=True)]
            self.check(f"{name}, {precision}", found, reference, LIMITS[name][precision])
            times[f"{name}, {precision}"] = self.best(model, inputs, (16, 64))
        with EncoderRunner(encoder, self.devices[0], "fp32") as runner:
            limit = LIMITS[name]["fp32"] + STORING_ERROR
            self.check(f"{name}, --precision fp32", run_encoder(runner, windows), reference, limit)
        with EncoderRunner(encoder, self.devices[0]) as runner:
            limit = LIMITS[name][self.precision] + STORING_ERROR
            self.check(f"{name}, host to host", run_encoder(runner, windows), reference, limit)
            several = [scale.repeat(4 * self.repeats, 1, 1, 1, 1) for scale in windows]
            took = min(seconds(lambda: run_encoder(runner, several)) for _ in range(2))
        return times | {f"{name}, host to host": took / (4 * self.repeats)}

    def swin(self, weights: str, windows: list[Tensor]) -> tuple[float, float]:
        """Return a video's seconds in mmaction2 at its best, and in our model."""
        encoder = load_encoder(choose(None, "swin", weights))
        exact, cast = (
            ReferenceSwin(encoder.tensors, self.device, DTYPES[precision])
            for precision in ("fp32", self.precision)
        )
        reference = run_model(exact, [scale.to(self.device) for scale in windows], 1)
        autocast = self.best(cast, windows, (16, 64))
        times = {
            "mmaction2, fp32, one window a call": self.best(exact, windows, (1,)),
            "mmaction2, autocast, batched": autocast,
            **self.encoder(encoder, windows, reference),
        }
        rows = [(name, f"{1000 * t:,.1f}", f"{autocast / t:.1f}x") for name, t in times.items()]
        click.echo(table(["the htrm plan", "ms a video", "beside autocast"], rows))
        return autocast, times[f"swin, {self.precision}"]

    def light(self, weights: str | None, frames: Tensor) -> None:
        """Its reference is itself, in fp32 on the CPU."""
        encoder = load_encoder(choose(None, "light", weights))
        frames = F.interpolate(frames.movedim(-1, 1), encoder.picture).movedim(1, -1).contiguous()
        [reference] = run_model(encoder.network(CPU, torch.float32), [frames], 16)
        times = self.encoder(encoder, [frames[:, None]], [reference[:, None]])
        rows = [(name, f"{len(frames) / t:,.0f}") for name, t in times.items()]
        click.echo(table(["work", "frames a second"], rows))

    def extraction(self, clip: Path, weights: str, copies: int, theirs: float, ours: float) -> None:
        """mmaction2 is credited with decord on every core, wholly beside its own work."""
        videos, decoding = copied(clip, copies), decord_seconds(clip) / allotted_cores()
        ways = {"one GPU": self.devices[:1]}
        if len(self.devices) > 1:
            ways["all GPUs"] = [",".join(self.devices)]
            ways["all GPUs, a shard each"] = self.devices
        rows, reference = [], {}
        for name, processes in ways.items():
            shutil.rmtree("features.zarr", ignore_errors=True)
            each = extraction_seconds(videos, weights, processes) / copies
            gpus = len(",".join(processes).split(","))
            beside = max(decoding, theirs / gpus) / each
            rows.append((name, f"{1000 * each:.1f}", f"{beside:.1f}x", f"{ours / gpus / each:.0%}"))
            # Every video is the same, so a copy that came too early or late would stand out.
            store = open_store("features.zarr")
            for view in PLANS["htrm"]:
                found = [torch.from_numpy(store.read(v, view).features) for v in store.ids()]
                first = reference.setdefault(view, found[0].float())
                worst = max(found, key=lambda features: errors([features], [first]))
                self.check(f"{name}, {view}", [worst], [first], LIMITS["swin"][self.precision])
        header = ["extract", "ms a video", "beside mmaction2 with decord", "share of GPU time"]
        click.echo(table(header, rows))

    def training(self, copies: int) -> None:
        rows = (f"{i}.mp4,{'train' if i % 5 else 'val'},{1 + i % 7}" for i in range(copies))
        Path("labels.csv").write_text("\n".join(["video,split,count", *rows]))
        command("store", "labels", "features.zarr", "--from", "labels.csv")
        options = "--device", self.devices[0], "--force"
        few, many = (command("train", "--epochs", n, *options).seconds for n in EPOCHS)
        each = (many - few) / (EPOCHS[1] - EPOCHS[0]) / copies
        click.echo(f"A training epoch of htrm: {1000 * each:.1f} ms a video")


def extraction_seconds(videos: Path, weights: str, processes: list[str]) -> float:
    """Each of the processes is given by its --device."""

    def shard(number: int) -> None:
        options = "--device", processes[number], "--shard", f"{number}/{len(processes)}"
        command("extract", videos, "--plan", "htrm", "--weights", weights, *options)

    with ThreadPoolExecutor(len(processes)) as pool:
        return seconds(lambda: list(pool.map(shard, range(len(processes)))))


@click.command(help=__doc__)
@click.argument("clip", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--weights", default="imagenet", show_default=True)
@click.option("--light-weights", type=click.Path(exists=True, resolve_path=True))
@click.option("--device", default="cuda", show_default=True)
@click.option("--copies", type=click.IntRange(3), default=300, help="Videos for whole commands.")
@click.option("--repeats", default=5, show_default=True)
def main(
    clip: Path, weights: str, light_weights: str | None, device: str, copies: int, repeats: int
) -> None:
    weights = str(Path(weights).absolute()) if Path(weights).is_file() else weights
    trial, windows = Trial(choose_devices(device, torch), repeats), htrm_windows(clip)
    devices = ", ".join(describe_device(name, torch) for name in trial.devices)
    click.echo(f"{devices}; {allotted_cores()} cores; torch {torch.__version__}")
    with enter_scratch():
        models = trial.swin(weights, windows)
        trial.light(light_weights, windows[0][:, 0])
        clip = enlarged(clip, "clip.mp4", 1280, 720, 30)
        light = ("--weights", light_weights) if light_weights else ()
        cost = command("predict", clip, "--encoder", "light", *light, "--device", trial.devices[0])
        click.echo(f"predict, the whole command: {cost.seconds:.1f} s")
        trial.extraction(clip, weights, copies, *models)
        trial.training(copies)
    sys.exit(0 if trial.passed else "Parity failed.")


if __name__ == "__main__":
    main()
