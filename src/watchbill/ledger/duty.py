"""The duty lease, which makes one process the coordinator.

The token only rises. A holder whose lease has lapsed is still the holder until another process
takes duty, so it renews by token and not by time, and a laptop's sleep costs it nothing.
"""

import os
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from watchbill.base.errors import Refused
from watchbill.ledger import holders
from watchbill.ledger.database import Tx
from watchbill.ledger.queries import Query
from watchbill.ledger.schema import Moment, Prose, metadata, required

duty = sa.Table(
    "duty",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    required("token", sa.BigInteger),
    sa.Column("holder", sa.Text),
    sa.Column("renewed_at", Moment),
    sa.Column("expires_at", Moment),
    sa.Column("variables", Prose),
    sa.CheckConstraint("id = 1", name="one_row"),
)
_ROW = Query(duty.select())
_RENEW = duty.update().where(duty.c.token == sa.bindparam("held"))


@dataclass(frozen=True)
class Duty:
    token: int
    holder: str | None
    """The process, in words. None after an orderly stop."""
    renewed_at: datetime | None
    expires_at: datetime | None
    variables: frozenset[str]
    """The names in the holder's environment, so that `doctor` can tell which keys it has."""

    def is_held(self, now: datetime) -> bool:
        if self.expires_at is None or self.renewed_at is None:
            return False
        # Measured both ways, or a clock that is set back would keep a dead holder on duty.
        return abs(now - self.renewed_at) < self.expires_at - self.renewed_at

    def is_alive(self, now: datetime) -> bool:
        """For reports: whether it is held, by a process not known to have died or frozen since."""
        if not self.is_held(now) or self.local_pid is None:
            return self.is_held(now)
        process = holders.find(self.local_pid)
        return process is not None and not process.is_frozen

    @property
    def local_pid(self) -> int | None:
        """The holder's process id, if it is of this machine."""
        process, _, machine = (self.holder or "").partition(" on ")
        return int(process.split()[1]) if machine == holders.this_machine() else None


def current(tx: Tx) -> Duty:
    ((_, token, holder, renewed_at, expires_at, variables),) = tx.fetch(_ROW)
    return Duty(token, holder, renewed_at, expires_at, frozenset((variables or "").split()))


def take(tx: Tx, lease: timedelta) -> int | None:
    """Take duty if it is free, and return the new token."""
    before = current(tx)
    if before.is_held(tx.now):
        return None
    holder = f"process {os.getpid()} on {holders.this_machine()}"
    variables = " ".join(name for name, value in os.environ.items() if value.strip())
    tx.execute(duty.update().values(token=before.token + 1, holder=holder, variables=variables))
    renew(tx, before.token + 1, lease)
    return before.token + 1


def renew(tx: Tx, token: int, lease: timedelta) -> bool:
    """Extend the lease. False means that the token was superseded."""
    values = {"held": token, "renewed_at": tx.now, "expires_at": tx.now + lease}
    return bool(tx.execute(_RENEW, values).rowcount)


def release(tx: Tx, token: int) -> None:
    tx.execute(duty.update().where(duty.c.token == token).values(holder=None, expires_at=None))


def supersede(tx: Tx, token: int) -> None:
    """Leave duty free under a token above `token`, fencing out every earlier holder."""
    highest = max(token, current(tx).token)
    tx.execute(duty.update().values(token=highest + 1, holder=None, expires_at=None))


def require_free(tx: Tx, act: str) -> None:
    held = current(tx)
    if held.is_held(tx.now):
        raise Refused(
            "duty-held",
            f"Cannot {act} while the daemon {held.holder} is running.",
            "Stop that `watchbill serve` first. If it has crashed, its lease ends within seconds.",
        )
