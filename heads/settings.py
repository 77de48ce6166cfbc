"""The settings that every head has, and how defaults, presets and options combine. No torch."""

import pkgutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from data import limits
from data.errors import UsageError, nearest_hint
from data.support.settings import convert, parse_yaml, read_yaml
from data.views import PLANS, View
from heads.catalog import blaming_plugin, spec_of
from heads.request import TrainRequest

# Every number is bounded, because a teammate's run or config declares them.
Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Length = Annotated[int, Meta(ge=0, le=10_000_000)]
Grid = Annotated[int, Meta(ge=1, le=limits.GRID)]

MACHINE_SETTINGS = ("device", "cache_mb")  # These do not affect a run's weights.


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A group of settings, reached with dotted keys."""


class Settings(Section, frozen=True, kw_only=True):
    """A head subclasses this to add its own settings and to change these defaults.

    A run made before a setting existed takes its value in `formerly`, or else its default. That
    must be what the head did then.
    """

    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    epochs: Length = 20  # Training lasts for the longer of `epochs` and `steps`.
    steps: Length = 0
    batch_size: Annotated[int, Meta(ge=1, le=4096)] = 8
    lr: Annotated[float, Meta(gt=0, le=1)] = 1e-3
    muon_lr: Share = 0.0  # Above 0, Muon trains the weight matrices at this rate.
    schedule: Literal["cosine", "constant"] = "cosine"
    weight_decay: Share = 0.0
    clip_norm: Weight = 1.0  # 0 leaves gradients as they are.
    holdout: Annotated[float, Meta(ge=0, le=0.5)] = 0.15  # 0 keeps the last epoch.
    folds: Annotated[int, Meta(ge=0, le=limits.FOLDS)] = 0  # of cross-validation
    choose_after: Share = 0.0  # of a phase: earlier epochs cannot become the checkpoint
    grid: Grid = 7  # Finer features are pooled to this on loading.
    device: str = "auto"
    cache_mb: Length | None = None  # By default, half of the memory that is available.

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    formerly: ClassVar[Mapping[str, Any]] = {}

    def __post_init__(self) -> None:
        if not (self.epochs or self.steps):
            raise ValueError("epochs or steps must be above 0")
        if self.folds == 1:
            raise ValueError("folds must be 2 or more, or 0 for none")

    @classmethod
    def implied_by(cls, chosen: Mapping[str, Any]) -> Mapping[str, Any]:
        """Defaults that follow from other settings."""
        return {}

    def views(self, plan: str) -> tuple[View, ...]:
        """The views that the head reads."""
        return PLANS[plan]


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys to dotted ones."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def read_settings(config: Path | None, pairs: Iterable[str]) -> dict[str, Any]:
    """The settings of a YAML file, overridden by KEY=VALUE pairs."""
    settings = flatten(read_yaml(config)) if config else {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise UsageError(f"--set {pair} has no value. Write it as KEY=VALUE.")
        listed = f"[{text}]" if "," in text and text.strip()[0] not in "[{" else text
        settings |= flatten({name.strip(): parse_yaml(listed, f"--set {name}")})
    return settings


def resolve(head: str, given: Mapping[str, Any], preset: str | None = None) -> Settings:
    """Combine settings. The `given` ones override the preset's, which override the defaults."""
    with blaming_plugin(head):
        schema = pkgutil.resolve_name(spec_of(head).settings)
        if not issubclass(schema, Settings):
            raise TypeError(f"{spec_of(head).settings} is not a Settings class")
        defaults = flatten(msgspec.to_builtins(schema()))
    if preset is not None and preset not in schema.presets:
        hint = nearest_hint(preset, schema.presets)
        raise UsageError(f"The head {head} has no preset '{preset}'. {hint}")
    given = flatten(given)
    if unknown := [name for name in given if name not in defaults]:
        hint = nearest_hint(unknown[0], defaults)
        raise UsageError(f"The head {head} has no setting '{unknown[0]}'. {hint}")
    if given.keys() & {"epochs", "steps"}:  # If only one is given, it alone sets the length.
        given = {"epochs": 0, "steps": 0} | given
    chosen = {**schema.presets.get(preset or "", {}), **given}
    nested: dict[str, Any] = {}
    for name, value in {**defaults, **schema.implied_by(chosen), **chosen}.items():
        if isinstance(defaults[name], list | tuple) and isinstance(value, int):
            value = [value]  # `scales=4` means a list of one.
        section, _, field = name.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[field] = value
    return convert(nested, schema, f"The settings of {head}")


def as_trained(head: str, record: Mapping[str, Any]) -> Settings:
    """A run's settings. Those that were added after it was trained get their `formerly` values."""
    return resolve(head, {**resolve(head, {}).formerly, **record})


def validate(request: TrainRequest) -> Settings:
    """Return a request's settings, or raise UsageError with the nearest valid name."""
    return resolve(request.head, request.settings, request.preset)


def may_keep_start(head: str, settings: Settings) -> bool:
    """Whether the starting weights are kept unless validation shows an epoch to be better."""
    return spec_of(head).pretrained and settings.holdout > 0


def recorded(settings: Settings) -> dict[str, Any]:
    """The settings that define a run, by dotted name, as JSON holds them."""
    flat = flatten(msgspec.json.decode(msgspec.json.encode(settings)))
    return {name: value for name, value in flat.items() if name not in MACHINE_SETTINGS}
