"""`live`: counting a camera, a network stream or a pipe."""

import math
import threading
from collections.abc import Generator
from contextlib import closing

from data import defaults
from data.errors import UsageError, VideoError
from data.records import Crop
from data.sources.reading import AnyPath
from data.support.console import log
from extract.video.streams.backlog import STOPPED, Backlog
from extract.video.streams.frames import Frames
from extract.video.streams.sources import source_named
from workflows.counter import Counter
from workflows.inputs import Hint, read_crop
from workflows.streaming.events import Event


def live(
    source: AnyPath | int,
    run: AnyPath = defaults.BUILTIN,
    *,
    crop: str | Crop | None = None,
    measures: bool = True,
    first_cycle: Hint | None = None,
    timeout: float = defaults.LIVE_TIMEOUT,
    stop: threading.Event | None = None,
    weights: AnyPath | None = None,
    precision: str = "auto",
    device: str | None = None,
) -> Generator[Event, None, None]:
    """Count a camera, a stream or a pipe as frames arrive. Setting `stop` asks for the totals."""
    if not (0 < timeout <= threading.TIMEOUT_MAX or timeout == math.inf):
        raise UsageError("--timeout takes seconds, more than 0, or inf to wait for ever.")
    region = None if crop is None else read_crop(crop)
    counter = Counter(run, weights=weights, device=device, precision=precision)
    opened = source_named(str(source))
    # The source is opened first: it fails sooner, and nothing is missed while torch loads.
    with closing(counter), Backlog(opened, timeout, stop or threading.Event()) as backlog:
        fps = 1 / backlog.frame_interval
        stream = counter.stream(fps, crop=region, measures=measures, first_cycle=first_cycle)
        frames, connection = Frames(backlog), None
        for frame in frames:
            if connection and frame.connection is not connection:
                yield from stream.skip_to(frame.time)
            connection = frame.connection
            timing = frame.time, connection.times.interval, frame.stride
            try:
                yield from stream.add(frame.picture, *timing, backlog.behind)
            except VideoError as error:
                raise VideoError(f"{opened.name}: {error}.") from None
        ending, fault = backlog.ending or STOPPED, backlog.fault
        if not connection and ending != STOPPED:
            raise VideoError(f"{opened.name}: {fault or 'none of its frames can be decoded'}.")
        if fault:
            log.warning("%s: %s.", opened.name, fault)
        if frames.damaged:
            log.warning("%s: %d of its frames could not be decoded.", opened.name, frames.damaged)
        dropped = frames.dropped + frames.damaged
        yield from stream.finish(frames.arrived, dropped, ending, backlog.behind)
