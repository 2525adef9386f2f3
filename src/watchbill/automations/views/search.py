"""Searching automations' names and prompts, and runs' outputs.

The matching is done here, because the two databases fold letter case differently and neither can
read a compressed output. No index doubles what is stored, or slows a tick. Instead one search reads
a bounded stretch of history, newest first, and says where the next can go on.
"""

import json
from collections.abc import Iterator
from datetime import datetime
from itertools import islice

import sqlalchemy as sa

from watchbill.automations import tables as t
from watchbill.automations.runs import texts
from watchbill.automations.states import AutomationState, RunStatus
from watchbill.base.matching import Passage, Words
from watchbill.base.records import Record
from watchbill.ledger import Tx
from watchbill.ledger.database import Row
from watchbill.ledger.schema import storable

MOST_RUNS = 20_000
MOST_CHARACTERS = 20_000_000
"""What one search reads. An output that several runs share is read once."""

_BATCH = 500


class FoundAutomation(Record):
    id: str
    name: str | None
    passage: Passage | None
    """Of its prompt, command or message. None if only its id or name matches."""


class FoundRun(Record):
    run_id: str
    automation_id: str
    status: RunStatus
    ended_at: datetime
    passage: Passage


class FoundRuns(Record):
    items: tuple[FoundRun, ...]
    next: str | None
    """Give it as `after` to search older runs, even if this page is empty. Null at the end."""
    searched_back_to: datetime | None
    """With `next`: when the oldest run that was searched ended."""


def automations(tx: Tx, typed: str, limit: int, *, after: str = "") -> list[FoundAutomation]:
    """The active and paused ones, by id."""
    words = Words.of(typed)
    return list(islice(_automations(tx, words, storable(after)), limit)) if words.folded else []


def outputs(tx: Tx, typed: str, limit: int, *, after: int | None = None) -> FoundRuns:
    words, found, characters = Words.of(typed), [], 0
    passages: dict[str | tuple[str, ...], Passage | None] = {}
    for count, row in enumerate(_results(tx, after) if words.folded else (), 1):
        stored = json.loads(row.body)
        key = tuple(stored["@output"]) if "@output" in stored else stored.get("output", "")
        if key not in passages:
            output = key if isinstance(key, str) else texts.unpack_field(tx, key)
            passages[key] = words.passage_of(output) if words.are_in(output) else None
            characters += len(output)
        if passage := passages[key]:
            about = {name: row._mapping[name] for name in ("automation_id", "status", "ended_at")}
            found.append(FoundRun(run_id=row.id, passage=passage, **about))
        is_spent = len(found) == limit or count == MOST_RUNS or characters >= MOST_CHARACTERS
        if is_spent and any(_results(tx, row.seq)):
            return FoundRuns(items=tuple(found), next=str(row.seq), searched_back_to=row.ended_at)
    return FoundRuns(items=tuple(found), next=None, searched_back_to=None)


def _automations(tx: Tx, words: Words, after: str) -> Iterator[FoundAutomation]:
    present = (
        sa.select(t.automations.c.id, t.definitions.c.body)
        .outerjoin(t.definitions, t.definitions.c.digest == t.automations.c.digest)
        .where(t.automations.c.state != AutomationState.DELETED)
        .order_by(t.automations.c.id)
        .limit(_BATCH)
    )
    while rows := tx.rows(present.where(t.automations.c.id > after)):
        for after, body in rows:
            name, task = _name_and_task(body)
            if words.are_in(f"{after} {name or ''} {task}"):
                yield FoundAutomation(id=after, name=name, passage=words.passage_of(task))


def _name_and_task(body: str | None) -> tuple[str | None, str]:
    """From the stored JSON, since building each definition would take ten times as long."""
    try:
        stored = json.loads(body or "")
        work = stored["work"]
        return stored.get("name"), work.get("prompt") or work.get("command") or work.get("text", "")
    except (ValueError, KeyError, TypeError):  # It is damaged, and is still found by its id.
        return None, ""


def _results(tx: Tx, before: int | None) -> Iterator[Row]:
    """Newest first."""
    newest = (
        sa.select(*t.runs.c["seq", "id", "automation_id", "status", "ended_at"], t.results.c.body)
        .join(t.results, t.results.c.run_id == t.runs.c.id)
        .order_by(t.runs.c.seq.desc())
        .limit(_BATCH)
    )
    while rows := tx.rows(newest if before is None else newest.where(t.runs.c.seq < before)):
        yield from rows
        before = rows[-1].seq
