"""Which videos fit a head, which choose its checkpoint, and which are scored. No torch."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import xxhash

from data.errors import PipelineError, nearest_hint
from data.records import Listed, Problem, Video, group_key
from data.sources.rows import normalise_split
from data.store.store import Store
from data.support.words import counted, first_few
from data.sync.extract_command import extract_command
from data.views import View

ALL = "all"
UNSEEN = "unseen"
_SCORED_SHARE = 0.2  # of a dataset that has no split to score
FEWEST_GROUPS_TO_CHOOSE = 5  # Fewer cannot spare one to choose the checkpoint.
_TO_SCORE = ("test", "val")  # the first that a store has
NO_FEATURES = "its features are not in the store"


@dataclass(frozen=True)
class Roles:
    fit: list[Video]
    choose: list[Video]  # They choose the checkpoint. With none, the last epoch is kept.
    skipped: list[Problem]
    notices: list[str]
    folds: Sequence["Roles"] = ()  # Each leaves out the videos that it will score.


@dataclass(frozen=True)
class Selection:
    split: str
    videos: list[Video]
    listed: int
    left_out: list[Problem]
    seen: frozenset[str]  # the ids of those videos that are not held out
    training: list[Video]  # The constant answer is chosen on these. None of them is scored.
    notices: list[str]
    folds: Mapping[str, int] = field(default_factory=dict)  # by id, the fold that counts a video


def why_uncountable(store: Store, row: Listed, views: Sequence[View]) -> str | None:
    if not isinstance(row, Video):
        return NO_FEATURES if row.deferred else "its video was missing or could not be read"
    if not all(view.exists_for(row) for view in views):
        return "it has no first cycle"
    return None if all(store.has(row, view) for view in views) else NO_FEATURES


def families(videos: Sequence[Video]) -> dict[str, str]:
    """Name the family of each file's content: the videos that files and groups tie together."""
    group_of: dict[str, str] = {}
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
            first, second = sorted([root(group), root(group_of.setdefault(video.content, group))])
            if first != second:
                joined_to[second] = first
    return {video.content: root(group_of.get(video.content, video.content)) for video in videos}


def assign_roles(store: Store, plan: str, views: Sequence[View], holdout: float) -> Roles:
    """Neither the split that will be scored nor its families ever choose the checkpoint."""
    videos, rows = store.videos(), store.rows().values()
    splits, family = {video.split for video in videos}, families(videos)
    training_split = "train" if "train" in splits else None
    if training_split not in splits:
        raise PipelineError(
            f"{store.location} has no training videos. Give some of them the split 'train'."
        )
    training = [row for row in rows if row.split == training_split]
    fit, skipped = usable_of(store, training, plan, views, "to train on")
    notices = lack_notices(store, plan, skipped)
    skipped += [Problem(video.id, "it has a count but no split") for video in _unsplit(videos)]

    scored_split = next((split for split in _TO_SCORE if split in splits), None)
    barred = {family[v.content] for v in videos if scored_split and v.split == scored_split}
    listed = [row for row in rows if row.split in _TO_SCORE]
    if not scored_split and any(row.deferred for row in listed):
        notices.append(f"The videos to score are not stored yet: {extract_command(store, plan)}.")
    elif not scored_split:
        fit, scored = hold_out(fit, family, _SCORED_SHARE, "scored", fewest=2)
        lack = (
            "No val or test video is stored" if listed else "The dataset has no val or test split"
        )
        notices.append(
            f"{lack}, so training leaves {counted(len(scored), 'video')}, picked repeatably by "
            "content, for scoring."
        )

    choose: list[Video] = []
    if holdout and {"val", "test"} <= splits:
        taken = barred | {family[video.content] for video in fit}
        val = [v for v in videos if v.split == "val" and not _why_unusable(store, v, views)]
        choose = [video for video in val if family[video.content] not in taken]
        if tied := [video.id for video in val if family[video.content] in taken]:
            notices.append(
                f"A file or group in train or test cannot choose the checkpoint: {first_few(tied)}."
            )
    if holdout and not choose:
        fit, choose = hold_out(fit, family, holdout, "choose", FEWEST_GROUPS_TO_CHOOSE, barred)
    return Roles(sorted(fit, key=by_content), sorted(choose, key=by_content), skipped, notices)


