"""The commented pipeline.yaml that `init` writes."""

import math
import os
from pathlib import Path

import yaml

from data import defaults
from data.errors import PipelineError

_TEMPLATE = """\
# `pipeline run` brings all of this up to date, and `pipeline status` says what is out of date.
# Paths start at this file's folder.

datasets:
  main:
    source: {source}  # A video, a folder of videos, a manifest or a benchmark's folder.
    store: features
    {videos}  # The videos' folder, if they are not beside the labels.
    # first_cycles: first.csv      # A table of video and first_cycle.
    # propose_first_cycles: true   # builtin marks a first cycle where none is labelled.
    # labels: default              # The name of its label set in the store.
    # skip_missing: true

stores:
  features:
    path: features.zarr  # Or a .h5 or .zip file.
    {encoder}  # swin, light, hf:REPO, timm:NAME or mmaction2:NAME.
    {weights}  # swin takes kinetics400 (the default), imagenet or a file.
    # grid: 2

runs:  # Each is trained into runs/NAME.
  htrm:
    dataset: main
    head: htrm  # Or transrac, fca, fc-v, v-v, dense, or a plug-in's.
    # preset: paper
    # settings: {{epochs: 40}}
    # folds: 5                       # Cross-validate by group.
    # sweep: {{stem: [light, paper]}}  # One run for each combination,
    # seeds: [0, 1, 2]               # and for each seed.

# A run that no evaluation names is scored on its own dataset.
# evaluations:
#   results: {{runs: [builtin, htrm], dataset: main}}  # One table, of the test videos.

# reports: false  # Do not write runs/NAME/report.html.
"""


def write_template(
    path: Path,
    source: Path,
    weights: str | None,
    encoder: str | None = None,
    videos: Path | None = None,
) -> None:
    def relative(file: Path) -> str:
        return str(file) if file.is_absolute() else os.path.relpath(file, path.parent)

    if weights and weights not in defaults.NAMED_WEIGHTS:
        weights = relative(Path(weights))
    text = _TEMPLATE.format(
        source=_as_yaml(relative(source)),
        videos=f"videos: {_as_yaml(relative(videos))}" if videos else "# videos: videos",
        encoder=f"encoder: {_as_yaml(encoder)}" if encoder else "# encoder: swin",
        weights=f"weights: {_as_yaml(weights)}" if weights else "# weights: imagenet",
    )
    try:
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        raise PipelineError(
            f"{path} exists, and is left as it is. Edit it, or remove it."
        ) from None


def _as_yaml(text: str) -> str:
    listed = yaml.safe_dump([text], default_flow_style=True, allow_unicode=True, width=math.inf)
    return listed.strip()[1:-1]
