"""What `run.json` holds: the recipe that a run was trained by, and the training's history."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
import xxhash

from data import limits
from data.grids import pooled_further
from data.records import FeatureSpec, Problem, Video
from data.store.store import Store
from data.views import View
from heads.catalog import needs_first_cycle, plan_of
from heads.exemplars.records import Rule
from heads.inputs.splits import Roles
from heads.settings import Grid, Settings, as_trained, recorded, resolve

FORMAT = "repcount-run"
FORMAT_VERSION = 3


class TrainingVideo(msgspec.Struct, frozen=True):
    """A training or validation video, with fingerprints of its features and labels."""

    id: str
    role: Literal["fit", "choose"]  # the stored names of training and validation
    content: str
    features: str
    labels: str
    group: str | None = None
    fold: int | None = None  # the fold that did not see it, counted from 1
    chooses: tuple[int, ...] = ()  # the folds in which it was a validation video
    proposed: bool = False  # Its first cycle was read, and was builtin's proposal.


class Recipe(msgspec.Struct, frozen=True):
    """Everything that determines a run's weights."""

    head: str
    settings: dict[str, Any]
    kind: FeatureSpec
    grid: Grid
    videos: list[TrainingVideo]
    # The grids that the encoder's features were pooled to, in turn. Empty if they are unknown.
    pooling: Annotated[tuple[Grid, ...], msgspec.Meta(max_length=limits.GRID)] = ()

    def __post_init__(self) -> None:
        if self.pooling and min(self.pooling) != self.grid:
            raise ValueError("its pooling does not end at its grid")


class Epoch(msgspec.Struct, frozen=True):
    epoch: int
    phase: str
    loss: float | None  # None for epoch 0, the starting weights
    mae: float | None  # unrounded, on the validation videos
    obo: float | None


class LeftOut(msgspec.Struct, frozen=True):
    """A training video's count without exemplars, and with those of all other files."""

    id: str
    labelled: int
    before: int
    after: int
    followed: str | None  # the exemplar that it then matched


class Fold(msgspec.Struct, frozen=True):
    """How one fold's training went. The fields are as in `RunRecord`."""

    weights: str
    best_epoch: int
    history: list[Epoch]
    start: Epoch | None
    exemplars: list[Rule] = []
    left_out: list[LeftOut] = []


class RunRecord(msgspec.Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    store: str  # relative to the run's folder, or an address. A run that `teach` made has none.
    labels: Annotated[str, msgspec.Meta(max_length=100)]
    weights: str  # the fingerprint of best.safetensors
    best_epoch: int  # 0 if the starting weights were kept
    recipe: Recipe
    skipped: list[Problem] = []
    history: list[Epoch] = []
    start: Epoch | None = None  # the starting weights' score, if an epoch had to improve on it
    package: str = ""  # the plug-in that the head came from. It is shown, and never imported.
    by_project: bool = False  # `pipeline run` made it, and so may replace it.
    folds: Annotated[list[Fold], msgspec.Meta(max_length=limits.FOLDS)] = []
    exemplars: list[Rule] = []  # Their signatures are in best.safetensors.
    left_out: list[LeftOut] = []

    def __post_init__(self) -> None:
        numbers = range(1, len(self.folds) + 1) or [None]
        if any(video.fold not in numbers for video in self.recipe.videos):
            raise ValueError("its videos' folds are not the folds that it has")


def fingerprint(value: object) -> str:
    content = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return xxhash.xxh3_64_hexdigest(content)


def features_fingerprint(video: Video, views: Sequence[View]) -> str:
    return fingerprint([view.key(video) for view in views])


def recipe_for(head: str, settings: Settings, store: Store, roles: Roles) -> Recipe:
    views = settings.views(plan_of(head))
    numbered = list(enumerate(roles.folds, start=1))
    validation = {number: {video.id for video in fold.validation} for number, fold in numbered}
    seen = {
        number: {video.id for video in fold.train + fold.validation} for number, fold in numbered
    }

    def used(video: Video, role: Literal["fit", "choose"]) -> TrainingVideo:
        stated = video.labels
        names = [stated.action, stated.sets] if head == "dense" else []  # Exemplars keep them.
        labels = fingerprint([stated.truth, stated.cycles, *names])
        features = features_fingerprint(video, views)
        fold = next((number for number, ids in seen.items() if video.id not in ids), None)
        chooses = tuple(number for number, ids in validation.items() if video.id in ids)
        group, proposed = video.labels.group, needs_first_cycle(head) and video.labels.is_proposed
        return TrainingVideo(
            video.id, role, video.content, features, labels, group, fold, chooses, proposed
        )

    videos = [used(v, "fit") for v in roles.train] + [used(v, "choose") for v in roles.validation]
    pooling = pooled_further(store.pooling(min(views, key=store.grid)), settings.grid, store.kind)
    return Recipe(head, recorded(settings), store.kind, pooling[-1], videos, pooling)


def coarse_grid_notes(recipe: Recipe) -> list[str]:
    """Warn if the settings ask for a finer grid than usual, and the store did not have it."""
    asked, usual = recipe.settings.get("grid", 0), resolve(recipe.head, {}).grid
    if asked <= max(recipe.grid, usual):
        return []
    remedy = (
        f"Extract a new store with --grid {min(asked, recipe.kind.grid)}"
        if recipe.kind.grid > recipe.grid
        else f"{recipe.kind.describe()} has no finer one"
    )
    return [
        f"The run's settings ask for a grid of {asked}, and it is trained on {recipe.grid}, so it "
        f"is not the model that they describe. {remedy}."
    ]


def proposed_cycle_notes(recipe: Recipe) -> list[str]:
    proposed, total = sum(video.proposed for video in recipe.videos), len(recipe.videos)
    note = f"{proposed} of the run's {total} training videos had a proposed first cycle."
    return [note] if proposed else []


def what_changed(old: Recipe, new: Recipe, finished: bool = True) -> str | None:
    """Say why a run made from `old` is not the one that `new` would make. Names do not count."""
    if old.head != new.head:
        return f"the head is {new.head}, not {old.head}"
    before = recorded(as_trained(old.head, old.settings))
    # The default of a setting that was added since does not outdate a finished run.
    accepted = recorded(resolve(old.head, old.settings)) if finished else before
    for name, value in new.settings.items():
        if value not in (before[name], accepted[name]):
            return f"the setting {name} is {value}, not {before[name]}"
    if difference := new.kind.difference(old.kind):
        return f"the features are of another kind ({difference})"
    if old.grid != new.grid:
        return f"the grid is {new.grid}, not {old.grid}"
    if old.pooling and old.pooling != new.pooling:
        return f"the features are pooled by way of {new.pooling}, not {old.pooling}"
    if old.videos == new.videos:
        return None
    for fields, arrived, left in (
        (("features",), "is new to training, or replaced", "is no longer trained on"),
        (("features", "labels", "proposed"), "has other labels", "has other labels"),
        (("features", "fold"), "is in another fold", "is in another fold"),
        (("features", "role", "chooses"), "has another role", "has another role"),
    ):
        for ours, theirs, verb in ((new, old, arrived), (old, new, left)):
            known = {tuple(getattr(video, f) for f in fields) for video in theirs.videos}
            ids = [v.id for v in ours.videos if tuple(getattr(v, f) for f in fields) not in known]
            if ids:
                return f"{ids[0]} {verb}" + (f" (and {len(ids) - 1} more)" if ids[1:] else "")
    return "a row was repeated or removed" if len(old.videos) != len(new.videos) else None
