"""`pipeline review`, in a real browser. Most drafts come from a counter that the test controls."""

import http.client
import json
import random
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import openpyxl
import pytest
from browsing import chromium, visiting
from support import ask, invoke, number_in, spawn, write_video

import pipeline
from data.prediction import Alternative, Curve, Prediction, Predictions
from data.records import Problem
from data.sets import SetSpans, split_at_rests, subject_of
from data.sources.reading import read_source
from workflows.demo.drawing import draw_dataset
from workflows.review.server import serving
from workflows.review.session import open_review

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="document.title=1">深蹲.mp4'
FIRST_SET, SECOND_SET = [(10, 30), (30, 50), (50, 70)], [(130, 150), (150, 170)]
DRAFT = FIRST_SET + SECOND_SET
STROKES = [(130, 138), (138, 146), (154, 162), (162, 170)]  # the second set's alternative
LEFT, RIGHT = (0, 0, 80, 96), (80, 0, 80, 96)
CONFIDENCES = {"a.mp4": 0.9, "b.mp4": 0.2, MARKUP: 0.5, "two.mp4": 0.9}
DOUBT = "the strokes can be counted singly or in pairs (4s to 6s)"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "a.avi", 200, codec="mpeg4").read_bytes()


def subject(cycles, **fields):
    spans = np.array(cycles) / 30
    return replace(subject_of([SetSpans(spans[part]) for part in split_at_rests(spans)]), **fields)


def subjects_in(row):
    """DRAFT, with a hint's length in the first set. The right half of a picture has FIRST_SET."""
    if row.first_cycle:
        length = row.first_cycle[1] - row.first_cycle[0]
        return [subject([(f, f + length) for f in range(11, 71, length)] + SECOND_SET)]
    right = subject(FIRST_SET, region=RIGHT, doubt="it is faint", confidence=0.1)
    others = [
        Alternative(7, "if <each> stroke counts (4s to 6s)", (4, 6), np.array(STROKES) / 30),
        Alternative(2, "if two strokes make one repetition (0s to 4s)"),
    ]
    sure = CONFIDENCES.get(row.path.name, 0.9)
    doubt = DOUBT if sure < 0.3 else None
    left = subject(DRAFT, region=LEFT, confidence=sure, alternatives=others, doubt=doubt)
    if row.crop == RIGHT:
        return [right]
    return [left, right] if row.path.name == "two.mp4" and not row.crop else [left]


class FakeCounter:
    """It waits while `running` is cleared."""

    model = SimpleNamespace(name="builtin")

    def __init__(self):
        self.running, self.find = threading.Event(), subjects_in
        self.running.set()

    def predict(self, dataset, names=False):
        self.running.wait()
        result = Predictions([], [])
        for row in dataset.rows:
            if row.path.exists() and row.path.stat().st_size > 100:
                result.predictions.append(Prediction.of(self.find(row), id=row.id, span=(0, 6)))
            else:
                result.failed.append(Problem(row.id, "it is no video"))
        return result


@pytest.fixture
def site(here, clip, browser, monkeypatch):
    """`site.start(table)` serves a manifest, and `site.open()` gives a page of it."""
    monkeypatch.setattr("data.sources.editing.manifest._SETTLING_SECONDS", 0)
    monkeypatch.setattr("workflows.review.server._WATCH_SECONDS", 0.1)
    monkeypatch.setattr("workflows.review.drafts._IDLE_SECONDS", 0.1)
    for name in CONFIDENCES:
        Path(name).write_bytes(clip)

    def start(table=None, source="m.csv"):
        if table:
            Path(source).write_text(table, encoding="utf-8")
        site.review = open_review(source, site.counter)
        site.address = server.enter_context(serving(site.review))

    def open_page(table=None, count=5, size=(1280, 800), **options):
        if not site.address:
            start(table or "video\na.mp4\n")
        origin = site.address.url.rsplit("/", 2)[0]
        page = pages.enter_context(
            visiting(browser, site.address.url, *size, origin=origin, **options)
        )
        page.clock.install()
        if count is not None:
            shows(page, count)
        return page

    with ExitStack() as server, ExitStack() as pages:
        site = SimpleNamespace(counter=FakeCounter(), address=None, stop=server.close)
        site.start, site.open = start, open_page
        yield site
        site.counter.running.set()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def shows(page, count, name=None):
    if name:
        expect(page.locator("#name")).to_have_text(name)
    expect(page.locator("#work:not(.loading) #frame[data-frame]")).to_be_visible()
    expect(page.locator("#count")).to_have_value(str(count))


