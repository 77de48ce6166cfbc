"""Loads the chosen encoder, and remembers where its weights file is and which features it gives."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from data import defaults
from data.errors import PipelineError
from data.records import IMPORTED, FeatureSpec
from data.sources.content import Hashes, stamp
from data.support import cache
from extract.encoders.choice import Choice

if TYPE_CHECKING:
    from extract.encoders.base import Encoder


def load_encoder(choice: Choice) -> "Encoder":
    expected = choice.spec
    if expected and not choice.path:
        choice = replace(choice, weights=_weights_of(expected))
    from extract.encoders.catalog import build

    encoder = build(choice)
    if expected and (difference := expected.difference(encoder.spec)):
        raise PipelineError(
            f"{choice.name} differs from the encoder that made these features ({difference}). "
            "Pass their own --weights, or extract them again into a new store."
        )
    if choice.path:  # Stores never hold the path, so this machine remembers it.
        cache.remember("kinds", _cache_key(choice.name, choice.path), encoder.spec)
        cache.remember("weights", encoder.fingerprint, os.fsencode(choice.path.absolute()))
    return encoder


def spec_to_compare(choice: Choice, other: FeatureSpec) -> FeatureSpec:
    """Return a choice's spec, for comparison with `other`.

    If the names already show a difference, the weights are not loaded and the spec is partial.
    """
    if choice.spec or (choice.path and _is_known_to_give(choice.name, choice.path, other)):
        return choice.spec or other
    are_named = choice.weights in defaults.NAMED_WEIGHTS and other.weights in defaults.NAMED_WEIGHTS
    if are_named or choice.family != Choice(other.name).family:
        weights = choice.path.name if choice.path else choice.weights or ""
        return msgspec.structs.replace(other, encoder="", name=choice.name, weights=weights)
    return load_encoder(choice).spec


def _weights_of(spec: FeatureSpec) -> str | None:
    if spec.encoder == IMPORTED:
        raise PipelineError(
            "These features were imported, so videos cannot be encoded to match them. "
            "Use 'pipeline store import', or another store."
        )
    last_seen = os.fsdecode(cache.recall("weights", spec.encoder, bytes) or b"")
    if last_seen and _is_known_to_give(spec.name, Path(last_seen), spec):
        return last_seen
    if not spec.weights or spec.weights in defaults.NAMED_WEIGHTS:
        return spec.weights or None
    if (here := Path.cwd() / Path(spec.weights).name).exists():
        return str(here)
    raise PipelineError(
        f"These features were made with the weights file {spec.weights}. Pass --weights FILE."
    )


def _is_known_to_give(name: str, path: Path, spec: FeatureSpec) -> bool:
    with suppress(OSError, PipelineError):
        remembered = cache.recall("kinds", _cache_key(name, path), FeatureSpec)
        return remembered is not None and not remembered.difference(spec)
    return False


def _cache_key(name: str, path: Path) -> str:
    """Make a cache key of the encoder's name and the hashes of its weights files."""
    path = path.absolute()
    hashes, files = Hashes(path), sorted(path.iterdir()) if path.is_dir() else [path]
    contents = [f"{file.name}={hashes.of(file, stamp(file))}" for file in files if file.is_file()]
    hashes.save()
    return " ".join([name, *contents])
