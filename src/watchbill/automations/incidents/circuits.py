"""Circuits, which stop an automation from repeating a failure that only the owner can fix.

A circuit belongs to an automation and a digest. While it is not closed, only its one probe runs.
Where Watchbill can see the cause, the first occurrence that finds it changed becomes the probe: the
budget has room again, or the API key no longer has the fingerprint that the circuit kept.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from watchbill.automations.definitions.definition import Definition
from watchbill.automations.definitions.funding import BUDGET_UNUSABLE
from watchbill.automations.incidents import incidents
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs import charges
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.states import CIRCUIT, AutomationState, CircuitState, RunStatus, Trigger
from watchbill.automations.tables import automations, circuits, tasks
from watchbill.automations.write_context import WriteContext
from watchbill.base.failures import Failure, FailureClass
from watchbill.base.phrases import words
from watchbill.ledger import Query, Tx
from watchbill.policy import audit

_OPENING_CLASSES = {FailureClass.CONFIGURATION, FailureClass.POLICY, FailureClass.BUDGET}
_BUDGET_CODES = {charges.BUDGET_SPENT, BUDGET_UNUSABLE}
_KEY_CODES = {"missing-key", "rejected-key"}
_NO_PROBE = {"probe_id": None, "probe_ends_at": None}

_ALL = circuits.select()
_OF_AUTOMATIONS = Query(_ALL, among=circuits.c.automation_id)
_LAPSED = _ALL.where(
    circuits.c.state.in_([CircuitState.HALF_OPEN, CircuitState.PROBING]),
    sa.or_(
        circuits.c.probe_ends_at <= sa.bindparam("now"),
        ~sa.exists().where(tasks.c.id == circuits.c.probe_id),
    ),
)


@dataclass(frozen=True)
class Circuit:
    automation_id: str
    digest: str
    state: CircuitState
    version: int
    code: str
    remedy: str
    fingerprint: str | None
    opened_at: datetime
    probe_id: str | None
    probe_ends_at: datetime | None

    @property
    def heals_by_itself(self) -> bool:
        return self.code in _BUDGET_CODES or self.fingerprint is not None

    @property
    def standing(self) -> str:
        """For one that is not closed: a sentence about its automation, less the subject."""
        how = "stopped" if self.state is CircuitState.OPEN else "being tried again"
        return f"is {how} after a failure ({words(self.code)})"

    @property
    def way_out(self) -> str:
        probe = f"watchbill probe {self.automation_id}"
        if self.heals_by_itself:
            return f"{self.remedy} Then wait for the next slot, or run `{probe}`."
        return f"{self.remedy} Then run `{probe}`, or apply it again if its model's set-up changed."


def probe_lease(definition: Definition) -> timedelta:
    """Long enough for the run, and for the slowest set-up before it."""
    return definition.limits.timeout + timedelta(minutes=30)


def lookup(tx: Tx, automation_ids: Iterable[str]) -> dict[tuple[str, str], Circuit]:
    """The circuits of these automations, by automation and digest."""
    found = (Circuit(*row) for row in tx.fetch(_OF_AUTOMATIONS, keys=automation_ids))
    return {(circuit.automation_id, circuit.digest): circuit for circuit in found}


def probe_ids(tx: Tx, automation_ids: Iterable[str]) -> set[str]:
    return {each.probe_id for each in lookup(tx, automation_ids).values() if each.probe_id}


BLOCKING = circuits.select().where(
    circuits.c.state.in_(set(CircuitState) - {CircuitState.CLOSED}),
    automations.c.id == circuits.c.automation_id,
    automations.c.digest == circuits.c.digest,
    automations.c.state != AutomationState.DELETED,
)
"""The circuits that stop a present definition."""


def blocking(tx: Tx) -> list[Circuit]:
    return [Circuit(*row) for row in tx.rows(BLOCKING)]


def refuse(ctx: WriteContext, claims: Sequence[Claim]) -> set[str]:
    """The tasks that their circuits stop. One that is let through as a test starts probing."""
    production = [claim for claim in claims if claim.task.is_production]
    known = lookup(ctx.tx, (claim.definition.id for claim in production))
    refused = set()
    for claim in production:
        circuit = known.get((claim.definition.id, claim.digest))
        if circuit is None or circuit.state is CircuitState.CLOSED:
            continue
        by_itself = circuit.state is CircuitState.OPEN and _cause_has_changed(ctx, circuit, claim)
        if by_itself:
            circuit = arm(ctx.tx, circuit, claim.task.id, probe_lease(claim.definition), "clock")
        if circuit.probe_id != claim.task.id:
            refused.add(claim.task.id)
            if not claim.task.requester:
                incidents.report_old_circuit(ctx, claim, circuit.code, circuit.way_out)
        elif circuit.state is CircuitState.HALF_OPEN:
            _move(ctx.tx, circuit, CircuitState.PROBING)
            incidents.note_probe(ctx, claim, only_after=circuit.code if by_itself else None)
    return refused


def would_refuse(ctx: WriteContext, claim: Claim) -> bool:
    """What `refuse` would say of a task that is not a probe, with nothing changed."""
    name = claim.definition.id
    circuit = lookup(ctx.tx, [name]).get((name, claim.digest))
    if circuit is None or circuit.state is CircuitState.CLOSED or circuit.probe_id == claim.task.id:
        return False
    return not (circuit.state is CircuitState.OPEN and _cause_has_changed(ctx, circuit, claim))


def arm(tx: Tx, circuit: Circuit, task_id: str, lease: timedelta, actor: str) -> Circuit:
    """Name the one task that may test an open circuit."""
    event = audit.Event(actor, "probe", f"automation:{circuit.automation_id}", "armed", task_id)
    audit.record(tx, [event])
    return _move(
        tx, circuit, CircuitState.HALF_OPEN, probe_id=task_id, probe_ends_at=tx.now + lease
    )


def record(ctx: WriteContext, ended: Sequence[tuple[Claim, Receipt]]) -> None:
    """Move circuits by how these production runs ended."""
    tx = ctx.tx
    known = lookup(tx, (claim.definition.id for claim, _ in ended))
    for claim, receipt in ended:
        circuit = known.get((claim.definition.id, claim.digest))
        failure = receipt.failure
        needs_owner = failure and failure.failure_class in _OPENING_CLASSES
        cause = _cause(receipt, failure) if failure and needs_owner else {}
        if circuit and circuit.probe_id == claim.task.id:
            in_time = circuit.probe_ends_at is not None and tx.now < circuit.probe_ends_at
            state = CircuitState.CLOSED if failure is None and in_time else CircuitState.OPEN
            if failure and not cause and receipt.status is not RunStatus.CANCELLED:
                cause = {"remedy": failure.remedy}  # What opened it may well be fixed by now.
            _move(tx, circuit, state, **_NO_PROBE, **cause)
        elif cause and claim.task.trigger is not Trigger.MANUAL:
            _open(tx, claim, circuit, cause)


def reopen_lapsed(ctx: WriteContext) -> None:
    """Reopen each circuit whose probe ran out of time, or ended without a run."""
    for row in ctx.tx.rows(_LAPSED, {"now": ctx.tx.now}):
        _move(ctx.tx, Circuit(*row), CircuitState.OPEN, **_NO_PROBE)
        incidents.note_probe_lapsed(ctx, row.automation_id)


def _cause(receipt: Receipt, failure: Failure) -> dict[str, object]:
    fingerprint = receipt.key_fingerprint if failure.code in _KEY_CODES else None
    return {"code": failure.code, "remedy": failure.remedy, "fingerprint": fingerprint}


def _cause_has_changed(ctx: WriteContext, circuit: Circuit, claim: Claim) -> bool:
    if not circuit.heals_by_itself:
        return False
    if circuit.code in _BUDGET_CODES:
        return charges.has_room(ctx.tx, claim, ctx.config)
    now = ctx.wiring.executor_for(claim.definition).key_fingerprint(claim.definition)
    return now is not None and now != circuit.fingerprint


def _open(tx: Tx, claim: Claim, circuit: Circuit | None, cause: dict[str, object]) -> None:
    if circuit is None:
        key = {"automation_id": claim.definition.id, "digest": claim.digest}
        first = {"state": CircuitState.OPEN, "version": 1, "opened_at": tx.now}
        tx.insert(circuits, [key | first | cause])
    elif circuit.state is CircuitState.CLOSED:
        _move(tx, circuit, CircuitState.OPEN, opened_at=tx.now, **cause)


def _move(tx: Tx, circuit: Circuit, state: CircuitState, **changes: Any) -> Circuit:
    changes["version"] = circuit.version + 1
    move = CIRCUIT.move(circuits, state).filter_by(
        automation_id=circuit.automation_id, digest=circuit.digest, version=circuit.version
    )
    tx.exactly(move, [changes])
    return replace(circuit, state=state, **changes)
