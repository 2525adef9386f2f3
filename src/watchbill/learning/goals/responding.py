"""Answering a goal's events: with a reminder, or with a draft that a direct run writes.

A response becomes `running` in the transaction that queues its run, and never returns to `waiting`.
So it has at most one run, whatever happens to the process.
"""

from collections.abc import Sequence

from watchbill.automations.definitions.resolve import Draft, resolve
from watchbill.automations.definitions.routines import Routines
from watchbill.automations.dispatch import direct
from watchbill.automations.engine import Engine
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs import history, payloads, tasks
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.states import RunStatus, Trigger
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import BadInput
from watchbill.base.phrases import count, words
from watchbill.config.automations import Limits
from watchbill.config.goals import Preparation
from watchbill.config.policy import Action, Initiator, ResourceKind
from watchbill.delivery import outbox
from watchbill.delivery.messages import Message, MessageKind
from watchbill.learning.goals import events
from watchbill.learning.goals import goal as store
from watchbill.learning.goals.events import MAX_PAYLOAD_BYTES
from watchbill.learning.goals.goal import Goal, Response
from watchbill.learning.states import ResponseState
from watchbill.learning.tables import responses
from watchbill.ledger import Tx
from watchbill.policy import halt, owners
from watchbill.policy.rules import Permission, Request, decide_granted

EVENTS_IN_PROMPT = 20

_S = ResponseState
_DRAFTS_ID = "goals:drafts"
_CAUTION = "unverified-draft: a model wrote this with no tools. Nothing was done or checked."
_REQUEST = (
    "Write a draft that would help the owner act on this for the goal below. You have no tools, so"
    " do not claim to have done or checked anything.\n\nThe goal: "
)


def tend(engine: Engine) -> None:
    """End the responses that may not go on, and answer those that are due."""
    with engine.instance.ledger.read() as tx:
        if not store.any_unfinished(tx):
            return
    with engine.write() as ctx:
        tx, settings = ctx.tx, ctx.config.goals
        may_start = not halt.current(tx) and events.after_quiet(tx.now, settings) <= tx.now
        for response in reversed(store.responses_where(tx, store.UNFINISHED)):
            goal = store.get(tx, response.goal_id)
            if _stop_if_withdrawn(ctx, goal, response):
                continue
            if response.state is _S.RUNNING:
                _end_if_run_is_gone(ctx, goal, response)
            elif may_start and response.due_at <= tx.now:
                _answer(ctx, goal, response, settings.preparation)


def hear_of_runs(ctx: WriteContext, ended: Sequence[tuple[Claim, Receipt]]) -> None:
    for claim, receipt in ended:
        if claim.definition.id == _DRAFTS_ID:
            waiting = (responses.c.state == _S.RUNNING, responses.c.run_id == claim.task.id)
            for response in store.responses_where(ctx.tx, *waiting):
                goal = store.get(ctx.tx, response.goal_id)
                if not _stop_if_withdrawn(ctx, goal, response):
                    _record(ctx, goal, response, receipt)


def forget_unfinished(ctx: WriteContext) -> None:
    """After a restore: whatever was unfinished in the backup may have been answered since."""
    for response in store.responses_where(ctx.tx, store.UNFINISHED):
        store.end(ctx, response, _S.UNKNOWN, "restored")


def _stop_if_withdrawn(ctx: WriteContext, goal: Goal, response: Response) -> bool:
    if code := events.obstacle(ctx, goal):
        store.end(ctx, response, _S.STOPPED, code)
    elif response.state is _S.RUNNING:
        halted = halt.current(ctx.tx) is not None
        decision = decide_granted(_request(goal), halted=halted, rules=ctx.config.rules)
        denied = None if decision.allowed else decision.ground
        if code := denied if ctx.config.goals.preparation else "preparation-removed":
            _give_up(ctx, goal, response, _S.STOPPED, code)
    return code is not None


def _end_if_run_is_gone(ctx: WriteContext, goal: Goal, response: Response) -> None:
    """A run that was skipped tells no listener."""
    run_id = response.run_id or ""
    if not tasks.by_id(ctx.tx, [run_id]):
        skipped = history.skip_reason(ctx.tx, run_id)
        _give_up(ctx, goal, response, _S.STOPPED if skipped else _S.UNKNOWN, skipped or "restarted")


