"""The seven steps. Each plans one exact action, says how its target stands, and acts on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass

from pydantic import JsonValue

from watchbill.automations.definitions import applied
from watchbill.automations.dispatch import requests
from watchbill.automations.incidents import circuits
from watchbill.automations.runs import tasks
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import Refused
from watchbill.base.findings import Finding
from watchbill.config import policy
from watchbill.config.policy import Initiator, ResourceKind
from watchbill.delivery import health as delivery_health
from watchbill.learning import health as learning_health
from watchbill.learning import queue
from watchbill.learning.guidance import rules
from watchbill.learning.preferences import changes as preferences
from watchbill.learning.preferences import hypotheses
from watchbill.learning.preferences.hypotheses import Hypothesis
from watchbill.ledger import Tx
from watchbill.policy import halt
from watchbill.policy.rules import Decision, Permission, Request, decide_granted
from watchbill.recovery import health, intents, plans, probing
from watchbill.recovery.intents import Action
from watchbill.recovery.plans import Plan
from watchbill.recovery.states import StepName

Examine = Callable[[Tx], Sequence[Finding]]
"""Gives the findings of the health report, which the layer above puts together."""

_LIVENESS = {"no-daemon", "tick-stale", "lease-expired"}
"""Recovery cannot vouch for these, and a preview runs with no daemon."""
_BACKLOGS = {
    *("circuit-open", "incident-open"),
    *(learning_health.BACKLOG, learning_health.DEAD_LETTER),
}
_NEVER_BLOCKING = {*_LIVENESS, *_BACKLOGS, *delivery_health.CODES, health.REFUSED}
"""No step depends on a channel, or can fix one."""


@dataclass(frozen=True)
class Call:
    """One transaction of one step."""

    ctx: WriteContext
    plan: Plan
    run_id: str
    name: StepName
    preview: bool
    examine: Examine

    @property
    def tx(self) -> Tx:
        return self.ctx.tx

    @property
    def key(self) -> str:
        return intents.key(self.run_id, self.name)

    @property
    def actor(self) -> str:
        return str(self.plan.definition.subject)

    def ask(self, action: policy.Action, kind: ResourceKind, resource: str) -> Decision:
        """Activating the job granted this, so only the halt or a deny rule says no."""
        permission = Permission(action, kind, resource)
        request = Request(self.plan.definition.subject, permission, Initiator.BACKGROUND)
        halted = halt.current(self.tx) is not None
        return decide_granted(request, halted=halted, rules=self.ctx.config.rules)

    def require_healthy(self, ignoring: Set[str]) -> None:
        for finding in self.examine(self.tx):
            if finding.needs_owner and finding.code not in ignoring:
                raise Refused(f"unhealthy-{finding.code}", finding.message, finding.remedy)


class Entry(ABC):
    changes = True
    """False for a check, which a preview makes too."""

    @abstractmethod
    def plan(self, call: Call) -> Action: ...

    @abstractmethod
    def state(self, call: Call, action: Action) -> JsonValue:
        """All about the target that the action depends on, or changes."""

    @abstractmethod
    def act(self, call: Call, action: Action) -> str:
        """Returns the receipt's code, or raises `Refused`."""

    def decisions(self, call: Call, action: Action) -> list[Decision]:
        return [call.ask(policy.Action.REPAIR, ResourceKind.STEP, call.name)]


class Check(Entry):
    changes = False

    def plan(self, call: Call) -> Action:
        return Action(digest=call.plan.digest)

    def state(self, call: Call, action: Action) -> JsonValue:
        return call.plan.definition.route.authority

    def decisions(self, call: Call, action: Action) -> list[Decision]:
        return []


class Admission(Check):
    """The owner, route, plan and policy are checked before every call. This checks the rest."""

    def act(self, call: Call, action: Action) -> str:
        plan = call.plan
        present = applied.find(call.tx, plan.id)
        claimed = tasks.by_id(call.tx, [call.run_id])[call.run_id]
        if present.system_owner != plans.SYSTEM_OWNER.name or claimed.digest != plan.sealed.digest:
            message = f"This run's definition is not the one that config.toml gives {plan.id}."
            raise Refused("plan-changed", message, plans.how_to_enable(plan.id))
        if call.preview:
            plans.require_fresh_nonce(call.tx, plan)
        else:
            plans.require_proof(call.tx, plan)
        call.require_healthy({*_NEVER_BLOCKING, health.STALE})
        return "admitted"


class Reconcile(Entry):
    def plan(self, call: Call) -> Action:
        due = queue.due(call.tx, 1, call.plan.scope)
        return Action(target=due[0]) if due else Action(idle="no-pending-verdict")

    def state(self, call: Call, action: Action) -> JsonValue:
        queued = queue.find(call.tx, action.target or "")
        return queued.model_dump(mode="json") if queued else None

    def act(self, call: Call, action: Action) -> str:
        return f"verdict-{queue.work_on(call.ctx, action.target or '')}"


