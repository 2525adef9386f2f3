"""The exact grants that applying, approving or running a file records."""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa
from pydantic import TypeAdapter
from pydantic_core import to_json

from watchbill.config import Config
from watchbill.config.policy import Initiator
from watchbill.ledger import Query, Tx
from watchbill.ledger.schema import Prose, metadata, required
from watchbill.policy import audit, halt
from watchbill.policy.rules import Decision, Grant, Request, Subject, decide

grants = sa.Table(
    "grants",
    metadata,
    sa.Column("subject", sa.Text, primary_key=True),
    sa.Column("background", sa.Boolean, primary_key=True),
    required("terms", Prose),
)

_OF_SUBJECTS = Query(sa.select(grants.c.subject, grants.c.terms), among=grants.c.subject)
_TERMS = TypeAdapter(Grant)


def give(tx: Tx, given: Sequence[Grant], actor: str) -> None:
    """Record grants. A subject has one for attended work and one for unattended; each replaces."""
    keys = [
        {"subject": str(grant.subject), "background": Initiator.BACKGROUND in grant.initiators}
        for grant in given
    ]
    same_key = [column == sa.bindparam(column.name) for column in grants.primary_key]
    tx.each(grants.delete().where(*same_key), keys)
    rows = [key | {"terms": _spell(grant)} for key, grant in zip(keys, given, strict=True)]
    tx.insert(grants, rows)
    audit.record(tx, [_granted(grant, actor) for grant in given])


def revoke(tx: Tx, subject: Subject, actor: str) -> None:
    tx.execute(grants.delete().where(grants.c.subject == str(subject)))
    audit.record(tx, [audit.Event(actor, "revoke", str(subject), "done")])


def check(tx: Tx, config: Config, requests: Sequence[Request]) -> list[Decision]:
    """Decide each request. The caller audits the decisions that it acts on."""
    halted = halt.current(tx) is not None
    subjects = [str(request.subject) for request in requests]
    held = defaultdict(list)
    for subject, terms in tx.fetch(_OF_SUBJECTS, keys=subjects):
        if grant := _parse(terms):
            held[subject].append(grant)
    return [
        decide(request, halted=halted, rules=config.rules, grants=held[subject])
        for request, subject in zip(requests, subjects, strict=True)
    ]


def _spell(grant: Grant) -> str:
    """With the names of the fields, which pydantic would leave out of a tuple."""
    permissions = [permission._asdict() for permission in grant.permissions]
    named = {"subject": grant.subject._asdict(), "permissions": permissions}
    return to_json(grant._asdict() | named).decode()


def _parse(terms: str) -> Grant | None:
    try:
        return _TERMS.validate_json(terms)
    except ValueError:
        return None  # A damaged grant grants nothing.


def _granted(grant: Grant, actor: str) -> audit.Event:
    permissions = ", ".join(sorted(f"{each.action} {each.id}" for each in grant.permissions))
    detail = f"{permissions} ({', '.join(sorted(grant.initiators))})"
    return audit.Event(actor, "grant", str(grant.subject), "done", detail)
