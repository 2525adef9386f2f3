"""How often Python's garbage collector runs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLD = 20_000


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """For work that makes thousands of objects at a time, as a busy tick does.

    By default the collector runs after every 700. It would find them all in use, age them, and so
    bring on searches of the whole heap.
    """
    before, *_ = gc.get_threshold()
    if not 0 < before < _THRESHOLD:
        yield
        return
    gc.set_threshold(_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(before)