def accept(page):
    page.clock.fast_forward(1000)
    button(page, "Accept and go on").click()


def type_in(page, field, text):
    page.fill(field, text), press(page, "Enter")


def place(page, frame):
    """Where a frame of the 200 lies in the lane of repetitions."""
    box = page.locator("#track .repetitions").bounding_box()
    return box["x"] + box["width"] * frame / 200, box["y"] + box["height"] / 2


def at_frame(page, frame):
    expect(page.locator("#frame")).to_have_attribute("data-frame", str(frame))


def go_to(page, frame):
    page.mouse.click(*place(page, frame + 0.5))
    at_frame(page, frame)


def drag(page, start, end):
    page.mouse.move(*start), page.mouse.down(), page.mouse.move(*end, steps=2), page.mouse.up()
    page.clock.fast_forward(200)


def swipe(page, *points):
    device = page.context.new_cdp_session(page)
    for kind, (x, y) in zip(["touchStart"] + ["touchMove"] * len(points), points, strict=False):
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.clock.fast_forward(200)


def saved(page, index=0, name="m.csv"):
    expect(page.locator("#saving")).to_have_text("Saved")
    return read_source(name).rows[index]


def marks(page):
    return list(saved(page).cycles)


def save_elsewhere(text):
    Path("new").write_text(text)
    Path("new").replace("m.csv")


def set_polling(page, wanted):
    """A hidden tab does not ask the server for changes."""
    page.evaluate(
        "value => Object.defineProperty(document, 'hidden', {value, configurable: true}) && 0",
        not wanted,
    )


def states(page):
    return page.locator("#videos .badge")


def number_shown(page):
    pixels = page.evaluate("[...frame.getContext('2d').getImageData(0, 0, 160, 96).data]")
    return number_in(np.reshape(pixels, (96, 160, 4))[..., :3])


# Saving


def test_an_older_copy_is_merged_and_another_value_is_a_conflict_even_after_a_restart(site):
    table = "video,count,notes\na.mp4,,\nb.mp4,1,\n"
    page = site.open(table)
    accept(page)
    assert saved(page).count == 5
    save_elsewhere(table.replace(",,", ",,typed since"))
    expect(page.locator("#notices")).to_contain_text("They are back")
    assert marks(page) == DRAFT and "typed since" in Path("m.csv").read_text()
    press(page, "n")
    expect(page.locator("#notices")).to_be_empty()

    site.stop(), save_elsewhere(table.replace(",,", ",4,")), site.start()
    page.goto(site.address.url)
    expect(page.locator("#notices")).to_contain_text("you saved count 5")
    expect(page.locator("#notices")).to_contain_text("m.csv now has count 4")
    button(page, "Keep my edit").click()
    shows(page, 5)
    expect(page.locator("#notices")).to_be_empty()
    assert list(read_source("m.csv").rows[0].cycles) == DRAFT


def test_a_workbook_is_left_as_it_is(site):
    book = openpyxl.Workbook()
    book.active.append(["video", "count"]), book.active.append(["a.mp4"]), book.save("m.xlsx")
    before = Path("m.xlsx").read_bytes()
    site.start(source="m.xlsx")
    accept(page := site.open())
    assert saved(page, name="m.labels.csv").count == 5 and Path("m.xlsx").read_bytes() == before


def test_a_refused_edit_is_not_called_saved_and_is_no_step_to_undo(site):
    page = site.open()
    press(page, "d")
    for field, text, reason in [
        ("#crop", "0, 0, 500, 50", "not inside the picture of 160x96"),
        ("#action", "=1+1", "formula"),
        ("#count", "999", "cannot fit"),
    ]:
        type_in(page, field, text)
        expect(page.locator("#notices")).to_contain_text(reason)
        expect(page.locator("#saving")).to_have_text("Not saved")
        shows(page, 8)
    press(page, "z")
    assert saved(page).count is None
    expect(page.locator("#notices")).to_be_empty()


