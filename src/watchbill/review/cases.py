"""One run's work, while this process alone may act on it.

Whoever approves, rejects, pushes or undoes holds a lock on the repository, and reads the ledger
only once it has that. No transaction is open while git runs. Git is changed first and the ledger
second, so each case begins by catching up with what git shows: that finishes what a crash cut
short, and is also how a merge by hand is noticed.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from watchbill.automations.definitions import store as definitions
from watchbill.automations.definitions.definition import Definition
from watchbill.automations.engine import Engine
from watchbill.automations.runs import history, journal, results
from watchbill.automations.write_context import WriteContext
from watchbill.base import git
from watchbill.base.digests import derive_id
from watchbill.base.errors import Refused
from watchbill.base.locks import locked
from watchbill.changes import keeping, store
from watchbill.changes.decisions import WorkState
from watchbill.changes.landing import branches
from watchbill.changes.work import Work
from watchbill.learning import judging, verdicts
from watchbill.learning.states import Verdict
from watchbill.policy import audit, owners
from watchbill.policy.proposals import ProposalState
from watchbill.review import notices
from watchbill.review.sighting import News, Sighting

WATCHBILL = "watchbill"

_LAST_WRITES = timedelta(seconds=2)
"""How long after its last step a killed run may still have written."""


@dataclass
class Case(Sighting):
    engine: Engine

    @cached_property
    def definition(self) -> Definition:
        with self.engine.instance.ledger.read() as tx:
            found = definitions.load(tx, [self.work.definition])
        if not found:
            message = f"The stored definition of {self.work.job} is damaged."
            raise Refused("definition-unreadable", message, "Merge or reject the work by hand.")
        return found[self.work.definition]

    @contextmanager
    def writing(self) -> Iterator[WriteContext]:
        with self.engine.write() as ctx:
            yield ctx
            self.held = store.get(ctx.tx, self.work.run_id)

    def note(self, **progress: object) -> None:
        with self.writing() as ctx:
            store.note(ctx.tx, self.work.run_id, **progress)

    def settle(self, state: WorkState, reason: str | None = None, actor: str = audit.OWNER) -> None:
        """End its wait, its proposal and its verdict together."""
        with self.writing() as ctx:
            if state is not WorkState.DROPPED and not store.is_offered(ctx.tx, self.held):
                store.offer(ctx.tx, self.work)  # So that every decision has its proposal.
            store.settle(ctx.tx, store.get(ctx.tx, self.work.run_id), state, reason, actor=actor)
            if state is WorkState.LANDED:
                self._judge(ctx, Verdict.ACHIEVED, None)
            elif state is WorkState.REJECTED:
                self._judge(ctx, Verdict.NOT_ACHIEVED, reason)

    def settle_as_undone(self) -> None:
        with self.writing() as ctx:
            run_id, reason = self.work.run_id, self.held.progress.reason
            if self.held.state is not WorkState.UNDONE:
                store.move(ctx.tx, run_id, WorkState.UNDONE)
            store.close_calls(ctx.tx, self.held, ProposalState.REJECTED, reason)
            event = audit.Event(audit.OWNER, "undo", f"run:{run_id}", "done", reason or "")
            audit.record(ctx.tx, [event])
            self._judge(ctx, Verdict.NOT_ACHIEVED, reason)

    def catch_up(self) -> None:
        if self.held.state is WorkState.INTERRUPTED:
            self._rescue()
            return
        match self.news():
            case News.LANDED:
                self.settle(WorkState.LANDED)
            case News.MERGED_BY_HAND:
                self.note(landing=None)
                self.settle(WorkState.LANDED, "It was merged by hand.")
            case News.BRANCH_DELETED:
                self._drop("Its branch was deleted.")
            case News.TAKEN_BACK:
                self._drop("It was merged, and has been taken back since.")
            case News.UNDONE:
                self.settle_as_undone()

    def _drop(self, reason: str) -> None:
        """The owner may not have meant its held calls to go too."""
        left_out = [f"Call {c.number}, {c.tool}, was left out." for c in self.held.waiting_calls]
        if left_out:
            definition, text = self.definition, "\n".join([reason, *left_out])
            with self.writing() as ctx:
                notices.tell(ctx, definition, self.work, "dropped", text)
        self.settle(WorkState.DROPPED, reason, WATCHBILL)

    def _rescue(self) -> None:
        instance, run_id = self.engine.instance, self.work.run_id
        with instance.ledger.read() as tx:
            steps = [line.at for line in journal.read(tx, run_id)]
            last_seen = max(steps, default=history.brief(tx, run_id).started_at or tx.now)
        left = keeping.rescue(instance.home, run_id, self.work.job, last_seen + _LAST_WRITES)
        if left is None:
            return
        left = left.model_validate(instance.secrets().redact(left.model_dump()))
        state = WorkState.LANDED if left.edits else WorkState.DROPPED
        if left.branch or (left.edits and self.work.checks):
            state = WorkState.WAITING
        with self.writing() as ctx:
            if left.is_something:
                results.amend(ctx.tx, run_id, **dict(left))
            work = self.work.but(**dict(left))
            store.move(ctx.tx, run_id, state, work=work)
            store.update(ctx.tx, run_id, due_at=None)

    def _judge(self, ctx: WriteContext, verdict: Verdict, comment: str | None) -> None:
        run_id = self.work.last_turn if self.work.is_runbook else self.work.run_id
        if run_id is None or owners.current(ctx.tx).revoked:
            return
        run = verdicts.judgeable(ctx.tx, run_id)
        judging.give(ctx, run, verdict, (comment or "")[: verdicts.MAX_COMMENT_LENGTH], None)


@contextmanager
def opened(engine: Engine, work: Work, *, wait: bool = True) -> Iterator[Case]:
    """Without `wait`, raises `BlockingIOError` while another process acts on the repository."""
    place = Path(work.workspace)
    with suppress(git.GitFailed):
        place = branches.common_folder(git.top_of(place))
    with locked(engine.instance.home.folder("locks") / derive_id(ascii(place)), wait=wait):
        with engine.instance.ledger.read() as tx:
            case = Case(store.get(tx, work.run_id), engine)
        yield case
