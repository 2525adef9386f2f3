"""The owner's lines in a host's chat.

A model can make a host deliver text that looks typed: to a subagent, on a timer, or by resuming the
conversation from a shell. So a line is only noted when it arrives. It is obeyed when the host's own
record shows that a person typed that very message, and for the runbook as it stood then.
"""

import hashlib
from contextlib import closing

from watchbill.runbooks.guard import lines
from watchbill.runbooks.guard.calls import Caller, Reply
from watchbill.runbooks.guard.ledger import Ledger, Standing

_OTHER_WAYS = (
    "The owner can answer in a terminal, with `watchbill approve`, `watchbill runbook resume`,"
    " `runbook revise` or `runbook release`, or on Watchbill's web page."
)


def on_message(home: str, caller: Caller, message_id: str, text: str) -> Reply:
    """A message is about to reach the agent. A line in it is settled at the next tool call."""
    with closing(Ledger(home, caller)) as ledger:
        standing = ledger.standing([caller.folder])
        for runbook in standing:
            if runbook.waiting_line and not caller.subagent:
                ledger.take_line(runbook.key)  # A later message may be "no, wait".
        if not lines.is_mentioned(text):
            return Reply()
        return Reply(remark=_note(ledger, caller, standing, message_id, text))


def settle(home: str, ledger: Ledger, caller: Caller, standing: list[Standing]) -> str:
    """Obey or refuse each waiting line, once, and say what came of it."""
    remarks = []
    for runbook in standing:
        if not (runbook.waiting_line and (waiting := ledger.take_line(runbook.key))):
            continue
        generation, message_id, digest = waiting
        typed = caller.witness(message_id) if caller.witness else None
        line = lines.parse(typed) if typed and _digest(typed) == digest else None
        if line is None:
            remarks.append(_refusal("the host's record does not show that a person typed it"))
        else:
            from watchbill.runbooks.operations.directives import obey

            remarks.append(obey(home, runbook.key, generation, line, caller.conversation))
    return "\n".join(remarks)


def _note(
    ledger: Ledger, caller: Caller, standing: list[Standing], message_id: str, text: str
) -> str:
    line = lines.parse(text)
    if line is None and not standing:
        return ""
    if caller.subagent:
        return _refusal("it was sent to a subagent")
    if line is None:
        return _refusal("it must be the whole message (only REVISE takes an idea, on later lines)")
    if caller.witness is None or not message_id:
        return _refusal("this host cannot show that a person typed it")
    meant = [each for each in standing if each.has_ended == (line.verb == "RELEASE")]
    if not meant:
        return _refusal("no runbook here is waiting for it")
    # Of nested workspaces, the innermost is meant.
    ledger.hold_line(max(meant, key=lambda each: len(each.workspace)), message_id, _digest(text))
    return (
        f"Watchbill has noted RUNBOOK {line.verb}. It takes effect at the agent's next tool call,"
        " if the host's record shows that a person typed it. Call runbook_status."
    )


def _refusal(reason: str) -> str:
    return f"Watchbill refused the RUNBOOK line, because {reason}. Nothing changed. {_OTHER_WAYS}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()
