"""Which encoder is meant, worked out from the options and a store's or a run's record."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

from data import defaults
from data.errors import UsageError
from data.records import IMPORTED, FeatureSpec

DEFAULT = "swin"
HUB = "hf"


@dataclass(frozen=True)
class Choice:
    """An encoder that is not loaded yet."""

    name: str  # `family` or `family:model`
    weights: str | None = None  # a file, a folder, or one of `defaults.NAMED_WEIGHTS`
    revision: str = ""  # of a hub's repository
    engine: str = defaults.ENGINES[0]
    kind: FeatureSpec | None = None  # What loading it must give, where that is known.

    @property
    def family(self) -> str:
        return self.name.partition(":")[0]

    @property
    def model(self) -> str:
        return self.name.partition(":")[2]

    @functools.cached_property
    def path(self) -> Path | None:
        """The weights that lie on this machine."""
        is_named = not self.weights or self.weights in defaults.NAMED_WEIGHTS
        return None if is_named else Path(str(self.weights)).expanduser()


def choose(
    kind: FeatureSpec | None, encoder: str | None = None, weights: str | None = None
) -> Choice:
    """Take what the options name, and the rest from `kind`, a store's or a run's.

    Only what the user typed can name a path. Nothing is opened, and torch is not imported.
    """
    if encoder is None:
        asked = Choice(kind.name if kind and kind.name != IMPORTED else DEFAULT, weights)
    else:
        asked = _read(encoder, weights)
    if kind is None:
        return asked
    if kind.name == IMPORTED and not (encoder or weights):
        return Choice(IMPORTED, kind=kind)
    if asked.name != kind.name or asked.revision not in {"", kind.revision}:
        return asked
    is_own = not asked.weights or (not asked.path and asked.weights == kind.weights)
    return replace(asked, revision=kind.revision, kind=kind if is_own else None)


def _read(encoder: str, weights: str | None) -> Choice:
    family, _, model = encoder.partition(":")
    if family == HUB and model and Path(model).expanduser().is_dir():
        if weights:
            raise UsageError(f"{model} holds its own weights. Leave out --weights.")
        return Choice(HUB, str(Path(model).expanduser().absolute()))
    model, _, revision = model.partition("@")
    return Choice(f"{family}:{model}" if model else family, weights, revision)
