"""Passing the Finish Gate.

A runbook completes only when each required proof has passing evidence whose fingerprint is that of
the workspace as it was last seen, under the fence and with no job running.
"""

import threading

from watchbill.base.cancel import CancelSignal
from watchbill.base.errors import Refused
from watchbill.base.phrases import some
from watchbill.runbooks import fence, store
from watchbill.runbooks.files import reports
from watchbill.runbooks.files.workspace import Snapshot, compare
from watchbill.runbooks.model import finish_gate, messages
from watchbill.runbooks.model.contract import Verification
from watchbill.runbooks.model.requests import Finish
from watchbill.runbooks.model.runbook import RunbookDetails
from watchbill.runbooks.model.states import State
from watchbill.runbooks.model.status import Status
from watchbill.runbooks.operations import check_files, checks, lease, notices
from watchbill.runbooks.operations.handle import RunbookHandle
from watchbill.runbooks.operations.lease import Lease
from watchbill.runbooks.operations.notices import Event, Notice

ROUNDS = 2
"""A check that leaves files behind has changed its own subject, so it gets one more run."""

_POLL_SECONDS = 0.25


class Verdict(Status):
    finished: bool
    reasons: tuple[str, ...]


class _NotFinished(Exception):
    """Its arguments are the reasons."""


def finish(handle: RunbookHandle, request: Finish, cancel: CancelSignal | None = None) -> Verdict:
    request = handle.scrubbed(request)
    details = handle.read()
    reasons, notice = finish_gate.objections(details), None
    if not reasons:
        try:
            with lease.hold(handle, details, State.FINISHING, cancel) as held:
                _await_quiet(held)
                notice = _complete(held, request, _prove(held))
        except _NotFinished as refusal:
            reasons = list(refusal.args)
        except Refused as refusal:
            reasons = [str(refusal)]
    return Verdict(**dict(handle.publish(notice)), finished=not reasons, reasons=tuple(reasons))


def _await_quiet(held: Lease) -> None:
    handle, clock = held.handle, held.handle.instance.clock
    deadline = clock.monotonic() + handle.config.runbooks.settle_timeout.total_seconds()
    while (details := held.details()).jobs and clock.monotonic() < deadline:
        clock.wait(threading.Event(), _POLL_SECONDS)
    _require_quiet(details)


def _require_quiet(details: RunbookDetails) -> None:
    if details.jobs:
        remedy = messages.how_jobs_settle(details.runbook.run_id)
        raise _NotFinished(f"{messages.still_running(details.jobs)} {remedy}")


def _prove(held: Lease) -> Snapshot:
    """Bring all required evidence up to date, and return the workspace that it describes."""
    handle = held.handle
    before = snapshot = handle.files.snapshot()
    for rounds_left in range(ROUNDS, -1, -1):
        details = held.details()
        required = details.contract.required_proofs
        check_files.require_unaltered(held, details, required, snapshot)
        stale = [each for each in required if _is_stale(handle, details, each, snapshot)]
        if not stale:
            return snapshot
        if rounds_left:
            _run_again(held, details, stale, snapshot)
            before, snapshot = snapshot, handle.files.snapshot()
    changed = some(compare(before, snapshot).paths) or "their inputs"
    raise _NotFinished(
        f"Files keep changing while the checks run: {changed}. Stop what writes them, or have git"
        " ignore them."
    )


def _is_stale(
    handle: RunbookHandle, details: RunbookDetails, proof: Verification, snapshot: Snapshot
) -> bool:
    latest = details.latest[proof.id]
    return not latest.passed or latest.fingerprint != checks.fingerprint(handle, proof, snapshot)


def _run_again(
    held: Lease, details: RunbookDetails, stale: list[Verification], snapshot: Snapshot
) -> None:
    commands = [each for each in stale if each.command]
    evidence = [checks.run(held, details, each, snapshot) for each in commands]
    with held.commit() as tx:
        store.add_evidence(tx, held.handle.key, evidence)
    reasons = [messages.failure(each) for each in evidence if not each.passed]
    reasons += [
        f"The agent's statement on {each.id} is from before the workspace last changed. State it"
        " again with a checkpoint."
        for each in stale
        if not each.command
    ]
    if reasons:
        raise _NotFinished(*reasons)


def _complete(held: Lease, request: Finish, snapshot: Snapshot) -> Notice | None:
    handle = held.handle
    changes = handle.files.changes(held.runbook.first_subject, snapshot)
    with held.commit() as tx:
        details = store.details(tx, handle.key)
        assert details is not None
        _require_quiet(details)
        report = reports.final(details, request, changes, snapshot, tx.now)
        saved = store.save(tx, handle.config, held.runbook.but(state=State.COMPLETED))
        store.record(tx, store.AGENT, "finish", saved, details.revision.name)
        store.add_report(tx, handle.key, report)
        fence.stop_turns(tx, saved)
        proven = [details.latest[each.id] for each in details.contract.required_proofs]
        text = messages.progress(report.headline, request.summary, proven)
        notice = notices.post(tx, handle.config, details, saved, Event.COMPLETED, text)
    handle.files.forget()
    return notice
