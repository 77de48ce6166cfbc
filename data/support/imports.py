"""Importing large libraries, such as torch, quickly and without holding other threads up."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_TO_SWITCH = 1e-4
_importing = threading.RLock()


@contextmanager
def large_imports() -> Iterator[None]:
    """One thread enters at a time, because importing torch on two threads at once can fail."""
    with _importing:
        interval, was_collecting = sys.getswitchinterval(), gc.isenabled()
        # Importing holds the GIL, and a decoder thread would wait for it at every frame.
        sys.setswitchinterval(_SECONDS_TO_SWITCH)
        gc.disable()  # Garbage collection would take a third of the time.
        try:
            yield
        finally:
            sys.setswitchinterval(interval)
            if was_collecting:
                gc.enable()
