"""The owner's ways out. None needs the workspace, which may be gone or tampered with."""

from watchbill.base import unattended
from watchbill.base.errors import Refused
from watchbill.policy import audit
from watchbill.runbooks import fence, store
from watchbill.runbooks.files import reports
from watchbill.runbooks.model.requests import Ending
from watchbill.runbooks.model.states import ENDED, State
from watchbill.runbooks.model.status import Status
from watchbill.runbooks.operations import approvals
from watchbill.runbooks.operations.handle import RunbookHandle


def cancel(handle: RunbookHandle, request: Ending) -> Status:
    unattended.require_owner("end a runbook")
    request = handle.scrubbed(request)
    details = handle.get()
    runbook = details.runbook
    if runbook.state in ENDED:
        message = f"Runbook {handle.run_id} is {runbook.state.words} already."
        raise Refused("wrong-state", message, "There is nothing to end.")
    state = State.FAILED if request.failed else State.CANCELLED
    with handle.change(runbook) as tx:
        approvals.withdraw(tx, handle.config, runbook, f"The runbook is {state}.")
        ended = runbook.but(state=state, decision=None, challenge=None)
        store.record(tx, audit.OWNER, "end", store.save(tx, handle.config, ended))
        store.add_report(tx, handle.key, reports.abandoned(details, state, request.reason, tx.now))
        fence.stop_turns(tx, ended)
    handle.files.forget()
    handle.mark()
    return handle.publish()


def release(handle: RunbookHandle, conversation: str | None = None) -> Status:
    """Free the conversations that this workspace's ended runbooks hold, and the given one."""
    unattended.require_owner("release a conversation")
    runbook = handle.get().runbook
    if runbook.state not in ENDED:
        message = f"Runbook {handle.run_id} is {runbook.state.words}, so it cannot be released."
        remedy = f"Let it finish, or run `watchbill runbook cancel {handle.run_id}` first."
        raise Refused("wrong-state", message, remedy)
    with handle.change(runbook) as tx:
        freed = store.release(tx, runbook.workspace, conversation)
        store.record(tx, audit.OWNER, "release", runbook, f"{freed} freed")
    handle.mark()
    return handle.publish()


def forget_jobs(handle: RunbookHandle) -> Status:
    """Drop the jobs of a host that went away without reporting their end."""
    unattended.require_owner("forget a runbook's jobs")
    runbook = handle.get().runbook
    with handle.change(runbook) as tx:
        forgotten = store.forget_jobs(tx, handle.key)
        store.record(tx, audit.OWNER, "forget-jobs", runbook, f"{forgotten} forgotten")
    return handle.publish()
