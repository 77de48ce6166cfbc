"""The top-level command group, which turns errors into messages and exit statuses."""

import gc
import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any

import click

from data.errors import PipelineError, UsageError
from data.support.console import printable, show_notices

INTERRUPTED = 130


class Program(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["json"] = "--json" in args
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        show_notices()
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (PipelineError, OSError, MemoryError) as error:
            _report(error, ctx.meta["json"])
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            with suppress(OSError):
                click.echo("\nStopped. What was finished is kept; run it again to go on.", err=True)
            # Python would wait for threads that are still reading a long video.
            os._exit(INTERRUPTED)

    def __call__(self, *args: Any, **options: Any) -> Any:
        # A scheduler's SIGTERM is handled as Ctrl-C is.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        # With the default, garbage collection takes a third of the time of importing torch.
        gc.set_threshold(200_000)
        # NumPy's idle threads would spin for a tenth of a second, on cores that are decoding.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
        if sys.stdout:
            sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        try:
            return super().__call__(*args, **options)
        except OSError as error:  # Click could not write its help, the version or a usage error.
            _report(error, as_json=False)
            sys.exit(1)
        finally:
            _discard_unwritable_output()
            gc.freeze()  # Otherwise the exit would collect all of torch first.


def _report(error: Exception, as_json: bool) -> None:
    """Write the error to each stream that still works. Either may be on a full disk."""
    message = str(error) or "Out of memory. Close other programs, or use a smaller --grid."
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    with suppress(OSError):
        click.echo(f"Error: {printable(message)}", file=sys.stderr)
    if as_json:
        with suppress(OSError):
            click.echo(json.dumps({"error": message}))


def _discard_unwritable_output() -> None:
    """Python would try to flush it again at exit, print that error, and exit with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
