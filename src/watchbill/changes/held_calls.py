"""The calls that a run held, and what became of each.

They are copied from the journal when the run succeeds, and outlast it. A call is marked `unknown`
before it is made, and only a held call can be marked so. However a process dies, no call is made
twice, and none needs repair.
"""

import json
from collections.abc import Collection, Iterable
from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa
from pydantic import JsonValue

from watchbill.base.records import Record
from watchbill.ledger import Tx
from watchbill.ledger.lifecycle import Lifecycle
from watchbill.ledger.schema import Moment, Prose, choice, metadata, required


class CallState(StrEnum):
    HELD = "held"
    LEFT_OUT = "left-out"
    UNKNOWN = "unknown"
    """It was begun, and its end has not been seen."""
    MADE = "made"
    FAILED = "failed"


HELD_CALL = Lifecycle(
    {
        CallState.HELD: {CallState.UNKNOWN, CallState.LEFT_OUT},
        CallState.UNKNOWN: {CallState.MADE, CallState.FAILED},
    }
)

held_calls = sa.Table(
    "held_calls",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    required("tool", Prose),
    required("arguments", sa.Text),
    choice("state", CallState),
    sa.Column("result", Prose),
    required("changed_at", Moment),
)


class HeldCall(Record):
    number: int
    """Its place in the order, from one."""
    tool: str
    arguments: JsonValue
    state: CallState
    result: str | None = None
    changed_at: datetime

    @property
    def words(self) -> str:
        return f"{self.number}. {self.tool} {json.dumps(self.arguments, ensure_ascii=False)}"


def add(tx: Tx, run_id: str, calls: Iterable[tuple[str, JsonValue]]) -> None:
    rows = [
        {"number": number, "tool": tool, "arguments": json.dumps(arguments)}
        for number, (tool, arguments) in enumerate(calls, start=1)
    ]
    tx.insert(held_calls, rows, run_id=run_id, state=CallState.HELD, changed_at=tx.now)


def of_run(tx: Tx, run_id: str) -> tuple[HeldCall, ...]:
    rows = tx.rows(held_calls.select().filter_by(run_id=run_id).order_by(held_calls.c.number))
    fields = ({**row._asdict(), "arguments": json.loads(row.arguments)} for row in rows)
    return tuple(HeldCall.model_validate(each, extra="ignore") for each in fields)


def leave_out(tx: Tx, run_id: str, numbers: Collection[int] | None = None) -> None:
    """With no numbers, all that are still held."""
    chosen = [] if numbers is None else [held_calls.c.number.in_(numbers)]
    _move(tx, CallState.LEFT_OUT, held_calls.c.run_id == run_id, *chosen)


def leave_out_repeats(tx: Tx, run_id: str, other_id: str) -> None:
    """Those that the other run has made, or may have."""
    begun = [c for c in of_run(tx, other_id) if c.state in (CallState.MADE, CallState.UNKNOWN)]
    for call in of_run(tx, run_id) if begun else ():
        if any((each.tool, each.arguments) == (call.tool, call.arguments) for each in begun):
            why = f"The same call was approved with run {other_id[:8]}."
            _move(tx, CallState.LEFT_OUT, *_this(run_id, call.number), result=why)


def begin(tx: Tx, run_id: str, number: int) -> bool:
    """Whether the caller, and nobody else, may make the call once this is committed."""
    return _move(tx, CallState.UNKNOWN, *_this(run_id, number)) == 1


def end(tx: Tx, run_id: str, number: int, state: CallState, result: str) -> None:
    _move(tx, state, *_this(run_id, number), result=result)


def doubt_all(tx: Tx) -> None:
    """After a restore: any of them may have been made since the backup was taken."""
    _move(tx, CallState.UNKNOWN)


def _this(run_id: str, number: int) -> tuple[sa.ColumnElement[bool], ...]:
    return held_calls.c.run_id == run_id, held_calls.c.number == number


def _move(tx: Tx, state: CallState, *conditions: sa.ColumnElement[bool], **values: str) -> int:
    moving = HELD_CALL.move(held_calls, state).where(*conditions)
    return tx.execute(moving.values(changed_at=tx.now, **values)).rowcount
