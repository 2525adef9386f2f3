"""Starting tasks: policy, then budget, then `running`, all before the work begins."""

from collections.abc import Mapping, Sequence

from watchbill.agents.turn import Ceiling
from watchbill.automations.dispatch import claims, outcomes, permissions
from watchbill.automations.dispatch.outcomes import Ending
from watchbill.automations.executors.executor import Addition, Snapshot
from watchbill.automations.incidents import incidents
from watchbill.automations.receipts import not_begun
from watchbill.automations.runs import charges, memory, origins, previous
from watchbill.automations.runs.payloads import payload_of
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.states import Trigger
from watchbill.automations.write_context import WriteContext
from watchbill.base.failures import Failed, Failure, FailureClass, Phase
from watchbill.changes import store
from watchbill.config.policy import Action, ResourceKind
from watchbill.policy import audit, budgets, halt
from watchbill.policy.budgets import Answer, Charge
from watchbill.policy.rules import Decision, Permission, Request, decide_granted


def start(ctx: WriteContext, ready: Sequence[Claim]) -> list[tuple[Claim, Snapshot]]:
    """Of claims that have passed `claims.hold_back`, start what policy and budget admit.

    The rest end as failed, but for events, which wait for the budget.
    """
    if not ready:
        return []
    refusals = _authorise(ctx, ready)
    allowed = [each for each in ready if each.task.id not in refusals]
    reserved, ceilings, unfunded = _reserve(ctx, allowed)
    refusals |= unfunded
    _refuse(ctx, [each for each in ready if each.task.id in refusals], refusals)

    admitted = [each for each in ready if each.task.id not in refusals]
    running = claims.begin(ctx, admitted, reserved)
    incidents.note_fresh_attempts(ctx, running)
    additions = ctx.wiring.additions(ctx.tx, [each.definition for each in running])
    return [
        (claim, _snapshot(ctx, claim, added, ceilings.get(claim.task.id)))
        for claim, added in zip(running, additions, strict=True)
    ]


def denial(decision: Decision, phase: Phase) -> Failed:
    code = decision.ground.value
    return Failed(FailureClass.POLICY, phase, code, decision.message, decision.remedy)


def request_to_run(claim: Claim) -> Request:
    action = Action.RUN if claim.task.mode.has_tools else Action.PREVIEW
    permission = Permission(action, ResourceKind.AUTOMATION, claim.definition.id)
    return Request(claim.definition.subject, permission, claim.task.initiator)


def _authorise(ctx: WriteContext, ready: Sequence[Claim]) -> dict[str, Failure]:
    """Audit what policy decides for each, and return the failures of those denied, by task."""
    direct = {each.task.id: each.definition.request for each in ready if each.definition.request}
    others = [claim for claim in ready if claim.task.id not in direct]
    asked = [(claim.task, request_to_run(claim)) for claim in others]
    decisions = permissions.check(ctx.tx, ctx.config, asked)
    by_task = dict(zip((claim.task.id for claim in others), decisions, strict=True))
    for task_id, request in direct.items():
        halted = halt.current(ctx.tx) is not None
        by_task[task_id] = decide_granted(request, halted=halted, rules=ctx.config.rules)
    audit.record(ctx.tx, [each.event(f"run {task_id}") for task_id, each in by_task.items()])
    return {
        task_id: denial(decision, Phase.ADMISSION).failure
        for task_id, decision in by_task.items()
        if not decision.allowed
    }


def _reserve(
    ctx: WriteContext, allowed: Sequence[Claim]
) -> tuple[dict[str, str], dict[str, Ceiling | None], dict[str, Failure]]:
    """By task: each new reservation's key and ceiling, or else the failure."""
    keys: dict[str, str] = {}
    ceilings: dict[str, Ceiling | None] = {}
    failures: dict[str, Failure] = {}
    wanted: dict[str, Charge] = {}
    for claim in allowed:
        if claim.task.reservation:  # From before it was put off, or a routine's first attempt.
            ceilings[claim.task.id] = charges.ceiling_reserved(ctx.tx, claim, ctx.config)
            continue
        try:
            if funding := charges.funding_of(ctx.tx, claim, ctx.config):
                wanted[claim.task.id] = charges.charge_for(claim, funding, ctx.tx.now)
                ceilings[claim.task.id] = funding.ceiling
        except Failed as unusable:
            failures[claim.task.id] = unusable.failure
    answers = budgets.reserve(ctx.tx, list(wanted.values()))
    for (task_id, charge), answer in zip(wanted.items(), answers, strict=True):
        if answer is Answer.SPENT:
            failures[task_id] = charges.spent(charge)
        else:
            keys[task_id] = charge.key
    unfunded = [each for each in allowed if each.task.id in failures]
    audit.record(ctx.tx, [_budget_refused(each, failures[each.task.id]) for each in unfunded])
    return keys, ceilings, failures


def _refuse(ctx: WriteContext, refused: Sequence[Claim], failures: Mapping[str, Failure]) -> None:
    """A refusal counts as an attempt, and only a claim can make one."""
    events = (each.task for each in refused if each.task.is_an_event)
    waiting = [task for task in events if failures[task.id].code == charges.BUDGET_SPENT]
    outcomes.drop(ctx, [(task, charges.BUDGET_SPENT) for task in waiting])
    refused = [each for each in refused if each.task not in waiting]
    claimed = [each for each in refused if each.task.is_active]
    claimed += claims.claim(ctx, [each for each in refused if not each.task.is_active])
    endings = [
        Ending(task, definition, not_begun(failures[task.id])) for task, definition, _ in claimed
    ]
    outcomes.conclude(ctx, endings)


def _budget_refused(claim: Claim, failure: Failure) -> audit.Event:
    detail = f"{failure.code}, run {claim.task.id}"
    return audit.Event(str(claim.definition.subject), "reserve", "budget", "denied", detail)


def _snapshot(
    ctx: WriteContext, claim: Claim, additions: tuple[Addition, ...], ceiling: Ceiling | None
) -> Snapshot:
    task, work = claim.task, claim.definition.work
    last_success = None
    if task.trigger is Trigger.BACKFILL:
        last_success = previous.before(ctx.tx, claim.definition, task.scheduled_at)
    elif work.kind in ("agent", "command", "workflow"):
        is_trial = task.trigger is Trigger.MANUAL and previous.is_trial(ctx.tx, task.id)
        last_success = previous.find(ctx.tx, claim.definition, for_trial=is_trial)
    snapshot = Snapshot(
        run_id=task.id,
        attempt=task.attempts + 1,
        trigger=task.trigger,
        mode=task.mode,
        scheduled_at=task.scheduled_at,
        digest=claim.digest,
        definition=claim.definition,
        previous=last_success,
        additions=additions,
        notes=memory.given_to(ctx.tx, claim.definition),
        ceiling=ceiling,
        times_put_off=task.put_off.times if task.put_off else 0,
        used_before=task.put_off.usage if task.put_off and task.put_off.usage.tokens else None,
        payload=payload_of(ctx.tx, task.id) if task.trigger is Trigger.EVENT else None,
    )
    if work.kind == "agent" and work.verify and not work.isolate:
        snapshot.unproven = store.unproven(ctx.tx, claim.definition.id, claim.definition.workspace)
    may_have_origin = task.trigger in (Trigger.MANUAL, Trigger.PROBE)
    if may_have_origin and (origin := origins.find(ctx.tx, task.id)):
        origins.add_to(ctx.tx, snapshot, origin)
    return snapshot
