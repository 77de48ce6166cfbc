"""Drawn people who exercise, rest and walk about in one room, and worms in a dish."""

import numpy as np
from PIL import Image, ImageDraw

FPS = 15
SIZE = 320, 240
EXERCISES = "squat", "jack", "curl", "kick", "bend"


def timeline(steps, fps=FPS, rng=None):
    """Each frame's (move, phase, share of the step done), from steps of (move, count, seconds)."""
    frames = []
    for move, count, seconds in steps:
        lengths = rng.uniform(0.9, 1.1, count) if rng else np.ones(count)
        bounds = np.append(0, lengths.cumsum()) / max(lengths.sum(), 1e-9)
        for done in np.arange(round(seconds * fps)) / round(seconds * fps):
            frames.append((move, np.interp(done, bounds, np.arange(count + 1)), done))
    return frames


def film(*people, seed=0, size=SIZE):
    """Each person is (timeline, x, height), the last two as shares of the picture."""
    rng = np.random.default_rng(seed)
    room = Image.new("RGB", size, tuple(rng.integers(160, 230, 3).tolist()))
    pen = ImageDraw.Draw(room)
    for corner in rng.uniform(0, (0.9, 0.6), (12, 2)) * size:
        box = [*corner, *(corner + rng.uniform(0.04, 0.12, 2) * size)]
        pen.rectangle(box, tuple(rng.integers(90, 230, 3).tolist()))
    pen.rectangle((0, 0.85 * size[1], *size), (110, 85, 55))
    shirts = [tuple(shirt) for shirt in rng.integers(0, 150, (len(people), 3)).tolist()]
    pictures = []
    for frame in range(max(len(person[0]) for person in people)):
        picture = room.copy()
        for (frames, x, height), shirt in zip(people, shirts, strict=True):
            _draw(picture, *frames[min(frame, len(frames) - 1)], x, height, shirt)
        pictures.append(np.asarray(picture))
    return pictures


def dish(*worms, seconds=8, fps=20):
    """Each worm is (count, where it starts, where it ends), in pixels."""
    spots = np.random.default_rng(0).integers(140, 210, (15, 20), np.uint8)
    ground, along = Image.fromarray(spots).resize(SIZE).convert("RGB"), np.linspace(-1.5, 1.5, 15)
    pictures = []
    for done in np.arange(seconds * fps) / (seconds * fps):
        picture = ground.copy()
        for heading, (count, start, end) in enumerate(worms):
            angles = heading + 1.2 * np.sin(2 * np.pi * count * done - along)
            body = 3 * np.column_stack([np.cos(angles), np.sin(angles)]).cumsum(0)
            body += np.add(start, np.subtract(end, start) * done) - body.mean(0)
            ImageDraw.Draw(picture).line(body.ravel().tolist(), (40, 40, 40), 4, joint="curve")
        pictures.append(np.asarray(picture))
    return pictures


def _draw(picture, move, phase, done, x, height, shirt):
    x = {"enter": -0.1 + (x + 0.1) * done, "leave": x + (1.1 - x) * done}.get(move, x)
    feet, scale = np.array([x, 0.92]) * picture.size, height * picture.height
    effort = (1 - np.cos(2 * np.pi * phase)) / 2
    squat, jack, curl, kick, bend = (effort * (move == name) for name in EXERCISES)
    stride = np.sin(2 * np.pi * phase) * (move in ("enter", "leave"))
    hop = 0.04 * abs(np.sin(2 * np.pi * phase)) * (move == "jack")
    hip = np.array([0, 0.45 - 0.25 * squat + hop])
    spine = np.array([np.sin(0.8 * bend), np.cos(0.8 * bend)])
    shoulder, pen = hip + 0.33 * spine, ImageDraw.Draw(picture)

    def line(points, colour, width):
        places = feet + np.array(points) * (1, -1) * scale
        pen.line(places.ravel().tolist(), colour, round(width * scale), joint="curve")

    for side in (-1, 1):
        lift = kick * (side > 0)
        foot = side * (0.07 + 0.2 * jack + 0.2 * stride) + 0.35 * lift, hop + 0.3 * lift
        line([hip, (hip + foot) / 2 + (side * 0.17 * squat, 0), foot], (30, 35, 80), 0.07)
        upper = 0.3 + 2.4 * jack + 0.4 * stride
        elbow = shoulder + 0.2 * np.array([side * np.sin(upper), -np.cos(upper)])
        lower = upper + 2.5 * curl
        hand = elbow + 0.2 * np.array([side * np.sin(lower), -np.cos(lower)])
        line([shoulder, elbow, hand], (215, 160, 120), 0.055)
    line([hip, shoulder], shirt, 0.17)
    pen.circle(tuple(feet + (shoulder + 0.11 * spine) * (1, -1) * scale), scale / 12, "tan")
