"""The review's list of videos."""

from pathlib import Path

from fake_counter import FIRST_SET, MARKUP, subject
from playwright.sync_api import expect
from review_page import accept, at_frame, button, marks, press, saved, shows, states, type_in
from support import ask, write_video


def test_the_page_opens_before_the_drafts_then_puts_the_least_sure_first(site):
    site.counter.running.clear()
    table = f"video,count\na.mp4,\n{MARKUP},\nb.mp4,\ntwo.mp4,4\n"
    page = site.open(table, "")
    expect(page.locator("#facts")).to_contain_text("Counting")
    page.clock.fast_forward(1000), press(page, "Enter")  # There is nothing to accept yet.
    site.counter.running.set()
    expect(page.locator("#videos .name")).to_have_text(["b.mp4", MARKUP, "a.mp4", "two.mp4"])
    shows(page, 5)
    expect(page.locator("#facts")).to_contain_text("89% sure")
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
