"""Turning Ctrl-C and SIGTERM into a request to wind down."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def stop_signals() -> list[signal.Signals]:
    """A closed terminal counts too, unless `nohup` has said that it should not."""
    ignores_hang_up = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if ignores_hang_up else [signal.SIGHUP])]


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

    before = {number: signal.signal(number, handle) for number in stop_signals()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if received and pass_on:
        signal.raise_signal(received[0])
