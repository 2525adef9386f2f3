"""The message that gives a run's result to its owner, and when it is kept back."""

from watchbill.automations.definitions.definition import AgentWork, Definition
from watchbill.automations.receipts import REPEATED, Receipt
from watchbill.automations.runs.tasks import Claim
from watchbill.base.cancel import CancelReason
from watchbill.changes.work import shortened
from watchbill.delivery.messages import Message, MessageKind

_HAVE_AN_ACCOUNT = {
    "blocked": "the agent could not do the job",
    "output-cut-off": "its answer was cut off by the limit on output tokens",
    "tool-cap": "it ran out of tool calls",
    "token-cap": "it ran out of tokens",
    "cost-cap": "it reached its limit on cost",
    CancelReason.DEADLINE: "it ran out of time",
}
"""The failures in which an agent's last words say how far it got. An incident never quotes them."""

_ROOM_FOR_ACCOUNT = 1500
"""A channel may cut a longer message, so what is to be decided then comes first."""


def result_message(claim: Claim, receipt: Receipt, offered: str | None) -> Message | None:
    """`offered` tells of the work that the run left. Then the message is never kept back."""
    task, definition, _ = claim
    failure, result = receipt.failure, receipt.result
    if task.is_an_event and failure and failure.code == CancelReason.SHUTDOWN:
        return _cut_off(claim)
    is_silent = failure and not (offered or _has_account(definition, receipt))
    if definition.work.kind == "routine" or is_silent:
        return None
    parts = [result.output, *(f"[{caution}]" for caution in result.cautions)]
    if failure and not offered:
        parts.insert(0, f"[This run failed: {_HAVE_AN_ACCOUNT[failure.code]}.]")
    if offered:
        is_long = len(result.output) > _ROOM_FOR_ACCOUNT
        parts.insert(0 if is_long else len(parts), offered)
    else:
        if result.branch:
            parts.append(f"Branch {result.branch.name}\n{shortened(result.branch.diffstat)}")
        if result.edits and result.edits.diffstat:
            changed = shortened(result.edits.diffstat)
            parts.append(f"Changed in place:\n{changed}\nwatchbill undo {task.id[:8]}")
        if result.kept and not definition.is_silence_marker(result.output):
            parts.append(f"Kept: {result.kept.words}")
    text = "\n\n".join(part for part in parts if part.strip())
    return Message(
        kind=MessageKind.RESULT,
        about=task.id,
        sender=definition.subject,
        route=definition.route,
        title=definition.name or definition.id,
        text=text,
        suppress=None if offered else _why_suppressed(text, definition, receipt),
    )


def _cut_off(claim: Claim) -> Message:
    """It opens no incident, and unlike a slot, the event does not come again."""
    task, definition, _ = claim
    return Message(
        kind=MessageKind.NOTICE,
        about=f"{task.id}:shutdown",
        sender=definition.subject,
        route=definition.notice_route,
        title=f"{definition.name or definition.id}: an event was left unfinished",
        text=f"Watchbill was told to stop. To go on: watchbill run --continue {task.id[:8]}",
    )


def _has_account(definition: Definition, receipt: Receipt) -> bool:
    """Work that must not repeat itself leaves its failures to the incident, which does not."""
    work, failure = definition.work, receipt.failure
    if not isinstance(work, AgentWork) or work.repeat_after or not receipt.result.output.strip():
        return False
    return failure is not None and failure.code in _HAVE_AN_ACCOUNT


def _why_suppressed(text: str, definition: Definition, receipt: Receipt) -> str | None:
    if not text:
        return "empty-output"
    if definition.is_silence_marker(text):
        return "suppress-exact"
    return REPEATED if receipt.code == REPEATED and not receipt.result.cautions else None
