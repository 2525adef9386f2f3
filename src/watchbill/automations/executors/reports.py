"""What of an agent's words is its report, and whether the owner has heard it already."""

from watchbill.agents.turn import Reply
from watchbill.automations.definitions.definition import AgentWork, is_marker
from watchbill.automations.executors.executor import Snapshot

AS_BEFORE = "SAME_AS_BEFORE"
"""Stands for the last report, which no model can be trusted to repeat word for word."""

_LONGEST_SIGN_OFF = 200
_SHORTEST_REPORT = 80


def whole(reply: Reply, snapshot: Snapshot) -> str:
    """Some models write their report beside the last call, and then only sign off."""
    definition, previous = snapshot.definition, snapshot.previous
    may_repeat = isinstance(definition.work, AgentWork) and definition.work.repeat_after
    if may_repeat and previous and previous.output and is_marker(reply.text, AS_BEFORE):
        return previous.output
    signs_off = len(reply.text) <= min(_LONGEST_SIGN_OFF, len(reply.aside) / 3)
    if signs_off and len(reply.aside) >= _SHORTEST_REPORT:
        return (
            reply.text
            if definition.is_silence_marker(reply.text)
            else f"{reply.aside}\n\n{reply.text}"
        )
    return reply.text


def is_repeat(output: str, snapshot: Snapshot) -> bool:
    work, previous = snapshot.definition.work, snapshot.previous
    if not (
        isinstance(work, AgentWork) and work.repeat_after and previous and previous.reported_at
    ):
        return False
    is_recent = snapshot.scheduled_at - previous.reported_at < work.repeat_after
    return is_recent and output.split() == (previous.output or "").split()