def test_edits_wait_for_a_busy_file_and_for_a_restarted_server(site):
    page = site.open()
    whole = Path("m.csv").read_text()
    Path("m.csv").write_text("")  # as while another program saves it
    press(page, "d")
    expect(page.locator("#saving")).to_have_text("Not saved yet")
    Path("m.csv").write_text(whole)
    assert saved(page).count == 8

    site.stop(), press(page, "d")
    expect(page.locator("#saving")).to_have_text("Not saved yet")
    site.start()
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(site.address.url)
    assert saved(page).count == 14


def test_undo_leaves_what_another_tab_changed(site):
    one, other = site.open("video,cycles\na.mp4,10-30 30-50\n", 2), site.open(count=2)
    press(one, "d"), shows(other, 4), press(other, "d"), shows(one, 8), press(one, "z")
    expect(one.locator("#hint")).to_contain_text("changed elsewhere")
    assert saved(other).count == 8 and not saved(other).draft

    set_polling(other, False), press(one, "d")
    assert saved(one).count == 16
    press(other, "z")
    expect(other.locator("#saving")).to_have_text("Not saved")
    assert saved(one).count == 16
    button(other, "Save mine (4)").click()
    shows(one, 4)


def test_undo_after_a_recount_goes_back_to_the_draft(site):
    page = site.open()
    go_to(page, 35), press(page, "r")
    expect(page.locator("#hint")).to_contain_text("Counted again")
    assert marks(page) != DRAFT
    press(page, "z"), accept(page)
    assert marks(page) == DRAFT and not saved(page).draft


def test_a_recount_that_ends_after_accept_changes_nothing(site):
    page = site.open()
    site.counter.running.clear(), go_to(page, 35), press(page, "r"), accept(page)
    expect(page.locator("#hint")).to_contain_text("That was the last")
    site.counter.running.set()
    expect(page.locator("#hint")).to_contain_text("the new count was not taken")
    assert marks(page) == DRAFT and not saved(page).draft


def test_a_second_click_on_accept_does_not_accept_the_next_video(site):
    page = site.open("video\nb.mp4\na.mp4\n")
    expect(states(page)).not_to_contain_text(["waiting"])
    box = button(page, "Accept and go on").bounding_box()
    page.clock.pause_at(time.time() + 600)
    for _ in range(2):
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        expect(page.locator("#hint")).to_have_text("b.mp4: 5 accepted.")
        expect(page.locator("#frame[data-frame]")).to_be_visible()
        page.clock.run_for(400)
    assert (saved(page).count, saved(page, 1).count) == (5, None)


@pytest.mark.parametrize("seed", range(2))
def test_random_edits_undos_late_recounts_and_outside_saves_follow_a_model(seed, site):
    """The model's label is its cycles and whether it is a draft, or None for a blank row."""
    page, choose = site.open(), random.Random(seed).choice
    label, done, undone, older_copy = None, [], [], None
    recount = None  # the cycles that a recount under way gives, or () if it has been overtaken
    set_polling(page, False)

    def become(new):
        nonlocal label, recount
        if new != label:
            done.append((label, new)), undone.clear()
        label, recount = new, recount and ()

    def act(step):
        nonlocal label, recount
        cycles, is_draft = label or (DRAFT, True)
        if step == "delete" and cycles[1:]:
            cycle = choose(cycles)
            go_to(page, cycle[0] + 2), press(page, "x")
            become(([other for other in cycles if other != cycle], is_draft))
        elif step == "accept":
            accept(page), become((cycles, False))
        elif step in "zy" and (steps := done if step == "z" else undone):
            press(page, step)
            before, after = steps.pop()
            left, wanted = (after, before) if step == "z" else (before, after)
            if label == left:
                (undone if step == "z" else done).append((before, after))
                label, recount = wanted, recount and ()

    for number in range(1, 31):
        step = choose(["delete", "accept", "z", "z", "y", "count", "count", "outside", "older"])
        new_cycles = [(f, f + number + 3) for f in range(5, 160, 35)]
        before = Path("m.csv").read_text()
        if step == "count" and recount is None:
            site.counter.running.clear()
            site.counter.find = lambda row, cycles=new_cycles: [subject(cycles)]
            press(page, "Shift+R")
            recount = new_cycles
        elif step == "count":
            site.counter.running.set()
            expect(button(page, "Count afresh")).to_be_enabled()
            if recount:
                become((recount, True))
            recount = None
        elif step == "outside":
            save_elsewhere("video,cycles\na.mp4," + " ".join(f"{a}-{b}" for a, b in new_cycles))
            act(choose(["delete", "z", "nothing"]))  # The page has not seen that save yet.
            label, recount, older_copy = (new_cycles, False), recount and (), None
        elif step == "older" and older_copy:
            save_elsewhere(older_copy), site.review.watch()
        elif step != "older":
            act(step)
        expect(page.locator("#saving")).not_to_have_text("Saving…")
        if step not in ("outside", "older") and Path("m.csv").read_text() != before:
            older_copy = before
        if step == "outside":
            site.review.watch(), set_polling(page, True), page.clock.fast_forward(1000)
            expect(page.locator("#state")).to_have_text("checked")
            bar = page.locator("#track [data-index='0']")
            expect(bar).to_have_attribute("title", f"Repetition 1: {number / 30 + 0.1:.2f} s")
            set_polling(page, False)
        [row] = read_source("m.csv").rows
        assert ((list(row.cycles), row.draft) if row.cycles else None) == label, (number, step)
        shows(page, len(label[0] if label else DRAFT))


