"""Threads for sync routines.

`ThreadPoolExecutor` will not do: its threads keep a process from exiting, and a routine that
ignores its deadline may never return.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from queue import Empty, SimpleQueue

_IDLE_SECONDS = 30

_Outcome = asyncio.Future[object]


class Threads:
    """No call waits for another to finish, and quick calls share one thread.

    That holds because a thread which takes a call first makes sure that another is free for the
    next. All calls come from one event loop.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], object], _Outcome]] = SimpleQueue()
        self._returned: deque[tuple[_Outcome, object]] = deque()
        self._lock = threading.Lock()
        self._free = 0
        self._loop_is_told = False

    def call(self, function: Callable[[], object]) -> _Outcome:
        """The future of what `function` returns. It must not raise."""
        outcome = asyncio.get_running_loop().create_future()
        with self._lock:
            self._calls.put((function, outcome))
            self._keep_one_free()
        return outcome

    def _keep_one_free(self) -> None:
        if not self._free and not self._calls.empty():
            threading.Thread(target=self._work, name="routine", daemon=True).start()
            self._free += 1

    def _work(self) -> None:
        while True:
            try:
                function, outcome = self._calls.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._lock:
                    self._free -= 1
                    self._keep_one_free()
                return
            with self._lock:
                self._free -= 1
                self._keep_one_free()
            self._returned.append((outcome, Context().run(function)))
            with self._lock:
                self._free += 1
                must_tell, self._loop_is_told = not self._loop_is_told, True
            if must_tell:
                with suppress(RuntimeError):  # The loop has closed, and nobody waits any more.
                    outcome.get_loop().call_soon_threadsafe(self._hand_over)

    def _hand_over(self) -> None:
        """Waking the loop costs more than a quick call does, so one waking serves many."""
        with self._lock:
            self._loop_is_told = False
        while self._returned:
            outcome, value = self._returned.popleft()
            if not outcome.cancelled():
                outcome.set_result(value)
