"""Starting claimed tasks: policy, then budget, then `running`, all before the work begins."""

from collections.abc import Sequence

from watchbill.automations import charges, history, incidents, outcomes, tasks
from watchbill.automations.claims import hold_back
from watchbill.automations.definition import AgentWork
from watchbill.automations.events import payload_of
from watchbill.automations.executor import Addition, Snapshot
from watchbill.automations.outcomes import Ending
from watchbill.automations.receipts import not_begun
from watchbill.automations.states import TASK, TaskState, Trigger
from watchbill.automations.step import Step
from watchbill.automations.tables import tasks as table
from watchbill.automations.tasks import Claim
from watchbill.config.policy import Action, ResourceKind
from watchbill.failures import Failed, Failure, FailureClass, Phase
from watchbill.policy import audit, budgets, grants
from watchbill.policy.budgets import Answer, Charge
from watchbill.policy.rules import Decision, Permission, Request

_START = TASK.move(table, TaskState.RUNNING).where(tasks.THIS_CLAIM)


def start(step: Step, claims: Sequence[Claim]) -> list[Snapshot]:
    """Mark as running what policy and budget admit, and end the rest as failed."""
    claims = hold_back(step, claims, "reserve")
    if not claims:
        return []
    tx = step.tx
    decisions = grants.check(tx, step.config, [request_to_run(claim) for claim in claims])
    refusals = {
        claim.task.id: denial(decision, Phase.ADMISSION).failure
        for claim, decision in zip(claims, decisions, strict=True)
        if not decision.allowed
    }
    reserved, unfunded = _reserve(step, [each for each in claims if each.task.id not in refusals])
    refusals |= unfunded

    events = [
        decision.event(f"run {claim.task.id}")
        for claim, decision in zip(claims, decisions, strict=True)
    ]
    events += [
        _budget_refused(each, unfunded[each.task.id]) for each in claims if each.task.id in unfunded
    ]
    audit.record(tx, events)

    refused = [each for each in claims if each.task.id in refusals]
    admitted = [each for each in claims if each.task.id not in refusals]
    outcomes.conclude(
        step,
        [Ending(each.task, each.definition, not_begun(refusals[each.task.id])) for each in refused],
    )
    rows = [
        {**tasks.fence(each.task), "started_at": tx.now, "reservation": reserved.get(each.task.id)}
        for each in admitted
    ]
    tx.exactly(_START, rows)
    incidents.note_fresh_attempts(step, admitted)
    additions = step.wiring.additions(tx, [each.definition for each in admitted])
    return [_snapshot(step, *each) for each in zip(admitted, additions, strict=True)]


def denial(decision: Decision, phase: Phase) -> Failed:
    code = decision.ground.value
    return Failed(FailureClass.POLICY, phase, code, decision.message, decision.remedy)


def request_to_run(claim: Claim) -> Request:
    action = Action.RUN if claim.task.is_production else Action.PREVIEW
    permission = Permission(action, ResourceKind.AUTOMATION, claim.definition.id)
    return Request(claim.definition.subject, permission, claim.task.initiator)


def _reserve(step: Step, claims: Sequence[Claim]) -> tuple[dict[str, str], dict[str, Failure]]:
    """By task: the key of each reservation, and the failure of each claim that got none."""
    keys: dict[str, str] = {}
    failures: dict[str, Failure] = {}
    wanted: dict[str, Charge] = {}
    for claim in claims:
        if claim.task.reservation:  # Carried over from an idempotent routine's first attempt.
            keys[claim.task.id] = claim.task.reservation
            continue
        try:
            if charge := charges.charge_for(claim, step.config):
                wanted[claim.task.id] = charge
        except Failed as unusable:
            failures[claim.task.id] = unusable.failure
    answers = budgets.reserve(step.tx, list(wanted.values()))
    for (task_id, charge), answer in zip(wanted.items(), answers, strict=True):
        if answer is Answer.SPENT:
            failures[task_id] = charges.spent(charge)
        else:
            keys[task_id] = charge.key
    return keys, failures


def _budget_refused(claim: Claim, failure: Failure) -> audit.Event:
    detail = f"{failure.code}, run {claim.task.id}"
    return audit.Event(str(claim.definition.subject), "reserve", "budget", "denied", detail)


def _snapshot(step: Step, claim: Claim, additions: tuple[Addition, ...]) -> Snapshot:
    task, work = claim.task, claim.definition.work
    looks_back = isinstance(work, AgentWork) and (work.context or work.remember_last)
    return Snapshot(
        run_id=task.id,
        attempt=task.attempts + 1,
        trigger=task.trigger,
        mode=task.mode,
        scheduled_at=task.scheduled_at,
        digest=claim.digest,
        definition=claim.definition,
        previous=history.previous(step.tx, claim.definition) if looks_back else None,
        additions=additions,
        payload=payload_of(step.tx, task.id) if task.trigger is Trigger.EVENT else None,
    )
