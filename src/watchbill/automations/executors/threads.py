"""Threads for work that blocks.

`ThreadPoolExecutor` will not do: its threads keep a process from exiting, and a routine that
ignores its deadline may never return.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import TypeVar

logger = logging.getLogger(__name__)

T = TypeVar("T")

_IDLE_SECONDS = 30


class Threads:
    """No call waits for another to finish, and quick calls share one thread.

    That holds because a thread which takes a call first makes sure that another is free for the
    next. No call may raise.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._lock = threading.Lock()
        self._free = 0

    def start(self, calls: Iterable[Callable[[], None]]) -> None:
        with self._lock:
            for call in calls:
                self._calls.put(call)
            self._keep_one_free()

    async def result_of(self, function: Callable[[], T]) -> T:
        outcome: Future[T] = Future()

        def call() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(function())
                except Exception as error:
                    outcome.set_exception(error)

        self.start([call])
        return await asyncio.wrap_future(outcome)

    def _keep_one_free(self) -> None:
        if self._free or self._calls.empty():
            return
        try:
            threading.Thread(target=self._work, name="routine", daemon=True).start()
        except RuntimeError:
            logger.warning("The system gives no more threads, so routines must wait for one.")
        else:
            self._free += 1

    def _work(self) -> None:
        while call := self._take():
            Context().run(call)
            with self._lock:
                self._free += 1

    def _take(self) -> Callable[[], None] | None:
        try:
            return self._calls.get(timeout=_IDLE_SECONDS)
        except Empty:
            return None
        finally:
            with self._lock:
                self._free -= 1
                self._keep_one_free()
