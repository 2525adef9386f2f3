"""The daemon: the coordinator, the courier and the chores of duty, in one process."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from shlex import quote

from watchbill.app import backups
from watchbill.app.assembly import Assembly
from watchbill.app.automatic_backups import AutomaticBackups
from watchbill.app.console import Console
from watchbill.app.maintenance import Chore, Maintenance
from watchbill.app.pruning import DailyPruning
from watchbill.automations.dispatch import requests
from watchbill.automations.engine import Engine
from watchbill.automations.events import files
from watchbill.automations.events.polls import Polls
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.automations.scheduler.tick import Commit
from watchbill.delivery import approvals
from watchbill.delivery.deadman import DeadMan
from watchbill.learning import scorecards
from watchbill.ledger import LedgerLost, LedgerUnavailable
from watchbill.ledger.errors import lost
from watchbill.policy import halt
from watchbill.review import upkeep

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 0.5
_TEND_EVENTS_EVERY = timedelta(seconds=0.5)
_CHECK_BACKUPS_EVERY = timedelta(minutes=10)


class Daemon:
    """Serves or drains, once."""

    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        self._instance = instance = assembly.instance
        self._coordinator = Coordinator(assembly.engine)
        self._dead_man = DeadMan(assembly.instance)
        self._polls = Polls(assembly.engine)
        self._files = files.FileWatch(assembly.engine)
        self._maintenance = Maintenance(
            [
                *assembly.chores,
                Chore("polls", _TEND_EVENTS_EVERY, self._polls.start_due),
                Chore("watched files", _TEND_EVENTS_EVERY, self._files.tend),
                Chore("backups", _CHECK_BACKUPS_EVERY, AutomaticBackups(instance).tend),
                Chore("scorecards", timedelta(minutes=10), lambda: scorecards.keep_ready(instance)),
                Chore("pruning", timedelta(minutes=1), DailyPruning(instance).tend),
                # With the duty token in the file itself, a copy over that file is noticed.
                Chore("the ledger's file", timedelta(minutes=1), instance.ledger.checkpoint),
            ]
        )
        self._location = instance.home.last_location()
        self._was_on_duty: bool | None = None
        self._stopping = False
        assembly.engine.routines.load()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True
        self._coordinator.stop()
        self._polls.stop()

    def serve(self, *, scheduler: bool, web: bool = False, port: int | None = None) -> None:
        port = self._instance.config.latest().web.port if port is None else port
        with ExitStack() as running:
            running.enter_context(self._rescuing())
            if web:
                running.enter_context(Console(self._instance.home, port))
            self._assembly.courier.start()
            running.callback(self._assembly.courier.stop)
            if scheduler:
                grace = self._instance.config.latest().scheduler.cancel_grace
                running.callback(self._polls.close)
                running.callback(self._files.close)
                running.callback(self._maintenance.finish, grace)
                # Or a change that was merged meanwhile would cost its job the first slot.
                self._once(upkeep.notice_merges)
                self._coordinator.serve(self._after_tick)
            else:
                self._serve_without_duty()

    def drain(self) -> None:
        # Chores come first, as they may queue work. Without a ledger, each would wait in turn.
        chores = [
            *self._assembly.chores,
            Chore("polls", _TEND_EVENTS_EVERY, self._polls.poll_all),
            Chore("files", _TEND_EVENTS_EVERY, lambda: files.scan_all(self._assembly.engine)),
        ]
        self._coordinator.drain(lambda: all(chore.attempt() for chore in chores))
        self._once(upkeep.tend)
        self._assembly.courier.flush()

    def _once(self, tend: Callable[[Engine], None]) -> None:
        Chore("held work", timedelta(), lambda: tend(self._assembly.engine)).attempt()

    def _serve_without_duty(self) -> None:
        logger.info("The scheduler is off: nothing will run. Messages are still delivered.")
        while not self._stopping:
            try:
                self._require_same_location()
                with self._assembly.engine.write() as ctx:
                    has_halted = requests.take_up_halt(ctx, self._instance.home)
                    approvals.expire(ctx.tx, ctx.config)
                if has_halted:
                    halt.forget_request(self._instance.home)
            except LedgerLost:
                raise
            except LedgerUnavailable as error:
                logger.warning("%s Trying again.", error.message)
            self._instance.clock.wait(threading.Event(), _IDLE_SECONDS)

    def _after_tick(self, commit: Commit) -> None:
        self._require_same_location()
        if commit.ended:
            self._assembly.courier.wake()
        on_duty = self._coordinator.on_duty
        if self._stopping:
            return
        if on_duty != self._was_on_duty:
            self._was_on_duty = on_duty
            logger.info("Scheduling." if on_duty else "Standing by: another daemon is scheduling.")
        if on_duty:
            self._dead_man.ping()
            self._maintenance.start_due(self._instance.clock.monotonic())

    def _require_same_location(self) -> None:
        if self._location and self._instance.home.last_location() not in (None, self._location):
            raise lost("database in config.toml has changed, and commands now use the new one")

    @contextmanager
    def _rescuing(self) -> Iterator[None]:
        """A deleted ledger lives on for as long as this process has it open."""
        try:
            yield
        except LedgerLost as error:
            now = self._instance.clock.now()
            file = self._instance.home.path / f"ledger-rescued-{now:{backups.TIME_IN_NAMES}}.db"
            if not self._instance.ledger.rescue(file):
                raise
            remedy = f"Its ledger is saved. To go on: watchbill restore {quote(str(file))}"
            raise LedgerLost(error.code, error.message, remedy) from error
