"""Obeying a line that the owner typed in a host's chat. The guard has made sure who typed it."""

from contextlib import closing

from watchbill.base import unattended
from watchbill.base.errors import Refused, WatchbillError
from watchbill.instance import Instance
from watchbill.policy.proposals import ProposalState
from watchbill.runbooks import store
from watchbill.runbooks.guard.lines import Line
from watchbill.runbooks.model import messages, status
from watchbill.runbooks.model.status import Status
from watchbill.runbooks.operations import approvals, endings, resumes
from watchbill.runbooks.operations.handle import RunbookHandle


def obey(home: str, key: str, generation: int, line: Line, conversation: str) -> str:
    """Act on a line that was typed at one generation of a runbook, and say what came of it."""
    try:
        with closing(Instance.open(home)) as instance:
            with instance.ledger.read() as tx:
                runbook = store.find(tx, key)
            if runbook is None or runbook.generation != generation:
                message = "The runbook has changed since the line was typed."
                raise Refused("stale-call", message, "Read its status.")
            after = _obey(RunbookHandle.of(instance, runbook), line, conversation)
    except WatchbillError as error:
        return f"Watchbill refused the owner's RUNBOOK {line.verb}: {error}"
    done = f"Watchbill accepted the owner's RUNBOOK {line.verb}."
    changes = after.resolution.changed_while_paused if after.resolution else None
    meanwhile = f" {messages.meanwhile(changes)}" if changes else ""
    return f"{done}{meanwhile} Runbook {after.run_id} is {after.state.words}. {after.next}"


def _obey(handle: RunbookHandle, line: Line, conversation: str) -> Status:
    if line.verb == "APPROVE":
        return _approve(handle, line.argument)
    if line.verb == "REVISE":
        return resumes.revise(handle, line.argument, line.idea)
    if line.verb == "RELEASE":
        return endings.release(handle, conversation)
    key, _, option = line.argument.partition("=")
    decision = handle.get().runbook.decision
    if key.lower() == "option" and decision:
        return resumes.resume(handle, f"{decision.id}:{option}")
    return resumes.resume(handle, line.argument)


def _approve(handle: RunbookHandle, typed: str) -> Status:
    """Only the runbook's own challenge can be approved from a chat, and no other proposal."""
    unattended.require_owner("approve a runbook")
    details = handle.read()
    challenge, offer = details.runbook.challenge, approvals.offered(details.proposal)
    if any(messages.means(typed, each.authority) for each in details.revisions):
        message = f"{typed} is spent: a challenge works once."
        raise Refused("challenge-spent", message, status.next_step(details))
    if not (challenge and offer) or typed.lower() not in (
        challenge.lower(),
        f"sha256={offer.sha256}",
    ):
        message = f"{typed} is not what runbook {handle.run_id} asks the owner to approve."
        raise Refused("stale-challenge", message, status.next_step(details))
    with handle.change(details.runbook) as tx:
        proposal = approvals.approve(tx, handle.config, challenge)
    if proposal.state is not ProposalState.APPROVED:
        raise approvals.dead(proposal)
    return handle.publish()
