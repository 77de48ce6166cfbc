"""The families of encoders by name: ours, and those that other packages register."""

import pkgutil
from contextlib import nullcontext

import msgspec

from data.errors import UsageError
from data.records import FeatureSpec
from data.support.plugins import Plugins
from extract.encoders.base import Encoder
from extract.encoders.choice import Choice

_PLUGINS = Plugins("encoder")
_FAMILIES = {
    "swin": "extract.encoders.swin.encoder:Swin",
    "light": "extract.encoders.light:Light",
    "hf": "extract.encoders.hf:HubModel",
    "timm": "extract.encoders.timm:TimmModel",
    "mmaction2": "extract.encoders.mmaction:Recogniser",
}


def build(choice: Choice) -> Encoder:
    """The name only selects an installed family, so a store or a run cannot import a module."""
    family = _family(choice.family)
    if choice.model and not family.takes_model:
        raise UsageError(f"{choice.family} is one model, so leave out ':{choice.model}'.")
    if choice.engine not in family.engines:
        raise UsageError(f"{choice.family} has no engine '{choice.engine}'. Leave out --engine.")
    if choice.weights and not choice.path and choice.weights not in family.named_weights:
        raise UsageError(
            f"{choice.family} has no weights '{choice.weights}'. Name a file, or none."
        )
    with nullcontext() if choice.family in _FAMILIES else _PLUGINS.blaming(choice.family):
        encoder = family(choice)
        # A spec that a store could not read back is refused before the store is written.
        msgspec.json.decode(msgspec.json.encode(encoder.spec), type=FeatureSpec)
    return encoder


def _family(name: str) -> type[Encoder]:
    if name in _FAMILIES:
        return pkgutil.resolve_name(_FAMILIES[name])
    if name not in (plugins := _PLUGINS.names()):
        raise UsageError(
            f"There is no encoder '{name}' here, only {', '.join([*_FAMILIES, *plugins])}. "
            "If it is a plug-in, install the package that provides it."
        )
    with _PLUGINS.blaming(name):
        if not issubclass(family := _PLUGINS.load(name), Encoder):
            raise TypeError("it is not a subclass of Encoder")
    return family
