"""Large texts, stored once and compressed, however many results and journals repeat them.

A record is stored as JSON. Each large field of it is cut into pieces, and gives way to `@FIELD`,
the list of their digests. Where a cut falls depends only on the line before it, so a context shares
its pieces with the last run's even when the date in the prompt, or a few of its lines, differ.

A piece's `used_at` is no earlier than any row that names it. That is all that pruning needs.
"""

import hashlib
import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from watchbill.automations.tables import journal, results, texts
from watchbill.ledger import Tx
from watchbill.ledger.schema import storable

_SMALLEST_PIECE = 1024
_USUAL_PIECE = 8 * 1024
_AFTER_A_LINE = re.compile(rb"(?<=\\n)")
_ENCODER = json.JSONEncoder(ensure_ascii=False)

_DIGESTS = sa.select(texts.c.digest)
_PIECES = sa.select(texts.c.digest, texts.c.compressed)
_TOUCH = (
    texts.update()
    .where(texts.c.digest == sa.bindparam("this"), texts.c.used_at < sa.bindparam("now"))
    .values(used_at=sa.bindparam("now"))
)


def to_json(value: object) -> str:
    return storable(_ENCODER.encode(value))


def pack(tx: Tx, records: Sequence[Mapping[str, Any]]) -> list[str]:
    """The JSON to store for each record, once its large fields have been put away."""
    pieces: dict[str, bytes] = {}
    bodies = [_pack_one(record, pieces) if record else "{}" for record in records]
    if pieces:
        known = {row.digest for row in tx.rows_for(_DIGESTS, texts.c.digest, pieces)}
        tx.each(_TOUCH, [{"this": digest, "now": tx.now} for digest in known])
        new = [
            {"digest": digest, "compressed": zlib.compress(piece)}
            for digest, piece in pieces.items()
            if digest not in known
        ]
        tx.insert(texts, new, used_at=tx.now)
    return bodies


def unpack(tx: Tx, bodies: Sequence[str]) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = [json.loads(body) for body in bodies]
    put_away = [(record, key) for record in records for key in record if key.startswith("@")]
    wanted = {digest for record, key in put_away for digest in record[key]}
    pieces = _load(tx, wanted)
    for record, key in put_away:
        record[key[1:]] = json.loads(b"".join(pieces[digest] for digest in record.pop(key)))
    return records


def unpack_field(tx: Tx, digests: Sequence[str]) -> Any:
    """One field, from the list that stands in its place."""
    pieces = _load(tx, set(digests))
    return json.loads(b"".join(pieces[digest] for digest in digests))


def prune(tx: Tx, before: datetime, limit: int) -> int:
    """Delete pieces that were last used before the oldest row that is left."""
    oldest = (sa.func.min(journal.c.at), sa.func.min(results.c.stored_at))
    horizon = min(tx.value(sa.select(moment)) or before for moment in oldest)
    unused = _DIGESTS.where(texts.c.used_at < min(before, horizon)).limit(limit)
    return tx.execute(texts.delete().where(texts.c.digest.in_(unused))).rowcount


def _load(tx: Tx, digests: set[str]) -> dict[str, bytes]:
    rows = tx.rows_for(_PIECES, texts.c.digest, digests)
    return {row.digest: zlib.decompress(row.compressed) for row in rows}


def _pack_one(record: Mapping[str, Any], pieces: dict[str, bytes]) -> str:
    whole = to_json(record)
    if len(whole.encode()) < _SMALLEST_PIECE:
        return whole
    packed: dict[str, Any] = {}
    for name, value in record.items():
        data = to_json(value).encode()
        if len(data) < _SMALLEST_PIECE:
            packed[name] = value
        else:
            own = [(hashlib.sha256(piece).hexdigest()[:32], piece) for piece in _cut(data)]
            packed[f"@{name}"] = [digest for digest, _ in own]
            pieces.update(own)
    return to_json(packed)


def _cut(data: bytes) -> Iterator[bytes]:
    """A line ends a piece with a chance that grows with its length. A very long one is a piece."""
    start = end = 0
    for line in _AFTER_A_LINE.split(data):
        if len(line) >= _USUAL_PIECE and end > start:
            yield data[start:end]
            start = end
        end += len(line)
        if end - start >= _SMALLEST_PIECE and zlib.crc32(line) % _USUAL_PIECE < len(line):
            yield data[start:end]
            start = end
    if end > start:
        yield data[start:]
