"""The owner. Each revoke or pairing raises the version, so A, then B, then A is three owners."""

from dataclasses import dataclass

import sqlalchemy as sa

from watchbill.base.errors import BadInput, Refused
from watchbill.ledger import Tx
from watchbill.ledger.schema import Prose, metadata, required
from watchbill.policy import audit

owner = sa.Table(
    "owner",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    required("name", Prose),
    required("version", sa.Integer),
    required("revoked", sa.Boolean),
    sa.CheckConstraint("id = 1", name="one_row"),
)
_ROW = owner.select()


@dataclass(frozen=True)
class Owner:
    name: str
    version: int
    revoked: bool


def current(tx: Tx) -> Owner:
    row = tx.execute(_ROW).one()
    return Owner(row.name, row.version, row.revoked)


def require_paired(tx: Tx) -> Owner:
    found = current(tx)
    if found.revoked:
        raise Refused("no-owner", "The owner was revoked.", "Run `watchbill owner pair NAME`.")
    return found


def pair(tx: Tx, name: str) -> Owner:
    if not (name.strip() and name.isprintable()) or len(name) > 100:
        raise BadInput("invalid-input", "That is not a name.", "Use 1 to 100 characters.")
    return _replace(tx, "pair", name.strip(), revoked=False)


def revoke(tx: Tx) -> Owner:
    found = current(tx)
    return found if found.revoked else _replace(tx, "revoke", found.name, revoked=True)


def _replace(tx: Tx, action: str, name: str, *, revoked: bool) -> Owner:
    tx.execute(owner.update().values(name=name, revoked=revoked, version=owner.c.version + 1))
    after = current(tx)
    event = audit.Event(audit.OWNER, action, f"owner:{name}", "done", f"version {after.version}")
    audit.record(tx, [event])
    return after
