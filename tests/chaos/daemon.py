"""What the forked processes do. Each opens the real `Watchbill` on the campaign's clock."""

import asyncio
import logging
import os
import random
import shutil
import threading
import time
from contextlib import contextmanager

from tests.chaos import load
from tests.chaos.clock import START, SharedClock
from tests.chaos.owner import Owner
from tests.chaos.witness import Witness
from tests.chaos.world import credentials
from tests.support.clock import TestClock
from watchbill import TransientFailure, Watchbill
from watchbill.app.restoring import restore
from watchbill.base.errors import WatchbillError
from watchbill.base.home import Home
from watchbill.ledger import LedgerLost, LedgerUnavailable
from watchbill.recovery import owner as recovery

LEDGER_LOST, LEDGER_UNAVAILABLE, CONFIGURATION_LOST = 74, 75, 78
"""Exit codes. A process may give up on a busy ledger while it starts or stops."""
COULD_NOT_START = (LEDGER_UNAVAILABLE, CONFIGURATION_LOST)


def set_up(site, *, receiver, seed):
    os.environ.update(credentials(os.getpid(), receiver))
    with Watchbill(site.home, clock=TestClock(START.isoformat())) as wb:
        _register_routines(wb, Witness(site), random.Random(seed), failure_rate=0)
        wb.apply(*(load.automation(id, site, receiver) for id in load.AUTOMATIONS))
        every = f"{load.RECOVERY_SECONDS}s"
        receipt = recovery.enable(wb._engine, workspace=site.workspace, every=every)
        assert receipt.status == "succeeded", receipt
    shutil.copy(site.ledger, site.first_ledger)


def serve(site, *, receiver, seed):
    with _opened(site, receiver, seed, failure_rate=0.1) as (wb, witness):
        Owner(wb, site, witness, random.Random(f"owner {seed}")).start()
        wb.serve()


def drain(site, *, receiver, seed):
    with _opened(site, receiver, seed, failure_rate=0) as (wb, _):
        wb.drain()


def restore_backups(site, **_):
    """Each one that is left, the daemons' own included, into a new home."""
    witness, home = Witness(site), Home(site.folder / "restored")
    for file in (*Home(site.home).automatic_backups(), *filter(os.path.exists, [site.backup])):
        try:
            restore(home, file)
            is_whole = home.config_file.read_text() == site.config.read_text()
            witness.saw("backup", fault=None, lacks=[] if is_whole else ["config.toml"])
        except (WatchbillError, OSError) as error:
            witness.saw("backup", fault=str(error), lacks=[])
        shutil.rmtree(home.path)


@contextmanager
def _opened(site, receiver, seed, failure_rate):
    os.environ.update(credentials(os.getpid(), receiver))
    witness = Witness(site)
    logging.basicConfig(level=logging.WARNING, handlers=[_Listener(witness)], force=True)
    logging.getLogger("watchbill").setLevel(logging.INFO)
    threading.excepthook = lambda raised: witness.saw_error(raised.exc_value)
    try:
        with Watchbill(site.home, clock=SharedClock(site.clock)) as wb:
            _register_routines(wb, witness, random.Random(seed), failure_rate)
            yield wb, witness
    except LedgerLost as error:
        witness.saw("gave up", remedy=error.remedy)
        os._exit(LEDGER_LOST)
    except LedgerUnavailable:
        os._exit(LEDGER_UNAVAILABLE)
    except Exception as error:
        if getattr(error, "code", None) == "config-empty":
            os._exit(CONFIGURATION_LOST)
        witness.saw_error(error)
        raise


class _Listener(logging.Handler):
    def __init__(self, witness):
        super().__init__()
        self._witness = witness

    def emit(self, record):
        text = record.getMessage()
        if text.startswith(("Scheduling.", "Standing by")):
            self._witness.saw("serving", on_duty=not text.startswith("Standing by"))
        elif text.startswith("No backup was made") and "damaged" not in text:  # The disk is full.
            self._witness.saw("no backup", text=text)
        elif record.levelno >= logging.ERROR:
            self._witness.saw("error", text=self.format(record)[-3000:])
        elif "The ledger cannot be used" in text:
            self._witness.saw("outage", text=text)


def _register_routines(wb, witness, dice, failure_rate):
    def act(run):
        witness.saw("effect", run_id=run.run_id, job=run.automation_id, payload=run.payload)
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