# Editing


def test_every_edit_by_key_and_by_mouse(site):
    page = site.open()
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
        assert marks(page) == cycles, keys
        press(page, "z", "z")
        assert saved(page).count is None
    for start, end, cycles in [
        (80, 110, [first, second, third, (80, 110), *rest]),
        (100, 190, [first, second, third, (100, 130), *rest]),
        (60, 65, [first, (30, 55), (55, 75), *rest]),
        (10.4, 4, [(4, 30), second, third, *rest]),
    ]:
        drag(page, place(page, start), place(page, end))
        assert marks(page) == cycles
        button(page, "Undo").click()


def test_any_edits_leave_marks_that_a_manifest_takes(site):
    edits = """async draws => {
        const [c, m] = [await import('./static/cycles.js'), await import('./static/marks.js')];
        const bounds = {start: 20, end: 400}, none = {cycles: [], sets: []};
        const found = m.withCycles(none, [[40, 90], [90, 140], [200, 300]]);
        let marks = none;
        return JSON.stringify(draws.map(([kind, pick, frame, far]) => {
            const {cycles} = marks, i = pick % cycles.length;
            const changed = [
                () => c.added(cycles, [frame, Math.min(frame + far, 400)]),
                () => c.resized(cycles, i, far % 2, frame, bounds),
                () => c.moved(cycles, i, far - 30, bounds),
                () => c.split(cycles, i, frame),
                () => c.merged(cycles, i),
                () => c.doubled(cycles),
                () => c.halved(cycles),
                () => (i ? {...marks, ...m.withSetToggled(marks, i)} : marks),
                () => m.withRecount(marks, found, found, far % 2 ? cycles[i] : undefined),
            ][cycles.length ? kind : 0]();
            return marks = changed.sets ? changed : m.withCycles(marks, changed);
        }));
    }"""
    draws = np.random.default_rng(0).integers((0, 0, 20, 0), (9, 99, 400, 60), (1500, 4)).tolist()
    results = json.loads(site.open().evaluate(edits, draws))
    assert len({(len(one["cycles"]), len(one["sets"])) for one in results}) > 20
    for one in results:
        for ranges in (one["cycles"], [bounds[:2] for bounds in one["sets"]]):
            ends = [20, *np.ravel(ranges), 400]
            assert ends == sorted(ends) and all(first < last for first, last in ranges)
        for first, last in one["cycles"]:
            assert any(start <= first and last <= end for start, end, _ in one["sets"])


def test_sets_keep_their_own_names_and_bounds_through_edits_and_a_restart(site):
    page = site.open("video,cycles,sets\na.mp4,10-30 30-50 50-70 70-90,5-95\n", 4)
    go_to(page, 55), press(page, "b"), type_in(page, "#set-name", "=jump; high")
    go_to(page, 15), type_in(page, "#set-name", "squat"), press(page, "d")
    go_to(page, 140), press(page, "t"), go_to(page, 160), press(page, "t")
    assert saved(page).sets == ((5, 50, "squat"), (50, 95, "=jump; high"), (140, 160, None))
    site.stop(), site.start(), page.goto(site.address.url)
    names = ["squat: 4 at 180 a minute", "=jump; high: 2 at 90 a minute", "Set 3: 1 at 90 a minute"]
    expect(page.locator("#track .sets > *")).to_have_text(names)
    go_to(page, 55), press(page, "b")
    assert saved(page).sets == ((5, 95, "squat"), (140, 160, None))


