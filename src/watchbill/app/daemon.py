"""The daemon: the coordinator, the courier and the chores of duty, in one process."""

import logging
import threading
from contextlib import ExitStack

from watchbill.app.assembly import Assembly
from watchbill.app.console import Console
from watchbill.app.maintenance import Maintenance
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.automations.scheduler.tick import Commit
from watchbill.delivery import approvals
from watchbill.delivery.deadman import DeadMan
from watchbill.ledger import LedgerUnavailable

logger = logging.getLogger(__name__)

_IDLE_SECONDS = 0.5


class Daemon:
    """Serves or drains, once."""

    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        self._instance = assembly.instance
        self._coordinator = Coordinator(assembly.engine)
        self._dead_man = DeadMan(assembly.instance)
        self._maintenance = Maintenance(assembly.chores)
        self._was_on_duty: bool | None = None
        self._stopping = False
        assembly.engine.routines.load()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopping = True
        self._coordinator.stop()

    def serve(self, *, scheduler: bool, web: bool = False, port: int | None = None) -> None:
        port = self._instance.config.latest().web.port if port is None else port
        with ExitStack() as running:
            if web:
                running.enter_context(Console(self._instance.home, port))
            self._assembly.courier.start()
            running.callback(self._assembly.courier.stop)
            if scheduler:
                grace = self._instance.config.latest().scheduler.cancel_grace
                running.callback(self._maintenance.finish, grace)
                self._coordinator.serve(self._after_tick)
            else:
                self._serve_without_duty()

    def drain(self) -> None:
        # Chores come first, as they may queue work. Without a ledger, each would wait in turn.
        self._coordinator.drain(lambda: all(chore.attempt() for chore in self._assembly.chores))
        self._assembly.courier.flush()

    def _serve_without_duty(self) -> None:
        logger.info("The scheduler is off: nothing will run. Messages are still delivered.")
        while not self._stopping:
            try:
                with self._instance.ledger.write() as tx:
                    approvals.expire(tx, self._instance.config.latest())
            except LedgerUnavailable as error:
                logger.warning("%s Trying again.", error.message)
            self._instance.clock.wait(threading.Event(), _IDLE_SECONDS)

    def _after_tick(self, commit: Commit) -> None:
        if commit.ended:
            self._assembly.courier.wake()
        on_duty = self._coordinator.on_duty
        if self._stopping:
            return
        if on_duty != self._was_on_duty:
            self._was_on_duty = on_duty
            logger.info("On duty." if on_duty else "Standing by: another process is on duty.")
        if on_duty:
            self._dead_man.ping()
            self._maintenance.start_due(self._instance.clock.monotonic())
