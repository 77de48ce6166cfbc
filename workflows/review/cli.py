"""The `review` command. Nothing here is slow to import."""

import logging
import threading
import time
import webbrowser
from typing import Any

import click

from data.support.console import emit, json_option, log, source_options
from extract.cli import encoder_option, encoder_options
from workflows.cli import names_options, pop_names, run_option


@click.command()
@click.argument("source")
@click.option(
    "--out",
    metavar="FILE",
    help="The manifest to write. By default SOURCE if it is a CSV one, else NAME.labels.csv.",
)
@run_option
@names_options
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1. 0 chooses a free one."
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@source_options
@encoder_option
@encoder_options
@json_option
def review(source: str, port: int, no_browser: bool, as_json: bool, **options: Any) -> None:
    """Check and correct counts on a local page, and save them as labels."""
    from workflows.counter import Counter
    from workflows.review.server import serving
    from workflows.review.session import open_review

    reading = {name: options.pop(name) for name in ("out", "videos", "first_cycles", "fps")}
    names = pop_names(options)
    session = open_review(source, Counter(**options), names=names, **reading)
    with serving(session, port) as address:
        log.info("Edits are saved in %s. Stop with Ctrl-C.", session.manifest.path)
        log.setLevel(logging.WARNING)  # Each draft would report its progress.
        emit({"url": address.url}, address.url, as_json)
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[address.once], daemon=True).start()
        while True:
            time.sleep(60)
