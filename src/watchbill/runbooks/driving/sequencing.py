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
from watchbill.automations.write_context import Step
from watchbill.base.digests import digest
from watchbill.base.errors import Refused, WatchbillError
from watchbill.ledger import Tx
from watchbill.policy import halt
from watchbill.runbooks import store
from watchbill.runbooks.driving import after_turn, automation, worktree
from watchbill.runbooks.model import messages
from watchbill.runbooks.model.drive import Drive
from watchbill.runbooks.model.runbook import Dossier, Runbook
from watchbill.runbooks.model.states import ENDED, PAUSED, State
from watchbill.runbooks.operations import notices, pauses
from watchbill.runbooks.operations.handle import Binder
from watchbill.runbooks.operations.notices import Event

logger = logging.getLogger(__name__)

ACTOR = f"system:{automation.KEEPER.name}"
LOST_RACE = "stale-call"


@dataclass(frozen=True)
class Due:
    """A turn that may be queued, with what was read to decide so."""

    binder: Binder
    dossier: Dossier
    mark: str


def tend(engine: Engine) -> None:
    """The daemon's chore. One drive's trouble holds up no other."""
    with engine.station.ledger.read() as tx:
        driven, now = store.driven(tx), tx.now
    for runbook, drive in driven:
        if runbook.state in PAUSED and not drive.turn and not needs_draft(runbook, drive):
            continue
        binder = Binder.of(engine.station, runbook)
        try:
            review(engine, binder)
            turn = due(binder)
            if turn and (_drive(turn.dossier).attended_until or now) <= now:
                with engine.step() as step:
                    queue(step, turn, attendant=None)
        except WatchbillError as error:
            if error.code != LOST_RACE:
                logger.warning("Runbook %s cannot be driven now. %s", runbook.run_id, error.message)


def review(engine: Engine, binder: Binder) -> None:
    """Deal with a turn that has ended, and wind the drive up if its runbook has."""
    dossier = binder.get()
    drive = _drive(dossier)
    if drive.turn:
        with binder.station.ledger.read() as tx:
            is_live = bool(tasks.by_id(tx, [drive.turn]))
            ended = history.ended(tx, 1, run_id=drive.turn)
        if is_live or dossier.checking:
            return
        _settle(binder, dossier, ended[0] if ended else None)
        dossier = binder.get()
    if dossier.runbook.state in ENDED and _drive(dossier).is_on:
        _wind_up(engine, binder, dossier)


def due(binder: Binder) -> Due | None:
    dossier = binder.get()
    runbook, drive = dossier.runbook, _drive(dossier)
    with binder.station.ledger.read() as tx:
        must_wait = halt.current(tx) is not None or tx.now < (drive.not_before or tx.now)
        live = tasks.of_automations(tx, [drive.automation_id])  # Such as one that was just stopped.
    is_busy = live or drive.turn or dossier.checking or runbook.state in ENDED
    if must_wait or is_busy or not has_work(dossier):
        return None
    return Due(binder, dossier, _mark(binder, dossier) if runbook.decision is None else "")


def has_work(dossier: Dossier) -> bool:
    """Whether the drive has more to do before the owner is needed."""
    runbook, drive = dossier.runbook, _drive(dossier)
    is_waiting = runbook.state in PAUSED and not needs_draft(runbook, drive)
    return drive.is_on and (drive.turn is not None or not is_waiting)


def needs_draft(runbook: Runbook, drive: Drive) -> bool:
    """One turn is given to each request for a revision."""
    return runbook.awaits_draft and drive.drafted_at != runbook.generation


