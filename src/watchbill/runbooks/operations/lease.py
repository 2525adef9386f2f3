"""The lease that a process holds while it runs a runbook's checks.

It is renewed only for the generation that took it. So a pause, a cancel or a crash ends it, the
checks are stopped, and their results are not committed.
"""

import threading
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.errors import Refused
from watchbill.base.failures import Phase
from watchbill.ledger import LedgerUnavailable, Tx
from watchbill.runbooks import store
from watchbill.runbooks.model.runbook import Runbook, RunbookDetails
from watchbill.runbooks.model.states import State
from watchbill.runbooks.operations.handle import RunbookHandle

RENEW_SECONDS = 2

T = TypeVar("T")


@dataclass(frozen=True)
class Lease:
    handle: RunbookHandle
    runbook: Runbook
    lost: CancelSignal
    cancel: CancelSignal
    """The caller's own, which is only listened to."""

    def require_held(self) -> None:
        if self.lost.reason or self.cancel.reason:
            raise interrupted(self.runbook.run_id)

    def details(self) -> RunbookDetails:
        """The runbook as it is now, provided that it is still this holder's."""
        self.require_held()
        found = self.handle.get()
        if found.runbook.generation != self.runbook.generation:
            raise interrupted(self.runbook.run_id)
        return found

    async def guard(self, work: Awaitable[T]) -> T:
        return await self.cancel.guard(self.lost.guard(work, Phase.WORK), Phase.WORK)

    @contextmanager
    def commit(self) -> Iterator[Tx]:
        with self.handle.change(self.runbook) as tx:
            if not store.renew_lease(tx, self.runbook):
                raise interrupted(self.runbook.run_id)
            yield tx


@contextmanager
def hold(
    handle: RunbookHandle, details: RunbookDetails, state: State, cancel: CancelSignal | None
) -> Iterator[Lease]:
    """Enter `state` under a lease. Unless the block saves the runbook, it ends as `executing`."""
    if details.checking:
        message = f"Another call is running the checks of runbook {handle.run_id}."
        raise Refused("checks-running", message, "Wait for it, then read the status.")
    with handle.change(details.runbook) as tx:
        leased = store.save(tx, handle.config, details.runbook.but(state=state), leased=True)
    lease = Lease(handle, leased, CancelSignal(), cancel or CancelSignal())
    done = threading.Event()
    renewing = threading.Thread(target=_renew, args=[lease, done], daemon=True)
    renewing.start()
    try:
        yield lease
    finally:
        done.set()
        renewing.join()
        with suppress(Refused, LedgerUnavailable), handle.change(leased) as tx:
            store.save(tx, handle.config, leased.but(state=State.EXECUTING))


def interrupted(run_id: str) -> Refused:
    message = f"The checks of runbook {run_id} were interrupted, and nothing was recorded."
    return Refused("checks-interrupted", message, "Read its status, and go on from there.")


def _renew(lease: Lease, done: threading.Event) -> None:
    instance = lease.handle.instance
    while True:
        instance.clock.wait(done, RENEW_SECONDS)
        if done.is_set():
            return
        with suppress(LedgerUnavailable), instance.ledger.write() as tx:
            if not store.renew_lease(tx, lease.runbook):
                lease.lost.set(CancelReason.LEASE_LOST)
                return
