"""The ledger's side of a response: stopping it, starting it, and recording how it ended.

`running` is committed, with the budget reserved, before the model is called, and nothing ever
returns to `waiting`. So a response makes at most one call, whatever happens to the process.
"""

from watchbill.automations.definitions.definition import Definition, Sealed
from watchbill.automations.definitions.funding import funding_for
from watchbill.automations.definitions.resolve import Draft, resolve
from watchbill.automations.definitions.routines import Routines
from watchbill.automations.executors.executor import Snapshot
from watchbill.automations.executors.prompts import untrusted
from watchbill.automations.receipts import Receipt
from watchbill.automations.runs import charges
from watchbill.automations.states import Mode, RunStatus, Trigger
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import BadInput
from watchbill.base.findings import count
from watchbill.config.goals import Preparation
from watchbill.config.policy import Action, Initiator, ResourceKind
from watchbill.delivery import outbox
from watchbill.delivery.messages import Message, MessageKind
from watchbill.learning.goals import events
from watchbill.learning.goals import goal as store
from watchbill.learning.goals.goal import Goal, Response
from watchbill.learning.states import ResponseState
from watchbill.learning.tables import responses
from watchbill.ledger import Tx, duty
from watchbill.policy import audit, budgets, halt, owners
from watchbill.policy.rules import Decision, Permission, Request, decide_granted

EVENTS_IN_PROMPT = 20

_S = ResponseState
_DRAFTS_ID = "goals:drafts"
"""Names the budget's account. No automation can have this id, because of the colon."""
_CAUTION = "unverified-draft: a model wrote this with no tools. Nothing was done or checked."
_REQUEST = (
    "Write a draft that would help the owner act on this for the goal below. You have no tools, so"
    " do not claim to have done or checked anything.\n\nThe goal: "
)


def sweep(ctx: WriteContext) -> None:
    """End the unfinished responses that may not go on."""
    token = duty.current(ctx.tx).token
    for response in store.responses_where(ctx.tx, store.UNFINISHED):
        goal = store.get(ctx.tx, response.goal_id)
        running = response.state is _S.RUNNING
        if running and response.duty_token != token:
            _give_up(ctx, goal, response, _S.UNKNOWN, "restarted")
        elif code := events.obstacle(ctx, goal):
            store.end(ctx.tx, response, _S.STOPPED, code)
        elif running and ctx.config.goals.preparation is None:
            _give_up(ctx, goal, response, _S.STOPPED, "preparation-removed")
        elif running and not (decision := _may_prepare(ctx, goal)).allowed:
            _give_up(ctx, goal, response, _S.STOPPED, decision.ground)


def start_next(ctx: WriteContext) -> Snapshot | None:
    """Answer the responses that are due, up to the first that needs a model call."""
    tx, settings = ctx.tx, ctx.config.goals
    due = store.responses_where(tx, responses.c.state == _S.WAITING, responses.c.due_at <= tx.now)
    if not due or halt.current(tx) or events.after_quiet(tx.now, settings) > tx.now:
        return None
    for response in reversed(due):
        goal = store.get(tx, response.goal_id)
        if settings.preparation is None:
            store.end(tx, response, _S.REMINDED, "reminded", started_at=tx.now)
            _remind(ctx, goal, response, "")
        elif snapshot := _start(ctx, goal, response, settings.preparation):
            return snapshot
    return None


def running(tx: Tx, response_id: str) -> Response | None:
    found = store.responses_where(
        tx, responses.c.id == response_id, responses.c.state == _S.RUNNING
    )
    return found[0] if found else None


def record(ctx: WriteContext, response: Response, receipt: Receipt) -> None:
    tx, usage, result = ctx.tx, receipt.usage, receipt.result
    goal = store.get(tx, response.goal_id)
    if receipt.began:
        budgets.finalise(tx, {response.id: budgets.Use(usage.tokens, usage.cost)})
    else:
        budgets.release(tx, [response.id])
    if receipt.failure or not result.output.strip():
        states = {RunStatus.UNKNOWN: _S.UNKNOWN, RunStatus.CANCELLED: _S.STOPPED}
        code = receipt.failure.code if receipt.failure else "empty-output"
        _give_up(ctx, goal, response, states.get(receipt.status, _S.FAILED), code, usage=usage)
        return
    cut = "\n\n[Cut off by the limit on output tokens.]" if result.cut_off else ""
    draft = result.output.strip() + cut
    store.end(tx, response, _S.DRAFTED, "ok", text=draft, usage=usage)
    _post(ctx, goal, response, _S.DRAFTED, f"{_CAUTION}\n\n{draft}")


