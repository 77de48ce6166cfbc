"""Saving edits, beside other tabs and programs."""

import random
import time
from pathlib import Path

import openpyxl
import pytest
from fake_counter import DRAFT, subject
from playwright.sync_api import expect
from review_page import (
    accept,
    button,
    go_to,
    marks,
    press,
    save_elsewhere,
    saved,
    set_polling,
    shows,
    states,
    type_in,
)

from data.sources.reading import read_source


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
