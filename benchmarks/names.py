"""`--names` on real clips, and `--action` on workouts that are joined from them.

python benchmarks/names.py DATASETS LABELS --work FOLDER [--fit] [--workouts N]

LABELS is recipes/labels/wild.csv. The work folder keeps each clip's embedding, so that prompts and
thresholds can be tried without counting again. --fit rewrites the built-in names' offsets.
"""

import argparse
import csv
import hashlib
import re
from collections import Counter as Tally
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scenes import FPS, Source, sources_of, write
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from data.support.console import table
from workflows.counter import Counter
from workflows.naming.namer import Namer
from workflows.naming.vocabulary import BUILTIN_NAMES, builtin_rows

CLIPS = {"choose": 140, "report": 170}
LONGEST, IN_A_WORKOUT = 10, 6  # seconds of a clip that are used
SHRINKAGE = 0.3  # the weight of the offsets' squares, beside the summed cross-entropy
OWN_NAMES = 8  # the commonest actions of the choosing clips stand in for a user's list

# The first pattern that a label's action holds gives its name. Failing that, it has the built-in
# name that it holds as whole words. Failing that, it is outside the list, and any name is wrong.
RULE = {
    r"handstand push": "handstand push-up",
    r"handstand walk": "handstand walk",
    r"wall push": "wall push-up",
    r"push-up": "push-up",
    r"pull-up": "pull-up",
    r"squat": "squat",
    r"lunge": "lunge",
    r"\bdip": "dip",
    r"sit-up|crunch": "sit-up",
    r"^(seated )?leg (raise|lowering)": "leg raise",
    r"hip thrust|bridge": "hip thrust",
    r"trampoline": "trampoline jump",
    r"step-up|step aerobics|aerobics steps": "step-up",
    r"(overhead|shoulder) press": "shoulder press",
    r"(?<!leg )curl": "biceps curl",
    r"pushdown": "triceps pushdown",
    r"pulldown": "lat pulldown",
    r"\brow\b": "row",
    r"punch|boxing|sparring": "punching",
    r"pedalling": "cycling",
    r"danc": "dancing",
    r"football juggling": "football juggling",
    r"ball bouncing|bouncing ball": "bouncing a ball",
    r"tennis": "racket stroke",
    r"drum": "drumming",
    r"violin|cello|guitar|ukulele|playing bass|bowing": "playing strings",
    r"chopping cabbage": "slicing",
}


class Clip(NamedTuple):
    row: dict[str, str]
    name: str | None  # the right one
    embedding: np.ndarray  # of its largest set


def right_name(action: str, names: list[str]) -> str | None:
    patterns = RULE | {rf"\b{name}\b": name for name in names}
    return next((name for pattern, name in patterns.items() if re.search(pattern, action)), None)


def split_rows(labels: Path) -> dict[str, list[dict[str, str]]]:
    """One repeating clip of each group. A group of the test split chooses nothing."""

    def digest(text: str) -> bytes:
        return hashlib.sha256(text.encode()).digest()

    rows = list(csv.DictReader(labels.read_text("utf-8").splitlines()))
    tested, firsts = {row["group"] for row in rows if row["split"] == "test"}, {}
    for row in sorted(rows, key=lambda row: digest(row["video"])):
        if row["ranges"]:
            firsts.setdefault(row["group"], row)
    parts = {part: [] for part in CLIPS}
    for group, row in firsts.items():
        is_reported = group in tested or digest(group.split("/")[0])[0] % 2
        parts["report" if is_reported else "choose"].append(row)
    return {part: parts[part][:most] for part, most in CLIPS.items()}


def source_of(row: dict[str, str], datasets: Path) -> Source:
    return sources_of(datasets, [row["video"]])[0]


def embed(counter: Counter, namer: Namer, row: dict[str, str], datasets: Path) -> np.ndarray:
    """The embedding of the main subject's largest set. It is empty if nothing was counted."""
    source, part = source_of(row, datasets), {}
    if source.video.duration > LONGEST:
        start = float(row["ranges"].split("-")[0])
        end = min(start + LONGEST, source.video.duration - 0.1)
        part = {"start": f"{start}s", "end": f"{end:.2f}s"}
    found = counter.count(source.path, **part)
    if not found.count:
        return np.empty(0)
    largest = np.argmax([one.count for one in found.sets])
    return namer.embed_sets(found.subjects, source.path, source.video)[largest]


def fit_offsets(namer: Namer, clips: list[Clip]) -> None:
    listed = [clip for clip in clips if clip.name]
    logits = namer.logits(np.array([clip.embedding for clip in listed])) - namer.offsets
    is_right = np.array([[name == clip.name for name in namer.builtin] for clip in listed])

    def loss(offsets: np.ndarray) -> float:
        return SHRINKAGE * offsets @ offsets - log_softmax(logits + offsets, axis=1)[is_right].sum()

    namer.offsets, rows = minimize(loss, np.zeros(len(namer.builtin))).x.round(1), builtin_rows()
    with BUILTIN_NAMES.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(r | {"offset": o + 0} for r, o in zip(rows, namer.offsets, strict=True))