def forget_unfinished(tx: Tx) -> None:
    """After a restore: whatever was unfinished in the backup may have been answered since."""
    for response in store.responses_where(tx, store.UNFINISHED):
        store.end(tx, response, _S.UNKNOWN, "restored")


def _start(
    ctx: WriteContext, goal: Goal, response: Response, preparation: Preparation
) -> Snapshot | None:
    tx = ctx.tx
    decision = _may_prepare(ctx, goal)
    audit.record(tx, [decision.event(f"response {response.id}")])
    if not decision.allowed:
        _give_up(ctx, goal, response, _S.STOPPED, decision.ground)
        return None
    try:
        sealed = _definition(ctx, goal, _prompt(tx, goal, response), preparation)
    except BadInput as error:
        _give_up(ctx, goal, response, _S.FAILED, error.code)
        return None
    definition = sealed.definition.model_copy(update={"id": _DRAFTS_ID})
    if not _reserve(ctx, definition, response):
        _give_up(ctx, goal, response, _S.FAILED, charges.BUDGET_SPENT)
        return None
    store.move(tx, response, _S.RUNNING, started_at=tx.now, duty_token=duty.current(tx).token)
    return Snapshot(
        run_id=response.id,
        attempt=1,
        trigger=Trigger.SYSTEM,
        mode=Mode.PREVIEW,
        scheduled_at=response.due_at,
        digest=sealed.digest,
        definition=definition,
    )


def _may_prepare(ctx: WriteContext, goal: Goal) -> Decision:
    permission = Permission(Action.PREPARE, ResourceKind.GOAL, goal.id)
    request = Request(goal.subject, permission, Initiator.BACKGROUND)
    return decide_granted(request, halted=bool(halt.current(ctx.tx)), rules=ctx.config.rules)


def _definition(ctx: WriteContext, goal: Goal, prompt: str, preparation: Preparation) -> Sealed:
    """With no presets, it gets the built-in runner, and neither instructions nor tool sources."""
    written = {
        "id": store.SUBJECT_ID,
        "prompt": prompt,
        "workspace": "/",  # With no tools it enters none, and the goal's may be gone.
        "model": preparation.model,
        "budget": preparation.budget,
        "limits": preparation.model_dump(exclude={"model", "budget"}),
    }
    bare = ctx.config.model_copy(update={"presets": {}})
    return resolve(Draft.read(written), bare, owners.current(ctx.tx), Routines())


def _prompt(tx: Tx, goal: Goal, response: Response) -> str:
    shown: list[str] = []
    room = events.MAX_PAYLOAD_BYTES
    for payload in store.payloads(tx, response, EVENTS_IN_PROMPT):
        room -= len(payload.encode())
        if shown and room < 0:
            break
        shown.insert(0, untrusted("An event", payload))
    told = f"{count(response.events, 'event')} came, {len(shown)} with the text above."
    return "\n\n".join([*shown, f"{told} {_REQUEST}{goal.objective}"])


def _reserve(ctx: WriteContext, definition: Definition, response: Response) -> bool:
    funding = funding_for(definition, ctx.config)
    assert funding is not None
    now = ctx.tx.now
    charge = budgets.Charge(
        response.id, funding.account, funding.budget, funding.window(now), now, funding.amount
    )
    return budgets.reserve(ctx.tx, [charge]) != [budgets.Answer.SPENT]


def _give_up(
    ctx: WriteContext,
    goal: Goal,
    response: Response,
    state: ResponseState,
    code: str,
    **values: object,
) -> None:
    """End without a draft. The owner still hears of the event."""
    store.end(ctx.tx, response, state, code, started_at=response.started_at or ctx.tx.now, **values)
    _remind(ctx, goal, response, f"\n\nThere is no draft: {state} ({code}).")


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
