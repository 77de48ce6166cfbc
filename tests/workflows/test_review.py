"""`pipeline review`, in a real browser. Most drafts come from a counter that the test controls."""

import http.client
import json
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
from browsing import chromium, visiting
from support import ask, invoke, number_in, spawn, write_video

import pipeline
from data.prediction import Prediction, Predictions
from data.records import Problem
from data.sets import SetSpans, split_at_rests, subject_of
from data.sources.reading import read_source
from heads.base import Alternative
from workflows.demo.drawing import draw_dataset
from workflows.review.server import serving
from workflows.review.session import open_review

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="document.title=1">深蹲.mp4'
DRAFT = [(10, 30), (30, 50), (50, 70), (130, 150), (150, 170)]  # two sets
CONFIDENCES = {"a.mp4": 0.9, "b.mp4": 0.2, MARKUP: 0.5}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "a.avi", 200, codec="mpeg4").read_bytes()


def counter(dataset):
    """It finds DRAFT or, from a hint, six cycles like that."""
    result = Predictions([], [])
    for row in dataset.rows:
        first, last = row.first_cycle or (0, 0)
        hinted = [(first + i * (last - first), last + i * (last - first)) for i in range(6)]
        spans = np.array(hinted if row.first_cycle else DRAFT) / 30
        found = subject_of([SetSpans(spans[part]) for part in split_at_rests(spans)])
        sure, others = CONFIDENCES.get(row.path.name), [Alternative(7, "if <each> counts")]
        if row.path.exists():
            found = replace(found, confidence=sure, alternatives=others)
            result.predictions.append(Prediction.of([found], id=row.id, span=(0, 6)))
        else:
            result.failed.append(Problem(row.id, "the video is missing"))
    return result


@pytest.fixture
def served(here, clip):
    @contextmanager
    def serve(table="video\na.mp4\n", count=counter):
        for name in CONFIDENCES:
            Path(name).write_bytes(clip)
        Path("m.csv").write_text(table, encoding="utf-8")
        counter = SimpleNamespace(predict=count, model=SimpleNamespace(name="builtin"))
        with serving(open_review("m.csv", counter)) as address:
            yield address

    return serve


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def place(page, frame):
    """Where a frame of the 200 lies in the lane of repetitions."""
    box = page.locator("#track .repetitions").bounding_box()
    return box["x"] + box["width"] * frame / 200, box["y"] + box["height"] / 2


def go_to(page, frame):
    page.mouse.click(*place(page, frame + 0.5))
    expect(page.locator("#frame")).to_have_attribute("data-frame", str(frame))


def drag(page, start, end):
    page.mouse.move(*start), page.mouse.down(), page.mouse.move(*end, steps=2), page.mouse.up()


def saved(page, index=0, name="m.csv"):
    expect(page.locator("#saving")).to_have_text("Saved")
    return read_source(name).rows[index]


def number_shown(page):
    pixels = page.evaluate("[...frame.getContext('2d').getImageData(0, 0, 160, 96).data]")
    return number_in(np.reshape(pixels, (96, 160, 4))[..., :3])


def test_the_page_opens_before_the_drafts_then_puts_the_least_sure_first(served, browser):
    allowed = threading.Event()
    table = f"video,count\ndone.mp4,4\nlost.mp4,\na.mp4,\n{MARKUP},\nb.mp4,\n"
    with (
        served(table, lambda rows: allowed.wait() and counter(rows)) as address,
        visiting(browser, address.url) as page,
    ):
        expect(page.locator("#unplayable")).to_contain_text("the video is missing")
        press(page, "n")
        expect(page.locator("#facts")).to_contain_text("Counting")
        press(page, "Enter")  # There is nothing to accept yet.
        allowed.set()
        order = ["b.mp4", MARKUP, "a.mp4", "lost.mp4", "done.mp4"]
        expect(page.locator("#videos .name")).to_have_text(order)
        expect(page.locator("#count")).to_have_text("5")
        assert Path("m.csv").read_text(encoding="utf-8") == table

        press(page, "Enter")
        expect(page.locator("#hint")).to_have_text("a.mp4: 5 accepted.")
        press(page, "d", "Enter")
        expect(page.locator("#hint")).to_have_text("b.mp4: 8 accepted.")
        press(page, "1")
        rows = [saved(page, index) for index in (2, 4, 3)]
        assert [(row.count, row.draft) for row in rows] == [(5, False), (8, False), (7, True)]
        assert rows[0].cycles == tuple(DRAFT) and page.inner_text("#name") == MARKUP
        press(page, "z", "z")
        expect(page.locator("#name")).to_have_text("b.mp4")
        assert saved(page, 4).draft and saved(page, 3).count is None


