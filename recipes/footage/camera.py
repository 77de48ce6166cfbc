"""Film pictures again: framing, camera motion, sensor noise and a real codec."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter

from recipes.random_draws import fitful_wander, log_uniform, wander

SCENE = 384, 288  # the size of the pictures that are filmed
FILM = 256, 192
_LOSSLESS = "libx264", {"qp": "0", "preset": "ultrafast"}
_MOVES = "tripod", "hand-held", "pan", "zoom", "turn"
_CHANCES = {
    "calm": [0.5, 0.36, 0.08, 0.04, 0.02],
    "restless": [0.15, 0.3, 0.35, 0.1, 0.1],
    "carried": [0.1, 0.7, 0.1, 0.05, 0.05],
}


def at_a_distance(rng: Generator, pictures: Iterable[Image.Image]) -> Iterator[Image.Image]:
    """Make the subject small, before a backdrop cut from its own first picture."""
    size = (np.array(SCENE) * rng.uniform(0.35, 0.7)).astype(int)
    corner = ((SCENE - size) * rng.uniform(0.2, 0.8, 2)).astype(int).tolist()
    mask = Image.new("L", size.tolist())
    mask.paste(255, (6, 6, mask.width - 6, mask.height - 6))
    mask = mask.filter(ImageFilter.GaussianBlur(3))
    backdrop = None
    for picture in pictures:
        backdrop = backdrop or picture.transpose(Image.Transpose.ROTATE_180)
        scene = backdrop.copy()
        scene.paste(picture.resize(mask.size, Image.Resampling.BILINEAR), corner, mask)
        yield scene


def camera_path(rng: Generator, frames: int, style: str) -> np.ndarray:
    """[frames, 6]: the affine map from the film to the scene."""
    move = rng.choice(_MOVES, p=_CHANCES[style])
    time = np.linspace(-1, 1, frames)
    zoom, angle = np.full(frames, rng.uniform(1, 1.3)), np.full(frames, rng.normal(0, 0.04))
    offset = np.zeros((frames, 2))
    if move == "hand-held" or (move != "tripod" and rng.random() < 0.6):
        least, most = (0.04, 0.18) if style == "carried" else (0.01, 0.15)
        reach = log_uniform(rng, *((least, most) if move == "hand-held" else (0.01, 0.03)))
        sway = fitful_wander(rng, frames, 4, log_uniform(rng, 20, 150))
        sway += wander(rng, frames, 4, log_uniform(rng, 2, 10), True) * rng.uniform(0, 0.15)
        offset += reach * sway[:, :2]
        zoom *= np.exp(reach * (1 + sway[:, 2]))
        angle += reach * sway[:, 3]
    if move == "pan":
        zoom *= rng.uniform(1.15, 1.4 if style == "calm" else 2.5)
        heading = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]) + rng.choice([0, np.pi])
        offset += np.outer(time * (1 - 1 / zoom) / 2, [np.cos(heading), np.sin(heading)])
    if move == "zoom":
        zoom *= np.exp(rng.uniform(0.1, 0.4) * (1 + time * rng.choice([-1, 1])))
    if move == "turn":
        zoom *= 1.3
        angle += time * rng.uniform(-0.6, 0.6)
    scale = SCENE[0] / FILM[0] / zoom
    cos, sin, mirror = scale * np.cos(angle), scale * np.sin(angle), rng.choice([-1, 1])
    turned = np.stack([mirror * cos, -sin, mirror * sin, cos], 1).reshape(-1, 2, 2)
    shift = (0.5 + offset) * SCENE - turned @ FILM / 2
    return np.dstack([turned, shift]).reshape(-1, 6)


def filmed(
    rng: Generator, pictures: Iterable[Image.Image], path: np.ndarray
) -> Iterator[np.ndarray]:
    """The pictures as a camera on that path sees them."""
    width, height = FILM
    grain = rng.normal(0, rng.choice([0, 0, 1.5, 4]), (2 * height, 2 * width, 1)).astype(np.float32)
    exposure = np.exp(wander(rng, len(path), 1, 100, True) * rng.choice([0, 0, 0.05, 0.25]))

    def seen(picture: Image.Image, affine: list[float], gain: np.ndarray) -> np.ndarray:
        moved = picture.transform(FILM, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
        top, left = rng.integers([height, width])
        pixels = np.asarray(moved) * gain + grain[top : top + height, left : left + width]
        return pixels.clip(0, 255).astype(np.uint8)

    return itertools.starmap(seen, zip(pictures, path.tolist(), exposure, strict=True))


def as_drawn(pictures: Iterable[Image.Image]) -> Iterator[np.ndarray]:
    """The pictures with no camera and no noise."""
    return (np.asarray(picture.resize(FILM, Image.Resampling.BILINEAR)) for picture in pictures)


def record(
    rng: Generator, frames: Iterable[np.ndarray], fps: int, file: Path, is_lossless: bool = False
) -> None:
    with av.open(str(file), "w", format="mp4") as container:
        codec, options = _LOSSLESS if is_lossless else _codec(rng)
        stream = container.add_stream(codec, fps, options | {"threads": "1"})
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width, stream.codec_context.height = FILM
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())


def _codec(rng: Generator) -> tuple[str, dict[str, str]]:
    keyframes = str(rng.choice([12, 15, 30, 60, 250, 250]))
    if rng.random() < 0.25:
        bitrate = str(round(log_uniform(rng, 120e3, 1e6)))
        return "mpeg4", {"g": keyframes, "b": bitrate, "bf": str(rng.choice([0, 2]))}
    preset = str(rng.choice(["ultrafast", "veryfast", "medium"]))
    return "libx264", {"g": keyframes, "crf": str(rng.integers(16, 31)), "preset": preset}
