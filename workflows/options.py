"""The options of `predict` that concern counting and showing. Nothing here is slow to import."""

from pathlib import Path
from typing import Any

import click

from data.support.console import labels_option, stacked
from workflows.proposals import propose_option

PAGE_SUFFIXES = (".html", ".htm")
_BARE = {"report": "counts.html", "overlay": "."}  # What each means with no value.

crop_option = click.option(
    "--crop", metavar="X,Y,W,H", help="Count only this region, in pixels of the upright picture."
)
counting_options = stacked(
    click.option("--run", default="builtin", help="A run's folder, or the shipped head."),
    click.option("--store", help="Count this store's videos, and encode nothing."),
    labels_option,
    click.option(
        "--first-cycle",
        metavar="A-B",
        multiple=True,
        help="One repetition, as frames (0-35) or times (1s-2.4s). Repeat it for other actions.",
    ),
    propose_option,
    click.option("--start", metavar="T", help="Count from this frame (120) or time (4s, 0:04)."),
    click.option("--end", metavar="T", help="Count up to this frame or time."),
    crop_option,
    click.option(
        "--repeats", is_flag=True, help="It does repeat: count the rhythm, however faint."
    ),
    click.option(
        "--corrected", is_flag=True, help="Show checked cycles, as `review` saves, where there are."
    ),
    click.option(
        "--report",
        metavar="[FILE]",
        is_flag=False,
        flag_value=_BARE["report"],
        help="Write an HTML page, by default counts.html.",
    ),
    click.option(
        "--overlay",
        metavar="[PATH]",
        is_flag=False,
        flag_value=_BARE["overlay"],
        help="Write a copy with a running counter: to this file, or into this folder.",
    ),
    click.option("--csv", metavar="FILE", help="Write a table with a row for each repetition."),
    click.option("--manifest", metavar="FILE", help="Write the counts as draft labels."),
)


def with_sources_freed(options: dict[str, Any]) -> dict[str, Any]:
    """In `predict --overlay clip.mp4`, the option has taken the only source for its value."""
    if options["sources"] or options["store"]:
        return options
    if options["report"] and Path(options["report"]).suffix.lower() not in PAGE_SUFFIXES:
        return options | {"sources": [options["report"]], "report": _BARE["report"]}
    if options["overlay"] not in {None, _BARE["overlay"]}:
        return options | {"sources": [options["overlay"]], "overlay": _BARE["overlay"]}
    return options
