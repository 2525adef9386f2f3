"""The chores of duty. Each is a service of its own, so none delays a tick or another chore.

A chore begins only after a good tick on duty, and never overlaps itself. It may outlast that duty,
so it decides what to write under the ledger's lock, and does its slow work outside it.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from threading import Thread
from time import monotonic

from watchbill.ledger import LedgerLost, LedgerUnavailable

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chore:
    name: str
    every: timedelta
    do: Callable[[], object]

    def attempt(self) -> bool:
        """False means that the ledger cannot be used."""
        try:
            self.do()
        except LedgerLost:  # The next tick finds that too, and ends the daemon with the reason.
            return False
        except LedgerUnavailable as error:
            logger.warning("Work on %s must wait. %s", self.name, error.message)
            return False
        except Exception:  # No chore is worth stopping the schedules for.
            logger.exception("Work on %s failed, and will be tried again.", self.name)
        return True


class Maintenance:
    def __init__(self, chores: Sequence[Chore]) -> None:
        self._due_at = dict.fromkeys(chores, float("-inf"))
        self._threads: dict[Chore, Thread] = {}

    def start_due(self, now: float) -> None:
        for chore, due_at in self._due_at.items():
            if now >= due_at and not (chore in self._threads and self._threads[chore].is_alive()):
                self._due_at[chore] = now + chore.every.total_seconds()
                self._threads[chore] = Thread(target=chore.attempt, name=chore.name, daemon=True)
                self._threads[chore].start()

    def finish(self, grace: timedelta) -> None:
        """Wait for those under way. One that is left behind is as safe as after a crash."""
        give_up_at = monotonic() + grace.total_seconds()
        for thread in self._threads.values():
            thread.join(give_up_at - monotonic())
