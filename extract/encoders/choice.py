"""Which encoder the options, a store or a run ask for. Nothing here imports torch."""

import functools
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from data import defaults
from data.errors import UsageError
from data.records import IMPORTED, FeatureSpec

SWIN, LIGHT, HUB = "swin", "light", "hf"

# The features of the pinned Swin and `light` weights. Each spec is checked when they are loaded.
PUBLISHED_SPECS = (
    FeatureSpec(
        "484b5ab559697c3319e9f1468f00da12d637aeabb8e97beb63927b1865b2f273",
        "upright RGB, whole picture to 224x224 bilinear, ImageNet mean and deviation",
        channels=768,
        weights="imagenet",
    ),
    FeatureSpec(
        "a5713dba77e0838b24a7b222eba603f3d4fa2a260d30a1f8d7a93d539c232180",
        "upright RGB, whole picture to 160x160 bilinear, ImageNet mean and deviation",
        channels=112,
        weights="",
        name=LIGHT,
        revision="96f46a1c52932f27492dff66c72378eb99b443a7",
        picture=160,
        frames_per_token=1,
        grid=10,
        dense_rate=60,
    ),
)

_MOBILENET_TENSOR = b"conv_stem.weight"
_HEADER_BYTES = 1 << 20  # Safetensors and torch's own files both start with the tensors' names.


@dataclass(frozen=True)
class Choice:
    """An encoder that is not loaded yet."""

    name: str  # `family` or `family:model`
    weights: str | None = None  # a file, a folder, or one of `defaults.NAMED_WEIGHTS`
    revision: str = ""  # of a hub's repository
    engine: str = defaults.ENGINES[0]
    spec: FeatureSpec | None = None  # The features that it must give, if they are known.

    @property
    def family(self) -> str:
        return self.name.partition(":")[0]

    @property
    def model(self) -> str:
        return self.name.partition(":")[2]

    @functools.cached_property
    def path(self) -> Path | None:
        """The file or folder of weights, unless they are downloaded."""
        is_named = not self.weights or self.weights in defaults.NAMED_WEIGHTS
        return None if is_named else Path(str(self.weights)).expanduser()


def choose(
    spec: FeatureSpec | None, encoder: str | None = None, weights: str | None = None
) -> Choice:
    """Choose the encoder that the options name. The `spec` of a store or a run fills in the rest.

    A path can only come from the options, never from the spec.
    """
    if encoder is not None:
        asked = _parse(encoder, weights)
    elif spec and spec.name != IMPORTED:
        asked = Choice(spec.name, weights)
    else:
        asked = Choice(_family_of(weights), weights)
    if spec is None:
        return asked
    if spec.name == IMPORTED and not (encoder or weights):
        return Choice(IMPORTED, spec=spec)
    if asked.name != spec.name or asked.revision not in {"", spec.revision}:
        return asked
    has_same_weights = not asked.weights or (not asked.path and asked.weights == spec.weights)
    return replace(asked, revision=spec.revision, spec=spec if has_same_weights else None)


def counting_encoder(encoder: str | None = None, weights: str | None = None) -> Choice:
    """Choose the encoder for a head that takes any features. The default is `light`."""
    if encoder == SWIN:
        weights = weights or "imagenet"
    return with_known_spec(choose(None, encoder or (None if weights else LIGHT), weights))


def with_known_spec(choice: Choice) -> Choice:
    """Add a published spec, so that decoding and the cache need not wait for the weights."""
    known = {(spec.name, spec.weights or None): spec for spec in PUBLISHED_SPECS}
    return replace(choice, spec=choice.spec or known.get((choice.name, choice.weights)))


def _family_of(weights: str | None) -> str:
    """Tell `light`'s weights from Swin's. An unreadable file is reported when it is loaded."""
    if path := Choice(SWIN, weights).path:
        with suppress(OSError), path.open("rb") as stream:
            if _MOBILENET_TENSOR in stream.read(_HEADER_BYTES):
                return LIGHT
    return SWIN


def _parse(encoder: str, weights: str | None) -> Choice:
    family, _, model = encoder.partition(":")
    if family == HUB and model and Path(model).expanduser().is_dir():
        if weights:
            raise UsageError(f"{model} holds its own weights. Leave out --weights.")
        return Choice(HUB, str(Path(model).expanduser().absolute()))
    model, _, revision = model.partition("@")
    return Choice(f"{family}:{model}" if model else family, weights, revision)
