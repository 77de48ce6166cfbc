"""An encoder on this machine's devices, which is loaded when it first has work."""

import threading
import weakref
from collections.abc import Callable, Generator
from functools import cached_property
from typing import TYPE_CHECKING

from data.records import IMPORTED, FeatureSpec
from data.support.console import log
from data.sync.jobs import Job, JobResult
from extract.encoders import loading
from extract.encoders.choice import Choice

if TYPE_CHECKING:
    from extract.encoders.base import Encoder
    from extract.engine.runner import EncoderRunner


class LazyEncoder:
    def __init__(
        self, choice: Choice, device: str | None, precision: str, announce: bool = False
    ) -> None:
        """With `announce`, the devices are logged when the encoder starts."""
        self._announce = announce
        self.choice, self.device, self.precision = choice, device, precision
        self._runner: EncoderRunner | None = None
        self._loading = threading.Lock()

    @cached_property
    def encoder(self) -> "Encoder":
        return loading.load_encoder(self.choice)

    @property
    def spec(self) -> FeatureSpec:
        """The spec of the encoder's features. If that is known, the weights are not loaded."""
        known = self.choice.spec
        return known if known and self.choice.name != IMPORTED else self.encoder.spec

    def runner(self) -> "EncoderRunner":
        with self._loading:
            if not self._runner:
                encoder = self.encoder
                from extract.engine.runner import EncoderRunner

                self._runner = EncoderRunner(encoder, self.device, self.precision)
                # The runner's threads refer to it, so it is never collected until it is closed.
                self._close_runner = weakref.finalize(self, self._runner.__exit__)
                self._close_runner.atexit = False
                if self._announce:
                    log.info("Encoding on %s.", self._runner.describe())
            return self._runner

    def encode(
        self, jobs: list[Job], advance: Callable[[int], None]
    ) -> Generator[JobResult, None, None]:
        from extract.engine.batching import encode
        from extract.engine.multi_gpu import encode_in_processes, gpus_for_processes

        if gpus := gpus_for_processes(len(jobs), self.device):
            return encode_in_processes(self.encoder, gpus, self.precision, jobs, advance)
        return encode(self.spec, self.runner, jobs, advance)

    def close(self) -> None:
        if self._runner:
            self._close_runner()
            self._runner = None
