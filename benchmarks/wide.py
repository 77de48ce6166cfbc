"""Time every command, with its peak memory, on inputs of very different shapes.

    python benchmarks/wide.py REAL_CLIP STORE

STORE is labelled and holds all three plans. Commands that encode stand beside the encoder alone
on as many tokens, and the others beside the first row of their group.
"""

import functools
import http.server
import logging
import os
import threading
from pathlib import Path

import av
import boto3
import click
import numpy as np
from measuring import (
    command,
    enlarged,
    enter_scratch,
    htrm_windows,
    run_encoder,
    seconds,
    swin_runner,
)
from moto.server import ThreadedMotoServer

from data.support.console import table
from heads.catalog import HEADS

EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)


def tiny_clips(number: int) -> None:
    Path("tiny").mkdir()
    random = np.random.default_rng(0)
    for i in range(number):
        with av.open(f"tiny/{i}.mp4", "w") as output:
            stream = output.add_stream("libx264", 30, width=64, height=64)
            for picture in random.integers(256, size=(4, 64, 64, 3), dtype=np.uint8):
                output.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
            output.mux(stream.encode())


def serve() -> str:
    """Start S3 and HTTP servers on loopback, and return the address of the latter."""
    logging.getLogger("werkzeug").disabled = True
    s3 = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    s3.start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{s3.get_host_and_port()[1]}",
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
    )
    boto3.client("s3").create_bucket(Bucket="bench")

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

    web = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Quiet, directory=Path.cwd())
    )
    threading.Thread(target=web.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{web.server_port}"


def encoding(clip: Path) -> list[tuple[str, ...]]:
    windows = htrm_windows(clip)
    with swin_runner("imagenet") as encoder:
        run_encoder(encoder, windows)
        token = {"htrm": seconds(lambda: run_encoder(encoder, windows)) / 192}
        token["dense"] = seconds(lambda: run_encoder(encoder, windows[:1] * 3)) / 192
    short = enlarged(clip, "short.mp4", 640, 360, 4)
    long = enlarged(clip, "long.mp4", 1920, 1080, 600)
    large = enlarged(clip, "4k.mp4", 3840, 2160, 20)
    tiny_clips(1000)

    def extract(source: Path, plan: str) -> list[object]:
        return [
            "extract",
            source,
            "--plan",
            plan,
            "--weights",
            "imagenet",
            "--store",
            f"{source.stem}.zarr",
        ]

    cases = {
        "extract htrm, 4 s of 360p": (extract(short, "htrm"), "htrm", 192),
        "extract htrm, 10 min of 1080p": (extract(long, "htrm"), "htrm", 192),
        "extract htrm, 20 s of 4K": (extract(large, "htrm"), "htrm", 192),
        "extract dense, 1,000 clips of 4 frames": (extract(Path("tiny"), "dense"), "dense", 2000),
    }
    rows = []
    for name, (line, plan, tokens) in cases.items():
        cost = command(*line)
        rows.append((name, *cost.cells(), f"{cost.seconds / (tokens * token[plan]):.2f}x"))
    return rows


def stored(store: Path) -> list[tuple[str, ...]]:
    copies = ["copy.zarr", "copy.h5", "copy.zip", "s3://bench/copy"]
    places = [*copies, f"{serve()}/copy.zarr"]
    train = "train", "--epochs", 1, "--force", "--store"
    groups = [
        {f"store copy to {place}": ["store", "copy", store, place] for place in copies},
        {f"store verify {place}": ["store", "verify", place] for place in places},
        {f"train 1 epoch from {place}": [*train, place] for place in places},
        {f"train 1 epoch of {head}": [*train, store, "--head", head] for head in HEADS},
        {f"evaluate {head}": ["evaluate", f"runs/{head}"] for head in HEADS},
        {f"report {head}": ["report", f"runs/{head}"] for head in ("htrm", "dense")},
    ]
    rows = []
    for group in groups:
        first = None
        for name, line in group.items():
            os.environ["PIPELINE_CACHE"] = str(Path(f"cache-{len(rows)}").absolute())
            cost = command(*line)
            first = first or cost
            rows.append((name, *cost.cells(), f"{cost.seconds / first.seconds:.2f}x"))
    return rows


@click.command(help=__doc__)
@click.argument("clip", type=EXISTING)
@click.argument("store", type=EXISTING)
def main(clip: Path, store: Path) -> None:
    with enter_scratch():
        for rows in (functools.partial(stored, store), functools.partial(encoding, clip)):
            click.echo(table(["work", "seconds", "peak MB", "time beside"], rows()))


if __name__ == "__main__":
    main()
