"""The public `Watchbill` class. Each method is one operation, which the commands call too."""

import builtins
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Protocol, TypeVar

from watchbill.app import backups, decisions, health, pruning
from watchbill.app.assembly import assemble
from watchbill.app.daemon import Daemon
from watchbill.app.health import Health
from watchbill.app.proposal_views import ProposalView
from watchbill.app.read_only import ReadOnlyWatchbill
from watchbill.automations.definitions.files import Written
from watchbill.automations.definitions.routines import Routine, RoutineRun
from watchbill.automations.incidents import incidents
from watchbill.automations.operations import applying, backfill, halting, owner
from watchbill.automations.operations.applying import Applied
from watchbill.automations.operations.backfill import Backfill, Backfilled, BackfillPlan, Time
from watchbill.automations.runs import history, memory
from watchbill.automations.runs.history import FullRun, Run
from watchbill.automations.runs.memory import Memory
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.automations.states import AutomationState
from watchbill.automations.views import following
from watchbill.automations.views.following import OnStep
from watchbill.automations.views.summaries import Summary
from watchbill.base.clock import Clock
from watchbill.base.durations import parse_duration
from watchbill.base.errors import BadInput
from watchbill.base.interrupts import stopping_on_signals
from watchbill.base.unattended import require_owner
from watchbill.delivery import inbox
from watchbill.delivery.inbox import InboxMessage
from watchbill.learning import judging
from watchbill.learning.verdicts import JudgedFullRun, Standing
from watchbill.policy.halt import Halt
from watchbill.review import notices, upkeep
from watchbill.review.undoing import Undone

Function = TypeVar("Function", bound=Callable[[RoutineRun], object])


class _Stoppable(Protocol):
    def stop(self) -> None: ...


Worker = TypeVar("Worker", bound=_Stoppable)