def select_scored(
    store: Store, plan: str, views: Sequence[View], split: str | None, trained_on: Collection[str]
) -> Selection:
    """Take `split`, else test, else val, else every video whose content is not in `trained_on`.

    Its families are scored only in the train split, or in a named split that holds no others.
    """
    videos, rows = store.videos(), list(store.rows().values())
    used = {video.id for video in videos if video.content in trained_on}
    stored = {video.split for video in videos}
    name = normalise_split(split) if split else next((s for s in _TO_SCORE if s in stored), "")
    name = name or (UNSEEN if used else ALL)
    splits = {row.split for row in rows if row.split}
    if name in splits:
        rows = [row for row in rows if row.split == name]
    elif name == UNSEEN:
        rows = [row for row in rows if row.id not in used]
    elif name != ALL:
        hint = nearest_hint(name, [*splits, ALL])
        raise PipelineError(f"{store.location} has no split '{name}'. {hint}")
    scored, left_out = usable_of(store, rows, plan, views, f"to score among the {name} videos")

    family = families(videos)
    met = {family[content] for content in trained_on if content in family}
    seen = {video.id for video in scored if family[video.content] in met}
    if name != "train" and (len(seen) < len(scored) or not split):
        left_out += [
            Problem(id, f"the run was trained on {'it' if id in used else 'its group'}")
            for id in sorted(seen)
        ]
        scored, seen = [video for video in scored if video.id not in seen], set()
    if not scored:
        raise PipelineError(
            f"The run was trained on every {name} video of {store.location}, or on its group. "
            f"Score another store, or pass --split {name} for a figure that is not held out."
        )

    scored_ids = {video.id for video in scored}
    others = [video for video in videos if video.id not in scored_ids]
    training = [v for v in others if v.split == "train"] or [v for v in others if v.id in used]
    unused = [v.id for v in _unsplit(videos) if v.id not in used and v.id not in scored_ids]
    notice = f"Neither trained on nor scored, for want of a split: {first_few(unused)}."
    notices = [notice] if unused else []
    return Selection(name, scored, len(rows), left_out, frozenset(seen), training, notices)


def lack_notices(store: Store, plan: str, skipped: Sequence[Problem]) -> list[str]:
    if all(problem.reason != NO_FEATURES for problem in skipped):
        return []
    return [f"Some videos lack features. To add them: {extract_command(store, plan)}."]


def _unsplit(videos: Sequence[Video]) -> list[Video]:
    """Counted videos with a blank split beside a train split. Nothing says which side is meant."""
    if all(video.split != "train" for video in videos):
        return []
    return [video for video in videos if not video.split and video.labels.truth is not None]


def _why_unusable(store: Store, row: Listed, views: Sequence[View]) -> str | None:
    if isinstance(row, Video) and row.labels.truth is None:
        return "it is a draft that nobody has checked" if row.labels.draft else "it has no count"
    return why_uncountable(store, row, views)


def usable_of(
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
    family: Mapping[str, str],
    share: float,
    salt: str,
    fewest: int,
    barred: Collection[str] = (),
) -> tuple[list[Video], list[Video]]:
    """Split by family into the videos that are kept and those that are held out."""
    names = shuffled({family[video.content] for video in videos}, salt)
    if len(names) < fewest:
        return videos, []
    held = set([name for name in names if name not in barred][: max(1, round(share * len(names)))])
    kept = [video for video in videos if family[video.content] not in held]
    return kept, [video for video in videos if family[video.content] in held]


def shuffled(names: Iterable[str], salt: str) -> list[str]:
    """Families in an order that depends on neither the files' names nor the seed."""
    return sorted(names, key=lambda name: xxhash.xxh3_64_digest(f"{salt}{name}".encode()))


def by_content(video: Video) -> tuple[str, int, int, tuple[int, ...], int]:
    return video.content, video.start, video.end, video.crop or (), video.labels.truth or 0