def test_each_subject_has_its_own_label_and_doubt(site):
    page = site.open("video,split\ntwo.mp4,test\n", count=None)
    expect(states(page)).to_have_text(["doubtful", "draft"])
    button(page, "Subject 1: 5").click(), shows(page, 5)
    expect(page.locator("#crop")).to_have_value("0, 0, 80, 96")
    accept(page), shows(page, 3)
    expect(page.locator(".doubt")).to_contain_text("it is faint")
    assert saved(page).crop == LEFT and len(read_source("m.csv").rows) == 1

    site.stop(), site.start(), page.goto(site.address.url)
    shows(page, 3, "two.mp4#80,0,80,96"), press(page, "d"), accept(page)
    rows = [saved(page, index) for index in range(2)]
    found = [(row.crop, row.count, row.draft, row.split) for row in rows]
    assert found == [(LEFT, 5, False, "test"), (RIGHT, 6, False, "test")]
    button(page, "Subject 1: 5").click(), shows(page, 5)


def test_the_playhead_scrubs_and_a_finger_moves_only_what_it_means_to(site):
    page = site.open(size=(1024, 768), has_touch=True)
    for frame in (0, 35):
        go_to(page, frame), drag(page, place(page, frame), place(page, 180.5)), at_frame(page, 180)
    swipe(page, place(page, 40), place(page, 50), place(page, 60.5)), at_frame(page, 60)
    x, y = place(page, 50.5)
    swipe(page, (x, y), (x + 12, y + 3), (x + 25, y), (x + 8, y)), at_frame(page, 52)
    assert Path("m.csv").read_text() == "video\na.mp4\n"
    swipe(page, place(page, 69), place(page, 75), place(page, 80))
    assert marks(page)[2] == (50, 80)


def test_marks_snap_to_the_turning_points_of_the_movement_curve(site):
    times, found = np.arange(10, 71) / 30, subject(FIRST_SET)
    curve = Curve(times, np.sin(np.pi * (times * 30 - 10) / 20) ** 2)
    site.counter.find = lambda row: [replace(found, sets=[replace(found.sets[0], curve=curve)])]
    page = site.open(count=3)
    box, (start, _), (end, _) = (
        page.locator("#curve").bounding_box(),
        place(page, 10),
        place(page, 70),
    )
    assert (box["x"], box["width"]) == pytest.approx((start, end - start), abs=6)
    for end in (60, 61):
        drag(page, place(page, 69.6), place(page, 61))
        assert marks(page)[2] == (50, end)
        press(page, "z", "g")


def test_an_alternative_changes_only_its_own_stretch(site):
    page = site.open()
    go_to(page, 35), press(page, "x")
    page.get_by_role("button", name="Take 6").click()
    assert marks(page) == [(10, 30), (50, 70), *STROKES]
    press(page, "2")  # This one has no marks.
    assert (saved(page).count, marks(page)) == (2, [])
    press(page, "0")
    assert marks(page) == DRAFT


@pytest.mark.parametrize(
    ("key", "kept"), [("x", [(150, 170)]), ("Shift+X", []), ("m", [(130, 170)])]
)
def test_a_recount_keeps_its_example_and_the_corrections_of_other_sets(key, kept, site):
    page = site.open()
    go_to(page, 140), press(page, key)
    go_to(page, 10), press(page, "t"), go_to(page, 20), press(page, "t")
    for _ in range(2):
        press(page, "r")
        expect(page.locator("#hint")).to_contain_text("Counted again")
        assert marks(page) == [(10, 20), *((f, f + 10) for f in range(21, 71, 10)), *kept]
        go_to(page, 15)


def test_a_new_crop_is_counted_again_and_a_button_removes_it(site):
    page = site.open("video,cycles\na.mp4,10-30 30-50\n", 2)
    press(page, "c")
    box = page.locator("#picture").bounding_box()
    middle, corner = (box["x"] + box["width"] / 2, box["y"]), box["x"] + box["width"] + 5
    drag(page, (middle[0], middle[1] + 1), (corner, box["y"] + box["height"] + 5))
    shows(page, 3)
    assert (saved(page).crop, saved(page).count) == (RIGHT, None)
    button(page, "Keep the old marks").click()
    assert (saved(page).crop, saved(page).count, saved(page).draft) == (RIGHT, 2, True)
    button(page, "Remove crop").click(), shows(page, 5)
    assert saved(page).crop is None
    press(page, "z", "z", "z")
    assert (saved(page).crop, saved(page).count, saved(page).draft) == (None, 2, False)