class Watchbill(ReadOnlyWatchbill):
    """One open home. Its methods may be called from any thread. Ids may be unique prefixes."""

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        clock: Clock | None = None,
        forgiving: bool = False,
    ) -> None:
        """Open `home`, or else `$WATCHBILL_HOME` or the default. Tests may replace the clock.

        When `forgiving`, the last good `config.toml` stands in for a broken one.
        """
        super().__init__(home, clock=clock, forgiving=forgiving)
        self._assembly = assemble(self._instance)
        self._engine = self._assembly.engine
        self._workers: set[_Stoppable] = set()

    def close(self) -> None:
        self._assembly.close()

    # Defining

    def routine(
        self,
        id: str,
        *,
        version: int = 1,
        catalog_digest: str | None = None,
        supports_preview: bool = False,
    ) -> Callable[[Function], Function]:
        """Register a sync or async function, which is called with a `RoutineRun`."""

        def register(function: Function) -> Function:
            routine = Routine(id, version, function, catalog_digest, supports_preview)
            self._engine.routines.register(routine)
            return function

        return register

    def apply(
        self, *automations: Written, dry_run: bool = False, prune: bool = False
    ) -> builtins.list[Applied]:
        """Apply dicts, files or folders: all of them, or none.

        `prune` also deletes what came from one of the folders, and is gone from it.
        """
        require_owner("apply an automation")
        return applying.apply(self._engine, automations, dry_run=dry_run, prune=prune)

    def pause(self, id: str, *, expected_version: int | None = None) -> Summary:
        return self._set_state(id, AutomationState.PAUSED, expected_version)

    def resume(self, id: str, *, expected_version: int | None = None) -> Summary:
        return self._set_state(id, AutomationState.ACTIVE, expected_version)

    def delete(self, id: str, *, expected_version: int | None = None) -> Summary:
        return self._set_state(id, AutomationState.DELETED, expected_version)

    # Running

    def run(
        self,
        target: Written | None = None,
        *,
        preview: bool = False,
        dry_run: bool = False,
        like: str | None = None,
        continues: str | None = None,
        say: str | None = None,
        on_step: OnStep | None = None,
    ) -> JudgedFullRun:
        """Run an applied id, a file or a dict now, in this process, and deliver its result.

        `like` and `continues` are ids of earlier runs, whose job is the default target.
        `on_step` is called, on another thread, with each line of its journal.
        """
        require_owner("start a run")
        mode = owner.mode_of(preview=preview, dry_run=dry_run, like=like)
        origin = owner.origin_of(self._engine, like, continues, say)
        if continues:
            upkeep.notice_merges(self._engine)
        with (
            following.reporting(self._ledger, on_step) as begin,
            self._working(Coordinator(self._engine, begin)) as coordinator,
        ):
            return self._delivered(owner.run(self._engine, coordinator, target, mode, origin))

    def backfill(
        self,
        id: str,
        first: Time,
        last: Time,
        *,
        on_plan: Callable[[BackfillPlan], object] = lambda _: None,
        on_run: Callable[[Run], object] = lambda _: None,
    ) -> Backfilled:
        """Run the slots of that stretch that have no successful run, while the budget lasts."""
        require_owner("start a run")

        def deliver(finished: FullRun) -> Run:
            self._delivered(finished)
            with self._ledger.read() as tx:
                run = history.brief(tx, finished.run_id)
            on_run(run)
            return run

        with self._ledger.read() as tx:
            plan = backfill.plan(tx, id, first, last)
        on_plan(plan)
        with self._working(Backfill(self._engine)) as worker:
            return worker.run(plan, deliver)

    def prompt(self, target: Written | None = None, *, like: str | None = None) -> owner.Prompt:
        """What a run would send. This runs the `context` command, and nothing else."""
        require_owner("run a context command")
        return owner.show_prompt(self._engine, target, owner.origin_of(self._engine, like))

    def probe(self, id: str) -> JudgedFullRun:
        """Try a stopped automation with one run, whose success lets it go on."""
        require_owner("probe an automation")
        with self._working(Coordinator(self._engine)) as coordinator:
            return self._delivered(owner.probe(self._engine, coordinator, id))

    def cancel(self, run_id: str) -> JudgedFullRun:
        """End a waiting run, or ask the process that has a running one to stop it."""
        require_owner("cancel a run")
        return self.result(owner.cancel(self._engine, run_id).run_id)

    def drain(self) -> None:
        """Run all that is due now, attempt each delivery once, and return."""
        require_owner("run the scheduler")
        with self._working(Daemon(self._assembly)) as daemon:
            daemon.drain()

    def serve(self, *, scheduler: bool = True, web: bool = False, port: int | None = None) -> None:
        """Run what comes due until `stop`, Ctrl-C or SIGTERM. With `web`, serve the console too."""
        require_owner("run the scheduler")
        with self._working(Daemon(self._assembly), pass_signal_on=False) as daemon:
            daemon.serve(scheduler=scheduler, web=web, port=port)

    def stop(self) -> None:
        """Have `serve`, `drain` and `run` wind down. A second call skips the grace period."""
        for worker in self._workers.copy():
            worker.stop()

    # Memory

    def memory(self, id: str) -> Memory:
        """The notes that an automation keeps with `remember`, and who wrote each."""
        with self._ledger.read() as tx:
            return memory.find(tx, id)

    def set_note(self, id: str, name: str, text: str) -> Memory:
        """Add or replace one of its notes. Empty text deletes it."""
        require_owner("change an automation's memory")
        name, text = self._instance.secrets().redact([name, text])
        with self._ledger.write() as tx:
            return memory.edit(tx, id, name, text)

    def clear_memory(self, id: str) -> Memory:
        require_owner("change an automation's memory")
        with self._ledger.write() as tx:
            return memory.clear(tx, id)

    # Oversight

    def read_message(self, id: str) -> InboxMessage:
        require_owner("mark a message as read")
        with self._ledger.write() as tx:
            return inbox.read(tx, id)

    def mark_all_read(self) -> int:
        require_owner("mark messages as read")
        with self._ledger.write() as tx:
            return inbox.mark_all_read(tx)

    def health(self) -> Health:
        with self._ledger.read() as tx:
            return health.report(tx)

    def doctor(self) -> Health:
        """The health report, with findings about the set-up as well."""
        from watchbill.app import doctor  # It loads the workflows.

        return doctor.examine(self._assembly)

    # Deciding

    def approve(
        self,
        id: str,
        *,
        digest: str | None = None,
        unverified: bool = False,
        leave_out: Collection[int] = (),
    ) -> ProposalView:
        """Look at the `state` returned: a proposal that no longer fits ends `conflicted`.

        `id` may be a run's. Work that cannot be merged now raises `Refused`, and goes on waiting.
        Its held calls are made next, but for those whose numbers are in `leave_out`.
        """
        require_owner("approve a proposal")
        return decisions.approve(
            self._assembly, id, digest, unverified=unverified, leave_out=leave_out
        )

    def reject(self, id: str, *, reason: str | None = None) -> ProposalView:
        require_owner("reject a proposal")
        return decisions.reject(self._assembly, id, reason)

    def undo(self, run_id: str, *, reason: str | None = None) -> Undone:
        """Take back work that has landed, or that was done in place."""
        require_owner("undo a run")
        return decisions.undo(self._assembly, run_id, reason)

    def halt(self, reason: str = "") -> Halt:
        """Cancel running work, and stop new runs and outside sends, until `unhalt`."""
        require_owner("halt Watchbill")
        return halting.halt(self._engine, reason)

    def unhalt(self) -> bool:
        """Lift the halt, and say whether there was one."""
        require_owner("lift a halt")
        return halting.unhalt(self._engine)

    # Judging

    def verdict(
        self, run_id: str, verdict: str, *, comment: str = "", revision: int | None = None
    ) -> Standing:
        """Say `achieved`, `partial`, `not-achieved` or `withdraw`, in place of earlier verdicts.

        With the `revision` that you saw, any verdict given since then stands beside this one.
        """
        require_owner("give a verdict")
        return judging.judge(self._engine, run_id, verdict, comment=comment, saw_revision=revision)

    def standing(self, run_id: str) -> Standing:
        """A run's execution, objective and delivery, with every verdict on it."""
        with self._ledger.read() as tx:
            return judging.look_up(tx, run_id)

    # Keeping the ledger

    def backup(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, secrets: bool = False
    ) -> Path:
        """Write the ledger and the home's files to one file, and verify it."""
        require_owner("back the ledger up")
        return backups.backup(self._instance, os.fspath(path), overwrite=overwrite, secrets=secrets)

    def prune(self, older_than: str | timedelta = "90d") -> pruning.Pruned:
        """Delete old results and journals, and messages that were read. Outcomes stay."""
        require_owner("prune results")
        try:
            age = parse_duration(older_than)
        except ValueError as error:
            raise BadInput("invalid-input", str(error), "Nothing was pruned.") from None
        return pruning.prune(self._ledger, self._instance.home, age)

    def _notice_merges(self) -> None:
        upkeep.notice_merges(self._engine)

    def _set_state(self, id: str, state: AutomationState, version: int | None) -> Summary:
        require_owner("pause, resume or delete an automation")
        return owner.set_state(self._engine, id, state, version)

    def _delivered(self, run: FullRun) -> JudgedFullRun:
        upkeep.tend(self._engine)
        with self._ledger.read() as tx:
            incident = incidents.latest_topic(tx, run.automation_id)
        self._assembly.courier.flush([run.run_id, incident, *notices.topics(run.run_id)])
        return self.result(run.run_id)

    @contextmanager
    def _working(self, worker: Worker, *, pass_signal_on: bool = True) -> Iterator[Worker]:
        self._workers.add(worker)
        try:
            with stopping_on_signals(worker.stop, pass_on=pass_signal_on):
                yield worker
        finally:
            self._workers.discard(worker)
