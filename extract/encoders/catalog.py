"""The families of encoders by name: ours, and those that other packages register."""

import pkgutil
from importlib.metadata import entry_points

from data.errors import PipelineError, UsageError
from extract.encoders.base import Encoder
from extract.encoders.choice import Choice

PLUGINS = "repcount_pipeline.encoders"

_FAMILIES = {
    "swin": "extract.encoders.swin.encoder:Swin",
    "light": "extract.encoders.light:Light",
    "hf": "extract.encoders.hf:HubModel",
    "timm": "extract.encoders.timm:TimmModel",
    "mmaction2": "extract.encoders.mmaction:Recogniser",
}


def build(choice: Choice) -> Encoder:
    """A name only ever picks from what is installed, so a store or a run can import no path."""
    family = _family(choice.family)
    if choice.model and not family.takes_model:
        raise UsageError(f"{choice.family} is one model, so leave out ':{choice.model}'.")
    if choice.engine not in family.engines:
        raise UsageError(f"{choice.family} has no engine '{choice.engine}'. Leave out --engine.")
    if choice.weights and not choice.path and choice.weights not in family.named_weights:
        raise UsageError(
            f"{choice.family} has no weights '{choice.weights}'. Name a file, or none."
        )
    return family(choice)


def _family(name: str) -> type[Encoder]:
    if name in _FAMILIES:
        return pkgutil.resolve_name(_FAMILIES[name])
    plugins = entry_points(group=PLUGINS)
    if name not in plugins.names:
        raise UsageError(
            f"There is no encoder '{name}' here, only {', '.join([*_FAMILIES, *plugins.names])}. "
            "If it is a plug-in, install the package that provides it."
        )
    try:
        family = plugins[name].load()
    except Exception as error:  # Another package's import can fail in any way.
        raise PipelineError(
            f"The encoder '{name}' cannot be loaded ({error!r}). Install its package again."
        ) from error
    if not (isinstance(family, type) and issubclass(family, Encoder)):
        raise PipelineError(f"The plug-in {plugins[name].value} is not a subclass of Encoder.")
    return family
