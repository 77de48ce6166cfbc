"""Chromium, which can reach nothing but this machine's loopback address."""

import re
import shutil
from contextlib import contextmanager

import pytest

_ONLY_LOOPBACK = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=_ONLY_LOOPBACK)


def _is_fault(message):
    is_refusal = re.search(r"status of (4\d\d|503)|ERR_(CONNECTION|EMPTY)", message.text)
    return message.type == "error" and not is_refusal


@contextmanager
def visiting(browser, address, width=1280, height=800, origin=None, **options):
    """Open a page, which must need nothing from elsewhere, raise nothing, and fit the window."""
    page, trouble = browser.new_page(viewport={"width": width, "height": height}, **options), []
    allowed = origin or address
    page.on("request", lambda request: request.url.startswith(allowed) or trouble.append(request))
    page.on("console", lambda said: _is_fault(said) and trouble.append(said.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.goto(address)
    try:
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not trouble, trouble
    finally:
        page.close()
