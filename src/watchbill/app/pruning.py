"""Deleting old text. Outcomes, the audit and whatever the owner has yet to see all stay."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from watchbill.automations.runs import journal, payloads, results, texts
from watchbill.base.home import Home
from watchbill.changes import keeping, store
from watchbill.delivery import inbox, outbox
from watchbill.instance import Instance
from watchbill.learning.goals import goal
from watchbill.learning.preferences import changes as preferences
from watchbill.ledger import Ledger, Tx
from watchbill.policy import audit
from watchbill.recovery import intents
from watchbill.sandbox import writes

_BATCH = 500
"""Rows for each transaction, so that the daemon never waits long for the lock."""


@dataclass(frozen=True)
class Pruned:
    before: datetime
    results: int
    messages: int
    deliveries: int
    workflow_runs: int
    goal_responses: int
    recovery_receipts: int
    preference_signals: int
    """These go when they have expired, whatever `before` is."""


class DailyPruning:
    """The daemon's own pruning, which happens only where `prune_after` asks for it."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._next_at = float("-inf")

    def tend(self) -> None:
        instance = self._instance
        age, now = instance.config.latest().prune_after, instance.clock.monotonic()
        if age and now >= self._next_at:
            prune(instance.ledger, instance.home, age, actor="daemon")
            self._next_at = now + timedelta(days=1).total_seconds()


def prune(ledger: Ledger, home: Home, older_than: timedelta, *, actor: str = audit.OWNER) -> Pruned:
    from watchbill.workflows.results.store import prune_runs

    with ledger.write() as tx:
        before = tx.now - older_than
        detail = f"before {before:%Y-%m-%dT%H:%M:%SZ}"
        audit.record(tx, [audit.Event(actor, "prune", "results", "done", detail)])
        waiting = [each.work for each in store.waiting(tx)]
    spared = {run_id for work in waiting for run_id in (*work.continues, work.run_id)}

    def in_batches(delete: Callable[[Tx, datetime, int], int]) -> int:
        total, deleted = 0, _BATCH
        while deleted == _BATCH:
            with ledger.write() as tx:
                deleted = delete(tx, before, _BATCH)
            total += deleted
        return total

    in_batches(partial(payloads.prune, but=spared))
    in_batches(partial(journal.prune, but=spared))
    pruned_results = in_batches(partial(results.prune, but=spared))
    in_batches(texts.prune)
    in_batches(store.prune)
    with ledger.read() as tx:
        undecided = store.undecided(tx)
    keeping.prune(home, before, undecided)
    writes.prune(home, before.timestamp())
    return Pruned(
        before,
        results=pruned_results,
        messages=in_batches(inbox.prune),
        deliveries=in_batches(outbox.prune),
        workflow_runs=prune_runs(home, before),
        goal_responses=in_batches(goal.prune),
        recovery_receipts=in_batches(intents.prune),
        preference_signals=in_batches(lambda tx, _, limit: preferences.prune(tx, limit)),
    )
