"""The pool, where executors do their work: an event loop, and threads for work that blocks.

Keeping the work off the coordinator's thread means that nothing an executor does, not even
blocking, can delay a lease's renewal or a deadline.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from watchbill.automations.executors.executor import Executor
from watchbill.automations.executors.remote import Fleet
from watchbill.automations.executors.threads import Threads

_CLOSING_SECONDS = 10

T = TypeVar("T")


class WorkPool:
    def __init__(self) -> None:
        self._threads = Threads()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._starting = threading.Lock()
        self._tasks: list[asyncio.Task[None]] = []

    def send(self, coroutines: Sequence[Coroutine[Any, Any, None]]) -> None:
        if coroutines:
            self._running_loop().call_soon_threadsafe(self._spawn, coroutines)

    def send_blocking(self, calls: Iterable[Callable[[], None]]) -> None:
        self._threads.start(calls)

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run one coroutine and wait for it."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._running_loop()).result()

    def close(self, executors: Iterable[Executor | Fleet]) -> None:
        """Close the executors and end the thread, waiting only a bounded time for either."""
        loop, self._loop = self._loop, None
        if loop is None:
            return
        for executor in executors:
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(executor.close(), loop).result(_CLOSING_SECONDS)
        loop.call_soon_threadsafe(loop.stop)

    def _spawn(self, coroutines: Sequence[Coroutine[Any, Any, None]]) -> None:
        # The loop itself holds only weak references.
        self._tasks = [task for task in self._tasks if not task.done()]
        self._tasks += map(asyncio.get_running_loop().create_task, coroutines)

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_run, args=[self._loop], name="pool", daemon=True).start()
            return self._loop


def _run(loop: asyncio.AbstractEventLoop) -> None:
    try:
        loop.run_forever()
    finally:
        loop.close()
