"""The latest of what `doctor` finds beyond the health report, for pages that cannot wait for it."""

import time
from datetime import timedelta
from itertools import count

from watchbill.app import doctor
from watchbill.app.assembly import Assembly
from watchbill.app.maintenance import Chore
from watchbill.base.findings import Finding

_EVERY = timedelta(minutes=1)
_ROUNDS_PER_LEDGER_CHECK = 360
"""That one reads the whole file."""


class Checkups:
    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        self._of_setup: list[Finding] = []
        self._of_ledger: list[Finding] = []

    @property
    def latest(self) -> list[Finding]:
        return [*self._of_ledger, *self._of_setup]

    def take(self) -> list[Finding]:
        self._check_setup()
        self._check_ledger()
        return self.latest

    def repeat(self) -> None:
        """For as long as the process lives."""
        for number in count():
            check = self._check_setup if number % _ROUNDS_PER_LEDGER_CHECK else self.take
            Chore("the check-up", _EVERY, check).attempt()
            time.sleep(_EVERY.total_seconds())

    def _check_setup(self) -> None:
        self._of_setup = doctor.of_setup(self._assembly)

    def _check_ledger(self) -> None:
        self._of_ledger = doctor.of_ledger(self._assembly.instance)
