"""How often Python's garbage collector runs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLDS = (20_000, 1, 1)
"""The last two are lowered so that old garbage is looked for about as often as by default."""


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """For work that makes thousands of objects at a time, as a busy tick does.

    By default the collector runs after every 700. It would find them all in use, age them, and so
    bring on searches of the whole heap.
    """
    before = gc.get_threshold()
    if not 0 < before[0] < _THRESHOLDS[0]:
        yield
        return
    gc.set_threshold(*_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
