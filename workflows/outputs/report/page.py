"""The page of `predict --report`, to which videos are added one at a time."""

import re
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import jinja2

from data.defaults import PAGE_SUFFIXES
from data.errors import UsageError
from data.prediction import Prediction, Predictions
from data.sources.reading import AnyPath
from data.support import outputs
from extract.video.decode import Source
from heads.inputs.features import VideoFeatures
from heads.inputs.samples import sample_of
from heads.report import cards, charts
from heads.report.provenance import is_report
from heads.report.rendering import TEMPLATES, write_page
from heads.runs.model import Model
from workflows.outputs.agreement import count_pairs
from workflows.outputs.places import places_of
from workflows.outputs.report import pictures
from workflows.outputs.report.curves import draw_curve
from workflows.outputs.text import agreement_figures, measures_line

_LOADERS = [jinja2.PackageLoader(__package__, "."), jinja2.PackageLoader("heads.report")]
_TEMPLATES = TEMPLATES.overlay(loader=jinja2.ChoiceLoader(_LOADERS))
# The page's reader has no command line, so advice that names an option or a command is removed.
_ADVICE = re.compile(r"[;.] [^;.]*(?:(?<= )--[a-z]|`pipeline ).*")


class _Panel(NamedTuple):
    prediction: Prediction
    card: cards.Card
    pictures: pictures.Pictures


class Page:
    def __init__(self, name: AnyPath, model: Model, videos: int) -> None:
        """`videos` is how many will be added. They share the page's budget of pictures."""
        self.path, self._model = Path(name).expanduser(), model
        if self.path.suffix.lower() not in PAGE_SUFFIXES:
            raise UsageError(f"The report is a web page, so name it .html, not {name}.")
        if not self.path.is_dir():  # A folder is refused in `write`, after the counting.
            outputs.claim(self.path, is_report, "--report")
        self._videos = min(videos, cards.MOST_CARDS)
        self._panels: dict[str, _Panel] = {}
        self._has_clips = False

    def add(
        self, prediction: Prediction, features: VideoFeatures, source: Source | None, index: int
    ) -> None:
        """Draw the video at `index` in the list. If its pictures fail, it is shown without them."""
        if index >= cards.MOST_CARDS:
            return
        model, video = self._model, features.video
        sample = sample_of(features, model.views[:1], *model.pooling(features.spec))
        card = cards.draw_card(prediction, sample, self._videos)
        bare = pictures.Pictures(pictures.uncounted(prediction))
        self._panels[video.id] = panel = _Panel(prediction, card, bare)
        if source is not None:
            seen = pictures.pictures_of(prediction, video, source, index, self._videos)
            self._panels[video.id], self._has_clips = panel._replace(pictures=seen), True

    def write(self, result: Predictions) -> None:
        shown = [self._panels[one.id] for one in result.predictions if one.id in self._panels]
        agreement, pairs = result.agreement, count_pairs(result.predictions)
        write_page(
            outputs.claim(self.path, is_report, "--report"),
            _TEMPLATES.get_template("predictions.html"),
            provenance="",
            draw_curve=draw_curve,
            measures_line=measures_line,
            name=Path(self._model.name).name,
            made=datetime.now().astimezone(),
            predictions=result.predictions,
            failed=[(one.id, _ADVICE.sub("", one.reason)) for one in result.failed],
            places_of=places_of,
            agreement=agreement,
            agreement_figures=agreement and agreement_figures(agreement),
            bland_altman=agreement and agreement.limits and charts.bland_altman(pairs, agreement),
            number_of={panel.prediction.id: number for number, panel in enumerate(shown, start=1)},
            videos=shown,
            most_clips=pictures.MOST_CLIPS if self._has_clips else None,
        )
