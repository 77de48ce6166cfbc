"""`pipeline review`, in a real browser. Most drafts come from a `FakeCounter`."""

from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from browsing import chromium, visiting
from fake_counter import CONFIDENCES, FakeCounter
from playwright.sync_api import expect
from review_page import shows
from support import write_video

from workflows.review.server import serving
from workflows.review.session import open_review

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "a.avi", 200, codec="mpeg4").read_bytes()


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
        origin = "http://127.0.0.1:"  # A restarted server may get another port.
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
