"""The coordinator: a thin loop round one tick. Timers only wake it; the ledger says what is due."""

import logging
import threading
import uuid
from collections.abc import Callable
from dataclasses import replace

from watchbill.automations.dispatch import requests
from watchbill.automations.engine import Engine
from watchbill.automations.runs import tasks
from watchbill.automations.runs.history import FullRun
from watchbill.automations.scheduler import duties, reaping
from watchbill.automations.scheduler.jobs import Jobs
from watchbill.automations.scheduler.tick import Commit, Orders, tick
from watchbill.automations.write_context import WriteContext
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.ledger import LedgerLost, LedgerUnavailable, duty
from watchbill.policy import halt, settings

logger = logging.getLogger(__name__)

LONGEST_SLEEP_SECONDS = 1
LONGEST_OUTAGE_ON_EXIT_SECONDS = 60

Submit = Callable[[WriteContext, str], str]
"""Queues an occurrence for the given requester, and returns its id."""


class Coordinator:
    """Serves, drains or runs one request in the foreground, once."""

    def __init__(self, engine: Engine, on_request: Callable[[str], None] = lambda _: None) -> None:
        """`on_request` is told the id of a run in the foreground, once it is queued."""
        self._on_request = on_request
        self._engine = engine
        self._instance = engine.instance
        self._clock = engine.instance.clock
        self._jobs = Jobs(engine)
        self._orders = Orders()
        self._duty: duties.HeldDuty | None = None
        self._awaits_ledger = False
        self._in_doubt: Commit | None = None
        self._blocked_by: dict[str | None, str | None] = {}
        self._ticked_at = 0.0
        self._stops = 0
        self._stopping_since = 0.0

    @property
    def on_duty(self) -> bool:
        return self._duty is not None

    def stop(self) -> None:
        """Stop claiming and wind down; a second call skips the grace. Safe in a signal handler."""
        self._stops += 1

    def serve(self, after_tick: Callable[[Commit], None]) -> None:
        """Run what comes due until stopped, standing by while another process has duty."""
        self._loop(until=lambda commit: False, after_tick=after_tick)

    def drain(self, on_duty: Callable[[], object]) -> None:
        """Run all that is due now. Slots that come due meanwhile are left for the next call."""
        with self._engine.write() as ctx:
            duty.require_free(ctx.tx, "drain")
            taken = duties.hold(ctx, None)
        self._duty = taken
        on_duty()
        with self._instance.ledger.read() as tx:
            self._orders = Orders(horizon=tx.now)
        self._loop(until=lambda commit: not commit.busy)

    def run_in_foreground(
        self, automation_id: str, submit: Submit, cancel: CancelSignal | None = None
    ) -> FullRun:
        """Queue one occurrence and run it in this process, with or without a daemon."""

        def pass_on_cancel(_: Commit) -> None:
            if cancel and cancel.reason:
                self._jobs.cancel_all(cancel.reason)
                if not self._jobs:  # It is still waiting its turn.
                    self.stop()

        requester = uuid.uuid4().hex
        with self._engine.write() as ctx:
            reaping.reap_if_no_daemon(ctx)
            settings.audit_changes(ctx.tx, ctx.config)
            run_id = submit(ctx, requester)
        self._on_request(run_id)
        self._orders = Orders(requester=requester, requested=run_id)
        self._loop(until=lambda commit: not commit.request_is_live, after_tick=pass_on_cancel)
        with self._instance.ledger.read() as tx:
            return requests.outcome(tx, run_id, automation_id)

    def tick(self) -> Commit:
        self._wind_down_if_stopped()
        self._jobs.enforce_deadlines()
        home, config = self._instance.home, self._instance.config
        if halt.requested(home) is not None:  # Before the wait for a lock that may never come.
            self._jobs.cancel_all(CancelReason.HALT)
        self._awaits_ledger = True
        if self._in_doubt:
            self._settle(self._in_doubt)
        with self._engine.write() as ctx:
            self._awaits_ledger = False
            self._ticked_at = self._clock.monotonic()
            has_halted = requests.take_up_halt(ctx, home)
            changes = [] if self._orders.requester else config.unaudited()
            for change in changes:
                settings.audit_changes(ctx.tx, *change)
            commit = self._in_doubt = tick(ctx, self._orders, self._duty, self._jobs)
        self._in_doubt = None
        config.note_audited(changes)
        if has_halted:
            halt.forget_request(home)
        self._duty = commit.duty
        self._jobs.keep_only(commit.held)
        self._jobs.launch(commit.preparing, commit.starting)
        self._jobs.follow(commit.following, requested=bool(self._orders.requester))
        if logger.isEnabledFor(logging.INFO):
            for task, _, receipt, _ in commit.ended:
                logger.info("%s %s: %s", task.automation_id, task.id[:8], receipt.summary)
        self._log_blocked_queues(commit)
        return commit

    def _settle(self, doubtful: Commit) -> None:
        """A commit whose answer was lost may have been made. If so, begin what it started."""
        claimed = [claim.task for claim, _ in (*doubtful.starting, *doubtful.following)]
        with self._instance.ledger.write() as tx:  # The lock waits for that commit to end.
            stored = tasks.still_held(tx, claimed).values()
        ours = {
            task.id for task in stored if task.started_at == doubtful.now and not task.cancel_reason
        }
        self._in_doubt = None
        self._jobs.launch([], [each for each in doubtful.starting if each[0].task.id in ours])
        following = [each for each in doubtful.following if each[0].task.id in ours]
        self._jobs.follow(following, requested=bool(self._orders.requester))

    def _log_blocked_queues(self, commit: Commit) -> None:
        for claim, reading in commit.readings:
            queue, blocked = claim.definition.queue, reading.blocked
            if blocked and blocked.code != self._blocked_by.get(queue):
                logger.warning("Work is waiting. %s", blocked)
            self._blocked_by[queue] = blocked.code if blocked else None

    def _loop(
        self, until: Callable[[Commit], bool], after_tick: Callable[[Commit], None] = lambda _: None
    ) -> None:
        failing_since, ended = None, threading.Event()
        if self._instance.ledger.file:
            threading.Thread(target=self._outlast_lock, args=[ended], daemon=True).start()
        try:
            while True:
                self._jobs.progress.clear()
                try:
                    commit = self.tick()
                    after_tick(commit)
                except LedgerUnavailable as error:
                    failing_since = self._ride_out(error, failing_since)
                    continue
                failing_since = None
                if not self._jobs and (self._orders.stopping or until(commit)):
                    return
                if not commit.busy:
                    self._clock.wait(self._jobs.progress, self._sleep_seconds(commit))
        finally:
            ended.set()
            self._stand_down()

    def _outlast_lock(self, ended: threading.Event) -> None:
        """Commands go on while SQLite is locked, since no other process can take them over either.

        A server that does not answer here may still answer a standby, so there the lease decides.
        """
        while not ended.wait(0.5):
            if self._awaits_ledger:
                self._jobs.let_commands_go_on()

    def _wind_down_if_stopped(self) -> None:
        if not self._stops:
            return
        now = self._clock.monotonic()
        if not self._orders.stopping:
            self._orders = replace(self._orders, stopping=True)
            self._stopping_since = now
            if self._stops == 1 and self._jobs.any_to_wind_down():
                logger.warning("Stopping. Running work gets a grace period; interrupt to skip it.")
        grace = self._instance.config.latest().scheduler.shutdown_grace
        if self._stops > 1 or now - self._stopping_since >= grace.total_seconds():
            self._jobs.cancel_all(CancelReason.SHUTDOWN)

    def _ride_out(self, error: LedgerUnavailable, since: float | None) -> float:
        """A daemon waits for its ledger for ever. Others wait only to finish and save work."""
        if isinstance(error, LedgerLost):
            raise error
        now = self._clock.monotonic()
        if since is None:
            logger.warning("%s Trying again.", error.message)
        if since is None or self._jobs.any_at_work():
            since = now
        is_serving = self._orders == Orders()
        has_work_to_save = self._jobs and self._stops < 2
        if not (is_serving or (has_work_to_save and now - since < LONGEST_OUTAGE_ON_EXIT_SECONDS)):
            raise error
        self._clock.wait(threading.Event(), LONGEST_SLEEP_SECONDS)
        return since

    def _sleep_seconds(self, commit: Commit) -> float:
        renew_every = self._instance.config.latest().scheduler.renew_every
        limits = [
            LONGEST_SLEEP_SECONDS,
            renew_every.total_seconds() / 2,
            self._jobs.seconds_to_next_deadline(),
        ]
        if commit.next_due:
            since_tick = self._clock.monotonic() - self._ticked_at
            limits.append((commit.next_due - commit.now).total_seconds() - since_tick)
        return max(0, min(limits))

    def _stand_down(self) -> None:
        self._jobs.cancel_all(CancelReason.SHUTDOWN)
        self._jobs.keep_only({})
        if self._duty:
            with self._instance.ledger.write() as tx:
                duty.release(tx, self._duty.token)
