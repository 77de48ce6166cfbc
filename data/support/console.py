"""Shared options and output: results go to stdout, and notices and progress to stderr."""

import functools
import logging
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import click

from data import defaults

log = logging.getLogger("pipeline")

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
store_option = click.option(
    "--store", default=defaults.STORE, help="A Zarr folder, a .h5 or .zip file, or an address."
)
prune_option = click.option(
    "--prune", is_flag=True, help="Drop other sources' rows from the labels."
)
replace_option = click.option(
    "--replace", is_flag=True, help="Let SOURCE's rows replace other sources' labels."
)
labels_option = click.option("--labels", metavar="NAME", help="The label set to use.")
curves_option = click.option(
    "--curves",
    type=click.Choice(defaults.CURVES),
    multiple=True,
    help="Also send each epoch's loss and scores there. May be repeated.",
)

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS_BETWEEN_LINES = 10


def stacked(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Combine several options into one decorator."""
    return lambda command: functools.reduce(
        lambda done, option: option(done), options[::-1], command
    )


def plan_option(default: Sequence[str]) -> Callable[[Any], Any]:
    return click.option(
        "--plan",
        "plans",
        type=click.Choice(defaults.PLANS),
        multiple=True,
        default=default,
        help="Store the features that this family of heads needs. May be repeated.",
    )


source_options = stacked(
    click.option("--videos", metavar="DIR", help="The videos' folder, if they are elsewhere."),
    click.option("--first-cycles", metavar="FILE", help="A table of video and first_cycle."),
    click.option(
        "--fps",
        type=click.FloatRange(0.001, 1e6),
        help="The rate of filming, for folders of frames, arrays and slow motion.",
    ),
)


def printable(text: str) -> str:
    """Spell out control characters, so that a file's name cannot control the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A log on a full disk does not stop the work.
            click.echo(printable(record.getMessage()), file=sys.stderr)


def show_notices() -> None:
    """Send `log` to stderr. A notebook that does not call this sees warnings only."""
    log.handlers, log.propagate = [_Notices()], False
    log.setLevel(logging.INFO)


def lines(*parts: str) -> str:
    """Join parts with line breaks. Any line break inside a part is spelled out."""
    return "\n".join(map(printable, parts))


def emit(result: Any, text: str, as_json: bool, failed: bool = False) -> None:
    """Print a result (structs, dataclasses, plain values), and exit with 1 if some input failed.

    Build `text` with `lines` and `table`, so that a name cannot start a line of its own.
    """
    if as_json:
        import json

        import msgspec

        click.echo(json.dumps(msgspec.json.decode(msgspec.json.encode(result, enc_hook=str))))
    else:
        click.echo(lines(*text.split("\n")))
    if failed:
        raise click.exceptions.Exit(1)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    from rich.cells import cell_len, set_cell_size

    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, row, widths)).rstrip() for row in cells)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`. A terminal gets a bar, and a log file a line now and then."""
    if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(printable(description)), total=total)
            yield lambda steps=1: bar.advance(task, steps)
        return
    done, shown = 0, time.monotonic()

    def advance(steps: int = 1) -> None:
        nonlocal done, shown
        done += steps
        if time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            log.info("%s: %d%% done", description, 100 * done // max(total, 1))

    yield advance
