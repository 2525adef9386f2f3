"""The lease that a process holds while it runs a runbook's checks.

It is renewed only for the generation that took it. So a pause, a cancel or a crash ends it, the
checks are stopped, and their results are not committed.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from watchbill.cancel import CancelReason, CancelSignal
from watchbill.errors import Refused
from watchbill.ledger import LedgerUnavailable, Tx
from watchbill.runbooks import store
from watchbill.runbooks.binder import Binder
from watchbill.runbooks.runbook import Dossier, Runbook
from watchbill.runbooks.states import State

RENEW_SECONDS = 2


@dataclass(frozen=True)
class Lease:
    binder: Binder
    runbook: Runbook
    lost: CancelSignal

    @contextmanager
    def commit(self) -> Iterator[Tx]:
        with self.binder.change(self.runbook) as tx:
            if not store.renew_lease(tx, self.runbook):
                raise interrupted(self.runbook.run_id)
            yield tx


@contextmanager
def hold(
    binder: Binder, dossier: Dossier, state: State, cancel: CancelSignal | None
) -> Iterator[Lease]:
    """Enter `state` under a lease. Unless the block saves the runbook, it ends as `executing`."""
    if dossier.checking:
        message = f"Another call is running the checks of runbook {binder.run_id}."
        raise Refused("checks-running", message, "Wait for it, then read the status.")
    with binder.change(dossier.runbook) as tx:
        leased = store.save(tx, binder.config, dossier.runbook.but(state=state), leased=True)
    lease = Lease(binder, leased, cancel or CancelSignal())
    done = threading.Event()
    renewing = threading.Thread(target=_renew, args=[lease, done], daemon=True)
    renewing.start()
    try:
        yield lease
    finally:
        done.set()
        renewing.join()
        with suppress(Refused, LedgerUnavailable), binder.change(leased) as tx:
            store.save(tx, binder.config, leased.but(state=State.EXECUTING))


def interrupted(run_id: str) -> Refused:
    message = f"The checks of runbook {run_id} were interrupted, and nothing was recorded."
    return Refused("checks-interrupted", message, "Read its status, and go on from there.")


def _renew(lease: Lease, done: threading.Event) -> None:
    station = lease.binder.station
    while True:
        station.clock.wait(done, RENEW_SECONDS)
        if done.is_set():
            return
        with suppress(LedgerUnavailable), station.ledger.write() as tx:
            if not store.renew_lease(tx, lease.runbook):
                break
    if not done.is_set():
        lease.lost.set(CancelReason.LEASE_LOST)
