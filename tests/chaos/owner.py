"""The owner, who acts from inside each daemon as the console does, and so dies with it."""

import json
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta

from tests.chaos import load
from tests.chaos.clock import SharedClock
from watchbill.automations.definitions.applied import Scope
from watchbill.automations.operations import triggers
from watchbill.automations.operations.agent import AgentOperations
from watchbill.automations.runs import history
from watchbill.automations.states import Mode, Skip
from watchbill.base.errors import BadInput, Refused
from watchbill.ledger import LedgerUnavailable
from watchbill.policy import proposals

BUSY = "busy"

_EVENT_KEYS_PER_SECOND = 2


def address(pid):
    return f"\0watchbill-chaos-{pid}"


class Owner:
    """Each operation is an errand that the campaign can ask for. A few are done unasked."""

    def __init__(self, wb, site, witness, dice):
        self._wb, self._site, self._witness, self._dice = wb, site, witness, dice
        self._operations = AgentOperations(wb._engine, Scope(str(site.workspace), "default"))
        self._clock = SharedClock(site.clock)
        self._line = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._line.bind(address(os.getpid()))

    def start(self):
        threading.Thread(target=self._act_unasked, daemon=True).start()
        threading.Thread(target=self._take_errands, daemon=True).start()

    def settle_a_proposal(self):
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
        with self._wb._ledger.read() as tx:
            waiting = [each.id for each in proposals.pending(tx) if each.change.kind != "work"]
        for id in waiting:
            decide = self._dice.choices([self._wb.approve, self._wb.reject], [4, 1])[0]
            # Or another came first, or config.toml is away.
            with suppress(Refused, BadInput), self._witness.during("approval"):
                decided = decide(id)
                self._witness.saw("decision", proposal=decided.id, state=decided.state)

    def send_an_event(self):
        """The key is the real time, so another daemon often sends the same event again."""
        key = str(int(time.monotonic() * _EVENT_KEYS_PER_SECOND))
        self._witness.saw("event sent", key=key)
        with self._witness.during("event"):
            taken = triggers.on_event(self._wb._engine, "listen", key, key)
        self._witness.saw("event accepted", key=key, run_id=taken.run_id, again=taken.replayed)

    def edit(self):
        """A new digest gets a fresh circuit, so recovery never runs out of circuits to probe."""
        name = f"Edition {self._dice.getrandbits(32)}"
        with suppress(BadInput):  # config.toml is away.
            self._wb.apply(load.automation("fragile", self._site, name=name))

    def queue(self, job, key=None):
        """Returns the run's id, unless an earlier run is in its way."""
        try:
            return triggers.run_now(self._wb._engine, job, Mode.PRODUCTION, key).run_id
        except Refused as refusal:
            if refusal.code != Skip.OVERLAP:
                raise
            return None

    def run(self, job):
        """Returns its id, if it succeeded."""
        with self._witness.during(f"run of {job}"):
            if not (run_id := self.queue(job)):
                return None
            while (run := self._brief(run_id)).ended_at is None:
                time.sleep(0.1)
        return run_id if run.status == "succeeded" else None

    def collect(self):
        with self._witness.during("rescue of work"):
            self._wb.pending()

    def approve(self, run_id, leave_out):
        self._witness.saw("approving", run_id=run_id, leave_out=leave_out)
        with self._witness.during("landing"):
            decided = self._wb.approve(run_id, leave_out=leave_out)
        self._witness.saw("work decided", run_id=run_id, state=decided.decision.state)

    def reject(self, run_id):
        decided = self._wb.reject(run_id)
        self._witness.saw("work decided", run_id=run_id, state=decided.decision.state)

    def undo(self, run_id):
        self._witness.saw("undoing", run_id=run_id)
        try:
            with self._witness.during("undo"):
                self._wb.undo(run_id)
        except Refused as refusal:
            if "was undone already" not in refusal.message:
                raise
        self._witness.saw("work decided", run_id=run_id, state="undone")

    def back_up(self):
        with self._witness.during("backup"):
            self._witness.saw("backing up")
            self._wb.backup(self._site.backup, overwrite=True)

    def _brief(self, run_id):
        with self._wb._ledger.read() as tx:
            return history.brief(tx, run_id)

    def _act_unasked(self):
        """Only a few times, so that a daemon on a slow machine is given no more to do."""
        habits = [self.settle_a_proposal, self.send_an_event, self.edit]
        for habit in self._dice.choices(habits, [5, 14, 1], k=2):
            time.sleep(self._dice.uniform(0.05, 1))
            with suppress(LedgerUnavailable):
                habit()

    def _take_errands(self):
        request = self._line.recv(4096)
        sys.addaudithook(self._tell_of_git)  # Not before, since it slows everything down.
        while True:
            number, errand, arguments = json.loads(request)
            answer = None
            try:
                answer = getattr(self, errand)(**arguments)
            except LedgerUnavailable:
                answer = BUSY
            except Exception as error:
                self._witness.saw_error(error)
            self._witness.saw("errand done", errand=number, answer=answer)
            request = self._line.recv(4096)

    def _tell_of_git(self, event, details):
        if event == "subprocess.Popen" and details[0] == "git" and details[1][1] != "config":
            self._witness.saw("git", command=details[1][1])
