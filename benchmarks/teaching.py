"""What three corrections of an action do to its other clips, and to clips of other actions.

    python benchmarks/teaching.py DATASETS

It uses the `train` split of the model-labelled `wild` clips. A user who means something else than
the label is simulated by halving or doubling the labels of one action. Each clip is counted once,
and exemplars are then made and followed by the functions that `teach` and `predict` use.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data.prediction import Observation
from data.records import Labels, Video
from data.sources.rows import Dataset, Row
from data.timeline import Timeline
from heads.exemplars.learning import exemplars_of
from heads.exemplars.matching import count_with_exemplars
from heads.exemplars.records import Exemplar
from workflows.counter import Counter

LABELS = Path(__file__).parents[1] / "recipes/labels/wild.csv"
DRAWS, CORRECTIONS = 20, 3
# An action, and what the user's count is as a multiple of the label, which counts strokes.
CHOOSING = [("squat", 0.5), ("push-up", 2), ("sit-up", 2), ("trampoline jump", 2)]
REPORTED = [
    ("lunge", 0.5),
    ("jump rope", 0.5),
    ("drumstick hits", 0.5),
    ("pull-up", 2),
    ("handstand walk", 1),
    ("jumping jack", 2),
    ("handstand push-up", 2),
]
# A clip of a variant, such as a barbell squat, is neither the action nor another one.
FAMILIES = "squat", "lunge", "pull-up", "push-up"


class Clip(NamedTuple):
    id: str
    action: str
    group: str
    label: int
    observations: list[Observation]

    def count(self, exemplars: list[Exemplar]) -> int:
        return count_with_exemplars(self.observations, exemplars)

    def meant(self, factor: float) -> int:
        return int(self.label * factor)

    def corrected(self, factor: float) -> list[Exemplar]:
        labels, timeline = Labels(self.meant(factor)), Timeline.constant(1, 1)
        video = Video(id=self.id, content="", timeline=timeline, start=0, end=1, labels=labels)
        return exemplars_of(video, self.observations)


def counted_clips(datasets: Path) -> list[Clip]:
    with LABELS.open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train" and row["count"]]
    dataset = Dataset("wild", [Row(row["video"], datasets / row["video"]) for row in rows])
    seen = {p.id: p.observations for p in Counter().predict(dataset, measures=False).predictions}
    return [
        Clip(row["video"], row["action"], row["group"], int(row["count"]), seen[row["video"]])
        for row in rows
        if row["video"] in seen
    ]


def is_action(clip: Clip, action: str) -> bool:
    """Lunges are few, so all kinds of them are one action."""
    return clip.action == action or (action == "lunge" and action in clip.action)


def is_other_action(clip: Clip, action: str) -> bool:
    related = any(word in clip.action and word in action for word in FAMILIES)
    return clip.action != action and not related


def error(clips: list[Clip], factor: float, exemplars: list[Exemplar]) -> float:
    return float(np.mean([abs(one.count(exemplars) / one.meant(factor) - 1) for one in clips]))


def changed(clips: list[Clip], exemplars: list[Exemplar]) -> list[bool]:
    return [one.count(exemplars) != one.count([]) for one in clips]


def across_groups(clips: list[Clip], action: str, factor: float) -> list[float]:
    """The action's clips, their error before and after, and the share of others that change."""
    own = [one for one in clips if is_action(one, action) and one.meant(factor) >= 2]
    wrong = [one for one in own if abs(one.count([]) - one.meant(factor)) > 1]
    others = [one for one in clips if is_other_action(one, action)]
    rng, results = np.random.default_rng(0), []
    for _ in range(DRAWS):
        by_group = {wrong[i].group: wrong[i] for i in rng.permutation(len(wrong))}
        chosen = list(by_group.values())[:CORRECTIONS]
        exemplars = [exemplar for one in chosen for exemplar in one.corrected(factor)]
        if rest := [one for one in own if all(one.group != c.group for c in chosen)]:
            errors = error(rest, factor, []), error(rest, factor, exemplars)
            results.append([len(own), *errors, np.mean(changed(others, exemplars))])
    return np.mean(results, axis=0).tolist()


def within_groups(clips: list[Clip]) -> str:
    """One clip is halved, and the rest of its group, often of one person and place, is counted."""
    groups, errors, others = defaultdict(list), defaultdict(list), defaultdict(list)
    for one in clips:
        groups[one.group].append(one)
    for one in (one for one in clips if one.label >= 4 and one.count([]) > one.meant(0.5) + 1):
        exemplars, rest = one.corrected(0.5), [c for c in groups[one.group] if c is not one]
        if same := [c for c in rest if c.action == one.action and c.label >= 4]:
            errors[one.group].append([error(same, 0.5, []), error(same, 0.5, exemplars)])
        if different := [c for c in rest if is_other_action(c, one.action)]:
            others[one.group].append(np.mean(changed(different, exemplars)))
    before, after = np.mean([np.mean(pairs, axis=0) for pairs in errors.values()], axis=0)
    share = np.mean([np.mean(shares) for shares in others.values()])
    return (
        f"One correction, within {len(errors)} groups: MAE {before:.2f} before, {after:.2f} after. "
        f"In {len(others)} groups with other actions, {share:.1%} of those change."
    )


def all_labels(clips: list[Clip]) -> str:
    """Every label is taught as it is, and each clip is counted without its group's exemplars."""
    owned = [(one.group, exemplar) for one in clips for exemplar in one.corrected(1)]
    after = [one.count([e for group, e in owned if group != one.group]) for one in clips]
    labels = np.array([one.label for one in clips])
    errors = np.abs(np.array([[one.count([]) for one in clips], after]) - labels)
    mae = (errors[:, labels > 0] / labels[labels > 0]).mean(axis=1)
    better, worse = (errors[1] < errors[0]).sum(), (errors[1] > errors[0]).sum()
    return f"All labels: MAE {mae[0]:.3f} before, {mae[1]:.3f} after; {better} gain, {worse} lose."


def report(clips: list[Clip]) -> None:
    print(f"{len(clips)} clips")
    for title, cases in {"Chose the thresholds": CHOOSING, "Reported": REPORTED}.items():
        print(f"{title}: clips, MAE before and after, other actions' clips that change")
        rows = {f"{a} x{factor}": across_groups(clips, a, factor) for a, factor in cases}
        rows["mean"] = np.mean(list(rows.values()), axis=0).tolist()
        for name, (size, before, after, others) in rows.items():
            print(f"  {name:24}{size:4.0f}{before:6.2f}{after:6.2f}{others:7.1%}")
    print(within_groups(clips))
    print(all_labels(clips))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    report(counted_clips(parser.parse_args().datasets))
