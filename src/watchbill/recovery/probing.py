"""Which open circuit recovery probes next, and when it gives up on one."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from watchbill.automations.definitions import applied
from watchbill.automations.incidents import circuits
from watchbill.automations.incidents.circuits import Circuit
from watchbill.automations.states import AutomationState, CircuitState
from watchbill.ledger import Tx
from watchbill.recovery.plans import SYSTEM_OWNER, Plan
from watchbill.recovery.tables import probes

MAX_PROBES = 3
FIRST_BACKOFF = timedelta(minutes=30)


@dataclass(frozen=True)
class Patient:
    """An open circuit, with recovery's probes since it opened. All of those have failed."""

    circuit: Circuit
    probes: int = 0
    probed_at: datetime | None = None

    @property
    def given_up(self) -> bool:
        return self.probes >= MAX_PROBES

    def is_resting(self, now: datetime) -> bool:
        backoff = FIRST_BACKOFF * 2 ** max(self.probes - 1, 0)
        return self.probed_at is not None and now < self.probed_at + backoff


def patients(tx: Tx, plan: Plan) -> list[Patient]:
    """The open circuits that this job covers: those never probed, then those probed longest ago."""
    open_ones = [each for each in circuits.blocking(tx) if each.state is CircuitState.OPEN]
    automations = applied.by_id(tx, (each.automation_id for each in open_ones))
    covered = {
        name
        for name, each in automations.items()
        if name != plan.id and each.state is AutomationState.ACTIVE and each.definition
        if each.scope == plan.scope or each.system_owner == SYSTEM_OWNER.name
    }
    earlier = {
        (row.automation_id, row.digest, row.opened_at): (row.probes, row.probed_at)
        for row in tx.rows_for(probes.select(), probes.c.automation_id, covered)
    }
    found = [
        Patient(each, *earlier.get((each.automation_id, each.digest, each.opened_at), ()))
        for each in open_ones
        if each.automation_id in covered
    ]
    return sorted(found, key=_place_in_line)


def note_probe(tx: Tx, patient: Patient) -> None:
    circuit = patient.circuit
    key = {"automation_id": circuit.automation_id, "digest": circuit.digest}
    count = {"opened_at": circuit.opened_at, "probes": patient.probes + 1, "probed_at": tx.now}
    tx.put(probes, key | count)


def _place_in_line(patient: Patient) -> tuple[bool, datetime, str]:
    since = patient.probed_at or patient.circuit.opened_at
    return patient.probed_at is not None, since, patient.circuit.automation_id
