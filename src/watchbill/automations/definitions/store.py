"""The store of definitions, addressed by digest. Bytes that no longer match it are never used."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import sqlalchemy as sa

from watchbill.automations.definitions.definition import Definition, Sealed
from watchbill.automations.tables import definitions
from watchbill.base.digests import digest_bytes
from watchbill.ledger import Query, Tx

_BODIES = Query(definitions.select(), among=definitions.c.digest)


def save(tx: Tx, sealed: Sequence[Sealed]) -> None:
    """Store definitions. Storing one again fixes a damaged copy of it."""
    bodies = {each.digest: each.body for each in sealed}
    stored = definitions.delete().where(definitions.c.digest == sa.bindparam("this"))
    tx.each(stored, [{"this": digest} for digest in bodies])
    tx.insert(definitions, [{"digest": digest, "body": body} for digest, body in bodies.items()])


def load(tx: Tx, digests: Iterable[str]) -> dict[str, Definition]:
    """The readable ones among these definitions, by digest."""
    rows = tx.fetch(_BODIES, keys=digests)
    return {digest: found for digest, body in rows if (found := parse(digest, body))}


@lru_cache(maxsize=2048)  # A few kB each, and its prompt.
def parse(digest: str, body: object) -> Definition | None:
    """None when the stored bytes are damaged."""
    if not isinstance(body, str) or digest_bytes(body.encode()) != digest:
        return None
    try:
        return Definition.model_validate_json(body)
    except ValueError:
        return None
