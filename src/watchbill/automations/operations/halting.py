"""The owner's halt, which stops this machine's work whatever state the ledger is in."""

from contextlib import suppress

from watchbill.automations.definitions import applied
from watchbill.automations.dispatch import requests
from watchbill.automations.dispatch.materialise import write_off
from watchbill.automations.engine import Engine
from watchbill.automations.events import files
from watchbill.automations.remote import queues
from watchbill.automations.runs import tasks
from watchbill.automations.states import Skip
from watchbill.base import processes
from watchbill.base.errors import BadInput, WatchbillError
from watchbill.base.home import Home
from watchbill.ledger import Ledger, LedgerLost, LedgerUnavailable, duty, holders
from watchbill.policy import halt as emergency
from watchbill.policy.halt import Halt

MAX_REASON_LENGTH = 1000


def halt(engine: Engine, reason: str) -> Halt:
    home, ledger = engine.instance.home, engine.instance.ledger
    try:
        reason = engine.instance.secrets().redact(reason)[:MAX_REASON_LENGTH] if reason else ""
    except BadInput:  # Nothing may stand in the way of a halt.
        reason = "The reason was left out, because secrets.env cannot be read."
    is_requested = emergency.request(home, reason)
    try:
        with engine.write() as ctx:
            stop = requests.stop_everything(ctx, reason)
    except LedgerUnavailable as error:
        if holder := ledger.lock_holder():
            processes.stop_commands_of(holder.pid)
        if not is_requested:
            raise
        if ledger.file is None or isinstance(error, LedgerLost):
            raise _only_here(error) from error
        return Halt(engine.instance.clock.now(), reason, unrecorded=str(error))
    finally:
        _stop_for_the_frozen(ledger)
    emergency.forget_request(home)
    queues.tell_workers(engine)
    return stop


def halt_unopened(home: Home, error: WatchbillError) -> WatchbillError:
    """For a home that this `error` kept from opening. Returns what to tell the owner."""
    return _only_here(error) if emergency.request(home, "") else error


def unhalt(engine: Engine) -> bool:
    with engine.write() as ctx:
        requests.take_up_halt(ctx, engine.instance.home)
        emergency.forget_request(engine.instance.home)  # Under the lock, or it would halt again.
        if emergency.current(ctx.tx):
            # With no daemon to skip them, the slots of the halt would now count as misfires.
            due = applied.due(ctx.tx, ctx.tx.now, None)
            write_off(ctx, due, ctx.tx.now, Skip.HALTED)
        was_halted = emergency.lift(ctx.tx)
    files.take_note_afresh(engine)
    return was_halted


def _stop_for_the_frozen(ledger: Ledger) -> None:
    """A frozen daemon, or a run after Ctrl-Z, cannot obey. Its commands are not frozen with it."""
    with suppress(LedgerUnavailable):
        with ledger.read() as tx:
            daemon = duty.current(tx).local_pid
            active = {task.id for task in tasks.where(tx) if task.is_active}
        for pid in {daemon, *processes.at_work_on(active)}:
            if pid and (process := holders.find(pid)) and process.is_frozen:
                processes.stop_commands_of(pid)


def _only_here(error: WatchbillError) -> WatchbillError:
    message = (
        f"{error.message} Work on this machine is being stopped all the same. Other machines go on"
        " until the halt is in the ledger."
    )
    return type(error)(error.code, message, f"{error.remedy}\nThen run `watchbill halt` again.")
