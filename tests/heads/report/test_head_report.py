"""The pages, in a real browser."""

import base64
import io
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
from PIL import Image
from support import invoke, number_in, write_video

from data.errors import PipelineError
from data.prediction import Density, Prediction, Predictions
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
from workflows.outputs.agreement import agreement_of, count_pairs
from workflows.outputs.report.page import Page
from workflows.outputs.text import predictions_text

RUN = Path("runs/htrm")
MARKUP = '<img src=x onerror="document.title=1">深蹲</h3>.mp4'
PICTURE = """video => {
    const canvas = new OffscreenCanvas(160, 96).getContext('2d');
    canvas.drawImage(video, 0, 0, 160, 96);
    return [...canvas.getImageData(0, 0, 160, 96).data];
}"""

TEXT_EDGES = """labels => labels.map((label) => {
    const range = new Range();
    range.selectNodeContents(label);
    return [range.getBoundingClientRect().left, range.getBoundingClientRect().right];
})"""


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
        assert page.text_content(".video h3") == MARKUP and page.title() == "7 repetitions"
        assert page.locator(".count").all_text_contents() == ["7", "5", "2"]
        titles = ["Subject 1 (left)", "Subject 2 (right)"]
        assert page.locator(".subject h4").all_text_contents() == titles
        assert "<b>lost.mp4 was not counted" in page.inner_text(".failure")
        assert "A marked repetition was used as a hint" in page.inner_text(".lead")
        made = datetime.fromisoformat(page.get_attribute("time", "datetime"))
        assert abs(made.timestamp() - written.stat().st_mtime) < 600
        durations = ["1 1.00 s", "2 1.50 s", "3 1.50 s", "4 1.00 s", "5 6.90 s"]
        assert page.locator(".counted span").all_text_contents()[:5] == durations
        assert page.locator("table.sets td b").all_text_contents() == ["3", "2"]
        assert page.locator(".gaps small").all_text_contents() == ["0:07.0 to 0:12.0"]
        assert page.locator(".subject .frame").count() == page.locator(".box").count() == 2
        assert page.inner_text(".subject .doubt") == "Doubtful: the second is faint"
        assert not page.is_visible(".similarity")

        track = page.locator(".track").first
        for _ in range(3):
            track.press("ArrowRight")
        page.wait_for_function("() => document.querySelector('video').readyState > 1")
        page.wait_for_function("() => !document.querySelector('video').seeking")
        pixels = np.reshape(page.eval_on_selector("video", PICTURE), (96, 160, 4))
        assert number_in(pixels[..., :3]) == 109  # The segment starts at 2 s.
        assert track.locator(".current").text_content() == "4"
        counters, clip = page.locator("output"), page.locator("video").bounding_box()
        assert counters.all_text_contents() == ["3", "2"]
        sides = [one.bounding_box()["x"] > clip["x"] + clip["width"] / 2 for one in counters.all()]
        assert sides == [False, True]

        page.locator(".counted button").first.focus()
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")  # The second repetition lasts from 3 s to 4.5 s.
        page.wait_for_function("() => document.querySelector('video').paused")
        assert page.eval_on_selector("video", "clip => clip.currentTime") == pytest.approx(2.5)
        assert counters.all_text_contents() == ["2", "0"]
        track.press(" ")
        page.wait_for_function("() => document.querySelector('video').currentTime > 2.6")

        page.emulate_media(media="print")
        assert page.is_visible(".clip img") and not page.is_visible("video")
        assert page.locator(".box").all_inner_texts() == ["Subject 1", "Subject 2"]
        shown = page.locator(".moments img").filter(visible=True)
        boxes = [picture.bounding_box() for picture in shown.all()]
        assert len(boxes) == 10 and all(box["x"] + box["width"] <= 390 for box in boxes)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_doubts_and_nothing_are_said_and_failed_pictures_lose_no_count(project, browser):
    store, run = Store("features.zarr"), open_run(RUN)
    counted = count_store(run, store, store.videos()[:2])
    (first, second), other = counted.predictions, Alternative(14, "if each <stroke> counts")
    counted.predictions[0] = changed(first, doubt="it is <faint>", alternatives=[other])
    counted.predictions[1] = changed(second, sets=[])
    counted.failed.append(Problem(first.id, "it was counted, but not drawn; pass --fps 30"))
    with visit(browser, write_page("a.html", store, counted, Path("gone.mp4")), 390) as page:
        said = ["Doubtful: it is <faint>", "Or 14: if each <stroke> counts"]
        assert page.locator(".doubt, .alternative").all_text_contents() == said
        assert [line.strip() for line in predictions_text(counted).splitlines()[1:3]] == said
        assert "found to repeat" in page.text_content("#video-2 .nothing")
        assert "--" not in page.text_content("main")
        assert "No repetition was marked as a hint" in page.inner_text(".lead")
        assert "not counted" not in page.content() and page.locator(".failure").count() == 1
    with pytest.raises(PipelineError, match="cannot be written"):
        write_page("a.html/page.html", store, counted, None)


