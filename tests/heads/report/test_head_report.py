"""The pages, in a real browser."""

from contextlib import suppress
from dataclasses import replace as changed
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import torch
from browsing import chromium, visiting
from head_helpers import make_sample, make_store, make_video
from msgspec.structs import replace
from support import invoke, number_in, write_video

from data.errors import PipelineError
from data.prediction import Density, Prediction
from data.records import Labels, Problem
from data.sets import SetSpans, split_at_rests, subject_of
from data.store.store import Store
from extract.video.probe import probe
from heads.base import Alternative
from heads.counting import count_store, stored_features
from heads.evaluation import evaluate
from heads.evaluation.results import Constant
from heads.inputs.samples import Sample
from heads.report import cards, charts, verdicts, write_run_report
from heads.runs.records import Epoch
from heads.runs.run import open_run
from workflows.outputs.report.page import Page
from workflows.outputs.text import predictions_text

RUN = Path("runs/htrm")
MARKUP = '<img src=x onerror="document.title=1">深蹲</h3>.mp4'
PICTURE = """video => {
    const canvas = new OffscreenCanvas(160, 96).getContext('2d');
    canvas.drawImage(video, 0, 0, 160, 96);
    return [...canvas.getImageData(0, 0, 160, 96).data];
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def visit(browser, path, width):
    return visiting(browser, path.resolve().as_uri(), width)


def subject(spans, region):
    spans = np.array(spans)
    sets = [SetSpans(spans[part]) for part in split_at_rests(spans)]
    return changed(subject_of(sets), region=region, confidence=0.9)


def write_page(name, store, result, source, videos=None):
    run, page = open_run(RUN), Page(name, open_run(RUN), len(result.predictions))
    for place, prediction in enumerate(result.predictions):
        features = stored_features(
            run, store, videos[place] if videos else store.info(prediction.id)
        )
        with suppress(OSError, PipelineError):
            page.add(prediction, features, source, place)
    page.write(result)
    return page.path


@pytest.mark.parametrize("width", [1200, 390])
def test_a_runs_page_shows_its_scores_and_sorts_and_filters_its_videos(width, project, browser):
    make_store(Path("features.zarr"), [make_video(80, "test", MARKUP)])
    with visit(browser, write_run_report(RUN), width) as page:
        result, names = evaluate(RUN), page.locator(".video:not([hidden]) h3").all_text_contents
        rows = {row.id: row for row in result.predictions}
        assert page.title() == "Run htrm" and page.inner_text("#mae") == f"{result.mae:.3f}"
        assert page.locator(".chart svg").count() == 3 and "lower is better" in page.content()
        errors = [abs(rows[name].count - rows[name].truth) / rows[name].truth for name in names()]
        assert len(errors) == 5 and errors == sorted(errors, reverse=True)
        assert page.locator("#video-1 .labelled > *").count() == rows[names()[0]].truth
        page.select_option("#order", "-truth")
        assert [rows[n].truth for n in names()] == sorted(r.truth for r in rows.values())[::-1]
        page.select_option("[name=action]", "action 2")
        assert {*names()} == {row.id for row in rows.values() if row.action == "action 2"}
        page.fill("#filter", "深蹲")
        assert names() == [MARKUP]
        page.click("#worst a >> nth=1")
        assert page.inner_text(".video:target h3") == page.text_content("#worst a >> nth=1")


def test_a_coachs_clip_follows_its_timeline_and_print_keeps_every_picture(project, browser):
    times = np.cumsum([0.1] * 100 + [0.2] * 50) - 0.1  # The rate halves at 9.9 s.
    path = write_video("a.mkv", 150, times=times)
    labelled = make_video(81, None, MARKUP)
    video = replace(labelled, timeline=probe(path), start=20, end=150, labels=Labels())
    store, run = make_store(Path("new.zarr"), [video]), open_run(RUN)
    counted = count_store(run, store, [video, make_video(82, None, "<b>lost.mp4")])
    main = subject([(2, 3), (3, 4.5), (4.5, 6), (12, 13), (13, 19.9)], (0, 0, 80, 96))
    both = [main, subject([(3, 5), (5, 7)], (80, 0, 80, 96))]
    both[1] = changed(both[1], doubt="the second is faint")
    counted.predictions[0] = Prediction.of(both, id=MARKUP, span=video.span, hinted=True)
    written = write_page("a.html", store, counted, path, [video])
    with visit(browser, written, 390) as page:
        assert page.text_content(".video h3") == MARKUP and page.text_content(".count") == "5"
        assert "<b>lost.mp4 was not counted" in page.inner_text(".failure")
        assert "A hint, one marked repetition, was used" in page.inner_text(".lead")
        made = datetime.fromisoformat(page.get_attribute("time", "datetime"))
        assert abs(made.timestamp() - written.stat().st_mtime) < 600
        durations = ["1 1.00 s", "2 1.50 s", "3 1.50 s", "4 1.00 s", "5 6.90 s"]
        assert page.locator(".video > .counted span").all_text_contents() == durations
        assert page.locator("table.sets td b").all_text_contents() == ["3", "2"]
        assert page.locator(".gaps small").all_text_contents() == ["0:06.0 to 0:12.0"]
        assert page.locator(".subject li").count() == page.locator(".box").count() == 2
        assert page.inner_text(".subject .doubt") == "Doubtful: the second is faint"
        assert not page.is_visible(".similarity")

        track = page.locator(".track").first
        for _ in range(3):
            track.press("ArrowRight")
        page.wait_for_function("() => document.querySelector('video').readyState > 1")
        page.wait_for_function("() => !document.querySelector('video').seeking")
        pixels = np.reshape(page.eval_on_selector("video", PICTURE), (96, 160, 4))
        assert number_in(pixels[..., :3]) == 109  # The segment starts at 2 s.
        assert (page.inner_text("output"), track.locator(".current").text_content()) == ("3", "4")

        page.emulate_media(media="print")
        shown = page.locator(".moments img").filter(visible=True)
        boxes = [picture.bounding_box() for picture in shown.all()]
        assert len(boxes) == 8 and all(box["x"] + box["width"] <= 390 for box in boxes)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_doubts_and_nothing_are_said_and_failed_pictures_lose_no_count(project, browser):
    store, run = Store("features.zarr"), open_run(RUN)
    counted = count_store(run, store, store.videos()[:2])
    (first, second), other = counted.predictions, Alternative(14, "if each <stroke> counts")
    counted.predictions[0] = changed(first, doubt="it is <faint>", alternatives=[other])
    counted.predictions[1] = changed(second, sets=[])
    counted.failed.append(Problem(first.id, "it was counted, but not drawn"))
    with visit(browser, write_page("a.html", store, counted, Path("gone.mp4")), 390) as page:
        said = ["Doubtful: it is <faint>", "Or 14: if each <stroke> counts"]
        assert page.locator(".doubt, .alternative").all_text_contents() == said
        assert [line.strip() for line in predictions_text(counted).splitlines()[1:3]] == said
        assert "found to repeat" in page.text_content("#video-2 .nothing")
        assert "No hint was used" in page.inner_text(".lead")
        assert "not counted" not in page.content() and page.locator(".failure").count() == 1
    with pytest.raises(PipelineError, match="cannot be written"):
        write_page("a.html/page.html", store, counted, None)


def test_a_failed_predict_leaves_the_page_that_it_was_to_replace(project):
    invoke("predict", "--store", "features.zarr", "--report", "a.html", "--run", RUN)
    page = Path("a.html").read_bytes()
    invoke("predict", "--store", "features.zarr", "--report", "a.html", "--run", "gone", status=1)
    invoke("predict", "mistyped.mp4", "--report", "a.html", status=1)
    assert Path("a.html").read_bytes() == page and b"test/011.mp4" in page


@pytest.mark.parametrize("evidence", ["labelled", "counted", "moving"])
def test_an_hours_card_is_small_and_shows_the_stretch_that_matters(evidence):
    edges, density = np.arange(54_001) / 15, np.zeros(54_000)
    features, labels = torch.zeros(54_000, 1, 1, 4), {}
    features[9_000:9_320] = torch.randn(320, 1, 1, 4)
    density[20_000:20_320] = 0.1 * (evidence != "moving")
    if evidence == "labelled":
        labels = {"count": 2, "cycles": edges[[[30_000, 30_100], [30_100, 30_200]]]}
    counted = subject([(1, 2)] if density.any() else [], None)
    counted = changed(counted, density=Density(density, edges))
    card = cards.draw_card(counted, Sample((features,), edges, (), **labels), 100)
    middle = {"labelled": 30_100, "counted": 20_160, "moving": 9_160}[evidence]
    assert np.mean(card.similarity_seconds) == pytest.approx(edges[middle], abs=1)
    assert len(card.density) + len(card.similarity) < 50_000


def test_the_kinds_of_error():
    sample = make_sample(20, cycles=np.array([[10.0, 15], [15, 20]]), count=2)
    kinds = {(8, 17): "half", (1, 2): "half", (21, 10): "double", (0, 4): "zero", (5, 5): "exact"}
    kinds |= {
        (2, 3): "one off",
        (14, 20): "too few",
        (40, 10): "too many",
        (3, 0): "nothing repeats",
    }
    assert {pair: verdicts.kind_of_error(*pair, sample) for pair in kinds} == kinds
    for blank, kind in ((slice(0, 12), "zero"), (slice(12, 20), "nobody detected")):
        (features := sample.features[0].clone())[blank] = 0
        assert verdicts.kind_of_error(0, 2, changed(sample, features=(features,))) == kind


def test_a_lower_mae_and_a_higher_obo_beat_a_baseline(project):
    bounds = {"mae_interval": (0.2, 0.4), "obo_interval": (0.4, 0.6)}
    result = replace(evaluate(RUN), mae=0.3, obo=0.5, **bounds)
    for mae, obo, *expected in [
        (0.5, 0.2, "better", True, True),
        (0.25, 0.55, "worse", False, False),
        (0.35, 0.9, "better on MAE, worse on OBO", False, True),
        (0.3, 0.45, "better on OBO", True, False),
        (0.3, 0.5, "the same", False, False),
    ]:
        [one] = verdicts.comparisons(replace(result, constant=Constant(mae, obo, 4, 3, "")))
        assert [one.verdict, one.is_beaten, one.is_clear] == expected


def test_curves_mark_phases_and_the_epochs_that_cannot_be_chosen(project):
    history = [Epoch(n, "fit" if n <= 10 else "<tune> $x", 1, 1, 1) for n in range(1, 16)]
    assert list(charts.phases(history, 0.6)) == [("fit", 1, 6), ("<tune> $x", 11, 13)]
    record = replace(open_run(RUN).record, history=history)
    for chart in charts.learning_curves(record, 0.6).values():
        assert "&lt;tune&gt; $x" in chart and "cannot be chosen" in chart
    assert "cannot be chosen" not in "".join(charts.learning_curves(record, 0).values())