def queue(step: Step, turn: Due, attendant: str | None) -> str:
    runbook, drive = turn.dossier.runbook, _drive(turn.dossier)
    _require_unchanged(step.tx, turn.dossier)
    if runbook.resolution and runbook.resolution.decision == drive.asking_for_more:
        granted = runbook.resolution.choice == after_turn.MORE
        drive = drive.but(allowances=drive.allowances + granted, asking_for_more=None)
    sealed = automation.fund(step, drive, runbook)
    run_id = requests.submit(
        step,
        sealed.definition,
        sealed.digest,
        trigger=Trigger.RUNBOOK,
        mode=Mode.PRODUCTION,
        attendant=attendant,
    )
    queued = drive.but(
        turn=run_id,
        mark=turn.mark,
        attended_until=step.tx.now if attendant else None,
        drafted_at=runbook.generation if runbook.awaits_draft else None,
    )
    store.save_drive(step.tx, runbook.key, queued)
    return run_id


def _settle(binder: Binder, dossier: Dossier, run: Run | None) -> None:
    """`run` is None for a turn that was skipped, as under the pause of a runbook around it."""
    runbook, drive, config = dossier.runbook, _drive(dossier), binder.config
    now = binder.station.clock.now()
    is_working = runbook.state is State.EXECUTING
    pause = None
    if run:
        progressed = not is_working or _mark(binder, dossier) != drive.mark
        drive = after_turn.count(drive, run, progressed=progressed, now=now)
        pause = after_turn.pause_after(drive, run) if is_working and drive.is_on else None
    else:
        drive = drive.but(not_before=now + after_turn.AFTER_A_SKIP)
    paused = pauses.prepare(binder, dossier, pause) if pause else None
    if drive.attended_until:
        drive = drive.but(attended_until=(drive.not_before or now) + config.scheduler.task_lease)
    with _change(binder, dossier) as tx:
        if paused and paused.decision:
            pauses.put(tx, binder, dossier, paused, ACTOR)
            drive = drive.but(idle=0, not_before=None, asking_for_more=paused.decision.id)
        elif runbook.awaits_draft and drive.drafted_at == runbook.generation:
            why = f"`watchbill history {drive.automation_id}` shows why."
            choices = messages.briefing(runbook, driven=True)
            text = f"The agent drafted no revision. {why}\n{choices}"
            notices.post(tx, config, dossier, runbook, Event.AWAITING_INSTRUCTION, text)
        store.save_drive(tx, binder.key, drive.but(turn=None))
    binder.publish()


def _wind_up(engine: Engine, binder: Binder, dossier: Dossier) -> None:
    runbook, drive = dossier.runbook, _drive(dossier)
    left = worktree.close(runbook) if runbook.worktree else None
    with _change(binder, dossier) as tx:
        automation.retire(engine.within(tx), drive)
        store.save_drive(tx, binder.key, drive.but(is_on=False, branch=left and left.branch))
        if left:
            saved = runbook.but(generation=runbook.generation + 1)  # For a notice's id of its own.
            notices.post(tx, binder.config, dossier, saved, Event.WORKTREE_CLOSED, left.words)
    binder.files.forget()
    binder.publish()


def _mark(binder: Binder, dossier: Dossier) -> str:
    """Changes with any file, a verified milestone, a check that newly passes, or a revision."""
    files = None
    with suppress(Refused):  # The turn will say what is wrong with the workspace.
        files = binder.files.snapshot().digest
    passing = sorted(name for name, evidence in dossier.latest.items() if evidence.passed)
    return digest([files, dossier.runbook.revision, dossier.runbook.verified, passing])


@contextmanager
def _change(binder: Binder, seen: Dossier) -> Iterator[Tx]:
    with binder.station.ledger.write() as tx:
        _require_unchanged(tx, seen)
        yield tx


def _require_unchanged(tx: Tx, seen: Dossier) -> None:
    key = seen.runbook.key
    if (store.find(tx, key), store.drive(tx, key)) != (seen.runbook, seen.drive):
        message = f"Another process moved runbook {seen.runbook.run_id} on meanwhile."
        raise Refused(LOST_RACE, message, "Read its status, and go on from there.")


def _drive(dossier: Dossier) -> Drive:
    assert dossier.drive is not None
    return dossier.drive
