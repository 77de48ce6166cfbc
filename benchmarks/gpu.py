"""Check parity and time the CUDA path, with no network. Exits with 1 if parity fails.

python benchmarks/gpu.py WEIGHTS_FILE REAL_CLIP
"""

import sys
from pathlib import Path

import click
import torch
from measuring import (
    command,
    enter_scratch,
    errors,
    htrm_windows,
    run_encoder,
    run_model,
    seconds,
    swin_lanes,
)

from data.support.console import table
from data.support.devices import choose_devices
from extract.encoders.swin.model import VideoSwin
from extract.encoders.swin.reference import ReferenceSwin
from extract.encoders.swin.weights import load_weights
from extract.engine.lanes import DTYPES, fastest_precision

LIMITS = {"fp32": 1e-4, "fp16": 0.03, "bf16": 0.03}
FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


@click.command(help=__doc__)
@click.argument("weights", type=FILE)
@click.argument("clip", type=FILE)
@click.option("--device", default="cuda:0", show_default=True)
@click.option("--copies", default=400, show_default=True, help="Videos for the whole command.")
@click.option("--repeats", default=5, show_default=True)
def main(weights: Path, clip: Path, device: str, copies: int, repeats: int) -> None:
    [where] = map(torch.device, choose_devices(device, torch))
    tensors, windows = load_weights(str(weights)), htrm_windows(clip)
    resident, default = [scale.to(where) for scale in windows], fastest_precision(where)
    torch.backends.cudnn.allow_tf32 = False  # It would blur the reference's patch embedding.

    def best(model: ReferenceSwin | VideoSwin, batches: tuple[int, ...]) -> float:
        tries = [size for size in batches for _ in range(repeats)]
        return min(seconds(lambda size=size: run_model(model, resident, size)) for size in tries)

    exact = ReferenceSwin(tensors, where, torch.float32)
    reference, passed = run_model(exact, resident, 1), True
    one_window = best(exact, (1,))
    autocast = best(ReferenceSwin(tensors, where, DTYPES[default]), (16, 64))
    times = {
        "mmaction2, fp32, one window a call": one_window,
        "mmaction2, autocast, batched": autocast,
    }
    for name in dict.fromkeys(["fp32", default]):
        model = VideoSwin(tensors, where, DTYPES[name])
        found = errors(run_model(model, resident, 16), reference)
        passed &= all(error <= LIMITS[name] for error in found)
        click.echo(f"{name}: relative L2 error {[f'{e:.1e}' for e in found]}, limit {LIMITS[name]}")
        times[f"the model, {name}"] = best(model, (16, 64))
    with swin_lanes(str(weights), device) as lanes:
        found = errors(run_encoder(lanes, windows), reference)
        passed &= all(error <= LIMITS[default] for error in found)
        click.echo(f"with copies and streams: {[f'{e:.1e}' for e in found]}")
        several = [scale.repeat(repeats, 1, 1, 1, 1) for scale in windows]
        took = min(seconds(lambda: run_encoder(lanes, several)) for _ in range(2))
        times["the encoder, host to host"] = took / repeats

    scratch = enter_scratch()
    Path("videos").mkdir()
    for i in range(copies):  # A trailing padding box makes each a different video to the store.
        Path(f"videos/{i}{clip.suffix}").write_bytes(
            clip.read_bytes() + b"\0\0\0\x0cfree" + i.to_bytes(4)
        )
    cost = command("extract", "videos", "--plan", "htrm", "--weights", weights, "--device", device)
    times[f"extract, whole command, {cost.megabytes:,} MB"] = cost.seconds / copies
    scratch.cleanup()
    rows = [
        (n, f"{1000 * t:,.1f}", f"{one_window / t:.1f}x", f"{autocast / t:.1f}x")
        for n, t in times.items()
    ]
    click.echo(torch.cuda.get_device_name(where) if where.type == "cuda" else "CPU")
    click.echo(table(["work", "ms a video", "beside one window", "beside autocast"], rows))
    sys.exit(0 if passed else "Parity failed.")


if __name__ == "__main__":
    main()