def test_doubtful_counts_are_found_among_many_and_the_agreement_is_plotted(project, browser):
    store = Store("features.zarr")
    videos, predictions = [replace(store.videos()[0], id=f"{i}.mp4") for i in range(12)], []
    for i, video in enumerate(videos):
        subjects = [subject([(n, n + 1) for n in range(i + 1)], None), subject([(0, 1)], None)]
        subjects[1] = changed(subjects[1], doubt="faint", confidence=0.699)
        facts = {"id": video.id, "span": video.span, "labelled": i + 1 + i % 2}
        predictions.append(Prediction.of(subjects[: 2 if i == 9 else 1], **facts))
    result = Predictions(predictions, [], agreement=agreement_of(count_pairs(predictions)))
    with visit(browser, write_page("a.html", store, result, None, videos), 390) as page:
        rows = [" ".join(row.split()) for row in page.locator("#counts tr").all_inner_texts()]
        assert rows[1:3] == ["9.mp4 doubtful 10 + 1 11 69%", "0.mp4 1 1 90%"] and len(rows) == 13
        assert page.inner_text("#agreement dd") == "-0.50"
        assert "counted minus labelled" in page.text_content("#agreement svg")
        page.select_option("[name=doubtful]", "yes")
        assert page.locator(".video:not([hidden]) h3").all_text_contents() == ["9.mp4"]
        page.click("#counts a >> text=3.mp4")
        assert page.inner_text(".video:target h3") == "3.mp4"


@pytest.mark.parametrize("width", [1200, 390])
def test_sets_show_their_names_and_no_label_is_cut(width, project, browser):
    store, names = Store("features.zarr"), ["squat", "Ann's <b>star</b> jump", None, "squat", None]
    video = store.videos()[0]
    spans = np.array([[0, 0.07], [0.07, 0.14]])
    sets = [SetSpans((spans + i / 5) * video.duration, i, name) for i, name in enumerate(names)]
    result = Predictions([Prediction.of([subject_of(sets)], id=video.id, span=video.span)], [])
    with visit(browser, write_page("a.html", store, result, None), width) as page:
        first = "Set 1, squat: 2" if width > 390 else "Set 1: 2"
        labels = page.locator(".lane.sets > *")
        labels.get_by_text(first, exact=True).wait_for(timeout=5000)
        edges = np.ravel(labels.evaluate_all(TEXT_EDGES))
        assert len(edges) == 10 and (np.diff(edges) > 0).all()
        assert page.text_content("h5 >> nth=1") == f"Set 2, {names[1]}"
        assert f"2 ({names[1]})" in page.text_content("table.sets")


def test_after_back_the_filters_show_what_is_applied(project, browser):
    shown = "() => [...choices.elements].map((field) => field.value)"
    address = write_run_report(RUN).resolve().as_uri()
    with visiting(browser, address) as page:
        names = page.locator(".video:not([hidden]) h3").all_text_contents
        states = [(page.evaluate(shown), names())]
        page.select_option("#order", "-rank")
        page.fill("#filter", "no such name")
        states.append((page.evaluate(shown), names()))
        page.click("#worst a")
        states.append((page.evaluate(shown), names()))
        page.go_back()
        assert (page.evaluate(shown), names()) in states
        page.goto("about:blank")
        page.go_back()
        page.wait_for_timeout(200)  # A browser fills in a form after the page has loaded.
        assert (page.evaluate(shown), names()) in states


def test_a_constant_run_is_called_so_and_its_worst_videos_are_shown(here, browser):
    for i in range(3):
        write_video(f"clips/{i}.mp4", 5, seed=i)
    rows = "".join(f"{i}.mp4,test,{min(i + 1, 2)}\n" for i in range(3))
    Path("m.csv").write_text(f"video,split,count\n{rows}")
    invoke("extract", "m.csv", "--videos", "clips", "--encoder", "light", "--plan", "dense")
    write_video("clips/1.mp4", 5, seed=9), Path("clips/2.mp4").unlink()
    invoke("report", "builtin", "--store", "features.zarr")
    with visit(browser, Path("report.html"), 390) as page:
        assert "it answers 0 for every video" in page.inner_text("#constant")
        assert page.locator(".kind").all_text_contents() == ["constant"] * 3
        assert page.locator("#worst a:has(img)").all_text_contents() == ["0.mp4"]
        jpeg = base64.b64decode(page.get_attribute(".frame", "src").partition(",")[2])
        assert number_in(np.asarray(Image.open(io.BytesIO(jpeg)))) == 2
    assert "image/jpeg" not in write_run_report("builtin", "features.zarr").read_text()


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
    assert verdicts.kind_of_error(3, 6, sample, is_constant=True) == "constant"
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
        [one] = verdicts.baselines(
            replace(result, constant=Constant(mae, obo, 4, answer=3, chosen_on=""))
        )
        assert [one.verdict, one.is_beaten, one.is_clear] == expected


def test_curves_mark_phases_and_the_epochs_that_cannot_be_chosen(project):
    history = [Epoch(n, "fit" if n <= 10 else "<tune> $x", 1, 1, 1) for n in range(1, 16)]
    assert list(charts.phases(history, 0.6)) == [("fit", 1, 6), ("<tune> $x", 11, 13)]
    record = replace(open_run(RUN).record, history=history)
    for chart in charts.learning_curves(record, 0.6).values():
        assert "&lt;tune&gt; $x" in chart and "cannot be chosen" in chart
    assert "cannot be chosen" not in "".join(charts.learning_curves(record, 0).values())
