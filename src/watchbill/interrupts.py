"""Turning Ctrl-C and SIGTERM into a request to wind down."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def stopping_on_signals(stop: Callable[[], object], *, pass_on: bool) -> Iterator[None]:
    """Call `stop` for each signal during the block.

    With `pass_on`, the program gets the first of them afterwards, so that Ctrl-C still ends a
    caller's own loop. Only the main thread can take signals; in another, this does nothing.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        received.append(number)
        stop()

    before = {number: signal.signal(number, handle) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if received and pass_on:
        signal.raise_signal(received[0])