class Retention(Entry):
    def plan(self, call: Call) -> Action:
        if signal_id := preferences.oldest_expired(call.tx, call.plan.scope):
            return Action(target=signal_id, fence=preferences.fence(call.tx, call.plan.scope))
        return Action(idle="no-expired-signal")

    def state(self, call: Call, action: Action) -> JsonValue:
        return str(preferences.given_at(call.tx, action.target or ""))

    def act(self, call: Call, action: Action) -> str:
        assert action.fence is not None
        done = preferences.purge(call.tx, action.fence, action.target or "", operation_id=call.key)
        return done.code


class Effects(Entry):
    def plan(self, call: Call) -> Action:
        fence = preferences.fence(call.tx, call.plan.scope)
        if fence.paused:
            return Action(idle="preferences-paused")
        if ready := self._ready(call):
            return Action(target=ready[0].key, version=ready[0].version, fence=fence)
        return Action(idle="no-ready-preference")

    def state(self, call: Call, action: Action) -> JsonValue:
        return [[each.value, each.version] for each in self._ready(call, action.target)]

    def act(self, call: Call, action: Action) -> str:
        assert action.fence is not None
        done = preferences.activate(
            call.tx,
            action.fence,
            self._ready(call, action.target)[0].setting,
            version=action.version or 0,
            operation_id=call.key,
            actor=call.actor,
        )
        return done.code

    def _ready(self, call: Call, key: str | None = None) -> list[Hypothesis]:
        ready = hypotheses.may_activate_alone(hypotheses.in_(call.tx, call.plan.scope))
        return [each for each in ready if key in (None, each.key)]


class Rollback(Entry):
    def plan(self, call: Call) -> Action:
        active = rules.listed(call.tx, scope=call.plan.scope)
        rule = next((each for each in active if each.unhelpful), None)
        if rule is None:
            return Action(idle="no-unhelpful-rule")
        if not call.plan.job.retire_guidance:
            return Action(idle="rollback-not-allowed", target=rule.id)
        return Action(target=rule.id, version=rule.version)

    def state(self, call: Call, action: Action) -> JsonValue:
        rule = rules.find(call.tx, action.target or "")
        return [rule.version, rule.unhelpful]

    def act(self, call: Call, action: Action) -> str:
        rule_id, version = action.target or "", action.version or 0
        done = rules.roll_back(
            call.ctx, rule_id, version=version, operation_id=call.key, actor=call.actor
        )
        return done.code


class Review(Entry):
    def plan(self, call: Call) -> Action:
        idle = Action(idle="no-open-circuit")
        for patient in probing.patients(call.tx, call.plan):
            circuit = patient.circuit
            if patient.given_up:
                idle = Action(idle="given-up", target=circuit.automation_id)
            elif patient.is_resting(call.tx.now):
                idle = Action(idle="backing-off", target=circuit.automation_id)
            elif not (decision := self._may_probe(call, circuit.automation_id)).allowed:
                idle = Action(idle=decision.ground, target=circuit.automation_id)
            else:
                exactly = {"version": circuit.version, "digest": circuit.digest}
                return Action(target=circuit.automation_id, **exactly)
        return idle

    def state(self, call: Call, action: Action) -> JsonValue:
        name = action.target or ""
        automation = applied.by_id(call.tx, [name])[name]
        circuit = circuits.lookup(call.tx, [name])[name, action.digest or ""]
        return [automation.state, automation.digest, circuit.state, circuit.version]

    def act(self, call: Call, action: Action) -> str:
        waiting = probing.patients(call.tx, call.plan)
        patient = next(each for each in waiting if each.circuit.automation_id == action.target)
        requests.arm_probe(
            call.ctx,
            applied.find(call.tx, patient.circuit.automation_id),
            operation_id=call.key,
            actor=call.actor,
            circuit_version=action.version,
        )
        probing.note_probe(call.tx, patient)
        return "probe-armed"

    def decisions(self, call: Call, action: Action) -> list[Decision]:
        return [*super().decisions(call, action), self._may_probe(call, action.target or "")]

    def _may_probe(self, call: Call, automation_id: str) -> Decision:
        return call.ask(policy.Action.PROBE, ResourceKind.AUTOMATION, automation_id)


class Verification(Check):
    """A backlog fails this only where recovery had its turn at it, in vain."""

    def act(self, call: Call, action: Action) -> str:
        call.require_healthy(_NEVER_BLOCKING)
        if call.preview:
            return "ready"
        so_far = intents.receipt(call.tx, call.run_id)
        assert so_far is not None
        codes = {each.code for each in so_far.steps}
        if f"verdict-{queue.Outcome.DEFERRED}" in codes:
            raise _unmended(learning_health.BACKLOG)
        if f"verdict-{queue.Outcome.DEAD}" in codes:
            raise _unmended(learning_health.DEAD_LETTER)
        if any(patient.given_up for patient in probing.patients(call.tx, call.plan)):
            raise _unmended("circuit-open")
        return "ready"


def _unmended(code: str) -> Refused:
    return Refused(f"unhealthy-{code}", "Recovery could not fix it.", "Run `watchbill doctor`.")


CATALOG: dict[StepName, Entry] = {
    StepName.ADMISSION: Admission(),
    StepName.RECONCILE: Reconcile(),
    StepName.RETENTION: Retention(),
    StepName.EFFECTS: Effects(),
    StepName.ROLLBACK: Rollback(),
    StepName.REVIEW: Review(),
    StepName.VERIFICATION: Verification(),
}