def share(hits: list[bool]) -> str:
    return f"{sum(hits)} of {len(hits)} ({np.mean(hits):.0%})" if hits else "-"


def scores(title: str, given: list[str | None], right: list[str | None]) -> list[str]:
    pairs = list(zip(given, right, strict=True))
    return [
        title,
        share([bool(name) for name in given]),
        share([name == wanted for name, wanted in pairs if name]),
        share([bool(name) for name, wanted in pairs if not wanted]),
    ]


def report_names(counter: Counter, clips: list[Clip], own: list[str]) -> None:
    namer, right = counter.namer(True), [clip.name for clip in clips]
    sets = np.array([clip.embedding for clip in clips])
    odds, given = softmax(namer.logits(sets), axis=1), namer.names_of(sets)
    rows = [scores("--names", given, right)]
    for named in (0.75, 1):
        least = np.quantile(odds.max(axis=1), 1 - named)
        forced = [namer.builtin[one.argmax()] if one.max() >= least else None for one in odds]
        rows.append(scores(f"the surest {named:.0%}", forced, right))
    in_own = [name if name in own else None for name in right]
    rows.append(scores(f"a list of {len(own)}", counter.namer(own).names_of(sets), in_own))
    print(table(["", "named", "right", "named, of those outside the list"], rows))
    wrong = [
        f"{c.row['action']} as {n}" for c, n in zip(clips, given, strict=True) if n and n != c.name
    ]
    print("Wrong:", "; ".join(wrong))


def draw_workout(rng: np.random.Generator, clips: list[Clip]) -> tuple[list[Clip], Clip, str]:
    """Two to four clips of different actions, the one that is asked for, and an absent action."""
    by_name = {clips[i].name: clips[i] for i in rng.permutation(len(clips)) if clips[i].name}
    absent, *chosen = list(by_name.values())[: rng.integers(3, 6)]
    return chosen, chosen[rng.integers(len(chosen))], absent.name


def report_embedded_workouts(namer: Namer, clips: list[Clip], draws: int = 500) -> None:
    """Each clip's own set stands for its part of a workout, so counting plays no part."""
    rng, exact, refused = np.random.default_rng(0), [], []
    for _ in range(draws):
        chosen, asked, absent = draw_workout(rng, clips)
        sets = np.array([clip.embedding for clip in chosen])
        exact.append(namer.matches(sets, asked.name) == [clip is asked for clip in chosen])
        refused.append(not any(namer.matches(sets, absent)))
    print(f"From embeddings: right {share(exact)}; absent action refused {share(refused)}")


def report_workouts(counter: Counter, clips: list[Clip], arguments: argparse.Namespace) -> None:
    """It is right if a set is kept, and every kept set's middle is in the clip asked for."""
    rng, outcomes = np.random.default_rng(1), Tally()
    clips = [clip for clip in clips if float(clip.row["ranges"].split("-")[0]) < 2]
    for number in range(arguments.workouts):
        chosen, asked, _ = draw_workout(rng, clips)
        pictures, path = [], arguments.work / f"workout-{number}.mp4"
        for clip in chosen:
            source, start = source_of(clip.row, arguments.datasets), len(pictures) / FPS
            pictures += source.pictures(min(IN_A_WORKOUT, source.video.duration))
            if clip is asked:
                first, last = start, len(pictures) / FPS
        write(path, pictures)

        def inside(found, first=first, last=last) -> list[bool]:
            return [first < (s.start + s.end) / 2 < last for o in found.subjects for s in o.sets]

        kept = inside(counter.count(path, action=asked.name))
        if kept and all(kept):
            outcomes["right"] += 1
        elif not any(inside(counter.count(path))):
            outcomes["the counter found no set there"] += 1
        else:
            outcomes["another set too" if any(kept) else "another set" if kept else "no match"] += 1
    print(f"From {arguments.workouts} joined videos:", dict(outcomes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--workouts", type=int, default=16)
    arguments, counter = parser.parse_args(), Counter()
    arguments.work.mkdir(parents=True, exist_ok=True)
    namer, parts = counter.namer(True), {}
    for part, rows in split_rows(arguments.labels).items():
        parts[part] = []
        for row in rows:
            path = arguments.work / f"{Path(row['video']).stem}.npy"
            if not path.exists():
                np.save(path, embed(counter, namer, row, arguments.datasets))
            if (embedding := np.load(path)).size:
                parts[part].append(Clip(row, right_name(row["action"], namer.builtin), embedding))
    if arguments.fit:
        fit_offsets(namer, parts["choose"])
    own = [n for n, _ in Tally(c.name for c in parts["choose"] if c.name).most_common(OWN_NAMES)]
    for part, clips in parts.items():
        print(f"\n{part}: {len(clips)} of {CLIPS[part]} clips have a set")
        report_names(counter, clips, own)
        report_embedded_workouts(namer, clips)
    report_workouts(counter, parts["report"], arguments)


if __name__ == "__main__":
    main()
