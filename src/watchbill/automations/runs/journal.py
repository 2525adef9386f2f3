"""Runs' journals in the ledger, and what can be read from them.

Only the attempt itself writes its journal, and it may do so even after it has lost its lease: what
it did is then more worth knowing, not less. `seq` is the order of storing, so a reader that goes on
after the last one that it saw misses nothing.
"""

import json
from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from watchbill.agents.journal import (
    CallEntry,
    JournalEntry,
    NoteEntry,
    Outcome,
    ReplyEntry,
    RequestEntry,
    ResultEntry,
    Step,
    UsageEntry,
)
from watchbill.agents.turn import NOT_RETURNED_YET, UNFINISHED, ToolCall, Usage
from watchbill.automations.receipts import Entry
from watchbill.automations.runs import texts
from watchbill.automations.tables import journal, runs
from watchbill.base.records import Record
from watchbill.ledger import Tx

_LAST_POSITION = (
    sa.select(journal.c.position)
    .where(journal.c.run_id == sa.bindparam("run_id"), journal.c.writer == sa.bindparam("writer"))
    .order_by(journal.c.seq.desc())
    .limit(1)
)


class JournalLine(Record):
    """An entry, as it was stored."""

    seq: int
    attempt: int
    writer: str
    """Differs each time that the work is begun, as it is again after it was put off."""
    at: datetime
    label: str
    """Which of a workflow's conversations it belongs to."""
    entry: JournalEntry


def store(tx: Tx, run_id: str, attempt: int, steps: Sequence[Step]) -> None:
    """Append those of an attempt's steps that are not there yet."""
    last = {
        writer: tx.value(_LAST_POSITION, {"run_id": run_id, "writer": writer})
        for writer in {step.writer for step in steps}
    }
    new = []
    for step in steps:
        if last[step.writer] is None or step.position > last[step.writer]:
            last[step.writer] = step.position
            new.append(step)
    bodies = texts.pack(tx, [step.entry.model_dump(exclude_defaults=True) for step in new])
    rows = [
        {
            "writer": step.writer,
            "position": step.position,
            "at": min(step.at or tx.now, tx.now),
            "label": step.label,
            "kind": step.entry.kind,
            "body": body,
        }
        for step, body in zip(new, bodies, strict=True)
    ]
    tx.insert(journal, rows, run_id=run_id, attempt=attempt)


def read(
    tx: Tx,
    run_id: str,
    *,
    after: int = 0,
    limit: int | None = None,
    attempt: int | None = None,
    kinds: Sequence[str] = (),
) -> list[JournalLine]:
    query = journal.select().where(journal.c.run_id == run_id, journal.c.seq > after)
    if attempt is not None:
        query = query.where(journal.c.attempt == attempt)
    if kinds:
        query = query.where(journal.c.kind.in_(kinds))
    rows = tx.rows(query.order_by(journal.c.seq).limit(limit))
    bodies = texts.unpack(tx, [row.body for row in rows])
    return [
        JournalLine.model_validate(
            {**row._asdict(), "entry": {"kind": row.kind, **body}}, extra="ignore"
        )
        for row, body in zip(rows, bodies, strict=True)
    ]


def prune(tx: Tx, before: datetime, limit: int, *, but: Collection[str]) -> int:
    is_old = sa.exists().where(runs.c.id == journal.c.run_id, runs.c.ended_at < before)
    old = sa.select(journal.c.seq).where(is_old, journal.c.run_id.not_in(but)).limit(limit)
    return tx.execute(journal.delete().where(journal.c.seq.in_(old))).rowcount


def calls(lines: Sequence[JournalLine]) -> list[tuple[CallEntry, ResultEntry | None]]:
    """Each call that was asked for, with its result if it has one."""
    found: list[tuple[CallEntry, ResultEntry | None]] = []
    places: dict[int, int] = {}  # Each attempt counts from one, so a number means its latest call.
    for entry in (line.entry for line in lines):
        if isinstance(entry, CallEntry):
            places[entry.number] = len(found)
            found.append((entry, None))
        elif isinstance(entry, ResultEntry) and entry.call in places:
            found[places[entry.call]] = (found[places[entry.call]][0], entry)
    return found


def calls_of_last_try(tx: Tx, run_id: str, outcome: Outcome) -> list[CallEntry]:
    """Those that ended so, since the work was last begun."""
    lines = read(tx, run_id, kinds=["reply", "call", "result"])
    last = [line for line in lines if line.writer == lines[-1].writer]
    return [call for call, result in calls(last) if result and result.outcome is outcome]


def tool_calls(lines: Sequence[JournalLine], *, is_live: bool) -> tuple[ToolCall, ...]:
    unfinished = NOT_RETURNED_YET if is_live else UNFINISHED
    return tuple(
        ToolCall(
            tool=call.tool,
            arguments=call.arguments,
            allowed=result is None or result.outcome is not Outcome.REFUSED,
            changing=call.changing,
            held=result is not None and result.outcome is Outcome.HELD,
            result=result.text if result else unfinished,
        )
        for call, result in calls(lines)
    )


def transcript(lines: Sequence[JournalLine]) -> tuple[Entry, ...]:
    said = []
    for entry in (line.entry for line in lines):
        match entry:
            case RequestEntry():
                said += [("system", entry.instructions), ("user", entry.text)]
            case ReplyEntry():
                said.append(("assistant", entry.text))
            case CallEntry():
                arguments = json.dumps(entry.arguments, ensure_ascii=False)
                said.append(("assistant", f"{entry.tool}({arguments})"))
            case ResultEntry():
                said.append(("tool", entry.text))
            case NoteEntry():
                said.append(("system", f"[{entry.text}]"))
    return tuple(Entry(role=role, text=text) for role, text in said if text)


def notes(lines: Sequence[JournalLine], prefix: str) -> tuple[str, ...]:
    """The text of each note whose code begins so, once."""
    entries = (line.entry for line in lines)
    found = (e.text for e in entries if isinstance(e, NoteEntry) and e.code.startswith(prefix))
    return tuple(dict.fromkeys(found))


def reported_usage(lines: Sequence[JournalLine]) -> Usage | None:
    """The sum over the requests whose usage is known, if there is any."""
    used = [line.entry.usage for line in lines if isinstance(line.entry, UsageEntry)]
    known = [usage for usage in used if usage.tokens]
    return sum(known, Usage()) if known else None
