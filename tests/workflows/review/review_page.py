"""Operating and reading the review's page."""

from pathlib import Path

import numpy as np
from playwright.sync_api import expect
from support import number_in

from data.sources.reading import read_source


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
