"""What the forked processes do. Each opens the real `Watchbill` on the campaign's clock."""

import asyncio
import logging
import os
import random
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from datetime import timedelta

from tests.chaos import load
from tests.chaos.clock import START, SharedClock
from tests.chaos.witness import Witness
from tests.chaos.world import credentials
from tests.support.clock import TestClock
from watchbill import TransientFailure, Watchbill
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.operations.agent import AgentOperations
from watchbill.base.errors import BadInput, Refused
from watchbill.ledger import LedgerUnavailable
from watchbill.recovery import owner as recovery

LEDGER_UNAVAILABLE = 75
"""The exit code of a process that gave up on a busy ledger, as one may while it starts or stops."""


def set_up(site, *, receiver, seed, sends):
    os.environ.update(credentials(os.getpid(), receiver))
    with Watchbill(site.home, clock=TestClock(START.isoformat())) as wb:
        _register_routines(wb, Witness(site), random.Random(seed), failure_rate=0)
        wb.apply(*(load.automation(id, site) for id in load.AUTOMATIONS))
        for id in () if sends else load.SENDERS:
            wb.pause(id)
        every = f"{load.RECOVERY_SECONDS}s"
        receipt = recovery.enable(wb._engine, workspace=site.workspace, every=every)
        assert receipt.status == "succeeded", receipt


def serve(site, *, receiver, seed, sends):
    with _opened(site, receiver, seed, failure_rate=0.1) as (wb, witness):
        owner = Owner(wb, site, witness, random.Random(f"owner {seed}"))
        threading.Thread(target=owner.keep_busy, args=[sends], daemon=True).start()
        wb.serve()


def drain(site, *, receiver, seed):
    with _opened(site, receiver, seed, failure_rate=0) as (wb, _):
        wb.drain()


@contextmanager
def _opened(site, receiver, seed, failure_rate):
    os.environ.update(credentials(os.getpid(), receiver))
    witness = Witness(site)
    logging.basicConfig(level=logging.WARNING, handlers=[_Listener(witness)], force=True)
    logging.getLogger("watchbill").setLevel(logging.INFO)
    threading.excepthook = lambda raised: witness.saw("error", text=_trace(raised.exc_value))
    try:
        with Watchbill(site.home, clock=SharedClock(site.clock)) as wb:
            _register_routines(wb, witness, random.Random(seed), failure_rate)
            yield wb, witness
    except LedgerUnavailable:
        os._exit(LEDGER_UNAVAILABLE)
    except Exception as error:
        witness.saw("error", text=_trace(error))
        raise


def _trace(error):
    return "".join(traceback.format_exception(error))[-3000:]


class _Listener(logging.Handler):
    def __init__(self, witness):
        super().__init__()
        self._witness = witness

    def emit(self, record):
        text = record.getMessage()
        if text.startswith(("Scheduling.", "Standing by")):
            self._witness.saw("serving", text=text)
        elif record.levelno >= logging.ERROR:
            self._witness.saw("error", text=self.format(record)[-3000:])
        elif "The ledger cannot be used" in text:
            self._witness.saw("outage", text=text)


def _register_routines(wb, witness, dice, failure_rate):
    def act(run):
        witness.saw("effect", run_id=run.run_id, attempt=run.attempt)
        return f"Attempt {run.attempt}."

    def blocking(shortest, longest):
        def work(run):
            with witness.during("routine"):
                time.sleep(dice.uniform(shortest, longest))
                if dice.random() < failure_rate:
                    raise TransientFailure("Not now.")
                output = act(run)
                time.sleep(dice.uniform(shortest, longest))
            return output

        return work

    async def waiting(run):
        with witness.during("routine"):
            await asyncio.sleep(dice.uniform(0, 0.05))
            output = act(run)
            await asyncio.sleep(dice.uniform(0, 0.05))
        return output

    wb.routine("once")(blocking(0, 0.03))
    wb.routine("once-async")(waiting)
    wb.routine("repeatable")(blocking(0, 0.03))
    wb.routine("repeatable-slow")(blocking(0.03, 0.1))


class Owner:
    """Proposes, decides and edits from inside the daemon, so that it dies with the daemon."""

    def __init__(self, wb, site, witness, dice):
        self._wb, self._site, self._witness, self._dice = wb, site, witness, dice
        self._operations = AgentOperations(wb._engine, Scope(str(site.workspace), "default"))
        self._clock = SharedClock(site.clock)

    def keep_busy(self, errands):
        while True:
            time.sleep(self._dice.uniform(0.05, 0.6))
            with suppress(LedgerUnavailable):
                self._dice.choices([self._settle_an_errand, self._edit], [9 * errands, 1])[0]()

    def _settle_an_errand(self):
        at = self._clock.now().replace(microsecond=0) + timedelta(seconds=2)
        with suppress(BadInput, Refused):  # The clock jumped past it, or too many are waiting.
            self._operations.propose(
                automation_id=f"errand-{self._dice.getrandbits(48):012x}",
                name=None,
                prompt=None,
                message="An errand.",
                schedule={"at": at.isoformat(), "timezone": "UTC"},
                tools=[],
            )
        for waiting in self._wb.pending():
            decide = self._dice.choices([self._wb.approve, self._wb.reject], [4, 1])[0]
            with suppress(Refused), self._witness.during("approval"):  # Or another came first.
                decided = decide(waiting.id)
                self._witness.saw("decision", proposal=decided.id, state=decided.state)

    def _edit(self):
        """A new digest gets a fresh circuit, so recovery never runs out of circuits to probe."""
        name = f"Edition {self._dice.getrandbits(32)}"
        self._wb.apply(load.automation("fragile", self._site, name=name))