@pytest.mark.parametrize("size", [(1024, 768), (768, 1024)])
def test_on_a_tablet_no_control_moves_and_tapping_can_be_undone_and_left(size, site):
    def places():
        return page.locator("[data-group] > *, #track").evaluate_all(
            "all => all.map(one => [one.offsetLeft, one.offsetTop, one.offsetWidth])"
        )

    def tap_at(frame):
        page.touchscreen.tap(*place(page, frame + 0.5)), at_frame(page, frame)
        button(page, "Tap along").tap()

    page = site.open(size=size, has_touch=True)
    before = places()
    tap_at(80), tap_at(95), tap_at(110)
    assert places() == before and len(marks(page)) == 7
    button(page, "Undo").tap(), tap_at(120), button(page, "Stop").tap(), tap_at(128)
    assert marks(page) == [*FIRST_SET, (80, 95), *SECOND_SET]
    button(page, "Zoom in").tap(), button(page, "Play").tap(), type_in(page, "#action", "=a")
    expect(page.locator("#notices")).to_contain_text("formula")
    assert places() == before


@pytest.mark.parametrize("size", [(1024, 768), (1366, 657)])
def test_the_doubt_and_its_fixes_are_in_view_on_a_small_screen(size, site):
    page = site.open("video\nb.mp4\n", size=size)
    wanted = page.locator(".doubt, #facts button, [data-group] button").all()
    for one in wanted:
        expect(one).to_be_in_viewport(ratio=0.99)
    assert page.inner_text(".doubt") == f"Doubtful: {DOUBT}."


def test_the_first_click_after_typing_counts_and_a_marked_video_takes_a_count(site):
    page = site.open()
    page.fill("#action", "squat"), page.get_by_role("button", name="Take 7").click()
    assert (saved(page).action, saved(page).count) == ("squat", 7)
    page.fill("#count", "9"), accept(page)
    assert (saved(page).count, marks(page), saved(page).draft) == (9, [], False)
    press(page, "a")  # One mark contradicts the checked count.
    assert (saved(page).count, saved(page).draft) == (1, True)


def test_a_segment_plays_its_own_frames_with_a_running_count(site):
    table = "video,start,end,cycles\na.mp4,2s,160,3s-4s 120-150\n"
    page = site.open(table, 2, (390, 800))
    for keys, frame, running in [(["ArrowDown"] * 2, 120, 1), (["End"], 159, 2), (["Home"], 60, 0)]:
        press(page, *keys), at_frame(page, frame)
        assert (number_shown(page), page.inner_text("#running")) == (frame, str(running))
    page.reload(), at_frame(page, 60), press(page, "l")
    frames = []
    while len(frames) < 2 or frames[-1] >= frames[-2]:
        page.clock.run_for(200)
        frames.append(int(page.inner_text("#position").split()[-1]))
        assert 90 <= frames[-1] < 120
    assert Path("m.csv").read_text() == table


def test_a_changed_draft_a_notice_and_a_suggested_name_reach_the_page(site):
    page = site.open()
    [(key, row)] = site.review.manifest.rows.items()
    named = subject_of([SetSpans(np.array(FIRST_SET) / 30, name="squat")])
    site.review.drafts.store(key, row, named), site.review.announce("1 draft changed.")
    expect(page.locator("#notices")).to_contain_text("1 draft changed.")
    shows(page, 3), accept(page)
    assert saved(page).sets == ((10, 70, None),)
    button(page, "Name set 1 “squat”").click()
    assert saved(page).sets == ((10, 70, "squat"),)


# The list