def test_every_edit_by_key_and_by_mouse(served, browser):
    with served() as address, visiting(browser, address.url) as page:
        expect(page.locator("#track .sets > *")).to_have_count(2)
        first, second, third, *rest = DRAFT
        for frame, keys, cycles in [
            (35, "s", [first, (30, 35), (35, 50), third, *rest]),
            (35, "m", [first, (30, 70), *rest]),
            (35, "x", [first, third, *rest]),
            (80, "a", [first, second, third, (80, 100), *rest]),
            (33, "i", [(10, 33), (33, 50), third, *rest]),
            (74, "o", [first, second, (50, 75), *rest]),
            (55, ".", [first, (30, 51), (51, 71), *rest]),
            (140, "h", [first, second, third, (130, 170)]),
            (140, "Shift+X", [first, second, third]),
            (35, "b Shift+X", [first, *rest]),
            (90, "t Shift+ArrowRight t Escape", [first, second, third, (90, 120), *rest]),
        ]:
            go_to(page, frame), press(page, *keys.split())
            assert list(saved(page).cycles) == cycles, keys
            press(page, "z", "z")
            assert saved(page).count is None
        for start, end, cycles in [
            (80, 110, [first, second, third, (80, 110), *rest]),
            (60, 65, [first, (30, 55), (55, 75), *rest]),
            (10.4, 4, [(4, 30), second, third, *rest]),
        ]:
            drag(page, place(page, start), place(page, end))
            assert list(saved(page).cycles) == cycles
            page.click("button:has-text('Undo')")

        press(page, "e"), page.keyboard.type("push-up"), press(page, "Enter", "c")
        box = page.locator("#picture").bounding_box()
        corners = [
            (box["x"] + box["width"] * s, box["y"] + box["height"] * s) for s in (0.25, 0.75)
        ]
        drag(page, *corners)
        assert (saved(page).action, saved(page).crop) == ("push-up", (40, 24, 80, 48))
        page.fill("#crop", "0, 0, 500, 50"), press(page, "Enter")
        expect(page.locator("#notices")).to_contain_text("not inside the picture of 160x96")
        expect(page.locator("#crop")).to_have_value("40, 24, 80, 48")


def test_any_edits_leave_cycles_that_a_manifest_takes(served, browser):
    edits = """async draws => {
        const [c, s] = [await import('./static/cycles.js'), await import('./static/sets.js')];
        const bounds = {start: 20, end: 400};
        let cycles = [];
        return draws.map(([kind, pick, frame, far]) => {
            const i = pick % cycles.length;
            return cycles = [
                () => c.added(cycles, [frame, Math.min(frame + far, 400)]),
                () => c.resized(cycles, i, far % 2, frame, bounds),
                () => c.moved(cycles, i, far - 30, bounds),
                () => c.split(cycles, i, frame),
                () => c.merged(cycles, i),
                () => c.doubled(cycles),
                () => c.halved(cycles),
                () => s.withTotal(s.setsOf(cycles, [frame], f => f / 30), 1 + pick % 9),
            ][cycles.length ? kind : 0]();
        });
    }"""
    draws = np.random.default_rng(0).integers((0, 0, 20, 0), (8, 99, 400, 60), (1500, 4)).tolist()
    with served() as address, visiting(browser, address.url) as page:
        results = json.loads(
            page.evaluate(f"draws => ({edits})(draws).then(JSON.stringify)", draws)
        )
    assert len({len(cycles) for cycles in results}) > 10
    for cycles in results:
        bounds = [20, *np.ravel(cycles), 400]
        assert bounds == sorted(bounds) and all(first < last for first, last in cycles)


