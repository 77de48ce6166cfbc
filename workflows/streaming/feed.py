"""A live source's features, half a second at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from data.errors import UsageError, VideoError
from data.grids import choose_grid
from data.records import Crop
from data.store.formats.base import Features
from data.support.console import log
from data.views import DENSE
from extract.encoders.choice import counting_encoder
from extract.encoders.loading import load_encoder
from extract.video.pictures import Converter, Picture
from extract.video.streams.backlog import STOPPED, Backlog
from extract.video.streams.frames import Frames
from extract.video.streams.sources import source_named

if TYPE_CHECKING:
    from extract.engine.runner import EncoderRunner

Batch = tuple[Features, NDArray[np.float64]]  # [tokens, grid, grid, channels], and their edges

_BATCH_SECONDS = 0.5
_RATE_SLACK = 0.75  # of a token's time: timestamps are rounded, and cameras jitter


class Feed:
    """Iterate once. `workflows.streaming.counting.Feed` says what the other members mean."""

    def __init__(
        self, name: str, backlog: Backlog, runner: "EncoderRunner", crop: Crop | None
    ) -> None:
        self._name, self._backlog, self._runner = name, backlog, runner
        self._convert = Converter(crop)
        self._frames: Frames

    @property
    def behind(self) -> float:
        return self._backlog.behind

    @property
    def ending(self) -> str:
        return self._backlog.ending or STOPPED

    @property
    def frames(self) -> int:
        return self._frames.arrived

    @property
    def dropped(self) -> int:
        return self._frames.dropped + self._frames.damaged

    def __iter__(self) -> Iterator[Batch]:
        self._frames, kind = Frames(self._backlog), self._runner.spec
        shortest = _RATE_SLACK / kind.dense_rate if kind.dense_rate else 0
        pictures: list[Picture] = []
        times: list[float] = []
        last, step = -np.inf, 0.0
        for frame in self._frames:
            if frame.time - last < shortest:
                continue
            step = min(frame.time - last, max(self._backlog.clock.usual, shortest))
            last = frame.time
            try:
                pictures.append(self._convert(frame.picture, kind.picture, kind.picture))
            except VideoError as error:
                raise VideoError(f"{self._name}: {error}.") from None
            times.append(last)
            # Thinning spaces out the batches too, and with them the counter's work.
            if last + 1.5 * step - times[0] >= _BATCH_SECONDS * frame.stride:
                yield self._encode(pictures), np.append(times, last + step)
                pictures, times = [], []
        if pictures:
            yield self._encode(pictures), np.append(times, last + step)
        self._explain_ending(has_frames=last >= 0)

    def _encode(self, pictures: list[Picture]) -> Features:
        grid = choose_grid(DENSE, self._runner.spec, None)
        return self._runner.submit([[picture] for picture in pictures], [grid]).result()[grid][:, 0]

    def _explain_ending(self, has_frames: bool) -> None:
        fault, damaged = self._backlog.fault, self._frames.damaged
        if not has_frames and self.ending != STOPPED:
            raise VideoError(f"{self._name}: {fault or 'none of its frames can be decoded'}.")
        if fault:
            log.warning("%s: %s.", self._name, fault)
        if damaged:
            log.warning("%s: %d of its frames could not be decoded.", self._name, damaged)


@contextmanager
def open_feed(
    typed: str,
    crop: Crop | None,
    timeout: float,
    stop: threading.Event | None,
    device: str | None,
    precision: str,
) -> Iterator[Feed]:
    """The source is opened first: it fails sooner, and nothing is missed while torch loads."""
    if not 0 < timeout <= threading.TIMEOUT_MAX:
        raise UsageError("--timeout takes seconds, more than 0.")
    source = source_named(typed)
    with Backlog(source, timeout, stop or threading.Event()) as backlog:
        from extract.engine.runner import EncoderRunner

        with EncoderRunner(load_encoder(counting_encoder()), device, precision) as runner:
            yield Feed(source.name, backlog, runner, crop)
