"""Keeping a drive on its course: deal with the turn that has ended, and queue the next.

The daemon and the `drive` command may both do this at once. Each step commits only if the drive
and its runbook are still as they were read, so one of the two loses and no turn is repeated.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from watchbill.automations.dispatch import requests
from watchbill.automations.engine import Engine
from watchbill.automations.runs import history, tasks
from watchbill.automations.runs.history import Run
from watchbill.automations.states import Mode, Trigger
from watchbill.automations.write_context import WriteContext
from watchbill.base.digests import digest
from watchbill.base.errors import Refused, WatchbillError
from watchbill.ledger import Tx
from watchbill.policy import halt
from watchbill.runbooks import store
from watchbill.runbooks.driving import after_turn, automation, worktree
from watchbill.runbooks.model import messages
from watchbill.runbooks.model.drive import Drive
from watchbill.runbooks.model.runbook import Runbook, RunbookDetails
from watchbill.runbooks.model.states import ENDED, PAUSED, State
from watchbill.runbooks.operations import notices, pauses
from watchbill.runbooks.operations.handle import RunbookHandle
from watchbill.runbooks.operations.notices import Event

logger = logging.getLogger(__name__)

ACTOR = f"system:{automation.SYSTEM_OWNER.name}"
LOST_RACE = "stale-call"


@dataclass(frozen=True)
class Due:
    """A turn that may be queued, with what was read to decide so."""

    handle: RunbookHandle
    details: RunbookDetails
    mark: str


def tend(engine: Engine) -> None:
    """The daemon's chore. One drive's trouble holds up no other."""
    with engine.instance.ledger.read() as tx:
        driven, now = store.driven(tx), tx.now
    for runbook, drive in driven:
        if runbook.state in PAUSED and not drive.turn and not needs_draft(runbook, drive):
            continue
        handle = RunbookHandle.of(engine.instance, runbook)
        try:
            review(engine, handle)
            turn = due(handle)
            if turn and (_drive(turn.details).attended_until or now) <= now:
                with engine.write() as ctx:
                    queue(ctx, turn, requester=None)
        except WatchbillError as error:
            if error.code != LOST_RACE:
                logger.warning("Runbook %s cannot be driven now. %s", runbook.run_id, error.message)


def review(engine: Engine, handle: RunbookHandle) -> None:
    """Deal with a turn that has ended, and wind the drive up if its runbook has."""
    details = handle.get()
    drive = _drive(details)
    if drive.turn:
        with handle.instance.ledger.read() as tx:
            is_live = bool(tasks.by_id(tx, [drive.turn]))
            ended = history.ended(tx, 1, run_id=drive.turn)
        if is_live and details.runbook.state in ENDED:
            with engine.write() as ctx:
                tasks.stop_putting_off(ctx.tx, [drive.automation_id])
        if is_live or details.checking:
            return
        _settle(handle, details, ended[0] if ended else None)
        details = handle.get()
    if details.runbook.state in ENDED and _drive(details).is_on:
        _wind_up(engine, handle, details)


def due(handle: RunbookHandle) -> Due | None:
    details = handle.get()
    runbook, drive = details.runbook, _drive(details)
    with handle.instance.ledger.read() as tx:
        must_wait = halt.current(tx) is not None or tx.now < (drive.not_before or tx.now)
        live = tasks.of_automations(tx, [drive.automation_id])  # Such as one that was just stopped.
    is_busy = live or drive.turn or details.checking or runbook.state in ENDED
    if must_wait or is_busy or not has_work(details):
        return None
    return Due(handle, details, _mark(handle, details) if runbook.decision is None else "")


def has_work(details: RunbookDetails) -> bool:
    """Whether the drive has more to do before the owner is needed."""
    runbook, drive = details.runbook, _drive(details)
    is_waiting = runbook.state in PAUSED and not needs_draft(runbook, drive)
    return drive.is_on and (drive.turn is not None or not is_waiting)


def needs_draft(runbook: Runbook, drive: Drive) -> bool:
    """One turn is given to each request for a revision."""
    return runbook.awaits_draft and drive.drafted_at != runbook.generation


def queue(ctx: WriteContext, turn: Due, requester: str | None) -> str:
    runbook, drive = turn.details.runbook, _drive(turn.details)
    _require_unchanged(ctx.tx, turn.details)
    if runbook.resolution and runbook.resolution.decision == drive.asking_for_more:
        granted = runbook.resolution.choice == after_turn.MORE
        drive = drive.but(allowances=drive.allowances + granted, asking_for_more=None)
    sealed = automation.fund(ctx, drive, runbook)
    run_id = requests.submit(
        ctx,
        sealed.definition,
        sealed.digest,
        trigger=Trigger.RUNBOOK,
        mode=Mode.PRODUCTION,
        requester=requester,
    )
    queued = drive.but(
        turn=run_id,
        mark=turn.mark,
        attended_until=ctx.tx.now if requester else None,
        drafted_at=runbook.generation if runbook.awaits_draft else None,
    )
    store.save_drive(ctx.tx, runbook.key, queued)
    return run_id


def _settle(handle: RunbookHandle, details: RunbookDetails, run: Run | None) -> None:
    """`run` is None for a turn that was skipped, as under the pause of a runbook around it."""
    runbook, drive, config = details.runbook, _drive(details), handle.config
    now = handle.instance.clock.now()
    is_working = runbook.state is State.EXECUTING
    pause = None
    if run:
        progressed = not is_working or _mark(handle, details) != drive.mark
        drive = after_turn.count(drive, run, progressed=progressed, now=now)
        pause = after_turn.pause_after(drive, run) if is_working and drive.is_on else None
    else:
        drive = drive.but(not_before=now + after_turn.AFTER_A_SKIP)
    drive = drive.but(last_turn=run.run_id if run else None)
    paused = pauses.prepare(handle, details, pause) if pause else None
    if drive.attended_until:
        drive = drive.but(attended_until=(drive.not_before or now) + config.scheduler.task_lease)
    with _change(handle, details) as tx:
        if paused and paused.decision:
            pauses.put(tx, handle, details, paused, ACTOR)
            drive = drive.but(idle=0, not_before=None, asking_for_more=paused.decision.id)
        elif runbook.awaits_draft and drive.drafted_at == runbook.generation:
            text = f"{messages.no_draft(drive)}\n{messages.briefing(runbook, driven=True)}"
            notices.post(tx, config, details, runbook, Event.AWAITING_INSTRUCTION, text)
        store.save_drive(tx, handle.key, drive.but(turn=None))
    handle.publish()


def _wind_up(engine: Engine, handle: RunbookHandle, details: RunbookDetails) -> None:
    runbook, drive = details.runbook, _drive(details)
    closed = worktree.close(handle, details) if runbook.worktree else None
    branch = closed.left.branch.name if closed and closed.left.branch else None
    with _change(handle, details) as tx:
        if closed:
            words = worktree.offer(tx, handle, details, closed)
            saved = runbook.but(generation=runbook.generation + 1)  # For a notice's id of its own.
            notices.post(tx, handle.config, details, saved, Event.WORKTREE_CLOSED, words)
        automation.retire(engine.within(tx), drive)
        store.save_drive(tx, handle.key, drive.but(is_on=False, branch=branch))
    handle.files.forget()
    handle.publish()


def _mark(handle: RunbookHandle, details: RunbookDetails) -> str:
    """Changes with any file, a verified milestone, a check that newly passes, or a revision."""
    files = None
    with suppress(Refused):  # The turn will say what is wrong with the workspace.
        files = handle.files.snapshot().digest
    passing = sorted(name for name, evidence in details.latest.items() if evidence.passed)
    return digest([files, details.runbook.revision, details.runbook.verified, passing])


@contextmanager
def _change(handle: RunbookHandle, seen: RunbookDetails) -> Iterator[Tx]:
    with handle.instance.ledger.write() as tx:
        _require_unchanged(tx, seen)
        yield tx


def _require_unchanged(tx: Tx, seen: RunbookDetails) -> None:
    key = seen.runbook.key
    if (store.find(tx, key), store.drive(tx, key)) != (seen.runbook, seen.drive):
        message = f"Another process moved runbook {seen.runbook.run_id} on meanwhile."
        raise Refused(LOST_RACE, message, "Read its status, and go on from there.")


def _drive(details: RunbookDetails) -> Drive:
    assert details.drive is not None
    return details.drive
