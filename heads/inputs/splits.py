"""Split a store's videos into training, validation and test videos. No torch."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import xxhash

from data.errors import PipelineError, nearest_hint
from data.records import Listed, Problem, Video, group_key
from data.sources.rows import normalise_split
from data.store.store import Store
from data.support.words import counted, first_few
from data.sync.remembered_sources import extract_command
from data.views import View

ALL = "all"
UNSEEN = "unseen"
_TEST_SHARE = 0.2  # of a dataset that has no val or test split
FEWEST_GROUPS_TO_VALIDATE = 5  # With fewer, no group can be spared for validation.
_TEST_SPLITS = ("test", "val")  # The first of these that a store has is its test split.
NO_FEATURES = "its features are not in the store"


@dataclass(frozen=True)
class Roles:
    train: list[Video]
    validation: list[Video]  # They choose the checkpoint. With none, the last epoch is kept.
    skipped: list[Problem]
    notices: list[str]
    folds: Sequence["Roles"] = ()  # Each fold leaves out its own test videos.


@dataclass(frozen=True)
class TestVideos:
    split: str
    videos: list[Video]
    listed: int
    left_out: list[Problem]
    seen: frozenset[str]  # the ids of those videos that are not held out
    training: list[Video]  # The constant baseline is chosen on these. None is a test video.
    notices: list[str]
    folds: Mapping[str, int] = field(default_factory=dict)  # by id, the fold that counts a video


def why_uncountable(store: Store, row: Listed, views: Sequence[View]) -> str | None:
    if not isinstance(row, Video):
        return NO_FEATURES if row.deferred else "its video was missing or could not be read"
    if not all(view.exists_for(row) for view in views):
        return "it has no first cycle"
    return None if all(store.has(row, view) for view in views) else NO_FEATURES


def groups_by_content(videos: Sequence[Video]) -> dict[str, str]:
    """Map each file's content hash to its group.

    Two labelled groups that share a file are one group. A file with no group is a group by itself.
    """
    first_group: dict[str, str] = {}
    joined_to: dict[str, str] = {}

    def root(group: str) -> str:
        while group in joined_to:
            group = joined_to[group]
        return group

    # One of a group's own spellings names it, because the name decides which side it falls on.
    typed = sorted({video.labels.group for video in videos if video.labels.group}, reverse=True)
    spelling = {group_key(group): group for group in typed}
    for video in videos:
        if video.labels.group:
            group = spelling[group_key(video.labels.group)]
            first, second = sorted(
                [root(group), root(first_group.setdefault(video.content, group))]
            )
            if first != second:
                joined_to[second] = first
    return {video.content: root(first_group.get(video.content, video.content)) for video in videos}


def assign_roles(
    store: Store, plan: str, views: Sequence[View], holdout: float, min_validation: int = 0
) -> Roles:
    """Pick the training and validation videos. No validation video is in a test video's group.

    Where there would be fewer than `min_validation` of the latter, no training video is held out.
    """
    videos, rows = store.videos(), store.rows().values()
    splits, group_of = {video.split for video in videos}, groups_by_content(videos)
    training_split = "train" if "train" in splits else None
    if training_split not in splits:
        raise PipelineError(
            f"{store.location} has no training videos. Give some of them the split 'train'."
        )
    training = [row for row in rows if row.split == training_split]
    train, skipped = usable_videos(store, training, plan, views, "to train on")
    notices = missing_feature_notices(store, plan, skipped)
    skipped += [Problem(video.id, "it has a count but no split") for video in _unsplit(videos)]

    undivided = Roles(sorted(train, key=by_content), [], skipped, [*notices])
    test_split = next((split for split in _TEST_SPLITS if split in splits), None)
    barred = {group_of[v.content] for v in videos if test_split and v.split == test_split}
    listed = [row for row in rows if row.split in _TEST_SPLITS]
    if not test_split and any(row.deferred for row in listed):
        notices.append(f"The videos to score are not stored yet: {extract_command(store, plan)}.")
    elif not test_split:
        train, test = hold_out(train, group_of, _TEST_SHARE, "scored", fewest=2)
        lack = (
            "No val or test video is stored" if listed else "The dataset has no val or test split"
        )
        notices.append(
            f"{lack}, so training leaves {counted(len(test), 'video')}, picked repeatably by "
            "content, for scoring."
        )

    validation: list[Video] = []
    if holdout and {"val", "test"} <= splits:
        taken = barred | {group_of[video.content] for video in train}
        val = [v for v in videos if v.split == "val" and not _why_unusable(store, v, views)]
        validation = [video for video in val if group_of[video.content] not in taken]
        if tied := [video.id for video in val if group_of[video.content] in taken]:
            notices.append(
                f"Not used for validation, as their groups are in train or test: {first_few(tied)}."
            )
    if holdout and not validation:
        train, validation = hold_out(
            train, group_of, holdout, "choose", FEWEST_GROUPS_TO_VALIDATE, barred
        )
    if holdout and len(validation) < min_validation:
        return undivided
    return Roles(
        sorted(train, key=by_content), sorted(validation, key=by_content), skipped, notices
    )


def select_test_videos(
    store: Store, plan: str, views: Sequence[View], split: str | None, trained_on: Collection[str]
) -> TestVideos:
    """Take `split`, else test, else val, else every video whose content is not in `trained_on`.

    Videos in a group that was trained on are left out, except in the train split, or in a named
    split that has no other videos.
    """
    videos, rows = store.videos(), list(store.rows().values())
    used = {video.id for video in videos if video.content in trained_on}
    stored = {video.split for video in videos}
    name = normalise_split(split) if split else next((s for s in _TEST_SPLITS if s in stored), "")
    name = name or (UNSEEN if used else ALL)
    splits = {row.split for row in rows if row.split}
    if name in splits:
        rows = [row for row in rows if row.split == name]
    elif name == UNSEEN:
        rows = [row for row in rows if row.id not in used]
    elif name != ALL:
        hint = nearest_hint(name, [*splits, ALL])
        raise PipelineError(f"{store.location} has no split '{name}'. {hint}")
    test, left_out = usable_videos(store, rows, plan, views, f"to score among the {name} videos")

    group_of = groups_by_content(videos)
    seen_groups = {group_of[content] for content in trained_on if content in group_of}
    seen = {video.id for video in test if group_of[video.content] in seen_groups}
    if name != "train" and (len(seen) < len(test) or not split):
        left_out += [
            Problem(id, f"the run was trained on {'it' if id in used else 'its group'}")
            for id in sorted(seen)
        ]
        test, seen = [video for video in test if video.id not in seen], set()
    if not test:
        raise PipelineError(
            f"The run was trained on every {name} video of {store.location}, or on its group. "
            f"Score another store, or pass --split {name} for a figure that is not held out."
        )

    test_ids = {video.id for video in test}
    others = [video for video in videos if video.id not in test_ids]
    training = [v for v in others if v.split == "train"] or [v for v in others if v.id in used]
    unused = [v.id for v in _unsplit(videos) if v.id not in used and v.id not in test_ids]
    notice = f"Neither trained on nor scored, because they have no split: {first_few(unused)}."
    notices = [notice] if unused else []
    return TestVideos(name, test, len(rows), left_out, frozenset(seen), training, notices)


def missing_feature_notices(store: Store, plan: str, skipped: Sequence[Problem]) -> list[str]:
    if all(problem.reason != NO_FEATURES for problem in skipped):
        return []
    return [f"Some videos lack features. To add them: {extract_command(store, plan)}."]


def _unsplit(videos: Sequence[Video]) -> list[Video]:
    """The videos that have a count but no split, in a dataset that has a train split."""
    if all(video.split != "train" for video in videos):
        return []
    return [video for video in videos if not video.split and video.labels.truth is not None]


def _why_unusable(store: Store, row: Listed, views: Sequence[View]) -> str | None:
    if isinstance(row, Video) and row.labels.truth is None:
        return "it is a draft that nobody has checked" if row.labels.draft else "it has no count"
    return why_uncountable(store, row, views)


def usable_videos(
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
        "with a count and, for the plan fca, a first cycle, and extract again. "
        "--propose-first-cycles supplies those that nobody marked."
    )


def hold_out(
    videos: list[Video],
    group_of: Mapping[str, str],
    share: float,
    salt: str,
    fewest: int,
    barred: Collection[str] = (),
) -> tuple[list[Video], list[Video]]:
    """Split videos by group into those that are kept and those that are held out.

    `salt` fixes the order of the groups, so changing one would change the splits of stored runs.
    """
    names = shuffled({group_of[video.content] for video in videos}, salt)
    if len(names) < fewest:
        return videos, []
    held = set([name for name in names if name not in barred][: max(1, round(share * len(names)))])
    kept = [video for video in videos if group_of[video.content] not in held]
    return kept, [video for video in videos if group_of[video.content] in held]


def shuffled(names: Iterable[str], salt: str) -> list[str]:
    """Put groups in an order that depends on neither the files' names nor the seed."""
    return sorted(names, key=lambda name: xxhash.xxh3_64_digest(f"{salt}{name}".encode()))


def by_content(video: Video) -> tuple[str, int, int, tuple[int, ...], int]:
    return video.content, video.start, video.end, video.crop or (), video.labels.truth or 0
