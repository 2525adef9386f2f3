"""The owner's side of a drive: giving the orders, standing by while it works, and ending it."""

import threading
from collections.abc import Callable, Mapping

from watchbill.automations.definitions.definition import Definition
from watchbill.automations.engine import Engine
from watchbill.automations.runs.history import FullRun
from watchbill.automations.scheduler import reaping
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.automations.states import Skip
from watchbill.automations.views import following
from watchbill.base import unattended
from watchbill.base.errors import BadInput, Refused
from watchbill.base.userfiles import Source
from watchbill.policy import audit, halt
from watchbill.runbooks import store
from watchbill.runbooks.driving import automation, sequencing, worktree
from watchbill.runbooks.model import status
from watchbill.runbooks.model.drive import Drive, Orders
from watchbill.runbooks.model.requests import Pause
from watchbill.runbooks.model.runbook import RunbookDetails
from watchbill.runbooks.model.states import ENDED, State
from watchbill.runbooks.model.status import Status
from watchbill.runbooks.operations import pauses, start
from watchbill.runbooks.operations.handle import RunbookHandle

_TOTALS = frozenset({"max_turns", "max_tokens", "max_cost"})
_POLL_SECONDS = 0.5


def order(
    engine: Engine, handle: RunbookHandle, given: Mapping[str, object], *, in_worktree: bool = False
) -> Definition | None:
    """Begin the runbook if need be, and have it driven. Orders not given stay as they were.

    Returns what each turn will run, or None if the runbook has ended under an earlier drive.
    """
    unattended.require_owner("drive a runbook")
    with engine.write() as ctx:
        halt.require_lifted(ctx.tx)
        reaping.reap_if_no_daemon(ctx)
    details = handle.read()
    if details.runbook.state in ENDED:
        if details.drive:
            return None
        message = f"Runbook {handle.run_id} is {details.runbook.state.words}."
        raise Refused("wrong-state", message, status.next_step(details))
    orders, definition = resolve(engine, handle, given, in_worktree=in_worktree)
    if details.runbook.state is State.DEFINING:
        start.begin(handle)
    if in_worktree:
        _move_to_worktree(handle)
    with engine.write() as ctx:
        runbook = store.find(ctx.tx, handle.key)
        assert runbook is not None
        drive = store.drive(ctx.tx, handle.key) or Drive(orders=orders, automation_id=definition.id)
        if given.keys() & _TOTALS:
            drive = drive.but(allowances=1, asking_for_more=None)
        # The command that gives the orders has the first claim on the next turn.
        until = None if drive.turn else ctx.tx.now + ctx.config.scheduler.task_lease
        ordered = drive.but(orders=orders, is_on=True, not_before=None, attended_until=until)
        store.save_drive(ctx.tx, handle.key, ordered)
        store.record(ctx.tx, audit.OWNER, "drive", runbook, definition.id)
        return automation.install(ctx, definition, runbook).definition


def resolve(
    engine: Engine, handle: RunbookHandle, given: Mapping[str, object], *, in_worktree: bool
) -> tuple[Orders, Definition]:
    """What those orders would come to. It refuses bad ones, and changes nothing."""
    details = handle.read()
    orders = _amended(details.drive.orders if details.drive else Orders(), given)
    definition = automation.define(engine, details.runbook, orders)
    if in_worktree and not details.runbook.worktree:
        worktree.starting_commit(handle)
    return orders, definition


def hand_over(handle: RunbookHandle) -> Status:
    """Leave the next turn to the daemon."""
    with handle.instance.ledger.write() as tx:
        if drive := store.drive(tx, handle.key):
            store.save_drive(tx, handle.key, drive.but(attended_until=None))
    return handle.publish()


def stop(engine: Engine, handle: RunbookHandle) -> Status:
    """End the driving, and any turn. The runbook, and its worktree, stay as they are."""
    unattended.require_owner("stop driving a runbook")
    runbook = handle.get().runbook
    with engine.write() as ctx:
        drive = store.drive(ctx.tx, handle.key)
        if drive is None or not drive.is_on:
            message = f"Runbook {handle.run_id} is not being driven."
            raise Refused("not-driven", message, "There is nothing to stop.")
        automation.retire(ctx, drive)
        store.save_drive(ctx.tx, handle.key, drive.but(is_on=False, turn=None))
        store.record(ctx.tx, audit.OWNER, "stop-driving", runbook)
    return handle.publish()


