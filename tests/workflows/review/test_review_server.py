"""The review's server, and a whole review with the real counter."""

import http.client
import json
from pathlib import Path
from urllib.parse import urlsplit

from browsing import visiting
from playwright.sync_api import expect
from review_page import (
    button,
    press,
    saved,
)
from support import ask, invoke, spawn

import pipeline
from data.sources.reading import read_source
from workflows.demo.drawing import draw_dataset
from workflows.review.server import serving
from workflows.review.session import open_review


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
