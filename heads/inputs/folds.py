"""Cross-validation: assign groups to folds, and test each video with its own fold. No torch."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from data.errors import PipelineError
from data.records import Video
from data.store.store import Store
from data.support.words import counted
from data.views import View
from heads.inputs.splits import (
    ALL,
    FEWEST_GROUPS_TO_VALIDATE,
    Roles,
    TestVideos,
    by_content,
    groups_by_content,
    hold_out,
    missing_feature_notices,
    select_test_videos,
    shuffled,
    usable_videos,
)

_ACROSS_SPLITS = "The folds cut across the dataset's own splits, so no score is a benchmark's."


def assign_folds(
    store: Store,
    plan: str,
    views: Sequence[View],
    holdout: float,
    folds: int,
    min_validation: int = 0,
) -> Roles:
    """Return the roles for training on every counted video, with each fold's roles in `folds`."""
    videos = store.videos()
    group_of = groups_by_content(videos)
    usable, skipped = usable_videos(store, store.rows().values(), plan, views, "to train on")
    # Videos that this head cannot use are included, so that every head gets the same folds.
    fold_of = _balanced_folds(
        [group_of[v.content] for v in videos if v.labels.truth is not None], folds
    )
    if len({fold_of[group_of[video.content]] for video in usable}) < folds:
        groups = counted(len({group_of[video.content] for video in usable}), "group")
        raise PipelineError(
            f"{folds} folds cannot each have a video to score: those of {store.location} that the "
            f"head can use are in {groups}. Ask for fewer folds, or add videos."
        )

    def roles_among(some: list[Video]) -> Roles:
        train, validation = (
            hold_out(some, group_of, holdout, "choose", FEWEST_GROUPS_TO_VALIDATE)
            if holdout
            else (some, [])
        )
        if len(validation) < min_validation:
            train, validation = some, []
        return Roles(sorted(train, key=by_content), sorted(validation, key=by_content), [], [])

    parts = [
        roles_among([video for video in usable if fold_of[group_of[video.content]] != number])
        for number in range(1, folds + 1)
    ]
    notices = missing_feature_notices(store, plan, skipped) + _split_notices(usable)
    return replace(roles_among(usable), skipped=skipped, notices=notices, folds=parts)


def select_by_fold(
    store: Store, plan: str, views: Sequence[View], split: str | None, fold_of: Mapping[str, int]
) -> TestVideos:
    """`fold_of` maps a content hash to the fold that did not see that video or its group.

    A store that holds such videos is scored whole. A group that now spans several folds has
    trained all of them, so its videos are treated as training videos.
    """
    group_of = groups_by_content(store.videos())
    known = fold_of.keys() & group_of.keys()
    if not known:
        return select_test_videos(store, plan, views, split, ())
    spanned: dict[str, set[int]] = defaultdict(set)
    for content in known:
        spanned[group_of[content]].add(fold_of[content])
    in_several_folds = {content for content in known if len(spanned[group_of[content]]) > 1}
    selection = select_test_videos(store, plan, views, split or ALL, in_several_folds)
    folds = {
        video.id: min(numbers)
        for video in selection.videos
        if len(numbers := spanned[group_of[video.content]]) == 1
    }
    notices = _split_notices([v for v in store.videos() if v.content in known]) if folds else []
    return replace(selection, folds=folds, training=[], notices=notices)


def _balanced_folds(names: Sequence[str], folds: int) -> dict[str, int]:
    """`names` has each video's group. Assign the groups, largest first, to the emptiest fold."""
    sizes, filled = Counter(names), dict.fromkeys(range(1, folds + 1), 0)
    fold_of = {}
    for name in sorted(shuffled(sizes, "fold"), key=lambda name: -sizes[name]):
        fold_of[name] = min(filled, key=filled.__getitem__)
        filled[fold_of[name]] += sizes[name]
    return fold_of


def _split_notices(videos: Sequence[Video]) -> list[str]:
    return [_ACROSS_SPLITS] if {video.split for video in videos} & {"val", "test"} else []
