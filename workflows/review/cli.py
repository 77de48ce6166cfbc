"""The `review` command. Nothing here is slow to import."""

import logging
import threading
import time
import webbrowser
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from data.support.console import emit, json_option, log, source_options, stacked

if TYPE_CHECKING:
    from workflows.review.footage import OpenFootage


def review_command(
    predict: Callable[..., Any], open_footage: "OpenFootage", *encoding: Callable[[Any], Any]
) -> click.Command:
    """`encoding` adds the options that `predict` takes for its encoder."""

    @click.command("review")
    @click.argument("source")
    @click.option(
        "--out",
        metavar="FILE",
        help="The manifest to write. By default SOURCE if it is one, else NAME.labels.csv.",
    )
    @click.option("--run", default="builtin", help="What makes the drafts: a run's folder.")
    @click.option(
        "--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1. 0 takes a free one."
    )
    @click.option("--no-browser", is_flag=True, help="Only print the page's address.")
    @source_options
    @stacked(*encoding)
    @json_option
    def review(
        source: str, run: str, port: int, no_browser: bool, as_json: bool, **options: Any
    ) -> None:
        """Check and correct counts on a local page, and save them as labels."""
        from workflows.review.server import serving
        from workflows.review.session import open_review

        reading = {name: options.pop(name) for name in ("out", "videos", "first_cycles", "fps")}
        count = partial(predict, run=run, **options)
        session = open_review(source, run, count, open_footage, **reading)
        with serving(session, port) as address:
            log.info("Edits are saved in %s. Stop with Ctrl-C.", session.manifest.path)
            log.setLevel(logging.WARNING)  # Each draft would report its progress.
            emit({"url": address.url}, address.url, as_json)
            if not no_browser:
                threading.Thread(target=webbrowser.open, args=[address.once], daemon=True).start()
            while True:
                time.sleep(60)

    return review
