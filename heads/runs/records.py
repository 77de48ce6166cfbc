"""What `run.json` holds: the recipe that a run follows, and how it went."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
import xxhash

from data.records import Kind, Problem, Video
from data.store.store import Store
from data.views import View
from heads.catalog import plan_of
from heads.settings import Grid, Settings, recorded
from heads.splits import Roles

FORMAT = "repcount-run"
FORMAT_VERSION = 1


class Used(msgspec.Struct, frozen=True):
    """A video that took part in training, with fingerprints of what was read of it."""

    id: str
    role: Literal["fit", "choose"]
    content: str
    features: str
    labels: str


class Recipe(msgspec.Struct, frozen=True):
    """Everything that a run's weights follow from."""

    head: str
    settings: dict[str, Any]
    kind: Kind
    grid: Grid
    videos: list[Used]


class Epoch(msgspec.Struct, frozen=True):
    epoch: int
    phase: str
    loss: float
    mae: float | None  # unrounded, on the videos that choose the checkpoint
    obo: float | None


class RunRecord(msgspec.Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    store: str  # relative to the run's folder, or an address
    labels: Annotated[str, msgspec.Meta(max_length=100)]
    weights: str  # the fingerprint of best.safetensors
    best_epoch: int
    recipe: Recipe
    skipped: list[Problem] = []
    history: list[Epoch] = []


def fingerprint(value: object) -> str:
    content = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return xxhash.xxh3_64_hexdigest(content)


def features_fingerprint(video: Video, views: Sequence[View]) -> str:
    return fingerprint([view.key(video) for view in views])


def recipe_for(head: str, settings: Settings, store: Store, roles: Roles) -> Recipe:
    views = settings.views(plan_of(head))

    def used(video: Video, role: Literal["fit", "choose"]) -> Used:
        labels = fingerprint([video.labels.count, video.labels.cycles])
        return Used(video.id, role, video.content, features_fingerprint(video, views), labels)

    videos = [used(v, "fit") for v in roles.fit] + [used(v, "choose") for v in roles.choose]
    grid = min(settings.grid, *map(store.grid, views))
    return Recipe(head, recorded(settings), store.kind, grid, videos)


def what_changed(old: Recipe, new: Recipe) -> str | None:
    """Say why a run made from `old` is not the one that `new` would make. Names do not count."""
    if old.head != new.head:
        return f"the head is {new.head}, not {old.head}"
    for name, value in new.settings.items():
        if value != old.settings.get(name):
            return f"the setting {name} is {value}, not {old.settings.get(name)}"
    if difference := new.kind.difference(old.kind):
        return f"the features are of another kind ({difference})"
    if old.grid != new.grid:
        return f"the grid is {new.grid}, not {old.grid}"
    if old.videos == new.videos:
        return None
    for fields, arrived, left in (
        (("features",), "is new or replaced", "is no longer trained on"),
        (("features", "labels"), "has other labels", "has other labels"),
        (("features", "role"), "has another role", "has another role"),
    ):
        for ours, theirs, verb in ((new, old, arrived), (old, new, left)):
            known = {tuple(getattr(video, f) for f in fields) for video in theirs.videos}
            ids = [v.id for v in ours.videos if tuple(getattr(v, f) for f in fields) not in known]
            if ids:
                return f"{ids[0]} {verb}" + (f" (and {len(ids) - 1} more)" if ids[1:] else "")
    return "a row was repeated or removed" if len(old.videos) != len(new.videos) else None