def _answer(
    ctx: WriteContext, goal: Goal, response: Response, preparation: Preparation | None
) -> None:
    if preparation is None:
        store.end(ctx, response, _S.REMINDED, "reminded", started_at=ctx.tx.now)
        _remind(ctx, goal, response, "")
        return
    try:
        run_id = _submit(ctx, goal, response, preparation)
    except BadInput as error:
        _give_up(ctx, goal, response, _S.FAILED, error.code)
    else:
        store.move(ctx.tx, response, _S.RUNNING, started_at=ctx.tx.now, run_id=run_id)


def _submit(ctx: WriteContext, goal: Goal, response: Response, preparation: Preparation) -> str:
    """With no presets, it gets the built-in runner, and neither instructions nor tool sources."""
    shown = _newest_payloads(ctx.tx, response)
    told = f"{count(response.events, 'event')} came, {len(shown)} with the text above."
    limits = Limits(**preparation.model_dump(exclude={"model", "budget"}))
    written = {
        "id": store.SUBJECT_ID,
        "prompt": f"{told} {_REQUEST}{goal.objective}",
        "workspace": "/",  # With no tools it enters none, and the goal's may be gone.
        "model": preparation.model,
        "budget": preparation.budget,
        "limits": limits,
    }
    bare = ctx.config.but(presets={})
    resolved = resolve(Draft.read(written), bare, owners.current(ctx.tx), Routines()).definition
    assert resolved.work.kind == "agent"
    run_id = direct.submit(
        ctx,
        _DRAFTS_ID,
        resolved.work,
        _request(goal),
        workspace=resolved.workspace,
        limits=limits,
        budget=resolved.budget,
        trigger=Trigger.EVENT,
    )
    payloads.attach(ctx.tx, run_id, "\n\n".join(shown))
    return run_id


def _request(goal: Goal) -> Request:
    permission = Permission(Action.PREPARE, ResourceKind.GOAL, goal.id)
    return Request(goal.subject, permission, Initiator.BACKGROUND)


def _newest_payloads(tx: Tx, response: Response) -> list[str]:
    shown: list[str] = []
    room = MAX_PAYLOAD_BYTES
    for payload in store.payloads(tx, response, EVENTS_IN_PROMPT):
        room -= len(payload.encode())
        if shown and room < 0:
            break
        shown.insert(0, payload)
    return shown


def _record(ctx: WriteContext, goal: Goal, response: Response, receipt: Receipt) -> None:
    usage, result = receipt.usage, receipt.result
    if receipt.failure or not result.output.strip():
        states = {RunStatus.UNKNOWN: _S.UNKNOWN, RunStatus.CANCELLED: _S.STOPPED}
        code = receipt.failure.code if receipt.failure else "empty-output"
        _give_up(ctx, goal, response, states.get(receipt.status, _S.FAILED), code, usage=usage)
        return
    draft = result.output.strip()
    store.end(ctx, response, _S.DRAFTED, "ok", text=draft, usage=usage)
    _post(ctx, goal, response, _S.DRAFTED, f"{_CAUTION}\n\n{draft}")


def _give_up(
    ctx: WriteContext,
    goal: Goal,
    response: Response,
    state: ResponseState,
    code: str,
    **values: object,
) -> None:
    """End without a draft. The owner still hears of the event."""
    store.end(ctx, response, state, code, started_at=response.started_at or ctx.tx.now, **values)
    _remind(ctx, goal, response, f"\n\nThere is no draft: {words(state)} ({words(code)}).")


def _remind(ctx: WriteContext, goal: Goal, response: Response, ending: str) -> None:
    newest = "".join(
        f"\n\nThe newest: {text[:500]}" for text in store.payloads(ctx.tx, response, 1)
    )
    text = f"The goal: {goal.objective}{newest}{ending}"
    _post(ctx, goal, response, count(response.events, "event"), text)


def _post(ctx: WriteContext, goal: Goal, response: Response, news: str, text: str) -> None:
    message = Message(
        kind=MessageKind.NOTICE,
        about=f"goal:{response.id}",
        sender=goal.subject,
        route=goal.route,
        title=f"Goal {goal.id}: {news}",
        text=text,
    )
    outbox.post(ctx.tx, ctx.config, [message])