def test_counting_again_from_one_repetition_keeps_a_set_that_was_corrected(served, browser):
    with served() as address, visiting(browser, address.url) as page:
        expect(page.locator("#count")).to_have_text("5")
        go_to(page, 140), press(page, "m")
        go_to(page, 10), press(page, "t"), go_to(page, 20), press(page, "t", "r")
        expect(page.locator("#hint")).to_contain_text("Counted again")
        assert saved(page).cycles == (*((f, f + 10) for f in range(10, 70, 10)), (130, 170))


def test_a_segment_plays_its_own_frames_with_a_running_count(served, browser):
    table = "video,start,end,cycles\na.mp4,2s,160,3s-4s 120-150\n"
    with served(table) as address, visiting(browser, address.url, 390) as page:
        for keys, frame, running in [([], 60, 0), (["ArrowDown"] * 2, 120, 1), (["End"], 159, 2)]:
            press(page, *keys)
            expect(page.locator("#frame")).to_have_attribute("data-frame", str(frame))
            assert (number_shown(page), page.inner_text("#running")) == (frame, str(running))
        page.clock.install(), page.reload()
        expect(page.locator("#frame")).to_have_attribute("data-frame", "60")
        press(page, "l")
        frames = []
        while len(frames) < 2 or frames[-1] >= frames[-2]:
            page.clock.run_for(200)
            frames.append(int(page.inner_text("#position").split()[-1]))
            assert 90 <= frames[-1] < 120
        assert Path("m.csv").read_text() == table


def test_a_second_tab_and_a_spreadsheet_lose_nothing(served, browser):
    table = "video,cycles,notes\na.mp4,10-30 30-50,\n"
    with (
        served(table) as address,
        visiting(browser, address.url) as one,
        visiting(browser, address.url) as other,
    ):
        for page in (one, other):
            expect(page.locator("#count")).to_have_text("2")
        other.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
        press(one, "d")
        assert saved(one).count == 4 and not saved(one).draft
        press(other, "h")
        expect(other.locator("#notices")).to_contain_text("changed elsewhere")
        assert saved(other).count == 4
        press(other, "z")
        expect(one.locator("#count")).to_have_text("1")

        Path("m.csv").write_text(table.replace("50,", "50,typed since"))
        expect(one.locator("#notices")).to_contain_text("They are back")
        assert saved(one).cycles == ((10, 50),) and "typed since" in Path("m.csv").read_text()

        Path("m.csv").write_text("video,cycles\na.mp4,10-20 20-30 30-40\n")
        both = "you saved count 1, cycles [10-50], and m.csv now has count blank, cycles 10-20 20"
        expect(one.locator("#notices")).to_contain_text(both)
        expect(one.locator("#count")).to_have_text("3")
        one.get_by_role("button", name="Keep my edit").click()
        expect(one.locator("#count")).to_have_text("1")
        expect(one.locator("#notices")).not_to_contain_text("you saved")


def test_named_sets_are_saved_and_follow_edited_cycles(served, browser):
    table = "video,cycles,sets\na.mp4,10-30 60-80,10-30 squat; 60-80 jump\n"
    with served(table) as address, visiting(browser, address.url) as page:
        expect(page.locator("#count")).to_have_text("2")
        put = """async ([changes, fields]) => {
            const address = `videos/${location.hash.slice(1)}`;
            const { cells, label } = await (await fetch(address)).json();
            const body = JSON.stringify({ seen: cells, label: { ...label, ...changes }, fields });
            return (await fetch(address, { method: "PUT", body })).status;
        }"""
        cycles = {"cycles": [[10, 30], [30, 40], [50, 60], [60, 80]], "count": 4}
        assert page.evaluate(put, [cycles, ["cycles", "count"]]) == 200
        assert saved(page).sets == ((10, 40, "squat"), (50, 80, "jump"))
        assert page.evaluate(put, [{"sets": [{"start": 0, "end": 20}]}, ["sets"]]) == 422
        named = {"sets": [{"start": 0, "end": 90, "name": "=a;b"}]}
        assert page.evaluate(put, [named, ["sets"]]) == 200
        assert saved(page).sets == ((0, 90, "=a;b"),)


