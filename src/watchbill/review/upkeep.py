"""What Watchbill does about work by itself: rescuing it, pushing it, noticing a merge, tidying up.

Each step can be repeated. One that fails is tried again after as long as the work has been waiting
for it, and the owner is told once.
"""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta

from watchbill.automations.engine import Engine
from watchbill.base.errors import Refused
from watchbill.changes import store
from watchbill.changes.decisions import WorkState
from watchbill.changes.landing import branches
from watchbill.changes.store import Held
from watchbill.config.automations import Land
from watchbill.policy import halt
from watchbill.review import cases, lookup, notices, publishing
from watchbill.review.cases import Case

logger = logging.getLogger(__name__)

_SOONEST, _LATEST = timedelta(seconds=30), timedelta(hours=1)


def tend(engine: Engine) -> None:
    with engine.instance.ledger.read() as tx:
        due = store.due(tx)
    _for_each(engine, due, attend)


def notice_merges(engine: Engine) -> None:
    """Catch up with what can be seen on this machine."""

    def look(case: Case) -> None:
        case.catch_up()
        is_settled = case.held.state is not WorkState.WAITING
        if case.work.land is Land.MERGE or (is_settled and not case.held.progress.push):
            attend(case)

    with engine.instance.ledger.read() as tx:
        batch = [*store.interrupted(tx), *store.waiting(tx)]
    _for_each(engine, batch, look)


def ask_remotes(engine: Engine) -> None:
    def ask(case: Case) -> None:
        if case.held.state is WorkState.WAITING:
            publishing.ask_remote(case)
            attend(case)

    with engine.instance.ledger.read() as tx:
        waiting = [] if halt.current(tx) else store.waiting(tx)
    on_remotes = (h for h in waiting if h.progress.push or (h.work.base and h.work.base.remote))
    _for_each(engine, on_remotes, ask)


def attend(case: Case) -> None:
    """Do what is due for it."""
    with case.engine.instance.ledger.read() as tx:
        is_halted, now = halt.current(tx) is not None, tx.now
    if case.held.due_at is None or case.held.due_at > now:
        return
    problem, is_done = None, False
    definition = case.definition
    try:
        case.catch_up()
        is_done = _do_due(case, is_halted)
    except (Refused, OSError) as error:
        problem = case.engine.instance.secrets().redact(str(error))
    with case.writing() as ctx:
        wait = min(max(now - case.held.changed_at, _SOONEST), _LATEST) if problem else _SOONEST
        store.update(ctx.tx, case.work.run_id, due_at=None if is_done else ctx.tx.now + wait)
        store.note(ctx.tx, case.work.run_id, problem=problem)
        if problem:
            notices.tell(ctx, definition, case.work, f"{case.held.state}-stuck", problem)


def _do_due(case: Case, is_halted: bool) -> bool:
    work, state = case.work, case.held.state
    if state is WorkState.INTERRUPTED:
        return False
    if work.is_plain_edit:
        _let_earlier_stand(case)
    if state is WorkState.WAITING:
        _drop_replaced(case)
    if work.branch is None:
        return True
    if state is WorkState.WAITING:
        if work.land is Land.MERGE or work.unverified:
            return True
        if not case.is_here:
            raise lookup.not_here(work)
        if not is_halted:
            publishing.publish(case)
        return not is_halted
    if case.is_here:
        branches.remove(case.repository, work.branch, work.ref)
    if case.held.progress.push and not is_halted:
        publishing.withdraw(case)
    return not (case.held.progress.push and is_halted)


def _let_earlier_stand(case: Case) -> None:
    """So a job that works in place has one row in `pending` at most."""
    reason = f"Its changes stay. Run {case.work.short_id} has worked there since."
    with case.writing() as ctx:
        for older in store.followed(ctx.tx, case.held):
            store.let_stand(ctx.tx, older, reason, actor=cases.WATCHBILL)


def _drop_replaced(case: Case) -> None:
    """They are in the same repository, so its lock covers them too."""
    for find, did in ((store.taken_over, "continues it"), (store.repeated, "made the same change")):
        with case.engine.instance.ledger.read() as tx:
            replaced = [Case(each, case.engine) for each in find(tx, case.held)]
        for older in replaced:
            older.settle(WorkState.DROPPED, f"Run {case.work.short_id} {did}.", cases.WATCHBILL)
            attend(older)


def _for_each(engine: Engine, batch: Iterable[Held], act: Callable[[Case], None]) -> None:
    for held in batch:
        try:
            with suppress(BlockingIOError), cases.opened(engine, held.work, wait=False) as case:
                act(case)
        except (Refused, OSError) as error:
            said = engine.instance.secrets().redact(str(error))
            logger.warning("The work of %s cannot be looked at now. %s", held.work.short_id, said)
