"""Editing a video's marks, by key, mouse and touch."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fake_counter import DOUBT, DRAFT, FIRST_SET, LEFT, RIGHT, SECOND_SET, STROKES, subject
from playwright.sync_api import expect
from review_page import (
    accept,
    at_frame,
    button,
    drag,
    go_to,
    marks,
    number_shown,
    place,
    press,
    saved,
    shows,
    states,
    swipe,
    type_in,
)

from data.prediction import Curve
from data.sets import SetSpans, subject_of
from data.sources.reading import read_source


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
