"""Which videos fit a head, which choose its checkpoint, and which are scored. No torch."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import xxhash

from data.errors import PipelineError, nearest_hint
from data.filling.remedies import extract_command
from data.records import Listed, Problem, Video
from data.sources.rows import normalise_split
from data.store.store import Store
from data.views import View

ALL = "all"
UNSEEN = "unseen"
_SCORED_SHARE = 0.2  # of a dataset that has no split to score
_FEWEST_GROUPS_TO_CHOOSE = 5  # Fewer cannot spare one to choose the checkpoint.
NO_FEATURES = "its features are not in the store"


@dataclass(frozen=True)
class Roles:
    fit: list[Video]
    choose: list[Video]  # They choose the checkpoint. With none, the last epoch is kept.
    skipped: list[Problem]
    notices: list[str]


@dataclass(frozen=True)
class Selection:
    split: str
    videos: list[Video]
    listed: int
    left_out: list[Problem]
    training: list[Video]  # The constant answer is chosen on these.


def why_uncountable(store: Store, row: Listed, views: Sequence[View]) -> str | None:
    if not isinstance(row, Video):
        return "its video was missing or could not be read"
    if not all(view.exists_for(row) for view in views):
        return "it has no first cycle"
    return None if all(store.has(row, view) for view in views) else NO_FEATURES


def assign_roles(store: Store, plan: str, views: Sequence[View], holdout: float) -> Roles:
    """The split that will be scored never chooses the checkpoint."""
    splits = {video.split for video in store.videos()}
    training_split = "train" if "train" in splits else None
    if training_split not in splits:
        raise PipelineError(
            f"{store.location} has no training videos. Give some of them the split 'train'."
        )
    rows = [row for row in store.rows().values() if row.split == training_split]
    fit, skipped = _usable(store, rows, plan, views, "to train on")
    choose: list[Video] = []
    notices = []
    if not splits & {"val", "test"}:
        fit, scored = _hold_out(fit, _SCORED_SHARE, "scored", fewest=2)
        notices.append(
            f"The dataset has no val or test split, so {len(scored)} of its videos, picked "
            "repeatably by content, are kept for scoring."
        )
    if holdout and {"val", "test"} <= splits:
        fitted = {video.content for video in fit}
        val = [video for video in store.videos() if video.split == "val"]
        choose = [v for v in val if v.content not in fitted and not _why_unusable(store, v, views)]
    if holdout and not choose:
        fit, choose = _hold_out(fit, holdout, "choose", _FEWEST_GROUPS_TO_CHOOSE)
    if any(problem.reason == NO_FEATURES for problem in skipped):
        notices.append(f"Some videos lack features. To add them: {extract_command(store, plan)}.")
    return Roles(sorted(fit, key=_by_content), sorted(choose, key=_by_content), skipped, notices)


def select_scored(
    store: Store, plan: str, views: Sequence[View], split: str | None, seen: Collection[str]
) -> Selection:
    """Take `split`, else test, else val, else every video whose content is not in `seen`.

    Seen videos are scored only in the train split, or in a named split that holds no others.
    """
    videos = store.videos()
    splits = {video.split for video in videos if video.split}
    name = (
        normalise_split(split) if split else next((s for s in ("test", "val") if s in splits), "")
    )
    name = name or (UNSEEN if any(video.content in seen for video in videos) else ALL)
    rows = list(store.rows().values())
    if name in splits:
        rows = [row for row in rows if row.split == name]
    elif name == UNSEEN:
        rows = [row for row in rows if not (isinstance(row, Video) and row.content in seen)]
    elif name != ALL:
        hint = nearest_hint(name, [*splits, ALL])
        raise PipelineError(f"{store.location} has no split '{name}'. {hint}")
    scored, left_out = _usable(store, rows, plan, views, f"to score among the {name} videos")
    unseen = [video for video in scored if video.content not in seen]
    if name != "train" and (unseen or not split):
        left_out += [
            Problem(v.id, "the run was trained on it") for v in scored if v.content in seen
        ]
        scored = unseen
    if not scored:
        raise PipelineError(
            f"The run was trained on every {name} video of {store.location}. Score another "
            f"store, or pass --split {name} for a figure that is not held out."
        )
    training = [v for v in videos if v.split == "train" and name != ALL]
    training = training or [video for video in videos if video.content in seen]
    return Selection(name, scored, len(rows), left_out, training)


def _why_unusable(store: Store, row: Listed, views: Sequence[View]) -> str | None:
    if isinstance(row, Video) and row.labels.count is None:
        return "it has no count"
    return why_uncountable(store, row, views)


def _usable(
    store: Store, rows: Iterable[Listed], plan: str, views: Sequence[View], purpose: str
) -> tuple[list[Video], list[Problem]]:
    usable, skipped = [], []
    for row in sorted(rows, key=lambda row: row.id):
        if reason := _why_unusable(store, row, views):
            skipped.append(Problem(row.id, reason))
        elif isinstance(row, Video):
            usable.append(row)
    if usable:
        return usable, skipped
    if any(problem.reason == NO_FEATURES for problem in skipped):
        raise PipelineError(
            f"{store.location} lacks the views of the plan {plan} {purpose}. "
            f"Run {extract_command(store, plan)}."
        )
    example = f" ({skipped[0].id}: {skipped[0].reason})" if skipped else ""
    raise PipelineError(
        f"{store.location} has nothing {purpose}{example}. Add labelled videos to the manifest, "
        "with a count and, for the plan fca, a first cycle, and extract again."
    )


def _hold_out(
    videos: list[Video], share: float, salt: str, fewest: int
) -> tuple[list[Video], list[Video]]:
    """Split by group, in an order that depends on neither names nor the seed."""
    # Copies and segments of a file stay together, whatever groups they were given.
    group_of = {v.content: v.labels.group or v.content for v in sorted(videos, key=_by_content)}
    groups = sorted(
        set(group_of.values()), key=lambda g: xxhash.xxh3_64_digest(f"{salt}{g}".encode())
    )
    if len(groups) < fewest:
        return videos, []
    held = set(groups[: max(1, round(share * len(groups)))])
    kept = [video for video in videos if group_of[video.content] not in held]
    return kept, [video for video in videos if group_of[video.content] in held]


def _by_content(video: Video) -> tuple[str, int, int, int]:
    return video.content, video.start, video.end, video.labels.count or 0
