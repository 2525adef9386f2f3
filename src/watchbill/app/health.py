"""The health report: counters and coded findings, with no prompt, output or path."""

from collections.abc import Iterator
from datetime import datetime

from watchbill.app.growth import LedgerSize
from watchbill.automations.views import health as scheduler_health
from watchbill.automations.views.health import SchedulerCounters
from watchbill.base.findings import Finding
from watchbill.base.phrases import count
from watchbill.base.records import Record
from watchbill.delivery import health as delivery_health
from watchbill.delivery.backlog import Backlog, backlog
from watchbill.learning import health as learning_health
from watchbill.learning.health import VerdictBacklog
from watchbill.ledger import Tx
from watchbill.ledger.sqlite import SqliteLibrary
from watchbill.policy import halt, owners, proposals
from watchbill.recovery import health as recovery_health
from watchbill.recovery.health import RecoveryCounters


class Health(Record):
    ready: bool
    """False when some finding needs the owner."""
    at: datetime
    findings: tuple[Finding, ...]
    scheduler: SchedulerCounters
    deliveries: Backlog
    verdicts: VerdictBacklog
    recovery: RecoveryCounters
    pending_proposals: int
    ledger: LedgerSize | None = None
    sqlite: SqliteLibrary | None = None
    """Only `doctor` gives these two. The second is None on PostgreSQL."""

    def adding(self, more: list[Finding]) -> "Health":
        findings = sorted([*self.findings, *more], key=lambda finding: not finding.needs_owner)
        ready = not any(finding.needs_owner for finding in findings)
        return self.but(findings=tuple(findings), ready=ready)


def report(tx: Tx) -> Health:
    scheduler, scheduler_findings = scheduler_health.examine(tx)
    deliveries = backlog(tx)
    verdicts, verdict_findings = learning_health.examine(tx)
    recovery, recovery_findings = recovery_health.examine(tx)
    waiting = len(proposals.pending(tx))
    counted = Health(
        ready=True,
        at=tx.now,
        findings=(),
        scheduler=scheduler,
        deliveries=deliveries,
        verdicts=verdicts,
        recovery=recovery,
        pending_proposals=waiting,
    )
    return counted.adding(
        [
            *_authority(tx, waiting),
            *scheduler_findings,
            *delivery_health.findings(deliveries, daemon_alive=scheduler.daemon_alive),
            *verdict_findings,
            *recovery_findings,
        ]
    )


def _authority(tx: Tx, waiting: int) -> Iterator[Finding]:
    if halt.current(tx):
        message = "Watchbill is halted, so nothing runs and nothing is sent."
        yield Finding(code="halted", message=message, remedy="Run `watchbill unhalt` when safe.")
    if owners.current(tx).revoked:
        message = "The owner was revoked, so nothing can be applied, approved or delivered."
        yield Finding(code="no-owner", message=message, remedy="Run `watchbill owner pair NAME`.")
    if waiting:
        yield Finding(
            code="proposals-pending",
            message=f"A decision is wanted on {count(waiting, 'proposal')}.",
            remedy="Run `watchbill pending`.",
            needs_owner=False,
        )
