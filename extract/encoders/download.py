"""`pipeline download`: fetches encoders' weights, so that later commands work offline."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from data import defaults
from data.errors import PipelineError, UsageError
from data.records import Problem
from data.support.console import lines
from extract.encoders.choice import LIGHT, SWIN, choose
from extract.encoders.loading import load_encoder


class Download(msgspec.Struct):
    encoder: str
    weights: str | None  # which of Swin's
    path: Path | None  # A plug-in need not say where it keeps its weights.


class Downloads(msgspec.Struct):
    downloaded: list[Download] = []
    failed: list[Problem] = []

    def describe(self) -> str:
        return lines(
            *(f"{_name(d.encoder, d.weights)}: {d.path or 'ready'}" for d in self.downloaded),
            *(f"{problem.id} failed: {problem.reason}" for problem in self.failed),
        )


def download(encoders: Sequence[str] = (), weights: str | None = None) -> Downloads:
    """Load each encoder, which fetches and checks whatever this machine does not have yet."""
    encoders = encoders or [SWIN if weights else LIGHT]
    if weights and SWIN not in encoders:
        raise UsageError("--weights chooses among the weights of swin. Name swin, or leave it out.")
    swin_weights = [weights] if weights else defaults.NAMED_WEIGHTS
    result = Downloads()
    for encoder in dict.fromkeys(encoders):
        for named in swin_weights if encoder == SWIN else [None]:
            try:
                result.downloaded.append(Download(encoder, named, _fetch(encoder, named)))
            except UsageError:
                raise
            except PipelineError as error:
                result.failed.append(Problem(_name(encoder, named), str(error)))
    return result


def _fetch(encoder: str, weights: str | None) -> Path | None:
    if encoder == "names":
        from extract.encoders import image_text

        return image_text.fetch()
    return load_encoder(choose(None, encoder, weights)).weights_path


def _name(encoder: str, weights: str | None) -> str:
    return f"{encoder} ({weights})" if weights else encoder
