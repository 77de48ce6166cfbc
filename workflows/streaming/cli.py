"""The `live` command. Nothing here is slow to import."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from data import defaults
from data.errors import UsageError
from data.support.console import emit, json_option
from data.support.words import counted
from extract.cli import encoder_options
from workflows.cli import crop_option, measures_option, run_option

if TYPE_CHECKING:
    from workflows.streaming.events import Event


# Click would print a surplus argument, which may be an address with its password.
@click.command(context_settings={"allow_extra_args": True})
@click.argument("source")
@run_option
@click.option(
    "--first-cycle", metavar="A-B", help="One repetition, as times (1s-2.4s) or frames (0-35)."
)
@crop_option
@measures_option
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=float,
    default=defaults.LIVE_TIMEOUT,
    help="Reconnect, or wait, until no frame has come for so long. inf never gives up.",
)
@encoder_options
@json_option
def live(as_json: bool, **options: Any) -> None:
    """Count a camera, a stream or a pipe as its frames arrive.

    SOURCE is a camera's number (0), an address (rtsp://HOST/PATH), a file, a named pipe,
    or - for standard input. Ctrl-C gives the totals.
    """
    if click.get_current_context().args:
        raise UsageError("live counts one SOURCE. Put quotes around one that holds a space.")
    with _stopping_at_ctrl_c() as stop:
        from workflows.streaming.live import live

        for event in live(stop=stop, **options):
            emit(event.to_dict(), _subject_label(event) + _describe(event), as_json)


@contextmanager
def _stopping_at_ctrl_c() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event. A second interrupts, as in any other command."""
    stop = threading.Event()

    def on_signal(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    before = {
        number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _subject_label(event: "Event") -> str:
    return f"Subject {getattr(event, 'subject', 1)}: " if getattr(event, "region", None) else ""


def _describe(event: "Event") -> str:
    from workflows.outputs.text import measures_line
    from workflows.streaming.events import GapEvent, RepetitionEvent, SetEvent

    if isinstance(event, RepetitionEvent):
        taken = {
            "out {:.2f} s": event.out,
            "back {:.2f} s": event.back,
            "range {:.2f}": event.range,
        }
        measures = (form.format(value) for form, value in taken.items() if value is not None)
        return ", ".join([f"{event.count}  {event.start:.1f}-{event.end:.1f} s", *measures])
    if isinstance(event, GapEvent):
        return f"Gap: no frames from {event.start:.1f} s to {event.end:.1f} s"
    total = counted(event.count, "repetition")
    if isinstance(event, SetEvent):
        tempo = f", {event.tempo:g} a minute" if event.tempo else ""
        line = f"Set {event.set}: {total}, {event.start:.1f}-{event.end:.1f} s{tempo}"
        return ". ".join([line, *measures_line(event)])
    dropped = f"; {event.dropped} of {event.frames} frames dropped" if event.dropped else ""
    sets = counted(event.sets, "set")
    others = "".join(f"; subject {i}: {n}" for i, n in enumerate(event.counts[1:], start=2))
    return f"Total: {total} in {sets}{others} ({event.reason} at {event.at:.1f} s{dropped})"
