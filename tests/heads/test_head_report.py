"""The pages, in a real browser."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from head_helpers import make_store, make_video
from msgspec.structs import replace
from PIL import Image

from data.errors import PipelineError
from data.records import Labels, Problem
from data.store.store import Store
from heads.base import Alternative, Count
from heads.evaluation import evaluate
from heads.prediction import Prediction, predict
from heads.report import cards, write_prediction_report, write_run_report
from heads.runs.run import open_run
from heads.samples import Sample
from heads.summaries import predictions_text

RUN = Path("runs/htrm")
MARKUP = '<img src=x onerror="document.title=1">深蹲</h3>.mp4'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


def visit(browser, path, width):
    """Open a page, which must need nothing else, raise nothing, and fit the window."""
    page, trouble = browser.new_page(viewport={"width": width, "height": 800}), []
    address = path.resolve().as_uri()
    page.on("request", lambda request: request.url == address or trouble.append(request.url))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.goto(address)
    assert not trouble
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


def test_a_runs_page_shows_its_scores_and_every_video_worst_first(project, browser):
    make_store(Path("features.zarr"), [make_video(80, "test", MARKUP)])
    page, result = visit(browser, write_run_report(RUN), 1200), evaluate(RUN)
    assert page.title() == "Run htrm" and page.inner_text("#mae") == f"{result.mae:.3f}"
    assert page.locator(".chart").count() == 3 and page.locator(".similarity img").count() == 5
    errors = {row.id: abs(row.count - row.truth) / row.truth for row in result.predictions}
    names = page.locator(".video h3").all_text_contents()
    assert [errors[name] for name in names] == sorted(errors.values(), reverse=True)
    page.click("#worst a >> nth=1")
    assert page.text_content(".video:target h3") == page.text_content("#worst a >> nth=1")
    page.fill("#filter", "深蹲")
    assert page.locator(".video:not([hidden]) h3").all_text_contents() == [MARKUP]


def test_the_page_of_new_videos_shows_thumbnails_times_and_failures(project, browser):
    video = replace(make_video(81, None, MARKUP), labels=Labels())
    store, run = make_store(Path("new.zarr"), [video]), open_run(RUN)
    counted = predict(run, store, [video, make_video(82, None, "<b>lost.mp4")])
    Image.new("RGB", (120, 90), "teal").save(picture := io.BytesIO(), "jpeg")
    path = write_prediction_report(
        "new.html", run, store, counted, {MARKUP: [picture.getvalue()] * 9}
    )
    page, count = visit(browser, path, 390), counted.predictions[0].count
    assert page.text_content(".video h3") == MARKUP and page.text_content(".count") == str(count)
    assert page.locator(".strip img").count() == 9 and page.locator(".video li").count() == count
    assert "<b>lost.mp4 was not counted" in page.inner_text(".note")


def test_a_doubt_and_other_readings_are_shown_and_a_failed_overlay_loses_no_count(project, browser):
    store, run = Store("features.zarr"), open_run(RUN)
    counted = predict(run, store, store.videos()[:2])
    first, other = counted.predictions[0], Alternative(14, "if each <stroke> counts")
    counted.predictions[0] = replace(first, doubt="it is <faint>", alternatives=[other])
    counted.failed.append(Problem(first.id, "it was counted, but not drawn"))
    page = visit(browser, write_prediction_report("new.html", run, store, counted, {}), 390)
    said = ["Doubtful: it is <faint>", "Or 14: if each <stroke> counts"]
    assert page.locator(".doubt, .alternative").all_text_contents() == said
    assert [line.strip() for line in predictions_text(counted).splitlines()[1:3]] == said
    assert "not counted" not in page.content() and "but not drawn" in page.content()
    with pytest.raises(PipelineError, match="cannot be written"):
        write_prediction_report("new.html/page.html", run, store, counted, {})


def test_an_hours_card_is_small_and_shows_the_stretch_that_repeats():
    edges, density = np.arange(54_001) / 15, np.zeros(54_000)
    density[30_000:30_320] = 0.1
    sample = Sample((torch.randn(54_000, 1, 1, 4),), edges, ())
    card = cards.draw_card(
        Prediction("", 32, 32, [], None, None), Count(density, edges), sample, [], 160
    )
    assert card.similarity_seconds == (edges[30_000], edges[30_320])
    assert len(card.density) + len(card.similarity) < 50_000