def test_the_page_opens_before_the_drafts_then_puts_the_least_sure_first(site):
    site.counter.running.clear()
    table = f"video,count\na.mp4,\n{MARKUP},\nb.mp4,\ntwo.mp4,4\n"
    page = site.open(table, "")
    expect(page.locator("#facts")).to_contain_text("Counting")
    page.clock.fast_forward(1000), press(page, "Enter")  # There is nothing to accept yet.
    site.counter.running.set()
    expect(page.locator("#videos .name")).to_have_text(["b.mp4", MARKUP, "a.mp4", "two.mp4"])
    shows(page, 5)
    assert Path("m.csv").read_text(encoding="utf-8") == table

    accept(page), shows(page, 5, "b.mp4"), press(page, "d"), accept(page)
    expect(page.locator("#hint")).to_have_text("b.mp4: 8 accepted.")
    press(page, "p"), shows(page, 8, "b.mp4"), press(page, "n"), shows(page, 5, MARKUP)
    press(page, "z")
    expect(states(page)).to_have_text(["doubtful", "draft", "checked", "checked"])
    assert page.inner_text("#name") == "b.mp4" and saved(page, 2).draft


def test_rows_that_dataset_check_fails_are_not_checked_and_can_be_mended(site):
    table = "video,count,cycles\na.mp4,3,10-35 30-50\nb.mp4,,10-900\nlost.mp4,4,\ntwo.mp4,4,\n"
    page = site.open(table, count=None)
    expect(states(page)).to_have_text(["failed"] * 3 + ["checked"])
    failed = [one["id"] for one in ask("dataset", "check", "m.csv", status=1)["problems"]]
    assert sorted(failed) == page.locator("#videos .name").all_inner_texts()[:3]
    page.click("#videos >> text=a.mp4")
    expect(page.locator("#facts")).to_contain_text("overlap")
    accept(page)
    expect(page.locator("#hint")).to_have_text("a.mp4: 2 accepted.")
    assert marks(page) == [(10, 30), (30, 50)]


def test_a_broken_file_is_set_aside_and_a_replaced_one_is_counted_again(site, clip):
    Path("broken.mp4").write_text("no video")
    page = site.open("video\nbroken.mp4\n", count=None)
    expect(page.locator("#unplayable")).to_be_visible()
    button(page, "Set aside").click()
    expect(page.locator("#hint")).to_contain_text("That was the last")
    site.stop(), site.start(), page.goto(site.address.url)
    expect(states(page)).to_have_text(["set aside"])
    button(page, "Set aside").click()
    expect(states(page)).to_have_text(["failed"])
    Path("broken.mp4").write_bytes(clip), shows(page, 5)
    site.counter.find = lambda row: [subject(FIRST_SET)]
    write_video("other.avi", 80, codec="mpeg4").replace("broken.mp4")
    shows(page, 3), press(page, "End"), at_frame(page, 79)


def test_the_list_follows_the_open_video_and_a_search_has_its_own_end(site):
    rows = "".join(f"a.mp4,{start},\n" for start in range(9)) + "a.mp4,1,2\n" * 110
    page = site.open(f"video,start,count\n{rows}b.mp4,0,\n")
    type_in(page, "#search", "b.mp4"), shows(page, 5, "b.mp4@0-"), accept(page)
    expect(page.locator("#hint")).to_contain_text("matches the search. Clear it to see the 9 left")
    page.fill("#search", "")
    expect(page.locator("#videos button")).to_have_count(101)
    expect(page.locator("#videos [aria-current=true]")).to_be_in_viewport()


# The server


def test_only_the_page_itself_is_answered_and_only_about_listed_videos(site):
    site.start("video\na.mp4\n")
    address = site.address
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
                press(page, "Shift+D"), button(page, "Accept and go on").click()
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
        expect(page.locator("#tally")).to_have_text("3 of 3 checked")
        page.click("#videos button >> nth=2")
        expect(page.locator("#name")).to_have_text(checked[2].id)
        expect(page.locator("#work.loading")).to_have_count(0)
        expect(page.locator("#count")).to_have_value(str(checked[2].count))
        press(page, "Shift+H")
        checked[2] = saved(page, 2)
    redone = [
        stage["name"].split(":")[0] for stage in ask("run")["stages"] if stage["action"] == "ran"
    ]
    assert redone == ["extract", "evaluate"]  # The video is a test's, and so trained nothing.
    shown = ask("predict", "m.csv", "--corrected", "--overlay", "drawn")["predictions"]
    assert [(one["count"], one["corrected"]) for one in shown] == [(r.count, True) for r in checked]
    assert len(list(Path("drawn").iterdir())) == 3