class Driver:
    """Runs a drive's turns in this process, until the runbook ends or needs its owner.

    A turn that another process has is waited for.
    """

    def __init__(
        self,
        engine: Engine,
        handle: RunbookHandle,
        on_turn: Callable[[FullRun], None] = lambda run: None,
        on_wait: Callable[[RunbookDetails], None] = lambda details: None,
        on_step: following.OnStep | None = None,
    ) -> None:
        self._engine = engine
        self._handle = handle
        self._on_turn = on_turn
        self._on_wait = on_wait
        self._on_step = on_step
        self._coordinator: Coordinator | None = None
        self._stopping = False

    def stop(self) -> None:
        """End the turn with no grace, and pause the runbook. Safe in a signal handler."""
        self._stopping = True
        if coordinator := self._coordinator:
            coordinator.stop()
            coordinator.stop()

    def run(self) -> Status:
        try:
            while self._goes_on():
                pass
            if self._stopping:
                self._pause()
        finally:
            left = hand_over(self._handle)
        return left

    def _goes_on(self) -> bool:
        try:
            sequencing.review(self._engine, self._handle)
            details = self._handle.get()
            if self._stopping or not sequencing.has_work(details):
                return False
            if turn := sequencing.due(self._handle):
                self._run_in_foreground(turn)
            else:
                self._wait(details)
        except Refused as refusal:
            if refusal.code != sequencing.LOST_RACE:
                raise
        return True

    def _run_in_foreground(self, turn: sequencing.Due) -> None:
        assert turn.details.drive is not None
        try:
            with following.reporting(self._engine.instance.ledger, self._on_step) as begin:
                self._coordinator = Coordinator(self._engine, begin)
                if self._stopping:
                    return
                run = self._coordinator.run_in_foreground(
                    turn.details.drive.automation_id,
                    lambda ctx, requester: sequencing.queue(ctx, turn, requester),
                )
        except Refused as refusal:
            if refusal.code not in set(Skip):  # After a skip, the next review finds the cause.
                raise
        else:
            self._on_turn(run)

    def _wait(self, details: RunbookDetails) -> None:
        with self._engine.write() as ctx:
            halt.require_lifted(ctx.tx)
            reaping.reap_if_no_daemon(ctx)
        self._on_wait(details)
        self._handle.instance.clock.wait(threading.Event(), _POLL_SECONDS)

    def _pause(self) -> None:
        """Otherwise the daemon would take the work up again, against the owner's evident wish."""
        details = self._handle.get()
        if details.runbook.state in (State.EXECUTING, State.FINISHING):
            request = Pause(reason="`watchbill runbook drive` was interrupted.")
            paused = pauses.prepare(self._handle, details, request)
            with self._handle.change(details.runbook) as tx:
                pauses.put(tx, self._handle, details, paused, audit.OWNER)


def _amended(before: Orders, given: Mapping[str, object]) -> Orders:
    if "budget" in given and given.keys() & _TOTALS:
        message = "--budget takes the place of --max-turns, --max-tokens and --max-cost."
        raise BadInput("usage", message, "Give the one or the others.")
    kept = before.model_dump()
    if given.keys() & _TOTALS:
        del kept["budget"]
    if "budget" in given:
        kept = {key: value for key, value in kept.items() if key not in _TOTALS}
    return Source("the command line").validate(Orders, {**kept, **given})


def _move_to_worktree(handle: RunbookHandle) -> None:
    details = handle.read()
    if details.runbook.worktree:
        return
    if details.checking or (details.drive and details.drive.turn):
        message = f"Work on runbook {handle.run_id} is under way in the checkout."
        raise Refused("work-under-way", message, "Pause it first, or leave --worktree out.")
    moved = details.runbook.but(worktree=worktree.create(handle))
    with handle.change(details.runbook) as tx:
        store.save(tx, handle.config, moved)
