"""The drafter: the holder of duty's one model call at a time for goals.

Each tick asks the ledger whether the call is still wanted. Whoever stops a response does so in the
ledger, so the call is cancelled at the next tick, and its late answer changes nothing.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from watchbill.automations.engine import Engine
from watchbill.automations.executors.executor import Executor, Snapshot
from watchbill.automations.receipts import Receipt, lost, not_begun
from watchbill.base.cancel import CancelReason, CancelSignal
from watchbill.base.failures import Failed, FailureClass, Phase
from watchbill.learning.goals import goal as store
from watchbill.learning.goals import responding

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.25


@dataclass
class _Call:
    snapshot: Snapshot
    cancel: CancelSignal = field(default_factory=CancelSignal)
    ended: threading.Event = field(default_factory=threading.Event)
    receipt: Receipt | None = None

    async def make(self, executor: Executor) -> None:
        definition = self.snapshot.definition
        try:
            await self.cancel.guard(executor.prepare(definition), Phase.SETUP)
            seconds = definition.limits.timeout.total_seconds()
            asyncio.get_running_loop().call_later(seconds, self.cancel.set, CancelReason.DEADLINE)
            self.receipt = await executor.execute(self.snapshot, _deny, self.cancel)
        except Failed as error:
            self.receipt = not_begun(error.failure)
        except Exception as error:  # Its text is left out, because it may quote a secret.
            logger.error("Drafting raised %s.", type(error).__name__)
            self.receipt = lost("executor-crashed", f"Its executor raised {type(error).__name__}.")
        self.ended.set()


async def _deny(tool: str) -> None:
    raise Failed(FailureClass.POLICY, Phase.TOOL, "not-granted", "A draft has no tools.", "")


class Drafter:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._call: _Call | None = None

    def tick(self, *, may_start: bool = True) -> None:
        with self._engine.instance.ledger.read() as tx:
            if not (self._call or store.any_unfinished(tx)):
                return
        call, snapshot = self._call, None
        with self._engine.write() as ctx:
            responding.sweep(ctx)
            response = responding.running(ctx.tx, call.snapshot.run_id) if call else None
            if call and response:
                if call.receipt is None:
                    return
                responding.record(ctx, response, call.receipt)
            if may_start:
                snapshot = responding.start_next(ctx)
        if call:
            call.cancel.set(CancelReason.OWNER)
        self._call = _Call(snapshot) if snapshot else None
        if self._call:
            executor = self._engine.wiring.executor_for(self._call.snapshot.definition)
            self._engine.pool.send([self._call.make(executor)])

    def finish(self, is_stopping: Callable[[], bool]) -> None:
        """See all that is due to its end or, once stopping, cancel the call and record that."""
        while call := self._call:
            if is_stopping():
                call.cancel.set(CancelReason.SHUTDOWN)
                grace = self._engine.instance.config.latest().scheduler.cancel_grace
                call.ended.wait(grace.total_seconds())
                self.tick(may_start=False)
                return
            self._engine.instance.clock.wait(call.ended, _POLL_SECONDS)
            self.tick()
