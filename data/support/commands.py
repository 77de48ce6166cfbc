"""The one place where errors become messages and exit statuses."""

import gc
import json
import os
import signal
import sys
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
            message = str(error) or "Out of memory. Close other programs, or use a smaller --grid."
            if isinstance(error, OSError) and error.filename:
                message = f"{error.filename}: {error.strerror}."
            click.echo(f"Error: {printable(message)}", file=sys.stderr)
            if ctx.meta["json"]:
                click.echo(json.dumps({"error": message}))
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            click.echo("\nStopped. What was finished is kept; run it again to go on.", err=True)
            # Python would wait for threads that are still reading a long video.
            os._exit(INTERRUPTED)

    def __call__(self, *args: Any, **options: Any) -> Any:
        # A scheduler's polite stop is handled as Ctrl-C is.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        # By default, a third of the time to import torch or read a large label set is collection.
        gc.set_threshold(200_000)
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        try:
            return super().__call__(*args, **options)
        finally:
            gc.freeze()  # Else the exit would collect all of torch first.
