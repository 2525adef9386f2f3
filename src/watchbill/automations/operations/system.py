"""Automations that a part of Watchbill keeps for itself, such as the heartbeat."""

from dataclasses import dataclass

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import Automation
from watchbill.automations.definitions.definition import Sealed
from watchbill.automations.dispatch import requests
from watchbill.automations.engine import Engine
from watchbill.automations.incidents import circuits, incidents
from watchbill.automations.operations import changes
from watchbill.automations.runs import history
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.automations.states import (
    AutomationState,
    CircuitState,
    IncidentState,
    Mode,
    Trigger,
)
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import Refused
from watchbill.ledger import Tx


@dataclass(frozen=True)
class SystemState:
    """Identifiers and codes only."""

    id: str
    state: AutomationState
    version: int
    digest: str
    last_status: str | None
    circuit: CircuitState
    incident: IncidentState | None


@dataclass(frozen=True)
class SystemOwner:
    """The only way to change the automations that carry this name, and no way to any other."""

    name: str

    def reconcile(self, ctx: WriteContext, sealed: Sealed, state: AutomationState) -> None:
        """Bring one automation to this definition and state. Repeating it changes nothing."""
        changes.apply(ctx, [sealed], self._actor, system_owner=self.name)
        changes.set_state(ctx, self._own(ctx.tx, sealed.definition.id), state, self._actor)

    def states(self, tx: Tx) -> list[SystemState]:
        own = applied.present(tx, system_owner=self.name)
        known = circuits.lookup(tx, (each.id for each in own))
        troubled = incidents.unresolved(tx, (each.id for each in own))
        found = []
        for each in own:
            last = history.ended(tx, 1, automation_id=each.id)
            circuit = known.get((each.id, each.digest))
            incident = troubled.get(each.id)
            state = SystemState(
                each.id,
                each.state,
                each.version,
                each.digest,
                last_status=last[0].status if last else None,
                circuit=circuit.state if circuit else CircuitState.CLOSED,
                incident=incident.state if incident else None,
            )
            found.append(state)
        return found

    def pause(self, ctx: WriteContext, automation_id: str, *, digest: str, version: int) -> None:
        automation = self._own(ctx.tx, automation_id, digest)
        changes.require_version(automation_id, automation.version, version)
        changes.set_state(ctx, automation, AutomationState.PAUSED, self._actor)

    def preview(
        self, engine: Engine, automation_id: str, *, digest: str, key: str
    ) -> history.FullRun:
        def submit(ctx: WriteContext, requester: str) -> str:
            definition = self._own(ctx.tx, automation_id, digest).readable_definition()
            return requests.submit(
                ctx,
                definition,
                digest,
                trigger=Trigger.SYSTEM,
                mode=Mode.PREVIEW,
                requester=requester,
                key=f"{digest} {key}",
            )

        return Coordinator(engine).run_in_foreground(automation_id, submit)

    @property
    def _actor(self) -> str:
        return f"system:{self.name}"

    def _own(self, tx: Tx, automation_id: str, digest: str | None = None) -> Automation:
        automation = applied.find(tx, automation_id)
        changes.require_owned_by(automation, self.name)
        if digest not in (None, automation.digest):
            message = f"{automation_id!r} no longer has the hash {digest}."
            raise Refused("digest-mismatch", message, "Read its state again.")
        return automation
