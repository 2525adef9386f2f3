"""The courier, which takes messages from the outbox to outside channels.

Each channel with work has a lane: a thread that sends its deliveries one after another, so that a
slow channel holds up only itself. Lanes are daemon threads, since an attempt that dies with its
process is settled by its lease. Couriers share nothing but the ledger, so any number may run.
"""

import logging
import threading
from collections.abc import Collection
from contextlib import suppress

from watchbill.delivery import attempts, channels
from watchbill.delivery.attempts import Attempt
from watchbill.delivery.ordering import Selection
from watchbill.delivery.reasons import Failure
from watchbill.instance import Instance
from watchbill.ledger import LedgerUnavailable
from watchbill.policy import halt

logger = logging.getLogger(__name__)

POLL_SECONDS = 1
_TRIES_TO_RECORD = 5
_IDS_PER_FLUSH = 5000


class Courier:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._woken = threading.Event()
        self._stopping = threading.Event()
        self._loop: threading.Thread | None = None
        self._ticking = threading.Lock()
        self._changed = threading.Condition()
        self._lanes: set[str] = set()
        self._in_flight: set[Attempt] = set()

    def tick(self) -> None:
        """Begin sending what is due, and return without waiting for any channel."""
        config = self._instance.config.latest()
        with self._ticking:
            busy = self._lanes.copy()
            with self._instance.ledger.read() as tx:
                if not attempts.has_work(tx, config, busy):
                    return
            for channel in self._prepare(None)[1]:
                if channel not in busy and (first := self._claim(channel, None)):
                    self._lanes.add(channel)
                    threading.Thread(target=self._run_lane, args=[first], daemon=True).start()

    def flush(self, about: Collection[str] | None = None) -> None:
        """Attempt once what is due now, or as far as the messages `about` these ids, and wait."""
        if about is None:
            self._flush(None)
            return
        ids = list(about)
        for start in range(0, len(ids), _IDS_PER_FLUSH):
            self._flush(frozenset(ids[start : start + _IDS_PER_FLUSH]))

    def start(self) -> None:
        if self._loop is None:
            self._stopping.clear()
            self._loop = threading.Thread(target=self._keep_ticking, name="courier", daemon=True)
            self._loop.start()

    def wake(self) -> None:
        """Have the background loop look now, because a message was just committed."""
        self._woken.set()

    def stop(self) -> None:
        """Begin no more sends, and give those in flight the shutdown grace to finish."""
        self._stopping.set()
        self._woken.set()
        if self._loop:
            self._loop.join()
            self._loop = None
        grace = self._instance.config.latest().scheduler.shutdown_grace
        with self._changed:
            self._changed.wait_for(lambda: not self._lanes, grace.total_seconds())

    def _keep_ticking(self) -> None:
        failing = False
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                self.tick()
                failing = False
            except Exception as error:
                if not failing:
                    _report(error)
                failing = True
            self._instance.clock.wait(self._woken, POLL_SECONDS)

    def _run_lane(self, first: Attempt) -> None:
        try:
            self._perform(first)
            while not self._stopping.is_set() and (attempt := self._claim(first.channel, None)):
                self._perform(attempt)
        except Exception as error:
            _report(error)
        finally:
            with self._changed:
                self._lanes.discard(first.channel)
                self._changed.notify_all()

    def _flush(self, about: frozenset[str] | None) -> None:
        config = self._instance.config.latest()
        with self._changed, self._instance.ledger.read() as tx:
            has_work = bool(self._in_flight) or attempts.has_work(tx, config, busy=())
        if has_work:
            self._empty_all(*self._prepare(about))
        # A tick may have been quicker to claim some of them.
        with self._changed:
            awaited = {one for one in self._in_flight if about is None or one.letter.about in about}
            self._changed.wait_for(lambda: awaited.isdisjoint(self._in_flight))

    def _empty_all(self, selection: Selection, channels: list[str]) -> None:
        lanes = [
            threading.Thread(target=self._empty, args=[channel, selection], daemon=True)
            for channel in channels
        ]
        for lane in lanes:
            lane.start()
        for lane in lanes:
            lane.join()

    def _empty(self, channel: str, selection: Selection) -> None:
        try:
            while True:
                if attempt := self._claim(channel, selection):
                    self._perform(attempt)
                elif not self._await_turn(channel, selection):
                    return
        except Exception as error:
            _report(error)

    def _await_turn(self, channel: str, selection: Selection) -> bool:
        """Wait for a send of this courier's that is ahead. False if nothing is left to attempt."""
        with self._changed:
            ahead = {one for one in self._in_flight if one.channel == channel}
            with self._instance.ledger.read() as tx:
                look = attempts.queued_channels if ahead else attempts.due_channels
                if channel not in look(tx, selection):
                    return False
            return self._changed.wait_for(lambda: ahead.isdisjoint(self._in_flight))

    def _prepare(self, about: frozenset[str] | None) -> tuple[Selection, list[str]]:
        """Settle lapsed leases and old holds, and find the channels with something due now."""
        config = self._instance.config.latest()
        with self._instance.ledger.write() as tx:
            attempts.reap(tx, config)
            attempts.release_held(tx, config)
            selection = Selection(tx.now, about)
            return selection, attempts.queued_channels(tx, selection)

    def _claim(self, channel: str, selection: Selection | None) -> Attempt | None:
        config = self._instance.config.latest()
        # Claiming and noting are one step, so that `flush` cannot look between them.
        with self._changed:
            with self._instance.ledger.write() as tx:
                if (reason := halt.requested(self._instance.home)) is not None:
                    halt.engage(tx, reason)
                attempt = attempts.claim(tx, config, channel, selection or Selection(tx.now))
            if attempt:
                self._in_flight.add(attempt)
        return attempt

    def _perform(self, attempt: Attempt) -> None:
        try:
            failure = channels.send(self._instance, attempt.settings, attempt.letter)
            self._record(attempt, failure)
        finally:
            with self._changed:
                self._in_flight.discard(attempt)
                self._changed.notify_all()
        if failure:
            words = "Attempt %d at delivery %s to %s failed: %s."
            logger.warning(
                words, attempt.number, attempt.letter.id, attempt.channel, failure.reason
            )

    def _record(self, attempt: Attempt, failure: Failure | None) -> None:
        """Insist, because an outcome that is lost turns a known send into an unknown one."""

        def write() -> None:
            with self._instance.ledger.write() as tx:
                attempts.record(tx, attempt, failure)

        for _ in range(_TRIES_TO_RECORD - 1):
            with suppress(LedgerUnavailable):
                return write()
            self._instance.clock.wait(self._stopping, POLL_SECONDS)
        return write()


def _report(error: Exception) -> None:
    if isinstance(error, LedgerUnavailable):
        logger.warning("Deliveries must wait. %s", error.message)
    else:
        logger.error("The courier met an unexpected error, and carries on.", exc_info=error)