def test_a_faulty_row_is_mended_a_bare_count_is_guarded_and_a_save_waits(served, browser):
    table = "video,count,cycles\na.mp4,3,10-35 30-50\nb.mp4,9,\n"
    with served(table) as address, visiting(browser, address.url) as page:
        expect(page.locator("#facts")).to_contain_text("overlap")
        press(page, "Enter")
        expect(page.locator("#hint")).to_have_text("a.mp4: 2 accepted.")
        assert saved(page).cycles == ((10, 30), (30, 50))
        expect(page.locator("#facts")).to_contain_text("It has a count, and no marks")
        whole = Path("m.csv").read_text()
        Path("m.csv").write_text("")  # as while another program saves it
        press(page, "a")
        expect(page.locator("#saving")).to_have_text("Not saved yet")
        Path("m.csv").write_text(whole)
        assert (saved(page, 1).count, saved(page, 1).draft) == (1, True)


def test_only_the_page_itself_is_answered_and_only_about_listed_videos(served):
    with served() as address:
        parts, ticket = urlsplit(address.url), urlsplit(address.once).path

        def status(path, method="GET", **headers):
            connection = http.client.HTTPConnection("127.0.0.1", parts.port)
            connection.request(method, path, headers=headers)
            return connection.getresponse().status

        root = parts.path
        assert parts.hostname == "127.0.0.1" and status(root) == status(f"{root}videos") == 200
        assert {status(path) for path in ("/", "/videos", "/%C3%A9/")} == {403}
        assert status(root, Host=f"example.test:{parts.port}") == 403
        assert status(f"{root}conflicts", "POST", Origin="http://127.0.0.1:1") == 403
        assert status(f"{root}videos", **{"Sec-Fetch-Site": "same-site"}) == 403
        for path in ("videos/b.mp4", "videos/b.mp4/frames/0", "static/..%2Fapp.py"):
            assert status(root + path) == 404
        assert [status(ticket), status(ticket)] == [302, 403]
        assert "Port" in invoke("review", "m.csv", "--port", parts.port, status=1).output


def test_from_drafts_through_a_kill_to_a_trained_run_and_a_corrected_overlay(here, browser):
    draw_dataset(here, {"train": 2, "test": 1})
    rows = read_source("labels.csv").rows
    Path("m.csv").write_text("video,split\n" + "".join(f"{r.id},{r.split}\n" for r in rows))
    server = spawn("review", "m.csv", "--no-browser", "--json")
    try:
        with visiting(browser, json.loads(server.stdout.readline())["url"]) as page:
            for done in range(1, 4):
                expect(page.locator("#state")).to_have_text("draft")
                expect(page.locator("#track [data-index]").first).to_be_visible()
                press(page, "Shift+D", "Enter")
                expect(page.locator("#tally")).to_have_text(f"{done} of 3 checked")
                expect(page.locator("#work.loading")).to_have_count(0)
    finally:
        server.kill(), server.communicate()
    checked = read_source("m.csv").rows
    assert all(row.count == len(row.cycles) > 0 and not row.draft for row in checked)

    Path("pipeline.yaml").write_text(
        "datasets: {gym: {source: m.csv}}\nstores: {gym: {encoder: light}}\nreports: false\n"
        "runs: {mine: {dataset: gym, head: dense, settings: {epochs: 1}}}\n"
    )
    invoke("run")
    assert [row["truth"] for row in ask("evaluate", "runs/mine")["predictions"]] == [
        checked[2].count
    ]
    review = open_review("m.csv", pipeline.Counter("runs/mine"))
    with serving(review) as address, visiting(browser, address.url) as page:
        page.click("#videos li >> nth=2")
        expect(page.locator("#name")).to_have_text(checked[2].id)
        expect(page.locator("#work.loading")).to_have_count(0)
        expect(page.locator("#count")).to_have_text(str(checked[2].count))
        press(page, "Shift+H")
        checked[2] = saved(page, 2)
    redone = [
        stage["name"].split(":")[0] for stage in ask("run")["stages"] if stage["action"] == "ran"
    ]
    assert redone == ["extract", "evaluate"]  # The video is a test's, and so trained nothing.
    shown = ask("predict", "m.csv", "--corrected", "--overlay", "drawn")["predictions"]
    assert [(one["count"], one["corrected"]) for one in shown] == [(r.count, True) for r in checked]
    assert len(list(Path("drawn").iterdir())) == 3
