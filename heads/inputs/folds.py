"""Cross-validation: which fold scores each video, and what trains each fold. No torch."""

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
    FEWEST_GROUPS_TO_CHOOSE,
    Roles,
    Selection,
    by_content,
    families,
    hold_out,
    lack_notices,
    select_scored,
    shuffled,
    usable_of,
)

_ACROSS_SPLITS = "The folds cut across the dataset's own splits, so no score is a benchmark's."


def assign_folds(
    store: Store, plan: str, views: Sequence[View], holdout: float, folds: int
) -> Roles:
    """The roles of a training on every counted video, and under it those of each fold."""
    videos = store.videos()
    family = families(videos)
    usable, skipped = usable_of(store, store.rows().values(), plan, views, "to train on")
    # Dealt whatever the head can use, so that all heads, seeds and encoders get the same folds.
    fold_of = _deal([family[v.content] for v in videos if v.labels.truth is not None], folds)
    if len({fold_of[family[video.content]] for video in usable}) < folds:
        groups = counted(len({family[video.content] for video in usable}), "group")
        raise PipelineError(
            f"{folds} folds cannot each have a video to score: those of {store.location} that the "
            f"head can use are in {groups}. Ask for fewer folds, or add videos."
        )

    def roles_among(some: list[Video]) -> Roles:
        fit, choose = (
            hold_out(some, family, holdout, "choose", FEWEST_GROUPS_TO_CHOOSE)
            if holdout
            else (some, [])
        )
        return Roles(sorted(fit, key=by_content), sorted(choose, key=by_content), [], [])

    parts = [
        roles_among([video for video in usable if fold_of[family[video.content]] != number])
        for number in range(1, folds + 1)
    ]
    notices = lack_notices(store, plan, skipped) + _split_notices(usable)
    return replace(roles_among(usable), skipped=skipped, notices=notices, folds=parts)


def select_by_fold(
    store: Store, plan: str, views: Sequence[View], split: str | None, fold_of: Mapping[str, int]
) -> Selection:
    """`fold_of` gives, by content, the fold that did not see a video. Its family goes with it.

    A store that holds such videos is scored whole. A family that has come to span several folds
    has trained them all, and so is treated as any training video is.
    """
    family = families(store.videos())
    known = fold_of.keys() & family.keys()
    if not known:
        return select_scored(store, plan, views, split, ())
    spanned: dict[str, set[int]] = defaultdict(set)
    for content in known:
        spanned[family[content]].add(fold_of[content])
    torn = {content for content in known if len(spanned[family[content]]) > 1}
    selection = select_scored(store, plan, views, split or ALL, torn)
    folds = {
        video.id: min(numbers)
        for video in selection.videos
        if len(numbers := spanned[family[video.content]]) == 1
    }
    notices = _split_notices([v for v in store.videos() if v.content in known]) if folds else []
    return replace(selection, folds=folds, training=[], notices=notices)


def _deal(names: Sequence[str], folds: int) -> dict[str, int]:
    """Given each video's family, deal the families, largest first, to the emptiest fold."""
    sizes, filled = Counter(names), dict.fromkeys(range(1, folds + 1), 0)
    dealt = {}
    for name in sorted(shuffled(sizes, "fold"), key=lambda name: -sizes[name]):
        dealt[name] = min(filled, key=filled.__getitem__)
        filled[dealt[name]] += sizes[name]
    return dealt


def _split_notices(videos: Sequence[Video]) -> list[str]:
    return [_ACROSS_SPLITS] if {video.split for video in videos} & {"val", "test"} else []
