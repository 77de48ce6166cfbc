"""Time whole commands on the CPU beside mmaction2's SwinTransformer3D, in one run.

    python benchmarks/speed.py FOLDER_OF_REAL_VIDEOS

mmaction2 is timed on frames that are already decoded, with nothing loaded or written. Its time
does not depend on the video, so one stands for all. Each command is set beside the mean of
mmaction2's times just before and just after it, since a shared host's speed drifts.
"""

import functools
import shutil
from pathlib import Path
from statistics import mean

import click
import torch
from measuring import (
    command,
    enter_scratch,
    htrm_operations,
    htrm_windows,
    run_encoder,
    run_model,
    seconds,
    spread_videos,
    swin_runner,
)

from data.support.console import table
from extract.encoders.onednn import linear
from extract.encoders.swin.reference import ReferenceSwin
from extract.encoders.swin.weights import load_weights
from extract.engine.runner import DTYPES, fastest_precision

CPU = torch.device("cpu")


def matrix_rate(dtype: torch.dtype) -> float:
    """The best operations a second that oneDNN reaches on a large product."""
    matrix = torch.randn(3072, 3072)
    product, x = linear(matrix, matrix[0], dtype), matrix.to(dtype)
    return 2 * 3072**3 / min(seconds(lambda: product(x)) for _ in range(10))


def seconds_for(model: ReferenceSwin, scale: torch.Tensor, batch: int) -> float:
    return seconds(lambda: run_model(model, [scale], batch))


def best_batch(model: ReferenceSwin, scale: torch.Tensor) -> int:
    """Each scale gets its own: long windows leave the cache in batches that suit single frames."""
    return min((1, 2, 4, 8), key=functools.partial(seconds_for, model, scale))


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, resolve_path=True))
@click.option("--videos", default=20, show_default=True)
@click.option(
    "--fp32-videos",
    default=20,
    show_default=True,
    help="Of those, for fp32. With 0, nothing is timed in fp32.",
)
@click.option("--weights", default="imagenet", show_default=True)
def main(source: str, videos: int, fp32_videos: int, weights: str) -> None:
    paths = spread_videos(source, videos)
    tensors, precision = load_weights(weights), fastest_precision(CPU)
    weights = str(Path(weights).absolute()) if Path(weights).is_file() else weights
    scratch = enter_scratch()

    exact, cast = (ReferenceSwin(tensors, CPU, t) for t in (torch.float32, DTYPES[precision]))
    windows = htrm_windows(paths[0])
    for model in (exact, cast):
        run_model(model, [scale[:2] for scale in windows], 1)
    best = [best_batch(cast, scale[: len(scale) // 2]) for scale in windows]
    references = {"under autocast": (cast, best)}
    if fp32_videos:
        references["in fp32"] = exact, [1] * len(windows)
    times: dict[str, list[float]] = {name: [] for name in references}
    rows = []

    def time_mmaction2() -> None:
        for name, (model, batches) in references.items():
            times[name].append(sum(map(functools.partial(seconds_for, model), windows, batches)))

    time_mmaction2()
    for name, chosen in ({"fp32": paths[:fp32_videos]} | {precision: paths}).items():
        if not chosen:
            continue
        Path(name).mkdir()
        for number, path in enumerate(chosen):
            shutil.copy(path, Path(name, f"{number}{path.suffix}"))
        options = "--plan", "htrm", "--weights", weights, "--precision", name, "--device", "cpu"
        cost = command("extract", name, "--store", f"{name}.zarr", *options)
        time_mmaction2()
        beside = ", ".join(
            f"{mean(own[-2:]) * len(chosen) / cost.seconds:.2f}x mmaction2 {reference}"
            for reference, own in times.items()
        )
        rows.append((f"extract, {name}, {len(chosen)} videos", *cost.cells(), beside))
    with swin_runner(weights, "cpu") as runner:
        run_encoder(runner, windows)
        alone = mean(seconds(lambda: run_encoder(runner, windows)) for _ in range(3))
    rate, reached = matrix_rate(DTYPES[precision]), htrm_operations(tensors) / alone

    def spread(own: list[float]) -> tuple[str, str, str]:
        return f"{mean(own):.2f}", "", f"from {min(own):.2f} to {max(own):.2f}"

    rows += [
        *(
            (f"mmaction2 {name}, batches of {references[name][1]}, a video", *spread(own))
            for name, own in times.items()
        ),
        (
            "the encoder alone, a video",
            f"{alone:.2f}",
            "",
            f"{reached / rate:.0%} of {rate / 1e9:.0f} GFLOP/s",
        ),
        ("--help", *command("--help").cells(), ""),
        ("store info", *command("store", "info", f"{precision}.zarr").cells(), ""),
    ]
    click.echo(f"{torch.get_num_threads()} threads, torch {torch.__version__}")
    click.echo(table(["work", "seconds", "peak MB", "beside"], rows))
    scratch.cleanup()


if __name__ == "__main__":
    main()
